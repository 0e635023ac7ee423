"""From raw scores to a graph's outputs: links and labels, as ONNX operators."""

from typing import Any

import numpy as np

from plugboost import links
from plugboost.export.graph import Graph


def write(graph: Graph, model: Any, raw: str) -> None:
    """Declare the outputs, shaped as `predict`, `predict_proba` and `predict_raw` are."""
    link, n_outputs = model.link_, len(model.ensemble_.start)
    if link.to_onnx is None:
        raise ValueError(f"The link {link.name} cannot be exported to ONNX: it lacks to_onnx.")
    if model.multilabel_:
        probabilities = link.to_onnx(graph, raw)
        present = graph.cast(graph.op("Greater", probabilities, 0.5), np.int64)
        graph.output("label", present, np.int64, [n_outputs])
        _matrix(graph, "probabilities", probabilities, n_outputs)
    elif hasattr(model, "classes_"):
        labels, scores = _labels(model.classes_), raw
        if not link.is_log_odds:
            if type(link).labels is not links.Link.labels:
                raise ValueError(f"The link {link.name} has its own labels, which ONNX would lose.")
            scores = probabilities = _probabilities(graph, link.to_onnx(graph, raw), len(labels))
        elif n_outputs == 1:
            scores = graph.op("Concat", graph.zeros(raw), raw, axis=1)
            probabilities = links.Softmax().to_onnx(graph, scores)
        else:
            probabilities = link.to_onnx(graph, raw)
        best = graph.op("ArgMax", scores, axis=1, keepdims=0)
        graph.output("label", graph.op("Gather", labels, best), labels.dtype, [])
        _matrix(graph, "probabilities", probabilities, len(labels))
    else:
        with np.errstate(all="ignore"):
            width = link.predictions(model.ensemble_.constant[None]).shape[1]
        _matrix(graph, "prediction", link.to_onnx(graph, raw), width)
    _matrix(graph, "raw", raw, n_outputs)


def _probabilities(graph: Graph, found: str, n_classes: int) -> str:
    """Of two classes, a link may give only the second's."""
    if n_classes > 2:
        return found
    second = graph.columns(found, [-1])
    return graph.op("Concat", graph.op("Sub", 1.0, second), second, axis=1)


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
