"""A team whose sums span the workers, by recursive doubling.

In each step a worker swaps what it has with the one whose rank differs in one bit, and both merge
the two. Ranks beyond the largest power of two hand their part to a lower one first, and get the
result from it last.
"""

import pickle
import threading
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

import plugboost as pb
from plugboost_dask.links import Links

T = TypeVar("T")


def peers_of(rank: int, size: int) -> list[int]:
    """The ranks that one exchanges with: those of the swaps in order, then any beyond the power."""
    power = _power(size)
    if rank >= power:
        return [rank - power]
    swaps = [rank ^ (1 << bit) for bit in range(power.bit_length() - 1)]
    return [*swaps, rank + power] if rank + power < size else swaps


def _power(size: int) -> int:
    return 1 << (size.bit_length() - 1)


class ClusterTeam(pb.Team):
    """One worker's part in a fit. Make it on the thread that fits."""

    def __init__(self, n_jobs: int, links: Links) -> None:
        super().__init__(n_jobs)
        self.rank, self.size = links.rank, len(links.addresses)
        self._links, self._thread = links, threading.get_ident()
        peers, self._power = peers_of(self.rank, self.size), _power(self.size)
        self._swaps = [peer for peer in peers if peer < self._power]
        self._extras = [peer for peer in peers if peer >= self._power]
        self.warnings: list[str] = []

    def warn(self, message: str) -> None:
        """Keep it for the client, since nobody watches a worker."""
        self.warnings.append(message)

    def sum(self, values: Any) -> Any:
        array = np.asarray(values)
        wide = array.astype(np.float64 if array.dtype.kind == "f" else np.int64, copy=False)
        total = self._reduce(wide, _pack, _unpack, _add)
        return np.require(total, requirements="W").reshape(array.shape)[()]

    def gather(self, item: T) -> list[T]:
        own = [(self.rank, pickle.dumps(item, pickle.HIGHEST_PROTOCOL))]
        parts = self._reduce(own, tuple, list, list.__add__)
        return [pickle.loads(pickled) for _, pickled in sorted(parts)]

    def _reduce(
        self,
        value: T,
        pack: Callable[[T], Any],
        unpack: Callable[[Any], T],
        merge: Callable[[T, T], T],
    ) -> T:
        """All merge the same parts in the same order, so even floats agree to the last bit."""
        # On other threads, the order of the exchanges would differ between workers.
        if threading.get_ident() != self._thread:
            raise RuntimeError("Call team.sum and team.gather outside the work of team.map.")
        links = self._links
        links.check()
        if self.rank >= self._power:
            links.send(self._swaps[0], pack(value))
            return unpack(links.receive(self._swaps[0]))
        for peer in self._extras:
            value = merge(value, unpack(links.receive(peer)))
        for peer in self._swaps:
            links.send(peer, pack(value))
            other = unpack(links.receive(peer))
            value = merge(value, other) if self.rank < peer else merge(other, value)
        for peer in self._extras:
            links.send(peer, pack(value))
        return value


def _pack(array: np.ndarray) -> tuple[str, bytes]:
    return array.dtype.str, array.tobytes()


def _unpack(message: tuple[str, bytes]) -> np.ndarray:
    return np.frombuffer(message[1], message[0])


def _add(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    if a.size != b.size:
        raise RuntimeError(
            f"One worker sums {a.size} numbers where another sums {b.size}. All must call "
            "team.sum and team.gather alike."
        )
    return a.ravel() + b.ravel()
