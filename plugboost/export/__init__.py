"""A model as an ONNX graph: inputs, views, steps, offset and link, all in float64."""

from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import DTypeLike

from plugboost.export import inputs, outputs
from plugboost.export.graph import Graph
from plugboost.learners.step import describe
from plugboost.schemas.abridged import needed_levels

if TYPE_CHECKING:
    from plugboost.estimators.model import Model


def to_onnx(model: "Model", dtype: DTypeLike) -> Any:
    """What `Model.to_onnx` returns."""
    try:
        is_float = np.dtype(dtype) in (np.float32, np.float64)
    except TypeError:
        is_float = False
    if not is_float:
        raise ValueError(
            f"dtype must be float64 or float32, not {dtype!r}. To write a file, use "
            "onnx.save(model.to_onnx(), path)."
        )
    if model.ensemble_.table_init:
        raise ValueError(
            "An init_estimator that reads the table itself cannot be exported to ONNX."
        )
    schema, start = model.schema_, model.ensemble_.constant
    graph = Graph([column.name for column in schema.columns])
    X, offset = inputs.read(graph, schema, needed_levels(schema, model.ensemble_), np.dtype(dtype))
    raw = graph.op("Add", graph.zeros(X), start)
    seen: dict[Any, str] = {}
    for view, steps in model.ensemble_.packed:
        if view not in seen:
            seen[view] = inputs.apply_view(graph, view, X)
        for step in steps:
            if (output := step.to_onnx(graph, seen[view])) is None:
                raise ValueError(
                    f"The step {describe(step)} cannot be exported to ONNX: it does not define "
                    "to_onnx. Fit the model without the learner or init_estimator that made it."
                )
            raw = graph.op("Add", raw, output)
    if offset is not None:
        if len(schema.offset) == 1 and not (located := model.link_.located(len(start))).all():
            offset = graph.op("Mul", offset, located * 1.0)
        raw = graph.op("Add", raw, offset)
    outputs.write(graph, model, raw)
    return graph.finish()
