"""Fast, trustworthy perceptrons from NumPy, Arrow and Parquet."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.1.0"

if TYPE_CHECKING:
    from .errors import ColumnWarning as ColumnWarning
    from .errors import ConvergenceWarning as ConvergenceWarning
    from .errors import DataError as DataError
    from .errors import ModelFileError as ModelFileError
    from .errors import NotFittedError as NotFittedError
    from .errors import ParameterError as ParameterError
    from .estimators.models import LogisticPerceptron as LogisticPerceptron
    from .estimators.models import Perceptron as Perceptron
    from .estimators.models import PerceptronRegressor as PerceptronRegressor
    from .estimators.models import load as load
    from .functions import log_loss as log_loss
    from .functions import log_loss_from_logits as log_loss_from_logits
    from .functions import log_sigmoid as log_sigmoid
    from .functions import sigmoid as sigmoid
    from .functions import sigmoid_derivative as sigmoid_derivative
    from .synthetic import make_separable as make_separable
    from .synthetic import write_separable as write_separable

# Names load on first use, so that the command line can print its help without importing Numba.
_EXPORTS = {
    "errors": "ColumnWarning ConvergenceWarning DataError ModelFileError NotFittedError "
    "ParameterError",
    "estimators.models": "LogisticPerceptron Perceptron PerceptronRegressor load",
    "functions": "log_loss log_loss_from_logits log_sigmoid sigmoid sigmoid_derivative",
    "synthetic": "make_separable write_separable",
}
_HOMES = {name: module for module, names in _EXPORTS.items() for name in names.split()}
__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name == "plot":
        return import_module(".plot", __name__)
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    globals()[name] = getattr(import_module(f".{_HOMES[name]}", __name__), name)
    return globals()[name]


def __dir__() -> list[str]:
    return [*__all__, "plot"]
