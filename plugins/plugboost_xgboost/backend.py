"""XGBoost as a contender in `plugboost.compare`."""

from typing import Any

import numpy as np
from scipy import sparse

import plugboost as pb
from plugboost_trees.borrowed import check_interactions, fork_safe, on_new_thread
from plugboost_xgboost import keywords, objectives

# What makes sense for a whole model, but not for one tree of a weak learner.
MODEL_KEYWORDS = """
    n_estimators row_sampling col_sampling objective base_score scale_pos_weight huber_slope
    quantile_alpha tweedie_variance_power num_parallel_tree multi_strategy sampling_method
    lambdarank_pair_method lambdarank_num_pair_per_sample
""".split()  # noqa: SIM905
PENALTIES = ("reg_alpha", "reg_lambda", "gamma", "min_child_weight")  # They grow with the weights.
# Reweighted hessians are small for far rows, so a leaf needs only this share of its rows' average.
REWEIGHTED_SHARE = 0.25
MOST_GAIN = float(np.finfo(np.float32).max)


class XGBoostBackend(pb.Backend):
    """Keywords are those of `plugboost.comparison.Settings`, and XGBoost's own."""

    least_gain = 2**-8  # It makes no split that gains under 1e-6, and gains fall as a fit goes on.
    matches = "interactions", "max_features"

    def __init__(self, **params: Any) -> None:
        super().__init__(**keywords.read(params, MODEL_KEYWORDS, "backend"))

    def check(self) -> None:
        pb.require("xgboost", "xgboost")

    def fit(self, task: pb.comparison.Task) -> pb.comparison.Fitted:
        check_interactions(self.params, len(task.levels))
        return fork_safe(self._fit, task)

    def built_in(self, task: pb.comparison.Task) -> dict[str, Any] | None:
        return objectives.built_in(task)

    def _params(
        self, task: pb.comparison.Task, objective: dict[str, Any] | None
    ) -> tuple[Any, list[str]]:
        """Its parameters, and what they do not match."""
        settings, custom, unmatched = task.settings, objective is None, []
        params = keywords.tree_params(settings) | {
            "subsample": settings.row_sampling,
            "colsample_bytree": settings.col_sampling,
            "colsample_bynode": settings.max_features,
            "nthread": settings.n_threads,
            "seed": settings.seed,
        }
        params |= objectives.capped(objective or {}, task.cap(custom))
        # A larger hessian shortens the step, weakens the penalty and lessens the gain.
        damping = 1.0 if self.sets_objective else objectives.damping(params | self.params)
        params["eta"] = settings.learning_rate * damping
        penalties = task.penalties(custom)
        # It limits a leaf's hessian, which counts rows only where all rows have the same.
        least = settings.min_samples_leaf * task.hessian(custom)
        if not _has_even_hessians(task, custom):
            least *= REWEIGHTED_SHARE if task.lacks_curvature else 1
            unmatched.append("It has no min_samples_leaf, and limits a leaf's hessian instead.")
        if task.loss in ("l1", "quantile") and not custom and not objectives.refits_leaves():
            unmatched.append("This version smooths the loss, where plugboost searches each leaf.")
        params |= {
            "reg_alpha": penalties["reg_alpha"],
            "reg_lambda": penalties["reg_lambda"] * damping,
            "gamma": penalties["min_split_gain"] / damping,
            "min_child_weight": max(least, penalties["min_child_weight"]) * damping,
        }
        if task.monotone.any():
            params["monotone_constraints"] = tuple(task.monotone.tolist())
        if (groups := settings.interactions) is not None:
            params["interaction_constraints"] = str(groups)
            if sum(map(len, groups)) > len(task.levels):
                unmatched.append("A column in two lists of interactions lets those lists meet.")
        return params | task.rescaled(self.params, PENALTIES), unmatched

    def _fit(self, task: pb.comparison.Task) -> pb.comparison.Fitted:
        xgboost = pb.require("xgboost", "xgboost")
        chosen = self.has_own_link(task)
        if task.predicts_raw and (spread := task.train.y.var()) * len(task.train.y) > MOST_GAIN:
            raise ValueError(
                f"XGBoost's gains are float32, and overflow on targets with a variance of "
                f"{spread:.0e}. Rescale the target."
            )
        objective = self.built_in(task)
        if chosen:
            objective = {"objective": self.params["objective"]}
            objective |= {"num_class": task.n_outputs} if task.n_outputs > 1 else {}
        custom = objective is None
        params, unmatched = self._params(task, objective)
        # XGBoost finds its own start only for its own objectives, and only without an offset.
        # Under a link, some versions find a rough one.
        has_base = custom or task.train.offset is not None or (not task.predicts_raw and not chosen)

        # An objective of the user's has its own link, so its predictions are read, and not its
        # margins; but for those two whose predictions are no probabilities.
        by_margin = not chosen or params["objective"] in ("binary:logitraw", "multi:softmax")

        # Under its own aft it learns only the location, and the scale is a parameter.
        is_aft = params.get("objective") == "survival:aft"
        n_learned = 1 if is_aft else task.n_outputs

        def as_raw(scores: np.ndarray) -> np.ndarray:
            if not by_margin:
                return task.inverse(scores)
            return np.column_stack([scores, np.tile(task.start[n_learned:], (len(scores), 1))])

        def matrix(part: pb.comparison.Part, reference: Any = None) -> Any:
            ranks = params.get("objective", "").startswith("rank:")
            labels = {"label": np.zeros((len(part.y), task.n_outputs)) if custom else part.labels}
            return xgboost.QuantileDMatrix(
                _finite(part.X),
                **objectives.bounds(task, part) if is_aft else labels,
                ref=reference,
                weight=part.weight,  # They place the bins, but never reach a custom gradient.
                group=part.group_sizes if ranks else None,
                base_margin=task.base(part)[:, :n_learned] if has_base else None,
                max_bin=params["max_bin"],
                nthread=params["nthread"],
                **keywords.column_params(task.levels),
            )

        train = on_new_thread(matrix, task.train)  # Binning would swallow a KeyboardInterrupt.
        held = [] if task.held is None else [on_new_thread(matrix, task.held, train)]
        booster = xgboost.Booster(params, [train, *held])
        for round in range(task.settings.n_estimators):
            booster.update(train, round, (lambda raw, _: task.derivatives(raw)) if custom else None)
            scores: Any = booster.predict(held[0], output_margin=by_margin) if held else None
            if task.end_round(as_raw(scores) if held else None):
                break
        kept = booster[: task.best_round] if held else booster

        def predict(X: Any, n_rounds: int) -> np.ndarray:
            scores = kept.inplace_predict(
                _finite(X),
                iteration_range=(0, n_rounds),
                predict_type="margin" if by_margin else "value",
                base_margin=np.tile(task.start[:n_learned], (X.shape[0], 1)) if has_base else None,
            )
            return as_raw(scores)

        return pb.comparison.Fitted(
            kept,
            lambda X, n_rounds: fork_safe(predict, X, n_rounds),
            task.best_round,
            "custom" if custom else params["objective"],
            params,
            unmatched + ([] if chosen else task.differences(custom)),
            same_loss=not chosen,
        )


def _has_even_hessians(task: pb.comparison.Task, custom: bool) -> bool:
    if not custom or not task.predicts_raw:
        even = ("l2", "l1", "quantile") if objectives.refits_leaves() else ("l2",)
        return not custom and task.loss in even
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
