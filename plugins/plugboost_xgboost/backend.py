"""XGBoost as a contender in `plugboost.compare`."""

from typing import Any

import numpy as np
from scipy import sparse

import plugboost as pb
from plugboost_trees.borrowed import check_interactions, fork_safe, on_new_thread
from plugboost_xgboost import keywords

# What makes sense for a whole model, but not for one tree of a weak learner.
MODEL_KEYWORDS = """
    n_estimators row_sampling col_sampling objective base_score scale_pos_weight huber_slope
    quantile_alpha tweedie_variance_power num_parallel_tree multi_strategy sampling_method
    lambdarank_pair_method lambdarank_num_pair_per_sample
""".split()  # noqa: SIM905
OBJECTIVES = {
    "l2": "reg:squarederror",
    "l1": "reg:absoluteerror",
    "poisson": "count:poisson",
    "gamma": "reg:gamma",
    "log_loss": "binary:logistic",
}


class XGBoostBackend(pb.Backend):
    """Keywords are those of `plugboost.comparison.Settings`, and XGBoost's own."""

    def __init__(self, **params: Any) -> None:
        super().__init__(**keywords.read(params, MODEL_KEYWORDS, "backend"))

    def check(self) -> None:
        pb.require("xgboost", "xgboost")

    def fit(self, task: pb.comparison.Task) -> pb.comparison.Fitted:
        check_interactions(self.params, len(task.levels))
        return fork_safe(self._fit, task)

    def _params(
        self, task: pb.comparison.Task, objective: dict[str, Any] | None
    ) -> tuple[Any, list[str]]:
        settings, weight, unmatched = task.settings, task.train.weight, []
        params = keywords.tree_params(settings) | {
            "eta": settings.learning_rate,
            "subsample": settings.row_sampling,
            "colsample_bytree": settings.col_sampling,
            "nthread": settings.n_threads,
            "seed": settings.seed,
        }
        params |= objective or {"max_delta_step": task.max_step or 0.0}
        # It limits a leaf's hessian, which counts rows only where all rows have the same.
        least = settings.min_samples_leaf * (1.0 if weight is None else float(weight.mean()))
        if _has_even_hessians(task, custom=objective is None):
            params["min_child_weight"] = least
        elif objective is None and task.caveats:  # Stand-ins give far rows little hessian.
            params["min_child_weight"] = least / 4
            unmatched.append("It has no min_samples_leaf, and limits a leaf's hessian instead.")
        else:
            unmatched.append("It has no min_samples_leaf, and keeps its own min_child_weight.")
        params["reg_lambda"] = settings.l2 and settings.l2 * task.unit
        if task.monotone.any():
            params["monotone_constraints"] = tuple(task.monotone.tolist())
        return params | self.params, unmatched

    def _fit(self, task: pb.comparison.Task) -> pb.comparison.Fitted:
        xgboost = pb.require("xgboost", "xgboost")
        chosen = "objective" in self.params
        if chosen and task.train.offset is not None:
            raise ValueError("With an offset, the backend must keep the model's loss and link.")
        objective = built_in(task)
        if chosen:
            objective = {"objective": self.params["objective"]}
            objective |= {"num_class": task.n_outputs} if task.n_outputs > 1 else {}
        custom = objective is None
        params, unmatched = self._params(task, objective)
        # XGBoost finds its own start only for its own objectives, and only without an offset.
        has_base = custom or task.train.offset is not None

        def matrix(part: pb.comparison.Part, reference: Any = None) -> Any:
            ranks = params.get("objective", "").startswith("rank:")
            return xgboost.QuantileDMatrix(
                _finite(part.X),
                np.zeros((len(part.y), task.n_outputs)) if custom else _labels(part.y),
                ref=reference,
                weight=part.weight,  # They place the bins, but never reach a custom gradient.
                group=part.group_sizes if ranks else None,
                base_margin=task.base(part) if has_base else None,
                max_bin=params["max_bin"],
                nthread=params["nthread"],
                **keywords.column_params(task.levels),
            )

        train = on_new_thread(matrix, task.train)  # Binning would swallow a KeyboardInterrupt.
        held = [] if task.held is None else [on_new_thread(matrix, task.held, train)]
        booster = xgboost.Booster(params, [train, *held])
        for round in range(task.settings.n_estimators):
            booster.update(train, round, (lambda raw, _: task.derivatives(raw)) if custom else None)
            scores: Any = booster.predict(held[0], output_margin=not chosen) if held else None
            if task.end_round(task.inverse(scores) if held and chosen else scores):
                break
        kept = booster[: task.best_round] if held else booster

        def predict(X: Any, n_rounds: int) -> np.ndarray:
            scores = kept.inplace_predict(
                _finite(X),
                iteration_range=(0, n_rounds),
                predict_type="value" if chosen else "margin",
                base_margin=np.tile(task.start, (X.shape[0], 1)) if has_base else None,
            )
            return task.inverse(scores) if chosen else scores.reshape(X.shape[0], -1)

        return pb.comparison.Fitted(
            kept,
            lambda X, n_rounds: fork_safe(predict, X, n_rounds),
            task.best_round,
            "custom" if custom else params["objective"],
            params,
            unmatched + (task.caveats if custom else []),
            same_loss=not chosen,
        )


def _has_even_hessians(task: pb.comparison.Task, custom: bool) -> bool:
    if not custom or task.link != "identity":
        return not custom and task.loss in ("l2", "l1", "quantile")
    hessian = task.derivatives(task.base(task.train))[1].T
    return np.allclose(hessian, 1.0 if task.train.weight is None else task.train.weight, 1e-3, 0)


def _finite(X: Any) -> Any:
    """XGBoost refuses infinities; the largest values that it takes split the same way."""
    values = X.data if sparse.issparse(X) else X
    if values.size and max(np.fmax.reduce(values, None), -np.fmin.reduce(values, None)) > 1e37:
        values = np.clip(values, -1e37, 1e37)
    return (
        sparse.csr_matrix((values, X.indices, X.indptr), X.shape) if sparse.issparse(X) else values
    )


def _labels(y: np.ndarray) -> np.ndarray:
    """A survival target is one column there: the time's rank, negative if it is censored."""
    if y.ndim == 1:
        return y
    return (np.unique(y[:, 0], return_inverse=True)[1] + 1) * (2 * y[:, 1] - 1)


def built_in(task: pb.comparison.Task) -> dict[str, Any] | None:
    """The parameters of XGBoost's own objective for the task's loss, if it has one."""
    loss, params, train = task.loss, task.loss_params, task.train
    if loss == "log_loss" and (task.n_classes or 0) > 2:
        return {"objective": "multi:softprob", "num_class": task.n_classes}
    # It refits the leaves of these two with no regard for constraints.
    if task.n_outputs > 1 or (loss in ("l1", "quantile") and task.monotone.any()):
        return None
    if loss in OBJECTIVES:
        return {"objective": OBJECTIVES[loss]}
    if loss == "quantile":
        alpha = float(np.ravel(params["alpha"])[0])
        return {"objective": "reg:quantileerror", "quantile_alpha": alpha}
    if loss == "tweedie" and params["power"] < 2:
        return {"objective": "reg:tweedie", "tweedie_variance_power": params["power"]}
    if train.weight is not None:  # Its Cox and ranking objectives weigh rows in other ways.
        return None
    if loss == "cox":
        return {"objective": "survival:cox"}
    if loss == "lambdarank" and np.isin(train.y, range(31)).all():
        return {
            "objective": "rank:ndcg",
            "lambdarank_num_pair_per_sample": params["k"] or 10_000,
            "ndcg_exp_gain": params["gain"] == "exponential",
        }
    return None
