"""CatBoost as a contender in `plugboost.compare`."""

import io
import warnings
from collections.abc import Mapping
from types import MappingProxyType, SimpleNamespace
from typing import Any

import numpy as np
from scipy import sparse

import plugboost as pb
from plugboost_catboost import objectives

ALIASES = {
    "iterations": "n_estimators",
    "depth": "max_depth",
    "num_leaves": "max_leaves",
    "min_data_in_leaf": "min_samples_leaf",
    "subsample": "row_sampling",
    "rsm": "col_sampling",
    "objective": "loss_function",
    "reg_lambda": "l2_leaf_reg",
}
KEYWORDS = """
    loss_function l2_leaf_reg grow_policy border_count feature_border_type random_strength
    bootstrap_type bagging_temperature boosting_type score_function leaf_estimation_method
    leaf_estimation_iterations leaf_estimation_backtracking one_hot_max_size max_ctr_complexity
    model_size_reg model_shrink_rate langevin nan_mode has_time
""".split()  # noqa: SIM905
MAX_DEPTH, OWN_DEPTH = 16, 6  # The most that it allows, and its default.
MISSING_LEVEL = -1
COX_L2 = 3.0  # Its default. With no penalty and no cap, its steps under Cox's loss diverge.


class CatBoostBackend(pb.Backend):
    """Keywords are those of `plugboost.comparison.Settings`, and CatBoost's own.

    Where there is a tree to match, it grows trees of that size, best leaf first. Otherwise it keeps
    its symmetric trees and its other defaults, which are its strength.
    """

    space: Mapping[str, tuple[float, float]] = MappingProxyType(
        {
            "learning_rate": (0.03, 0.3),
            "max_depth": (3, 9),
            "l2_leaf_reg": (0.5, 30.0),
            "random_strength": (0.1, 10.0),
            "col_sampling": (0.5, 1.0),
        }
    )

    least_gain = 2**-8  # It makes no split below some absolute gain.

    def __init__(self, **params: Any) -> None:
        super().__init__(**{ALIASES.get(name, name): value for name, value in params.items()})
        if "l2" in self.overrides:  # The user has set the penalty, under its other name.
            self.space = {name: ends for name, ends in self.space.items() if name != "l2_leaf_reg"}

    def check(self) -> None:
        known = [*KEYWORDS, *ALIASES, *self.shared]
        pb.check_names(self.params, known, "keyword of the backend 'catboost'")
        if not isinstance(name := self.params.get("loss_function", ""), str):
            raise TypeError(
                f"The backend's loss_function is the name of one of CatBoost's, not {name!r}. A "
                "loss of your own goes to the model, from which the backend takes it."
            )
        pb.require("catboost", "catboost")

    @property
    def sets_objective(self) -> bool:
        return "loss_function" in self.params

    def built_in(self, task: pb.comparison.Task) -> dict[str, Any] | None:
        return objectives.built_in(task)

    def takes_custom(self, task: pb.comparison.Task) -> bool:
        return task.row_objective is not None

    def _params(self, task: pb.comparison.Task, name: str) -> tuple[dict[str, Any], list[str]]:
        """Its parameters under the objective of this `name`, and what they do not match."""
        settings, penalties = task.settings, task.penalties(name == "custom")
        params: dict[str, Any] = {
            "iterations": settings.n_estimators,
            "learning_rate": settings.learning_rate,
            "rsm": settings.col_sampling,
            "border_count": settings.max_bins - 1,
            "thread_count": settings.n_threads,
            "random_seed": settings.seed,
        }
        # It multiplies its penalty by the mean weight.
        weight = task.train.weight
        l2 = penalties.pop("reg_lambda") / (1.0 if weight is None else weight.mean())
        # Only symmetric trees take constraints.
        is_symmetric = (
            bool(task.monotone.any()) or self.params.get("grow_policy") == "SymmetricTree"
        )
        is_own = settings.own_trees and "max_leaves" not in self.overrides
        if is_own:
            params["depth"] = min(settings.max_depth or OWN_DEPTH, MAX_DEPTH)
            params |= {"l2_leaf_reg": l2} if "l2" in self.overrides else {}
            notes = {"It keeps its own symmetric trees, sampling and penalty.": True}
        else:
            needs_l2 = name == "Cox" and not l2
            params |= _tree(settings, is_symmetric) | {
                "l2_leaf_reg": COX_L2 if needs_l2 else l2,
                "bootstrap_type": "No",
                "random_strength": 0,
                "score_function": "L2",
                "leaf_estimation_iterations": 1,
                "leaf_estimation_backtracking": "No",
            }
            notes = {
                "It limits the rows of a leaf that is split, and not of its children.": (
                    settings.min_samples_leaf > 1 and not is_symmetric
                ),
                "Its trees are symmetric, with about as many leaves.": is_symmetric,
                "It chooses splits without the hessian.": task.loss not in ("l2", "l1", "quantile"),
                f"It keeps its penalty of {COX_L2:g}, or else it would diverge.": needs_l2,
                "It grows one tree for all classes.": task.n_outputs > 1,
                "It has no other penalty than L2, and no cap on a leaf.": (
                    any([*penalties.values(), settings.max_delta_step])
                ),
            }
        if name == "Huber":  # Beyond delta its hessian is zero, and a Newton step has no bound.
            params["leaf_estimation_method"] = "Gradient"
        if settings.row_sampling < 1:
            params |= {"bootstrap_type": "Bernoulli", "subsample": settings.row_sampling}
        if task.monotone.any():
            params["monotone_constraints"] = task.monotone.tolist()
            params["model_shrink_rate"] = 0  # Which constraints turn on, and a start forbids.
        if task.held is not None:
            params |= {"early_stopping_rounds": settings.patience, "use_best_model": True}
            notes["It stops early on its own objective."] = True
        return params | self.params, [note for note, applies in notes.items() if applies]

    def fit(self, task: pb.comparison.Task) -> pb.comparison.Fitted:
        catboost, chosen = pb.require("catboost", "catboost"), self.has_own_link(task)
        objective = {} if chosen else self.built_in(task)
        custom = objective is None
        name = "custom" if objective is None else (objective | self.params)["loss_function"]
        name = name.partition(":")[0]
        params, unmatched = self._params(task, name)
        if objective is None:
            if task.row_objective is None:
                raise ValueError(
                    "CatBoost has no loss of this kind, and takes a custom one only if that has "
                    "one output, goes row by row and needs no extra column."
                )
            objective = dict.fromkeys(
                ["loss_function", "eval_metric"], objectives.Custom(task.row_objective)
            )
        else:
            params = objective | params
        start = objectives.start(task, name) if chosen else task.start

        def pool(part: pb.comparison.Part) -> Any:
            sizes = part.group_sizes if task.loss == "lambdarank" else None
            offset = 0 if part.offset is None else part.offset
            return catboost.Pool(
                **_table(part.X, task.levels),
                label=part.labels,
                weight=part.weight,
                group_id=None if sizes is None else np.repeat(np.arange(len(sizes)), sizes),
                # Under most objectives it would start from zero.
                baseline=None if start is None else np.tile(start, (len(part.y), 1)) + offset,
            )

        quiet = {"logging_level": "Silent", "allow_writing_files": False}
        model = catboost.CatBoost(objective | params | quiet)
        clock = SimpleNamespace(after_iteration=lambda info: not task.end_round())
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "(Can't|Failed to) optimi?[zs]e method")
            held = task.held and pool(task.held)
            # Even when silent, it prints a remark on each trial at a learning rate above 1.
            model.fit(pool(task.train), eval_set=held, callbacks=[clock], log_cerr=io.StringIO())

        def predict(X: Any, n_rounds: int) -> np.ndarray:
            scores = model.predict(
                catboost.Pool(**_table(X, task.levels)),
                "RawFormulaVal",
                ntree_end=n_rounds,
                thread_count=task.settings.n_threads,
            ).reshape(X.shape[0], -1)
            scores += 0 if start is None else start
            return objectives.to_raw(task, name, scores) if chosen else scores

        return pb.comparison.Fitted(
            None if custom else model,  # With our loss inside, its pickle is no measure of it.
            predict,
            model.tree_count_,
            name,
            params,
            unmatched + ([] if chosen else task.differences(custom)),
            same_loss=not chosen,
        )


def _tree(settings: pb.comparison.Settings, is_symmetric: bool) -> dict[str, Any]:
    depth = min(settings.max_depth or MAX_DEPTH, MAX_DEPTH)
    if is_symmetric:
        return {"depth": min(depth, round(np.log2(settings.max_leaves or 2**OWN_DEPTH)))}
    # A leaf is split only if it has over this many rows.
    size = {"depth": depth, "min_data_in_leaf": 2 * settings.min_samples_leaf - 1}
    if settings.max_leaves is None:
        return size | {"grow_policy": "Depthwise"}
    return size | {"grow_policy": "Lossguide", "max_leaves": settings.max_leaves}


def _table(X: Any, levels: np.ndarray) -> dict[str, Any]:
    """What a ``Pool`` takes. Categories must be integers, of which one is the missing value."""
    if not levels.any():
        return {"data": sparse.csr_matrix(X) if sparse.issparse(X) else X}
    import pandas as pd  # CatBoost requires it.

    columns = {
        i: np.nan_to_num(values, nan=MISSING_LEVEL).astype(np.int32) if levels[i] else values
        for i, values in enumerate(X.T)
    }
    return {"data": pd.DataFrame(columns), "cat_features": np.flatnonzero(levels).tolist()}
