"""Models from and to other libraries, by the hook ``plugboost_converters``."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from plugboost import registry
from plugboost.estimators import defaults

if TYPE_CHECKING:
    from plugboost.estimators.model import Model


def from_library(library: str, source: Any) -> "Model":
    """Another library's model or parameters, through the converter registered as `library`."""
    return converter(library, "read")(source)


def from_lightgbm(source: Any) -> "Model":
    """A plugboost model from LightGBM's. What has no equivalent is refused by name.

    Args:
        source: A fitted estimator, a ``Booster`` or the path of a model file, for a fitted model
            that predicts the same. A dict of parameters or an unfitted estimator, for an unfitted
            one.
    """
    return from_library(defaults.LIGHTGBM, source)


def from_xgboost(source: Any) -> "Model":
    """A plugboost model from XGBoost's, for any kind of `source` that `from_lightgbm` takes."""
    return from_library(defaults.XGBOOST, source)


def converter(library: str, method: str) -> Callable[..., Any]:
    """The ``read`` or ``write`` of a library's converter."""
    entry = registry.find("converter", library)
    if not hasattr(entry.cls, method):
        raise ValueError(f"The converter {entry.name!r} of {entry.package} cannot {method} models.")
    return getattr(entry.cls, method)
