"""LightGBM as a contender in `plugboost.compare`."""

from typing import Any

import joblib
import numpy as np
from scipy import sparse

import plugboost as pb
from plugboost_lightgbm import keywords, objectives
from plugboost_trees.borrowed import check_interactions, fork_safe

# What makes sense for a whole model, but not for one tree of a weak learner.
MODEL_KEYWORDS = """
    n_estimators row_sampling col_sampling objective alpha fair_c poisson_max_delta_step
    tweedie_variance_power boost_from_average is_unbalance scale_pos_weight label_gain
    lambdarank_norm lambdarank_truncation_level data_sample_strategy top_rate other_rate
    linear_tree linear_lambda use_quantized_grad num_grad_quant_bins quant_train_renew_leaf
    use_missing zero_as_missing boosting drop_rate max_drop skip_drop
""".split()  # noqa: SIM905
# Keywords in the units of summed weights, each with its name among a task's penalties.
PENALTIES = {
    "lambda_l1": "reg_alpha",
    "lambda_l2": "reg_lambda",
    "min_gain_to_split": "min_split_gain",
    "min_sum_hessian_in_leaf": "min_child_weight",
}
LEAST_HESSIAN, BIN_ROWS = 0.01, 3  # As in `tree`: of a leaf, in average rows; and a bin's rows.


class LightGBMBackend(pb.Backend):
    """Keywords are those of `plugboost.comparison.Settings`, and LightGBM's own."""

    matches = "interactions", "max_features", "random_thresholds"

    def __init__(self, **params: Any) -> None:
        super().__init__(**keywords.read(params, MODEL_KEYWORDS, "backend"))

    def check(self) -> None:
        import lightgbm  # noqa: F401

    def built_in(self, task: pb.comparison.Task) -> dict[str, Any] | None:
        return objectives.built_in(task)

    def fit(self, task: pb.comparison.Task) -> pb.comparison.Fitted:
        check_interactions(self.params, len(task.levels))
        return fork_safe(self._fit, task)

    def _params(self, task: pb.comparison.Task, objective: dict[str, Any] | None) -> Any:
        settings, custom = task.settings, objective is None
        penalties, least = task.penalties(custom), LEAST_HESSIAN * task.hessian(custom)
        penalties["min_child_weight"] = max(penalties["min_child_weight"], least)
        params = keywords.tree_params(settings, len(task.train.y))
        params |= objective or {"objective": "none", "num_class": task.n_outputs}
        params |= {name: penalties[ours] for name, ours in PENALTIES.items()}
        params |= {
            "learning_rate": settings.learning_rate,
            "max_delta_step": task.cap(custom) or 0.0,
            "min_data_in_bin": min(settings.min_samples_leaf, BIN_ROWS) or 1,
            "bagging_fraction": settings.row_sampling,
            "bagging_freq": 1,
            "feature_fraction": settings.col_sampling,
            "feature_fraction_bynode": settings.max_features,
            "extra_trees": settings.random_thresholds,
            # As by its own default, since a core's second thread only slows it down.
            "num_threads": min(settings.n_threads, joblib.cpu_count(only_physical_cores=True)),
            "seed": settings.seed,
            "metric": "none",
        }
        if task.monotone.any():
            params["monotone_constraints"] = task.monotone.tolist()
        if settings.interactions is not None:
            params["interaction_constraints"] = settings.interactions
        return params | task.rescaled(self.params, PENALTIES)

    def _fit(self, task: pb.comparison.Task) -> pb.comparison.Fitted:
        import lightgbm

        settings, chosen = task.settings, self.has_own_link(task)
        objective = {"num_class": task.n_outputs} if chosen else self.built_in(task)
        custom, params = objective is None, self._params(task, objective)
        # LightGBM finds its own start only for its own objectives, and only without an offset.
        has_base = custom or task.train.offset is not None

        def dataset(part: pb.comparison.Part, reference: Any = None) -> Any:
            return lightgbm.Dataset(
                _matrix(part.X),
                np.zeros(len(part.y)) if custom else part.y,
                reference=reference,
                weight=None if custom else part.weight,
                group=part.group_sizes if params["objective"] == "lambdarank" else None,
                init_score=task.base(part).ravel("F") if has_base else None,
                categorical_feature=np.flatnonzero(task.levels).tolist(),
                params=params,
            )

        def derivatives(raw: np.ndarray, _: Any) -> Any:
            return [part.reshape(raw.shape) for part in task.derivatives(raw)]

        def on_held(scores: np.ndarray, _: Any) -> tuple[str, float, bool]:
            return "stop", task.end_round(scores if custom else task.inverse(scores)), False

        train = dataset(task.train)
        booster = lightgbm.Booster(params, train)
        if task.held is not None:
            booster.add_valid(dataset(task.held, train), "held")
        can_split = any(train.feature_num_bin(i) > 1 for i in range(len(task.levels)))
        for _ in range(settings.n_estimators if can_split or not custom else 0):
            booster.update(fobj=derivatives if custom else None)
            if task.end_round() if task.held is None else booster.eval_valid(on_held)[0][2]:
                break
        kept = (
            lightgbm.Booster(model_str=booster.model_to_string(task.best_round))
            if task.held
            else booster
        )
        start = task.start if has_base else 0.0

        def predict(X: Any, n_rounds: int) -> np.ndarray:
            scores: Any = kept.predict(
                _matrix(X),
                num_iteration=n_rounds,
                raw_score=not chosen,
                num_threads=params["num_threads"],
            )
            return task.inverse(scores) if chosen else np.reshape(scores, (X.shape[0], -1)) + start

        return pb.comparison.Fitted(
            kept,
            lambda X, n_rounds: fork_safe(predict, X, n_rounds),
            task.best_round,
            "custom" if custom else str(params["objective"]),
            params,
            task.differences(custom) if not chosen else [],
            same_loss=not chosen,
        )


def _matrix(X: Any) -> Any:
    return sparse.csr_matrix(X) if sparse.issparse(X) else X
