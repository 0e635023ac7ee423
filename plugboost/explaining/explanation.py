"""Contributions in the form that users and the shap package expect."""

import importlib.util
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any

import numpy as np

from plugboost.explaining.contributions import contributions, deal, dense
from plugboost.table.column import Column
from plugboost.table.original import Original

if TYPE_CHECKING:
    from plugboost.estimators.model import Model


def explain(model: "Model", X: Any, background: Any, seed: int) -> SimpleNamespace:
    """What `Model.explain` returns, without the shap package."""
    matrix, offset = model.read(X)
    against = model.background_ if background is None else dense(model.read(background)[0])
    if not matrix.shape[0] or (against is not None and not len(against)):
        raise ValueError("explain needs at least one row, in X and in any background.")
    shares = deal(model, against, seed)
    values, base, estimated = contributions(model.ensemble_, matrix, shares, model.n_jobs)
    base_values = np.tile(base, (len(values), 1))
    offset = model.link_.add_offset(np.zeros(base_values.shape), offset)
    if model.ensemble_.table_init:  # `read` counts it as an offset, but it is where a row starts.
        initial = model.ensemble_.predict_table(Original(model.schema_, X))
        base_values, offset = base_values + initial, offset - initial
    rounds = zip(model.learners_, model.ensemble_.rounds, strict=True)
    learners = {term.view: name for name, terms in rounds for term in terms}
    one = (..., 0) if len(base) == 1 else ...
    columns = [model.schema_.columns[position] for position in model.schema_.features]
    units, origins = np.array([(column.unit, column.origin) for column in columns], np.float64).T
    data = dense(matrix) * units + origins
    return SimpleNamespace(
        values=values[one],
        base_values=base_values[one],
        data=data,
        display_data=_display(columns, dense(matrix), data),
        feature_names=list(model.schema_.names),
        output_names=None if len(base) == 1 else model.output_names(),
        offset=offset[one],
        exact=not estimated,
        estimated=sorted({learners.get(view, "init_estimator") for view in estimated}),
    )


def for_shap(plain: SimpleNamespace) -> Any:
    """The same as a ``shap.Explanation``, which shap's plots insist on, if shap is installed."""
    if importlib.util.find_spec("shap") is None:
        return plain
    import shap

    fields = dict(vars(plain))
    ours = {name: fields.pop(name) for name in ("offset", "exact", "estimated")}
    explanation = shap.Explanation(**fields)
    vars(explanation).update(ours)
    return explanation


def _display(columns: list[Column], matrix: np.ndarray, data: np.ndarray) -> np.ndarray | None:
    """The features as people read them, where that is not as numbers."""
    if all(column.kind in ("number", "empty") for column in columns):
        return None
    shown = data.astype(object)
    for feature, column in enumerate(columns):
        known = np.isfinite(data[:, feature])
        if column.kind == "category":
            codes = matrix[known, feature].astype(np.intp)
            shown[known, feature] = np.array(column.levels, dtype=object)[codes]
        elif column.kind not in ("number", "empty"):
            whole = np.round(data[known, feature]).astype(np.int64)
            times = whole.astype("m8[s]" if column.kind == "duration" else "M8[s]")
            shown[known, feature] = times.astype(str)
    return shown
