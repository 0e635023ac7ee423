"""The checks of a loss's link, on a model that was fitted with it."""

from importlib.util import find_spec
from typing import Any

import numpy as np

from plugboost import Ensemble, Link
from plugboost.testing.report import expect, expect_close, expect_finite

ROWS = 8  # A distribution without closed forms is slow, and a few rows show its shape.


def is_foreign(link: Link) -> bool:
    return type(link).__module__.partition(".")[0] not in ("plugboost", "plugboost_losses")


def has_onnx() -> bool:
    return all(find_spec(name) for name in ("onnx", "onnxruntime"))


def check_distribution(model: Any, X: np.ndarray) -> None:
    distribution = model.predict_dist(X[:ROWS])
    first = model.predict(X[:ROWS]).reshape(len(X[:ROWS]), -1)[:, 0]
    below = np.asarray(distribution.cdf(first))
    expect(
        below.shape == first.shape, f"Its cdf: expected shape {first.shape}, found {below.shape}."
    )
    expect_finite("Its cdf at the prediction", below)


def check_onnx(model: Any, X: np.ndarray) -> None:
    """On models that are constants: the raw scores of a few rows."""
    import onnxruntime

    raw, fitted = model.predict_raw(X[:ROWS]).reshape(len(X[:ROWS]), -1), model.ensemble_
    is_classifier = hasattr(model, "classes_")
    try:
        for scores in raw[:: ROWS // 2]:
            model.ensemble_ = Ensemble(scores)
            session = onnxruntime.InferenceSession(model.to_onnx().SerializeToString())
            blank = {
                each.name: np.full((1, each.shape[1]), "" if "string" in each.type else 0.0)
                for each in session.get_inputs()
            }
            (found,) = session.run(["probabilities" if is_classifier else "prediction"], blank)
            expected = (model.predict_proba if is_classifier else model.predict)(X[:1])
            expect_close("The graph's prediction", found, expected, 1e-5)
    finally:
        model.ensemble_ = fitted
