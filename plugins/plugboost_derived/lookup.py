"""Looking rows up in tables of statistics, by hashing."""

from collections.abc import Sequence

import numpy as np

from plugboost.jit import kernel

SPREAD = 0x9E3779B1  # The golden ratio of 2**32, which scatters neighbouring keys evenly.
SLOTS_A_KEY = 4  # At least. Most searches then end at the first slot.


class Lookup:
    """A hash table for each table of statistics, with linear probing.

    Args:
        columns: The categories that are read, and `ranks` each one's rank by code.
        tables: A row each: two positions in `columns`, the first one's factor in a key, the span
            of its `keys` and `values`, and how many of the `statistics` are its own.
    """

    def __init__(
        self,
        columns: np.ndarray,
        ranks: Sequence[np.ndarray],
        tables: np.ndarray,
        statistics: np.ndarray,
        keys: np.ndarray,
        values: np.ndarray,
    ) -> None:
        self.width = int(columns.max()) + 1
        bits = np.ceil(np.log2(SLOTS_A_KEY * (tables[:, 4] - tables[:, 3]) + 1)).astype(np.int64)
        ends = np.cumsum(1 << bits)
        tables = np.column_stack([tables, ends - (1 << bits), bits]).astype(np.int64)
        # A last line serves the keys that no table has, and an empty slot points to it.
        keys, values = np.append(keys.astype(np.int64), -1), np.pad(values, ((0, 1), (0, 0)))
        slots = np.full(ends[-1], len(keys) - 1, np.int32)
        _insert(tables, keys, slots)
        starts = np.cumsum([0, *map(len, ranks)])
        self.arrays = (
            columns,
            np.concatenate(ranks, dtype=np.int32),
            starts,
            tables,
            statistics,
            keys,
            slots,
        )
        self.values = np.ascontiguousarray(values.T)

    def __call__(self, X: np.ndarray, out: np.ndarray) -> None:
        if len(X) < self.width:
            raise ValueError(f"The statistics use {self.width} columns, but X has {len(X)}.")
        ranked = np.empty((len(self.arrays[0]) + 1, X.shape[1]), np.int32)
        _look_up(np.require(X, requirements="W"), *self.arrays, self.values, ranked, out)


@kernel
def _insert(tables: np.ndarray, keys: np.ndarray, slots: np.ndarray) -> None:
    for table in tables:
        first, bits = table[6], table[7]
        for line in range(table[3], table[4]):
            slot = (keys[line] * SPREAD & 0xFFFFFFFF) >> (32 - bits)
            while slots[first + slot] != len(keys) - 1:
                slot = (slot + 1) & ((1 << bits) - 1)
            slots[first + slot] = line


@kernel
def _look_up(
    X: np.ndarray, columns: np.ndarray, ranks: np.ndarray, starts: np.ndarray, tables: np.ndarray,
    statistics: np.ndarray, keys: np.ndarray, slots: np.ndarray, values: np.ndarray,
    ranked: np.ndarray, out: np.ndarray,
) -> None:  # fmt: skip
    """`ranked` is scratch: a row for each of the `columns`, and one for the lines found."""
    n, lines, absent, written = X.shape[1], ranked[-1], len(keys) - 1, 0
    for i in range(len(columns)):
        codes, own = X[columns[i]], ranks[starts[i] : starts[i + 1]]
        for row in range(n):
            ranked[i, row] = own[int(codes[row])] if 0 <= codes[row] < len(own) else 0
    for table in tables:
        a, b, factor, first, bits = ranked[table[0]], ranked[table[1]], table[2], table[6], table[7]
        for row in range(n):
            key = a[row] * factor + b[row]
            slot = (key * SPREAD & 0xFFFFFFFF) >> (32 - bits)
            line = slots[first + slot]
            while (keys[line] != key) & (line != absent):
                slot = (slot + 1) & ((1 << bits) - 1)
                line = slots[first + slot]
            lines[row] = line
        for column in range(written, written + table[5]):
            statistic = values[statistics[column]]
            for row in range(n):
                out[column, row] = statistic[lines[row]]
        written += table[5]
