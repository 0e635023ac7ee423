"""A team whose sums span the workers, over XGBoost's collective."""

import pickle
import threading
from typing import Any, TypeVar

import numpy as np
from xgboost import collective

import plugboost as pb

T = TypeVar("T")


class PeerLost(ConnectionError):
    """Another worker left in the middle of a fit. The cause is that worker's to tell."""


class ClusterTeam(pb.Team):
    """One worker's part in a fit. Make it inside the collective's context, on the same thread.

    Args:
        n_jobs: The number of threads.
        stop: Once this is set, the next exchange ends the fit as Ctrl-C would.
    """

    def __init__(self, n_jobs: int, stop: threading.Event) -> None:
        super().__init__(n_jobs)
        self.rank, self.size = collective.get_rank(), collective.get_world_size()
        self._stop, self._thread = stop, threading.get_ident()

    def sum(self, values: Any) -> Any:
        array = np.asarray(values)
        wide = array.astype(np.float64 if array.dtype.kind == "f" else np.int64, copy=False)
        return self._add(wide).reshape(array.shape)[()]

    def gather(self, item: T) -> list[T]:
        """Each worker writes its bytes to its own stretch of a buffer of zeros, which is summed."""
        own = np.frombuffer(pickle.dumps(item, pickle.HIGHEST_PROTOCOL), np.uint8)
        ends = np.cumsum(self.sum((np.arange(self.size) == self.rank) * len(own)))
        buffer = np.zeros(ends[-1], np.uint8)
        buffer[ends[self.rank] - len(own) : ends[self.rank]] = own
        return [pickle.loads(part.data) for part in np.split(self._add(buffer), ends[:-1])]

    def _add(self, array: np.ndarray) -> np.ndarray:
        # The collective belongs to one thread; on any other it would return the local values.
        if threading.get_ident() != self._thread:
            raise RuntimeError("Call team.sum and team.gather outside the work of team.map.")
        if self._stop.is_set():
            raise KeyboardInterrupt
        try:
            return collective.allreduce(array, collective.Op.SUM) if array.size else array
        except ValueError as error:
            raise PeerLost(f"The connection to another worker was lost: {error}") from None
