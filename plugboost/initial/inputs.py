"""What an ``init_estimator`` is given: a view of numbers, as learners are, or the user's table."""

from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.compose import ColumnTransformer
from sklearn.frozen import FrozenEstimator

from plugboost.table.rows import Rows
from plugboost.table.schema import Schema, as_keys
from plugboost.training.plan import Plan

FORMS = {"numbers": "as numbers, with categories one-hot", "table": "as it was given"}


def forms(estimator: BaseEstimator, schema: Schema, rows: Rows) -> list[str]:
    """The `FORMS` to try, in order."""
    features = [schema.columns[position] for position in schema.features]
    values = rows.X.data if sparse.issparse(rows.X) else rows.X
    # A view then has other values than the table, or further columns, which shift positions.
    differs = any(c.kind != "number" or c.origin for c in features) or np.isnan(values).any()
    if isinstance(estimator, FrozenEstimator):
        # It might not notice that the numbers are not arranged as it knows them.
        knows_names = schema.named and hasattr(estimator, "feature_names_in_")
        return ["table"] if differs or knows_names else ["numbers", "table"]
    if differs and _pickers(estimator):
        return ["table", "numbers"]
    return ["numbers", "table"] if differs or schema.named else ["numbers"]


def columns(estimator: BaseEstimator, plan: Plan) -> list[int]:
    """Which of the table's columns it gets: the features, and others that it knows by name."""
    schema = plan.schema
    places = {column.name: position for position, column in enumerate(schema.columns)}
    if not isinstance(estimator, FrozenEstimator):
        keys = [key for picker in _pickers(estimator) for *_, key in picker.transformers]
        names = [name for key in keys for name in as_keys(key) if isinstance(name, str)]
    elif schema.named and hasattr(estimator, "feature_names_in_"):
        names = list(estimator.feature_names_in_)
    else:
        names = list(places) if getattr(estimator, "n_features_in_", 0) == len(places) else []
    if isinstance(estimator, FrozenEstimator) and names and places.keys() >= set(names):
        wanted = [places[name] for name in names]
    else:
        wanted = sorted({*schema.features, *(places[name] for name in names if name in places)})
    withheld = _withheld(estimator, plan)
    return [position for position in wanted if position not in withheld]


def refusal(estimator: BaseEstimator, plan: Plan, errors: dict[str, Exception]) -> Exception:
    """The error for an estimator that failed on each form that it was given."""
    parts = [f"init_estimator {type(estimator).__name__} cannot be used."]
    parts += [f"With X {FORMS[form]}: {str(e).rstrip('.')}." for form, e in errors.items()]
    names = [column.name for column in plan.schema.columns]
    parts += [
        f"It is not given {names[p]!r}, {why}." for p, why in _withheld(estimator, plan).items()
    ]
    is_type = all(isinstance(error, TypeError) for error in errors.values())
    return (TypeError if is_type else ValueError)(" ".join(parts))


def _withheld(estimator: BaseEstimator, plan: Plan) -> dict[int, str]:
    """The columns that it must not read, and why."""
    schema, constrained = plan.schema, np.flatnonzero(plan.monotone).tolist()
    found = {schema.features[f]: "since it cannot honour monotone" for f in constrained}
    if isinstance(estimator, FrozenEstimator):
        found |= dict.fromkeys(schema.offset, "since that offset would then count twice")
    return found


def _pickers(estimator: BaseEstimator) -> list[ColumnTransformer]:
    params: dict[str, Any] = getattr(estimator, "get_params", dict)()
    return [part for part in params.values() if isinstance(part, ColumnTransformer)]
