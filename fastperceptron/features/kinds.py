"""Every kind of column."""

from . import arrays
from .category import Category
from .cross import HashedPairs, Pairs, Product, Slopes
from .hashed import Hashed
from .indexed import Indexed
from .number import Number
from .spline import Spline
from .tags import Tags
from .term import Column, LeftOut, Term
from .vector import SparkVector
from .words import Words

# The first to accept a column wins. Crosses accept none, and are listed for the model file.
KINDS: tuple[type[Term], ...] = (
    *(Tags, Hashed, Words, Category, Spline, Number, SparkVector, Indexed),
    *(Pairs, HashedPairs, Slopes, Product),
)


def kind_for(column: Column) -> type[Term] | LeftOut:
    for kind in KINDS:
        if kind.accepts(column):
            return kind
    if arrays.is_time(column.type):
        return LeftOut(f"dates or times: {column.type}")
    is_nested = arrays.stored_type(column.type).num_fields > 0
    return LeftOut(f"{'nested values' if is_nested else 'bytes'}: {column.type}")
