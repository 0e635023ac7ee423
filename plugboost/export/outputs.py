"""From raw scores to a graph's outputs: links and labels, as ONNX operators."""

from typing import Any

import numpy as np

from plugboost import links
from plugboost.export.graph import Graph


def write(graph: Graph, model: Any, raw: str) -> None:
    """Declare the outputs, shaped as `predict`, `predict_proba` and `predict_raw` are."""
    n_outputs = len(model.ensemble_.start)
    if hasattr(model, "classes_"):
        scores = raw if n_outputs > 1 else graph.op("Concat", graph.zeros(raw), raw, axis=1)
        labels = _labels(model.classes_)
        best = graph.op("ArgMax", scores, axis=1, keepdims=0)
        graph.output("label", graph.op("Gather", labels, best), labels.dtype, [])
        link: Any = model.link_ if n_outputs > 1 else links.get("softmax")
        _matrix(graph, "probabilities", link.to_onnx(graph, scores), len(labels))
    else:
        if model.link_.to_onnx is None:
            raise ValueError(f"The link {model.link_.name} cannot be exported to ONNX.")
        width = 1 if model.link_.n_outputs else n_outputs
        _matrix(graph, "prediction", model.link_.to_onnx(graph, raw), width)
    _matrix(graph, "raw", raw, n_outputs)


def _labels(classes: np.ndarray) -> np.ndarray:
    """The labels in a type that ONNX has: boolean, integer, float, or else text."""
    kind = classes.dtype.kind
    if kind in "iu" and classes.max() < 2**63:
        return classes.astype(np.int64)
    if kind in "bf":
        return classes.astype(bool if kind == "b" else np.float64)
    return classes.astype(str).astype(object)


def _matrix(graph: Graph, name: str, value: str, width: int) -> None:
    if width == 1:
        graph.output(name, graph.op("Squeeze", value, [1]), np.float64, [])
    else:
        graph.output(name, value, np.float64, [width])
