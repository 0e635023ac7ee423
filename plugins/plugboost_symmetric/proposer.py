"""Symmetric trees, prepared for one fold."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

import plugboost as pb
from plugboost_symmetric import growth
from plugboost_symmetric.step import SymmetricTrees
from plugboost_trees import PRIOR_EVENTS, Bins, Events, checked_data, checked_round, typical_share

if TYPE_CHECKING:
    from plugboost_symmetric.learner import Symmetric

# Of a level's histograms. In a wider table, each tree draws the columns that fit.
MAX_CELLS = 2**20
MAX_TARGETS = 6  # With more outputs, splits are chosen on this many random mixtures of them.
HEAVIEST = 1e4  # Average rows. A heavier one would leave the others no bits in a histogram.
LEAST_L2 = 0.01  # Average rows. A leaf may be empty, so some penalty must remain.
N_DRAWS = 4099  # A prime, so that no column meets the same draws level after level.


class SymmetricProposer(pb.Proposer):
    def __init__(self, learner: "Symmetric", data: pb.Data) -> None:
        self.data = data = checked_data(data)
        self.learner, self.events = learner, Events(data)
        self.bins = bins = Bins(data, learner.max_bins)
        self.codes, self.typical = bins.of(data.X), typical_share(data)
        unit = data.unit * self.typical
        # In the kernels, a row's hessian and the first steps are about 1, so that no square
        # overflows. Outputs share the steps' `size`.
        self.size = float(np.abs(data.gradient / unit).max()) or 1.0
        self.unit, self.mean_unit = unit[:, None], float(unit.mean())
        self.gradient_unit = self.unit * self.size
        self.thresholds = np.full((len(bins.tables), 256), np.inf)  # By feature and cut.
        for feature in np.flatnonzero(~bins.categorical).tolist():
            self.thresholds[feature, 1 : len(bins.tables[feature]) + 1] = bins.tables[feature]
        self.categories = set(np.flatnonzero(bins.categorical).tolist())
        self.features = np.zeros(len(bins.tables), growth.FEATURE)
        self.features["size"] = [len(table) + 2 for table in bins.tables] - bins.categorical
        self.features["categorical"] = bins.categorical
        self.features["missing"] = ~self.codes.all(axis=1) & ~bins.categorical
        self.orders = np.tile(np.arange(256, dtype=np.uint8), (len(self.features), 1))
        n_targets, cells = min(len(unit), MAX_TARGETS), self.features["size"] << (learner.depth - 1)
        self.rooms, self.histograms = (
            n_targets * cells,
            np.zeros((n_targets, cells.max()), np.int64),
        )
        self.packed = np.empty((n_targets, len(data.X)), np.int64)
        self.fits_all = bool(self.rooms.sum() <= MAX_CELLS)
        self.draws = np.random.default_rng(data.seed).normal(size=2 * N_DRAWS) * learner.noise
        self._latest: tuple[Any, ...] = None, (), ()

    def propose(self, gradient: np.ndarray, hessian: np.ndarray, sample: pb.Sample) -> pb.Proposal:
        given = gradient, hessian
        gradient, hessian = checked_round(self.data, gradient, hessian, sample)
        rng, depth = np.random.default_rng(sample.seed), self.learner.depth
        g = np.multiply(gradient.T, 1 / self.gradient_unit, order="C")
        h, n_rows = np.multiply(hessian.T, 1 / self.unit, order="C"), len(gradient)
        if sample.rows is not None:  # The kernels read all rows in order, which spares a gather.
            drawn, n_rows = np.bincount(sample.rows, minlength=n_rows), len(sample.rows)
            g, h = g * drawn, h * drawn
        l2 = np.array([max(self.learner.l2, LEAST_L2)] * len(g), np.float64)
        for output, rarity in enumerate(self.events.rarities(gradient, hessian)):
            if rarity.rows_per_event:
                l2[output] += PRIOR_EVENTS * rarity.rows_per_event * h[output].sum() / n_rows
        targets = self._targets(g, h, l2, rng)
        allowed = self._allowed(sample, rng)
        tried = self._tried(len(allowed), rng)
        leaves, splits = np.zeros(len(gradient), np.uint8), np.zeros(depth, growth.SPLIT)
        right, noise = np.zeros((depth, 256), np.uint8), self.draws[sample.seed % N_DRAWS :]
        depth = growth.grow(
            self.codes, self.features, allowed, tried, *targets, noise[:N_DRAWS],
            self.packed, self.histograms, self.orders, leaves, splits, right,
        )  # fmt: skip
        sums = np.zeros((2, len(g), 1 << depth))
        growth.sum_leaves(leaves, g, h, sums)
        G, H, penalised = sums[0], sums[1], sums[1] + l2[:, None]
        values = G / penalised * -self.size
        step = self._step(splits[:depth], right, values, H.sum(axis=0))
        self._latest = step.features, splits[:depth].tolist(), right
        totals = G * self.gradient_unit, H * self.unit
        by_output = leaves[None].repeat(len(g), axis=0).T
        proposal = pb.LeafProposal(step, by_output, values, newton=True, totals=totals)
        proposal.summed, proposal.shrinkage = given, H / penalised
        return proposal

    def _targets(
        self, g: np.ndarray, h: np.ndarray, l2: np.ndarray, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The gradients, hessians and penalties that splits are chosen on, all in one unit."""
        if self.typical < 1:
            lighter = HEAVIEST / np.maximum(h, HEAVIEST)
            g, h = g * lighter, h * lighter
        if len(g) == 1:
            return g, h, l2
        worth = np.sqrt(self.unit / self.mean_unit)
        if len(g) <= MAX_TARGETS:
            return g * worth, h, l2
        shares = rng.normal(size=(MAX_TARGETS, len(g))) * worth.T / MAX_TARGETS**0.5
        mixed = np.zeros((MAX_TARGETS, g.shape[1]))
        growth.mix(shares, g, mixed)
        return mixed, np.tile(h.mean(axis=0), (MAX_TARGETS, 1)), np.full(MAX_TARGETS, l2.mean())

    def _allowed(self, sample: pb.Sample, rng: np.random.Generator) -> np.ndarray:
        """The features of this round's columns, or as many of them as `MAX_CELLS` allows."""
        allowed = np.arange(len(self.features))
        if sample.columns is not None:
            allowed = allowed[sample.columns]
        if not self.fits_all and self.rooms[allowed].sum() > MAX_CELLS:
            allowed = rng.permutation(allowed)
            allowed = np.sort(allowed[np.cumsum(self.rooms[allowed]) <= MAX_CELLS])
        return allowed

    def _tried(self, n_features: int, rng: np.random.Generator) -> np.ndarray:
        """For each feature, a bit for each level that may use it. Every level has some feature."""
        draws = rng.random((self.learner.depth, n_features))
        limits = np.maximum(draws.min(axis=1, keepdims=True), self.learner.max_features)
        return np.packbits(draws <= limits, axis=0, bitorder="little")[0]

    def _step(
        self, splits: np.ndarray, right: np.ndarray, values: np.ndarray, weights: np.ndarray
    ) -> SymmetricTrees:
        features, n_levels = splits["feature"], np.zeros(len(splits), np.int32)
        levels = [np.zeros(0, np.int32)]
        for i, feature in enumerate(features.tolist()):
            if feature in self.categories:
                table = self.bins.tables[feature]
                levels.append(table[right[i, 1 : len(table) + 1] > 0].astype(np.int32))
                n_levels[i] = len(levels[-1])
        return SymmetricTrees(
            np.array([len(splits)], np.int32),
            features.astype(np.int32),
            self.thresholds[features, splits["cut"]],
            splits["missing_right"] > 0,
            n_levels,
            splits["gain"] * (self.mean_unit * self.size * self.size / 2),
            np.concatenate(levels),
            values.T.copy(),
            (weights / weights.sum()).astype(np.float32),
        )

    def watch(self, X: Any) -> Callable[[Any], np.ndarray]:
        codes = self.bins.of(X)

        def output(step: SymmetricTrees) -> np.ndarray:
            latest, splits, right = self._latest
            if step.features is not latest:
                return step.predict(X)
            leaves = np.zeros(len(X), np.uint8)
            for level, (feature, cut, _, _) in enumerate(splits):
                growth.route(codes[feature], right[level], cut, level, leaves)
            return step.values.take(leaves, axis=0)

        return output
