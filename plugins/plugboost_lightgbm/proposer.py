"""Growing one LightGBM tree a round from our gradients, and reading it back."""

import threading
from typing import Any

import lightgbm
import numpy as np
from scipy import sparse

import plugboost as pb
from plugboost_lightgbm import keywords
from plugboost_lightgbm.tree_text import read_tree, tree_fields
from plugboost_trees import Trees
from plugboost_trees.borrowed import (
    BorrowedProposer,
    BorrowedTree,
    Ranked,
    Sweeper,
    Units,
    constant,
    fork_safe,
)

# LightGBM takes smaller values for zero, and writes larger thresholds as this one.
TINY, HUGE = 1.1e-35, 1e300


def _beyond_range(values: np.ndarray) -> bool:
    sizes = np.abs(values)
    return bool(((sizes >= np.float64(HUGE)) | ((sizes < TINY) & (sizes > 0))).any())


class LightGBMProposer(BorrowedProposer):
    def __init__(self, learner: BorrowedTree, data: pb.Data, centre: bool) -> None:
        super().__init__(learner, data, centre)
        learner, data = self.learner, self.data
        X, self.sweeper = data.X, Sweeper(data.X, data.team)
        self.params = keywords.tree_params(learner, X.shape[0]) | {
            "min_sum_hessian_in_leaf": 1e-3 * min(self.mean_weight, 1.0),
            "bagging_freq": 1,
            "num_threads": data.team.n_threads,
            **learner.params,
            "objective": "none",
            "metric": "none",
            "learning_rate": 1.0,
            "feature_pre_filter": False,
            "force_col_wise": True,
            "force_row_wise": False,
        }
        if data.monotone.any():
            self.params["monotone_constraints"] = data.monotone.tolist()
        self.ranked = None
        if _beyond_range(X.data if sparse.issparse(X) else X):
            self.ranked = Ranked(X, _beyond_range, X.dtype)
            X = self.ranked.X
        self.dataset = lightgbm.Dataset(
            sparse.csr_matrix(X) if sparse.issparse(X) else X,
            np.zeros(X.shape[0], np.float32),
            categorical_feature=np.flatnonzero(data.levels).tolist(),
            params=self.params,
        )
        try:
            fork_safe(self.dataset.construct)
        except lightgbm.basic.LightGBMError as error:
            raise ValueError(f"LightGBM refuses the learner's keywords: {error}") from error
        self.can_split = any(self.dataset.feature_num_bin(i) > 1 for i in range(X.shape[1]))
        self._booster: Any = None
        self._key: Any = None
        self._thread: threading.Thread | None = None

    def grow(
        self, gradient: np.ndarray, hessian: np.ndarray, sample: pb.Sample, units: Units, l2: float
    ) -> Trees:
        if self.can_split:
            params = {"lambda_l2": l2} | units.convert(
                self.params,
                hessian=["lambda_l2", "min_sum_hessian_in_leaf"],
                gradient=["lambda_l1"],
                gain=["min_gain_to_split"],
                step=["max_delta_step"],
            )
            params["cat_l2"] = params.get("cat_l2", 10.0) * units.penalty / units.hessian
            booster = self._booster_for(params, sample)
            before = booster.num_trees()
            if not booster.update(fobj=lambda *_: (gradient, hessian)):
                text = booster.model_to_string(start_iteration=before, num_iteration=1)
                tree = read_tree(next(tree_fields(text)))
                threshold = tree.splits["threshold"]
                threshold[threshold >= HUGE] = np.inf
                tree.splits["gain"] *= units.gradient / units.hessian * units.gradient / 2
                return tree if self.ranked is None else self.ranked.restore(tree)
        total = hessian.sum(dtype=np.float64) + l2
        return constant(-gradient.sum(dtype=np.float64) / total, len(gradient))

    def _booster_for(self, params: dict[str, Any], sample: pb.Sample) -> lightgbm.Booster:
        """The last booster if it still suits, since a new one allocates all its histograms."""
        if self._thread is not threading.current_thread():
            # Verbosity belongs to a thread, and is set wherever parameters are read.
            self._thread = threading.current_thread()
            wanted = {name: params[name] for name in ("verbosity", "num_threads")}
            lightgbm.Dataset(np.zeros((1, 1)), params=wanted).construct()
        if self._key is not None and sample.rows is None and sample.columns is None:
            if params != self._key:  # Random thresholds start again from their seed.
                changed = {name: own for name, own in params.items() if own != self._key[name]}
                self._booster.reset_parameter(changed | {"extra_seed": sample.seed})
                self._key = params
            return self._booster
        seed = params.get("seed", self.data.seed)
        seed = seed if self._booster is None else (seed + sample.seed) % 2**31
        self._key, params, dataset = params, params | {"seed": seed}, self.dataset
        if sample.columns is not None:
            chosen = np.bincount(sample.columns, minlength=self.data.X.shape[1])
            params["feature_contri"] = (chosen * params.get("feature_contri", 1)).tolist()
        if sample.rows is not None:
            dataset = dataset.subset(np.asarray(sample.rows).tolist())
        if sample.rows is not None or sample.columns is not None:
            self._key = None
        elif self._booster is None:
            # A booster that lasts may as well time both its ways to sum. They agree to the bit.
            params["force_col_wise"] = False
        # The seed of binning is already spent; LightGBM refuses to see it change.
        params.setdefault("data_random_seed", 1)
        self._booster = lightgbm.Booster(params, dataset)
        return self._booster
