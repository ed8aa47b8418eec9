"""The package's exceptions and warnings."""

import functools
import os
import re
import sys
import warnings
from importlib import import_module
from types import FrameType, ModuleType
from typing import SupportsInt

_CREDENTIALS = re.compile(r"(?<=:/)(/?)[^\s'\"]*@")
_QUERY = re.compile(r"(\w:/[^\s'\"?]*\?)[^\s'\"]+")


class DataError(ValueError):
    """The data cannot be used as it is. The message names the cause and the place."""


class ParameterError(ValueError):
    """A parameter is out of range, or does not go with another."""


class ModelFileError(ValueError):
    """A model file or checkpoint is damaged, foreign, newer, or from another fit."""


class NotFittedError(ValueError, AttributeError):
    """The estimator has no weights yet."""


class ConvergenceWarning(UserWarning):
    """A fit ran out of passes."""


class ColumnWarning(UserWarning):
    """Columns or files were left out, or a column is not what training saw."""


class DataConversionWarning(UserWarning):
    """Labels came as a column vector."""


class CellError(Exception):
    """A bad value, at a row of the batch in hand. The source adds the file and the row number."""

    def __init__(self, problem: str, row: SupportsInt = 0, column: str | None = None) -> None:
        super().__init__(problem, row, column)
        self.problem, self.row, self.column = problem, int(row), column

    def in_column(self, column: str) -> "CellError":
        return CellError(self.problem, self.row, column)


class NonFiniteError(ArithmeticError):
    """A result was NaN or inf. Whoever holds the data turns this into a `DataError`."""


@functools.cache
def _joined(ours: type, theirs: type) -> type:
    # Pickles as our own class, because this one cannot be imported by name.
    return type(ours.__name__, (ours, theirs), {"__reduce__": lambda self: (ours, self.args)})


def sklearn_compatible(ours: type) -> type:
    """Return a class that scikit-learn's namesake catches too, where scikit-learn is loaded."""
    theirs = getattr(sys.modules.get("sklearn.exceptions"), ours.__name__, None)
    return ours if theirs is None else _joined(ours, theirs)


def warn(message: str, category: type[Warning]) -> None:
    """Warn at the caller's line, however deep in the package the cause was found."""
    package = os.path.dirname(__file__) + os.sep
    frame: FrameType | None = sys._getframe()
    level = 1
    while frame is not None and frame.f_code.co_filename.startswith(package):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, sklearn_compatible(category), stacklevel=level)


def without_secrets(text: object) -> str:
    """Hide the parts of any URI in the text that can hold a key or a token."""
    return _QUERY.sub(r"\1***", _CREDENTIALS.sub(r"\1***@", str(text)))


def import_extra(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or say which extra brings it."""
    try:
        return import_module(module)
    except ImportError as error:
        raise ImportError(
            f"this needs {module.partition('.')[0]}: install the package with its {extra!r} "
            f'extra (in a checkout: pip install ".[{extra}]")'
        ) from error
