"""The learner ``cyclic``: each round, a small tree for every column and every allowed pair."""

from dataclasses import dataclass, replace

import numpy as np

import plugboost as pb
from plugboost_tables.lines import Lines
from plugboost_trees import SPLIT, Trees, checked_data, checked_round, typical_share


@dataclass(eq=False, repr=False)
class Cyclic(pb.Learner):
    """A small tree for each column in turn, and for each pair that ``interactions`` lets meet.

    Args:
        max_leaves: The most leaves of each tree. A pair needs three.
        min_samples_leaf: The fewest rows in a leaf, counted by their hessians.
        max_bins: The most bins of a column, up to 255. In a pair it has up to 64, by the rows.
        l2: Shrinks leaf values, as if each leaf also had this many average rows with no gradient.
        n_thresholds: How many of a number's thresholds a split tries, from a random start. Few
            give smooth curves, and many give sharp steps.
        min_gain: What a split must gain, as a multiple of what one gains by chance.
        pairs: Whether to fit pairs too.
    """

    max_leaves: int = 4
    min_samples_leaf: int = 4
    max_bins: int = 255
    l2: float = 5.0
    n_thresholds: int = 4
    min_gain: float = 4.0
    pairs: bool = True

    takes = frozenset(
        {"missing", "infinity", "categories", "sparse", "weights", "monotone", "interactions"}
    )

    def __post_init__(self) -> None:
        pb.check_number("max_leaves", self.max_leaves, 2, 64, integer=True)
        pb.check_number("min_samples_leaf", self.min_samples_leaf, 1, integer=True)
        pb.check_number("max_bins", self.max_bins, 2, 255, integer=True)
        pb.check_number("l2", self.l2, 0)
        pb.check_number("n_thresholds", self.n_thresholds, 1, integer=True)
        pb.check_number("min_gain", self.min_gain, 0)
        pb.check_names([self.pairs], [False, True], "value of pairs")

    def prepare(self, data: pb.Data) -> pb.Proposer:
        return Sweeper(replace(self), data)  # A copy, which is checked again.


class Sweeper(pb.Proposer):
    def __init__(self, learner: Cyclic, data: pb.Data) -> None:
        self.data = data = checked_data(data)
        self.learner, self.unit = learner, data.unit * typical_share(data)
        groups = [g for g in data.groups or () if len(g) > 1 and learner.pairs]
        paired = np.unique(np.concatenate([np.zeros(0, np.intp), *groups]))
        self.lines = Lines(data, paired.tolist(), learner.max_bins)
        lines = [self.lines.width + np.searchsorted(paired, group) for group in groups]
        self.pairs = np.array([own for own in lines if len(own) == 2], np.int64).reshape(-1, 2)
        self.larger = [own for own in lines if len(own) > 2]

    def _terms(self, sample: pb.Sample) -> np.ndarray:
        """This round's pairs of lines: main effects first, and each kind in a random order."""
        rng, width, columns = (
            np.random.default_rng(sample.seed),
            self.lines.width,
            self.lines.columns,
        )
        mains = np.column_stack([rng.permutation(width), np.full(width, len(columns) - 1)])
        rings = map(rng.permutation, self.larger)  # Of a larger group, some pairs each round.
        pairs = np.vstack([self.pairs, *(np.column_stack([r, np.roll(r, 1)]) for r in rings)])
        terms = np.vstack([mains, rng.permuted(rng.permutation(pairs), axis=1)], dtype=np.int64)
        if sample.columns is None:
            return terms
        return terms[np.isin(columns[terms], np.append(sample.columns, -1)).all(axis=1)]

    def propose(self, gradient: np.ndarray, hessian: np.ndarray, sample: pb.Sample) -> pb.Proposal:
        from plugboost_tables import sweep

        gradient, hessian = checked_round(self.data, gradient, hessian, sample)
        learner, terms, (n_rows, n_outputs) = self.learner, self._terms(sample), gradient.shape
        drawn = np.ones(n_rows) if sample.rows is None else np.bincount(sample.rows, None, n_rows)
        lines, shape = self.lines, (n_outputs, len(terms), learner.max_leaves - 1)
        splits, gains = np.zeros((*shape, 4), np.int64), np.zeros(shape)
        sides, found = np.zeros((*shape, 256), bool), np.zeros((*shape[:2], shape[2] + 1, 2))
        output, levels = np.zeros((n_outputs, n_rows)), np.zeros(n_outputs)
        for k, unit in enumerate(self.unit.tolist()):
            # In units where a row's hessian and the largest step are about 1, nothing overflows.
            g, h = gradient[:, k] * drawn / unit, hessian[:, k] * drawn / unit
            size = np.abs(g).max() or 1.0
            g /= size
            levels[k] = -g.sum() / (h.sum() + learner.l2)
            g += h * levels[k]
            chance = (g * g).sum() / h.sum()
            least = (learner.min_samples_leaf - 0.5) * min(h.sum() / drawn.sum(), 1)
            rules = np.array([learner.l2, least, learner.min_gain * chance, learner.n_thresholds])
            sweep.sweep(
                lines.bins, lines.starts, lines.rows, lines.zeros, lines.sizes,
                lines.is_category, lines.monotone, terms, g, h, rules,
                sample.seed + k, splits[k], gains[k], sides[k], found[k], output[k],
            )  # fmt: skip
            output[k] = (output[k] + levels[k]) * size
            found[k, :, :, 0] *= size
            levels[k] *= size
            with np.errstate(over="ignore"):
                gains[k] = np.where(gains[k] > 0, (gains[k] * size * size * unit).clip(1e-300), 0)
        return pb.Proposal(self._trees(splits, gains, sides, found, levels), output.T, newton=True)

    def _trees(
        self,
        splits: np.ndarray,
        gains: np.ndarray,
        sides: np.ndarray,
        found: np.ndarray,
        constants: np.ndarray,
    ) -> Trees:
        """The sweep's trees, and for each output one without a split, which is its constant."""
        is_made, n_outputs = gains > 0, len(constants)
        sizes = is_made.sum(axis=2)
        (lines, cuts, left, right), sides = splits[is_made].T, sides[is_made]
        is_category = self.lines.is_category[lines]
        named = sides & is_category[:, None]
        nodes = np.zeros(len(lines), SPLIT)
        nodes["feature"], nodes["gain"] = self.lines.columns[lines], gains[is_made]
        nodes["left"], nodes["right"], nodes["missing_right"] = left, right, sides[:, 0]
        nodes["threshold"] = np.where(is_category, 0, self.lines.marks[lines, cuts])
        nodes["n_levels"] = named.sum(axis=1)
        at, bins = np.nonzero(named)
        is_leaf = (np.arange(found.shape[2]) <= sizes[..., None]) & (sizes[..., None] > 0)
        values, weights = found[is_leaf].T
        return Trees(
            nodes,
            np.append(sizes[sizes > 0], [0] * n_outputs).astype(np.int32),
            np.append(np.nonzero(sizes)[0], range(n_outputs)).astype(np.int32),
            np.append(values, constants),
            np.append(pb.round_bits(weights, 11), np.ones(n_outputs)),
            self.lines.marks[lines[at], bins].astype(np.int32),
            n_outputs,
        )
