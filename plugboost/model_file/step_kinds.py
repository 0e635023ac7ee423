"""Steps under the names that files know them by: the registered kinds, and the core's own."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from plugboost import links, registry
from plugboost.initial.fitting import Guess
from plugboost.learners.estimator import EstimatorLeaves, EstimatorStep
from plugboost.learners.outputs import Joined, Placed
from plugboost.learners.step import Step, describe
from plugboost.model_file.container import ModelFileError
from plugboost.model_file.links import link_text, read_link
from plugboost.model_file.record import Record
from plugboost.model_file.values import Foreign


def write_step(step: Step) -> dict[str, Any]:
    """The step's kind and its data."""
    name = f"the step {describe(step)}"
    if type(step) is Placed:
        return {"kind": "placed", "data": {"outputs": step.outputs} | write_step(step.step)}
    if type(step) is Joined:
        return {"kind": "joined", "data": {"parts": [write_step(p)["data"] for p in step.parts]}}
    if type(step) is Guess:
        link = link_text(links.get(step.link), len(step.outputs))
        data = {"link": link, "outputs": step.outputs, "floor": step.floor}
        data["classes"] = step.classes
        return {"kind": "guess", "data": data | {"estimator": Foreign(step.estimator, name)}}
    if type(step) is EstimatorStep or type(step) is EstimatorLeaves:
        data = {"estimators": Foreign(step.estimators, name), "columns": step.columns}
        if isinstance(step, EstimatorStep):
            return {"kind": "estimators", "data": data | {"factor": step.factor}}
        return {"kind": "estimator_leaves", "data": data | {"ids": step.ids, "values": step.values}}
    for entry in registry.entries("step"):
        if entry.cls is type(step) and (own := step.to_data()) is not None:
            return {"kind": entry.full_name, "data": own}
    return {"kind": "object", "data": {"step": Foreign(step, name)}}


def read_step(kind: str, record: Record) -> Step:
    if kind in _CORE:
        return _CORE[kind](record)
    for entry in registry.entries("step"):
        if entry.full_name == kind:
            return entry.cls.from_data(record)
    package, _, name = kind[:200].rpartition(":")
    failures = [f" ({f.reason})" for f in registry.discover()[1] if f.package == package]
    raise ModelFileError(
        f"The model has steps of the kind {name!r} from the package {package!r}, which is not "
        f"installed, is too old, or failed to load{''.join(failures)}."
    )


def _estimators(record: Record, method: str) -> tuple[list[Any], np.ndarray | None]:
    estimators = record.object("estimators")
    record.check(len(estimators) == record.n_outputs, "a step has no estimator for some output")
    record.check(all(hasattr(e, method) for e in estimators), f"an estimator lacks {method}()")
    columns = record.indices("columns", record.n_columns) if record.has("columns") else None
    return estimators, columns


def _read_estimators(record: Record) -> Step:
    return EstimatorStep(*_estimators(record, "predict"), record.get("factor", float))


def _read_leaves(record: Record) -> Step:
    ids = record.list_of("ids", np.ndarray)
    values = record.array("values", np.float64, (record.n_outputs, None))
    fits = [own.ndim == 1 and 0 < len(own) <= values.shape[1] for own in ids]
    record.check(len(fits) == record.n_outputs and all(fits), "leaves and values do not match")
    return EstimatorLeaves(*_estimators(record, "apply"), ids, values)


def _read_guess(record: Record) -> Step:
    link = read_link(record.get("link", str))
    outputs = record.array("outputs", np.float64, (record.n_outputs,))
    classes = record.array("classes", np.int64, (None,)) if record.has("classes") else None
    n_classes = max(record.n_outputs, 2)
    record.check(classes is None or (classes >= -1) & (classes < n_classes), "no such class")
    return Guess(record.object("estimator"), link, outputs, record.get("floor", float), classes)


def _read_placed(record: Record) -> Placed:
    outputs, kind = record.indices("outputs", record.n_outputs), record.get("kind", str)
    record.check(len(outputs) and (outputs[1:] > outputs[:-1]).all(), "outputs are not in order")
    own = replace(record.record("data"), n_outputs=len(outputs))
    return Placed(read_step(kind, own), outputs.astype(np.intp), record.n_outputs)


def _read_joined(record: Record) -> Step:
    parts = [_read_placed(part) for part in record.records("parts")]
    record.check(len(parts), "a joined step has no parts")
    return Joined(parts)


def _read_object(record: Record) -> Step:
    step = record.object("step")
    record.check(isinstance(step, Step), f"a {type(step).__name__} stands in for a step")
    return step


_CORE: dict[str, Callable[[Record], Step]] = {
    "estimators": _read_estimators,
    "estimator_leaves": _read_leaves,
    "guess": _read_guess,
    "joined": _read_joined,
    "object": _read_object,
    "placed": _read_placed,
}
