"""The statistics of a fold's categories: as they are stored, and as its training rows see them.

A target statistic is the Newton step of a key's rows in the first round, so any loss has one. The
rows are dealt to blocks at random, copies together, and a training row gets the statistic of the
blocks before its own. Leaving out only the row itself would not do: among the rows of one key, the
lower statistic would then give away the higher target.
"""

from itertools import combinations
from typing import NamedTuple

import numpy as np

import plugboost as pb
from plugboost_derived.statistics import COUNT_STEPS, Statistics
from plugboost_derived.targets import standardised

# The fewest rows behind anything that is stored, copies counting once: for a pair of levels; for a
# level; and for a level of a category that says no more than chance does, as one of ids.
MIN_PAIR_ROWS, MIN_LEVEL_ROWS, MIN_ID_ROWS = pb.CROWD, 2, 10
LIGHTEST = 0.1  # Median weights. A lighter row hides no other, so it is not counted.
SIGNIFICANCE = 3.0  # Standard deviations above chance.
N_BLOCKS = 16
PRIOR_ROWS = 2.0  # A statistic is shrunk as if its key also had this many rows with no gradient.
STEPS = 16  # A statistic is rounded to this many steps a standard deviation of the target.
MAX_KEYS = 2**16  # Of a table. The commonest are kept, which bounds a model's size.
MAX_TARGETS = 8
MAX_COLUMNS, MIN_COLUMNS, MAX_CELLS = 128, 18, 2**24  # Of statistics; and times the rows.
MAX_PAIRED = 12  # Only the most telling categories are tried in pairs.
GLANCE_ROWS = 50_000  # Enough to rank the pairs.

Pair = tuple[int, int]


class Table(NamedTuple):
    """Keys, their numbers of rows, and each row's `line`: its key's position, or one past all."""

    keys: np.ndarray
    counts: np.ndarray
    line: np.ndarray


class Encoder:
    """Makes one fold's tables.

    Attributes:
        known: By column, the codes of the levels that have enough rows; and `ranks`, each row's.
    """

    def __init__(self, data: pb.Data) -> None:
        self.X, places, first = data.X, np.arange(len(data.X)), data.copies()
        first = places if first is None else first
        self.is_counted = first == places
        if data.weight is not None:
            self.is_counted &= data.weight >= LIGHTEST * np.median(data.weight)
        self.block = np.random.default_rng(data.seed).permutation(places)[first] % N_BLOCKS
        self.gradient, self.hessian = standardised(data, slice(None), MAX_TARGETS)
        self.known: dict[int, np.ndarray] = {}
        self.ranks: dict[int, np.ndarray] = {}

    def learn_levels(self, column: int) -> None:
        codes = np.nan_to_num(self.X[:, column] + 1).astype(np.intp)
        table = self._tabulate(codes, slice(None), MIN_LEVEL_ROWS)
        if table.counts.min(initial=MIN_ID_ROWS) < MIN_ID_ROWS:
            gain, by_chance = self._gain(table, slice(None))
            if gain <= SIGNIFICANCE * by_chance:
                table = self._tabulate(codes, slice(None), MIN_ID_ROWS)
        is_level = table.keys > 0
        self.known[column] = table.keys[is_level] - 1
        self.ranks[column] = np.append(np.cumsum(is_level), 0).astype(np.int32)[table.line]

    def _tabulate(self, key: np.ndarray, rows: slice, least: int) -> Table:
        if key.max() < 4 * len(key):
            keys, line = np.arange(key.max() + 1), key
        else:
            keys, line = np.unique(key, return_inverse=True)
        counts = np.bincount(line[self.is_counted[rows]], minlength=len(keys))
        kept = np.flatnonzero(counts >= least)
        if len(kept) > MAX_KEYS:
            kept = np.sort(kept[np.argsort(-counts[kept], kind="stable")[:MAX_KEYS]])
        position = np.full(len(keys), len(kept))
        position[kept] = np.arange(len(kept))
        return Table(keys[kept], counts[kept], position[line])

    def _table(self, a: int, b: int, rows: slice) -> Table:
        key = self.ranks[b][rows].astype(np.int64)
        if a == b:
            return self._tabulate(key, rows, MIN_LEVEL_ROWS)
        key += self.ranks[a][rows] * np.int64(len(self.known[b]) + 1)
        return self._tabulate(key, rows, MIN_PAIR_ROWS)

    def _gain(self, table: Table, rows: slice) -> tuple[float, float]:
        """How far the gradients of a key's rows agree; and the spread of that by chance."""
        gain = variance = 0.0
        for g, h in zip(self.gradient[:, rows], self.hessian[:, rows], strict=True):
            g = g * self.is_counted[rows]  # A copy is no second opinion.
            G, Q, H = (np.bincount(table.line, v, len(table.keys) + 1)[:-1] for v in (g, g * g, h))
            gain += ((G * G - Q) / (H + PRIOR_ROWS)).sum()
            variance += (2 * (1 - 1 / table.counts) * (Q / (H + PRIOR_ROWS)) ** 2).sum()
        return gain, variance**0.5

    def gain(self, a: int, b: int) -> float:
        rows = slice(None, None, len(self.X) // GLANCE_ROWS + 1)
        return self._gain(self._table(a, b, rows), rows)[0]

    def encode(self, a: int, b: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """A table's keys, its ``values[key, statistic]``, and those ``[statistic, row]``."""
        table = self._table(a, b, slice(None))
        cell, n_cells = table.line * N_BLOCKS + self.block, (len(table.keys) + 1) * N_BLOCKS
        count = np.append(np.rint(COUNT_STEPS * np.log2(table.counts)), 0).astype(np.int8)
        stored, seen = [count], [count[table.line]]
        for derivatives in zip(self.gradient, self.hessian, strict=True):
            sums = np.array([np.bincount(cell, own, n_cells) for own in derivatives])
            sums = sums.reshape(2, -1, N_BLOCKS).cumsum(axis=2)
            sums[0, -1] = 0
            steps = np.rint(-STEPS * sums[0] / (sums[1] + PRIOR_ROWS)).clip(-127, 127)
            stored.append(steps[:, -1].astype(np.int8))
            seen.append(np.pad(steps[:, :-1], ((0, 0), (1, 0))).astype(np.int8).ravel()[cell])
        return table.keys, np.array(stored).T[:-1], np.array(seen)


def encode(data: pb.Data, min_levels: int, max_pairs: int) -> tuple[Statistics, np.ndarray]:
    """The statistics, and the training rows' as ``[column, row]``."""
    width = min(len(data.unit), MAX_TARGETS) + 1
    room = int(np.clip(MAX_CELLS // len(data.X), MIN_COLUMNS, MAX_COLUMNS)) // width
    none = np.zeros(0, np.int64)
    parts = [(none, np.zeros((0, width), np.int8), np.zeros((0, len(data.X)), np.int8))]
    used, tables, known = [], [], [none]
    if data.levels.max() >= min_levels:
        encoder = Encoder(data)
        used = _choose(encoder, data.levels, min_levels, max_pairs, room)
        # Explanations need a table of each category by itself, even if no tree sees it.
        columns = sorted({column for pair in used for column in pair})
        tables = used + [(a, a) for a in columns if (a, a) not in used]
        parts += data.team.map(lambda pair: encoder.encode(*pair), tables)
        known += [(column << 32) + encoder.known[column] for column in columns]
    keys, values, seen = (np.concatenate(own) for own in zip(*parts, strict=True))
    statistics = Statistics(
        np.concatenate(known),
        np.array(tables, np.intp).reshape(-1, 2),
        np.array([len(part[0]) for part in parts[1:]], np.intp),
        keys.astype(np.min_scalar_type(keys.max(initial=0))),
        values,
        np.arange(len(used) * width),
    )
    return statistics, seen[: len(used) * width]


def _choose(
    encoder: Encoder, levels: np.ndarray, min_levels: int, max_pairs: int, room: int
) -> list[Pair]:
    """Up to `room` tables: of categories with many levels, then of their pairs with any other."""
    alone = {}
    for column in np.flatnonzero(levels >= (2 if max_pairs else min_levels)).tolist():
        encoder.learn_levels(column)
        alone[column] = encoder.gain(column, column)
    ranked = sorted(alone, key=lambda column: -alone[column])
    large = [column for column in ranked if levels[column] >= min_levels][:room]
    partners = large + [column for column in ranked if levels[column] < min_levels]
    partners = [column for column in partners if len(encoder.known[column])][:MAX_PAIRED]
    n_pairs = min(max_pairs, room - len(large))
    pairs = [(a, b) for a, b in combinations(partners, 2) if a in large]
    if len(pairs) > n_pairs > 0:
        pairs.sort(key=lambda pair: max(alone[pair[0]], alone[pair[1]]) - encoder.gain(*pair))
    return [(a, a) for a in large] + pairs[:n_pairs]
