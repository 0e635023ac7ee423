"""Growing one XGBoost tree a round from our gradients, and reading it back."""

from typing import Any

import numpy as np
import xgboost
from scipy import sparse

import plugboost as pb
from plugboost import MAX_DENSE_CELLS
from plugboost_trees import Trees
from plugboost_trees.borrowed import (
    BorrowedProposer,
    BorrowedTree,
    Ranked,
    Sweeper,
    Units,
    fork_safe,
    merged_by_float32,
    on_new_thread,
)
from plugboost_xgboost import keywords
from plugboost_xgboost.indicators import Indicators
from plugboost_xgboost.tree_json import last_tree, read_trees

SAMPLING = ("subsample", "colsample_bytree", "colsample_bylevel", "colsample_bynode")
# A tree can only be read with all others of its booster, and a new booster costs as much as
# writing out about sixty trees. So each grows this many.
TREES_A_BOOSTER = 12


class XGBoostProposer(BorrowedProposer):
    def __init__(self, learner: BorrowedTree, data: pb.Data, centre: bool) -> None:
        super().__init__(learner, data, centre)
        learner, data = self.learner, self.data
        X, n_threads = data.X, learner.params.get("nthread", data.team.n_threads)
        self.params = keywords.tree_params(learner) | learner.params
        self.params |= {"eta": 1.0, "base_score": 0.0, "nthread": n_threads}
        # XGBoost takes what a sparse matrix leaves out as missing, where we mean zero.
        self.table: Ranked | Indicators
        if sparse.issparse(X) and X.shape[0] * X.shape[1] > MAX_DENSE_CELLS:
            self.table, columns = Indicators(X, data.monotone), {}
            self.source, self.sweeper = self.table.source, Sweeper(X)
        else:
            dense = X.toarray() if sparse.issparse(X) else X
            self.table = Ranked(dense, merged_by_float32, np.float32)
            # Thresholds lie where float32 rounds, so the smaller table has the same leaves.
            self.sweeper = Sweeper(dense if self.table.distinct else self.table.X, data.team)
            self.source, columns = np.arange(X.shape[1]), keywords.column_params(data.levels)
            if data.monotone.any():
                self.params["monotone_constraints"] = tuple(data.monotone.tolist())
        options = columns | {"max_bin": learner.max_bins, "nthread": n_threads}
        if data.weight is not None:  # They place the bins, as in XGBoost's own training.
            options["weight"] = data.weight / 2.0 ** round(np.log2(self.mean_weight))
        # Binning calls back into Python, where XGBoost would swallow a KeyboardInterrupt.
        self.matrix = on_new_thread(lambda: xgboost.QuantileDMatrix(self.table.X, **options))
        del self.table.X
        fork_safe(self._start, self.params)

    def _start(self, params: dict[str, Any]) -> None:
        self.booster, self.n_trees, self._told = xgboost.Booster(params, [self.matrix]), 0, params

    def grow(
        self, gradient: np.ndarray, hessian: np.ndarray, sample: pb.Sample, units: Units, l2: float
    ) -> Trees:
        # A hair less, so that rounding cannot refuse a leaf of exactly that many rows.
        least = self.learner.min_samples_leaf * hessian.mean(dtype=np.float64) * (1 - 1e-6)
        params = {"reg_lambda": l2, "min_child_weight": least} | units.convert(
            self.params,
            hessian=["reg_lambda", "min_child_weight"],
            gradient=["reg_alpha"],
            gain=["gamma"],
            step=["max_delta_step"],
        )
        if sample.columns is not None:
            chosen = np.isin(self.source, sample.columns)
            self.matrix.set_info(feature_weights=chosen * 1e20)  # A weight of 0 counts as 1e-6.
            share = params.get("colsample_bytree", 1.0) * chosen.sum()
            params["colsample_bytree"] = min((share + 0.5) / len(chosen), 1.0)
        if any(params.get(name, 1) < 1 for name in SAMPLING):
            params["seed"] = params.get("seed", 0) + sample.seed
        if sample.rows is not None:
            padded = np.zeros((2, self.data.X.shape[0]), np.float32)
            padded[0, sample.rows], padded[1, sample.rows] = gradient, hessian
            gradient, hessian = padded
        if self.n_trees == TREES_A_BOOSTER:
            self._start(params)
        if params != self._told:
            self.booster.set_param({k: v for k, v in params.items() if self._told.get(k) != v})
        self.booster.boost(self.matrix, self.n_trees, grad=gradient, hess=hessian)
        self.n_trees, self._told = self.n_trees + 1, params
        (tree,) = read_trees(last_tree(self.booster.save_raw("ubj")))
        tree.splits["gain"] *= units.gradient / units.hessian * units.gradient / 2
        tree.weights *= units.hessian
        return self.table.restore(tree)
