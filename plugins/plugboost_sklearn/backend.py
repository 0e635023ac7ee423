"""scikit-learn's histogram booster as a contender in `plugboost.compare`."""

from itertools import count, islice, takewhile
from types import MappingProxyType
from typing import Any

import numpy as np
from scipy import sparse

import plugboost as pb
from plugboost import MAX_DENSE_CELLS
from plugboost_trees.borrowed import fork_safe

LOSSES = {
    "l2": "squared_error",
    "l1": "absolute_error",
    "quantile": "quantile",
    "poisson": "poisson",
    "gamma": "gamma",
}
ALIASES = {"max_iter": "n_estimators", "max_leaf_nodes": "max_leaves"}
KEYWORDS = ("l2_regularization", "max_features", "interaction_cst", "loss", "quantile")


class SklearnBackend(pb.Backend):
    """``HistGradientBoostingRegressor`` or ``HistGradientBoostingClassifier``.

    They take no custom loss. Keywords are those of `Settings`, and their own.
    """

    space = MappingProxyType({k: v for k, v in pb.Backend.space.items() if k != "row_sampling"})
    matches = "interactions", "max_features"

    def __init__(self, **params: Any) -> None:
        super().__init__(**{ALIASES.get(name, name): value for name, value in params.items()})

    def check(self) -> None:
        known = [*KEYWORDS, *ALIASES, *self.shared]
        pb.check_names(self.params, known, "keyword of the backend 'sklearn'")

    @property
    def sets_objective(self) -> bool:
        return "loss" in self.params

    def built_in(self, task: pb.comparison.Task) -> dict[str, Any] | None:
        if task.n_classes:
            return {"loss": "log_loss"} if task.loss == "log_loss" else None
        if task.loss not in LOSSES or task.n_outputs > 1:
            return None
        if task.loss == "quantile":
            return {"loss": "quantile", "quantile": float(np.ravel(task.loss_params["alpha"])[0])}
        return {"loss": LOSSES[task.loss]}

    def takes_custom(self, task: pb.comparison.Task) -> bool:
        return False

    def fit(self, task: pb.comparison.Task) -> pb.comparison.Fitted:
        return fork_safe(self._fit, task)

    def _fit(self, task: pb.comparison.Task) -> pb.comparison.Fitted:
        from sklearn import ensemble

        settings, penalties = task.settings, task.penalties(custom=False)
        params = {} if self.sets_objective else self.built_in(task)
        if params is None or (task.n_outputs > 1 and not task.n_classes):
            raise ValueError(
                "scikit-learn's booster has no loss of this kind, and takes no custom one."
            )
        # For K classes it takes the true hessian, which plugboost multiplies by K / (K - 1).
        damping = 1 - 1 / task.n_outputs if task.n_outputs > 1 else 1.0
        params |= {
            "max_iter": settings.n_estimators,
            "learning_rate": settings.learning_rate * damping,
            "max_leaf_nodes": settings.max_leaves,
            "max_depth": settings.max_depth,
            "min_samples_leaf": settings.min_samples_leaf,
            "max_bins": min(settings.max_bins, 255),
            "l2_regularization": penalties.pop("reg_lambda") * damping,
            "max_features": float(settings.col_sampling * settings.max_features),
            "early_stopping": task.held is not None,
            "random_state": settings.seed,
        }
        is_category = (task.levels > 0) & (task.levels <= params["max_bins"])
        if is_category.any():
            params["categorical_features"] = is_category.tolist()
        if task.monotone.any():
            params["monotonic_cst"] = task.monotone.tolist()
        if settings.interactions is not None:
            params["interaction_cst"] = settings.interactions
        notes = {
            "It has no other penalty than L2, and no cap on a leaf.": (
                any(penalties.values()) or settings.max_delta_step
            ),
            "It cannot sample rows.": settings.row_sampling < 1,
            "It samples columns at each split, not for each tree.": settings.col_sampling < 1,
            "It stops early on its own loss.": task.held is not None,
            "It read categories with more levels than bins as numbers.": (
                task.levels > params["max_bins"]
            ).any(),
        }
        unmatched = [] if self.sets_objective else task.differences(custom=False)
        unmatched += [note for note, applies in notes.items() if applies]
        held = {}
        if task.held is not None:
            params |= {"n_iter_no_change": settings.patience, "tol": 0.0}
            held = dict(
                zip(("X_val", "y_val", "sample_weight_val"), _rows(task, task.held), strict=True)
            )
        params |= task.rescaled(self.params, ["l2_regularization"])
        kind = "Classifier" if task.n_classes else "Regressor"
        model = getattr(ensemble, f"HistGradientBoosting{kind}")(**params)
        X, y, weight = _rows(task, task.train)
        if (is_empty := np.isnan(X).all(axis=0)).any():  # It cannot bin a column of NaN alone.
            X = np.where(is_empty, 0, X)
        for rounds in _stages(task):
            model.set_params(max_iter=rounds, warm_start=True).fit(X, y, weight, **held)
            if model.n_iter_ < rounds or task.seconds_left < 0:
                break

        def predict(X: Any, n_rounds: int) -> np.ndarray:
            method = "decision_function" if task.n_classes else "predict"
            if n_rounds == model.n_iter_:
                scores = getattr(model, method)(_dense(X))
            else:
                stages = getattr(model, f"staged_{method}")(_dense(X))
                scores = next(islice(stages, n_rounds - 1, None))
            return scores.reshape(len(scores), -1) if task.n_classes else task.inverse(scores)

        return pb.comparison.Fitted(
            model,
            lambda X, n_rounds: fork_safe(predict, X, n_rounds),
            int(np.argmax(model.validation_score_[1:])) + 1 if held else model.n_iter_,
            params["loss"],
            params,
            unmatched,
            not self.sets_objective,
        )


def _stages(task: pb.comparison.Task) -> list[int]:
    """The rounds at which to look at the clock, since its fit cannot be stopped from outside."""
    total = task.settings.n_estimators
    if task.seconds_left == np.inf:
        return [total]
    return [*takewhile(lambda rounds: rounds < total, (2**i for i in count(3))), total]


def _rows(
    task: pb.comparison.Task, part: pb.comparison.Part
) -> tuple[np.ndarray, np.ndarray, np.ndarray | None]:
    """X, y and weights. It takes no offset, but under its regression losses one can be moved."""
    y, weight = part.y, part.weight
    if part.offset is not None:
        if task.n_classes:
            raise ValueError("scikit-learn's classifier takes no offset.")
        if task.predicts_raw:
            y = y - part.offset[:, 0]
        else:
            exposure = np.exp(part.offset[:, 0])
            y = y / exposure
            if task.loss != "gamma":
                weight = exposure if weight is None else weight * exposure
    return _dense(part.X), y, weight


def _dense(X: Any) -> np.ndarray:
    if sparse.issparse(X) and X.shape[0] * X.shape[1] > MAX_DENSE_CELLS:
        raise ValueError(
            "scikit-learn's booster takes no sparse table, and X is too large to fill."
        )
    return X.toarray() if sparse.issparse(X) else X
