"""A table as pieces, each a partition of ``(X, y, sample_weight)``, and who gets which."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import dask
import dask.array as da
import numpy as np
import pandas as pd
from dask.delayed import Delayed
from distributed import Future, futures_of

from plugboost_dask.watch import PRIORITY, Watch

# A worker with fewer rows hands them over, so that each has rows to hold out and to train on.
FEWEST_ROWS = 64

# Computes the lengths of lazy runs of rows.
Measure = Callable[[list[Delayed]], list[int]]


@dataclass(frozen=True)
class Piece:
    """A partition in the cluster's memory.

    Attributes:
        number: Its position in the table.
        n_rows: Its rows, less those of weight zero.
    """

    future: Future
    number: int
    n_rows: int


def blocks(table: Any) -> list[Delayed]:
    """The runs of whole rows of a Dask array or frame. Any other table is one run."""
    if isinstance(table, da.Array):
        whole_rows = {axis: -1 for axis in range(1, table.ndim)}
        return table.rechunk(whole_rows).to_delayed().ravel().tolist()
    if dask.is_dask_collection(table):
        return table.to_delayed()
    return [dask.delayed(table, traverse=False)]


def cut(measure: Measure, X: Any, y: Any, sample_weight: Any = None) -> list[Delayed]:
    """Lazy pieces, with the target and the weights cut where X is."""
    if y is None:
        raise ValueError("The model requires y to be passed, but the target y is None.")
    runs = blocks(X)
    lengths = X.chunks[0] if isinstance(X, da.Array) else [np.nan]

    def alongside(column: Any, name: str) -> Sequence[Any]:
        nonlocal lengths
        if column is None or np.isscalar(column):
            return [column] * len(runs)
        both_known = (
            isinstance(column, da.Array) and not np.isnan([*lengths, column.shape[0]]).any()
        )
        if dask.is_dask_collection(column) and not both_known:
            own = blocks(column)
            if len(own) == len(runs):
                return own
        if np.isnan(lengths).any():
            lengths = measure(runs)
        array = _as_array(column, measure)
        if len(array) != sum(lengths):
            raise ValueError(f"X has {sum(lengths):,} rows, but {name} has {len(array):,}.")
        return blocks(array.rechunk({0: tuple(lengths)}))

    columns = alongside(y, "y"), alongside(sample_weight, "sample_weight")
    return [dask.delayed(_piece)(*parts) for parts in zip(runs, *columns, strict=True)]


def _as_array(column: Any, measure: Measure) -> da.Array:
    """A column as a Dask array whose chunks have known lengths."""
    if not dask.is_dask_collection(column):
        return da.from_array(np.asarray(column), chunks=-1)
    array = column if isinstance(column, da.Array) else column.map_partitions(np.asarray)
    if not np.isnan(array.shape[0]):
        return array
    runs = blocks(array)
    shapes = [(length, *array.shape[1:]) for length in measure(runs)]
    parts = zip(runs, shapes, strict=True)
    return da.concatenate([da.from_delayed(run, shape, array.dtype) for run, shape in parts])


def _piece(X: Any, y: Any, weight: Any) -> tuple[Any, np.ndarray, np.ndarray | None]:
    if not isinstance(X, np.ndarray | pd.DataFrame):
        raise TypeError(
            f"A cluster takes partitions that are numpy arrays or pandas frames, not "
            f"{type(X).__name__}; sparse input cannot be trained on a cluster."
        )
    y = np.asarray(y)
    if weight is not None:
        weight = np.full(len(X), weight) if np.isscalar(weight) else np.asarray(weight)
    for name, column in [("y", y), ("sample_weight", weight)]:
        if column is not None and len(column) != len(X):
            raise ValueError(
                f"A partition of X has {len(X):,} rows, but that of {name} has {len(column):,}. "
                "Take them from one frame, or partition them alike."
            )
    return X, y, weight


def _count(piece: tuple[Any, ...]) -> int:
    return len(piece[1]) if piece[2] is None else int(np.count_nonzero(piece[2]))


def place(watch: Watch, table: Sequence[Any], workers: list[str]) -> dict[str, list[Piece]]:
    """Compute a table's pieces, and deal them out evenly to the workers.

    Data that is in the cluster already stays where it is, unless a worker has over its share.
    Other data is dealt in turn, so that a fit does not depend on what Dask scheduled first.
    """
    client = watch.client

    def compute(lazy: list[Delayed], where: list[str]) -> list[Future]:
        return watch.own(client.compute(lazy, workers=where, allow_other_workers=True))

    def measure(runs: list[Delayed]) -> list[int]:
        return watch.results(compute([dask.delayed(len)(run) for run in runs], workers))

    lazy, in_memory = cut(measure, *table), bool(futures_of(table[0]))
    futures: list[Any] = compute(lazy, workers) if in_memory else [None] * len(lazy)
    for turn, worker in enumerate([] if in_memory else workers):
        own = slice(turn, None, len(workers))
        futures[own] = compute(lazy[own], [worker])
    counts = watch.results(client.map(_count, futures, workers=workers, allow_other_workers=True))
    pieces = [Piece(futures[number], number, n) for number, n in enumerate(counts) if n]
    holders = client.who_has(futures) if in_memory else {}
    dealt: dict[str, list[Piece]] = {worker: [] for worker in workers}
    share = -(-len(pieces) // len(workers))
    spare: list[Piece] = []
    for piece in pieces:
        homes = holders.get(piece.future.key) or [workers[piece.number % len(workers)]]
        home = next((w for w in workers if w in homes and len(dealt[w]) < share), None)
        (spare if home is None else dealt[home]).append(piece)
    for piece in spare:
        min(dealt.values(), key=count_rows).append(piece)
    return dealt


def count_rows(pieces: list[Piece]) -> int:
    return sum(piece.n_rows for piece in pieces)


def without_idle(dealt: dict[str, list[Piece]]) -> dict[str, list[Piece]]:
    """The workers that have enough training rows, in the order of their first pieces."""
    busy = dict(sorted(dealt.items(), key=lambda item: count_rows(item[1])))
    while len(busy) > 1 and count_rows(next(iter(busy.values()))) < FEWEST_ROWS:
        pieces = busy.pop(next(iter(busy)))
        min(busy.values(), key=count_rows).extend(pieces)
    if not any(busy.values()):
        raise ValueError("X has no rows, or none of a weight above zero; a fit needs some.")
    for pieces in busy.values():
        pieces.sort(key=lambda piece: piece.number)
    return dict(sorted(busy.items(), key=lambda item: item[1][0].number))


def for_everyone(watch: Watch, dealt: dict[str, list[Piece]]) -> dict[str, list[Piece]]:
    """Halve an eval_set's largest pieces until every worker has rows to score."""
    for idle in [pieces for pieces in dealt.values() if not pieces]:
        owner = max(dealt.values(), key=count_rows)
        if count_rows(owner) < 2:
            raise ValueError(f"An eval_set needs a row for each of the {len(dealt)} workers.")
        piece = owner.pop()
        if piece.n_rows == 1:
            idle.append(piece)
            continue
        for half, pieces in enumerate([owner, idle]):
            future = watch.client.submit(
                _half, piece.future, half, workers=list(dealt), priority=PRIORITY
            )
            watch.own([future])
            pieces.append(Piece(future, piece.number, (piece.n_rows + 1 - half) // 2))
    return dealt


def _half(piece: tuple[Any, ...], half: int) -> tuple[Any, ...]:
    rows = np.arange(len(piece[1])) if piece[2] is None else np.flatnonzero(piece[2])
    return tuple(None if part is None else part.take(rows[half::2], axis=0) for part in piece)


def join(pieces: list[tuple[Any, ...]]) -> tuple[Any, ...]:
    """One worker's pieces as one."""
    if len(pieces) == 1:
        return pieces[0]
    tables, ys, weights = zip(*pieces, strict=True)
    X = np.concatenate(tables) if isinstance(tables[0], np.ndarray) else _join_frames(tables)
    return X, np.concatenate(ys), None if weights[0] is None else np.concatenate(weights)


def _join_frames(frames: Sequence[pd.DataFrame]) -> pd.DataFrame:
    """pandas would turn categories whose levels differ into plain text or, worse, numbers."""
    kinds = {}
    for name in frames[0].select_dtypes("category"):
        levels = [
            level for frame in frames for level in frame[name].astype("category").cat.categories
        ]
        kinds[name] = pd.CategoricalDtype(list(dict.fromkeys(levels)))
    return pd.concat([frame.astype(kinds) for frame in frames], ignore_index=True)
