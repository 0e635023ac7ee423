"""An estimator's parameters, as far as they are data. Code is left out, and leaves a marker."""

import importlib
import numbers
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import sklearn
from sklearn.base import BaseEstimator
from sklearn.frozen import FrozenEstimator

from plugboost import registry
from plugboost.base.component import keywords, parse
from plugboost.estimators.defaults import CROSS_VALIDATED
from plugboost.estimators.params import AdaptiveMix
from plugboost.losses.starboost import L1Loss, L2Loss, LogLoss

STARBOOST = {"l1": L1Loss, "l2": L2Loss, "log": LogLoss}


@dataclass(frozen=True, repr=False)
class NotSaved:
    """Stands for a parameter that was code, so that a fit fails rather than use a default."""

    name: str

    def __repr__(self) -> str:
        return f"<{self.name}: code is not saved with a model, so give it again with set_params>"


def write_parameter(value: Any) -> Any:
    if isinstance(value, np.generic | np.ndarray):
        value = value.tolist()
    if value is None or type(value) in (bool, int, float, str):
        return value
    if isinstance(value, list | range):
        return [write_parameter(item) for item in value]
    if isinstance(value, AdaptiveMix):
        return {"default_mix": write_parameter(value.changes)}
    if isinstance(value, tuple):
        return {"tuple": write_parameter(list(value))}
    if isinstance(value, Mapping):
        return {"dict": [write_parameter(list(pair)) for pair in value.items()]}
    if isinstance(value, np.random.RandomState | np.random.Generator):
        return None
    if (text := as_text(value)) is not None:
        return text
    for name, cls in STARBOOST.items():
        if type(value) is cls:
            return {"starboost": name}
    module, name = type(value).__module__.split("."), type(value).__name__
    is_data = module[0] == "sklearn" and not isinstance(value, FrozenEstimator)  # That is a fit.
    if is_data and _sklearn_class(module[1], name) is type(value):
        given = write_parameter(value.get_params(deep=False))
        return {"sklearn": [module[1], name, given]}
    if isinstance(value, numbers.Real):
        return float(value)
    return {"code": value.name if isinstance(value, NotSaved) else registry.label("loss", value)}


def read_parameter(value: Any) -> Any:
    if isinstance(value, list):
        return [read_parameter(item) for item in value]
    if not isinstance(value, dict):
        return value
    ((tag, content),) = value.items()
    if tag == "starboost":
        return STARBOOST[content]()
    if tag == "default_mix":
        return AdaptiveMix(CROSS_VALIDATED["base_estimator"].typical, read_parameter(content))
    if tag == "sklearn":
        module, name, given = content
        cls, given = _sklearn_class(module, name), read_parameter(given)
        # Another release of scikit-learn may lack it; the model predicts all the same.
        known = cls is not None and given.keys() <= keywords(cls).keys()
        return cls(**given) if known else NotSaved(name)
    return {"tuple": tuple, "dict": dict, "code": NotSaved}[tag](read_parameter(content))


def as_text(component: Any) -> str | None:
    """A registered component with literal parameters as ``package:name(keyword=value)``."""
    for entry in registry.discover()[0]:
        if entry.cls is type(component) and hasattr(component, "get_params"):
            given = component.get_params(deep=False)
            for limit in sorted(registry.LEARNER_LIMITS) if entry.kind == "learner" else ():
                if getattr(component, limit, None) is not None:
                    given[limit] = getattr(component, limit)
            plain = {k: v.tolist() if hasattr(v, "tolist") else v for k, v in given.items()}
            text = f"{entry.full_name}({', '.join(f'{k}={v!r}' for k, v in plain.items())})"
            try:
                parse(text)
            except ValueError:
                return None
            return text
    return None


def _sklearn_class(module: str, name: str) -> Any:
    """A public estimator of scikit-learn's, whose constructor only stores its arguments."""
    if module not in sklearn.__all__ or module in ("experimental", "externals"):
        return None
    try:
        cls = getattr(importlib.import_module(f"sklearn.{module}"), name, None)
    except ImportError:  # An experimental estimator that has not been enabled.
        return None
    return cls if isinstance(cls, type) and issubclass(cls, BaseEstimator) else None
