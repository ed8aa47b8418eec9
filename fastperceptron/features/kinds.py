"""Every kind of column."""

from . import arrays
from .category import Category
from .hashed import Hashed
from .number import Number
from .term import Column, LeftOut, Term
from .vector import SparkVector

KINDS: tuple[type[Term], ...] = Hashed, Category, Number, SparkVector  # the first to accept wins


def kind_for(column: Column) -> type[Term] | LeftOut:
    for kind in KINDS:
        if kind.accepts(column):
            return kind
    if arrays.is_time(column.type):
        return LeftOut(f"dates or times: {column.type}")
    is_nested = arrays.stored_type(column.type).num_fields > 0
    return LeftOut(f"{'nested values' if is_nested else 'bytes'}: {column.type}")
