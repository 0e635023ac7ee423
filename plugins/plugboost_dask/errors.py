"""The error that a fault in the cluster gives."""

from typing import Any


class WorkerLost(RuntimeError):
    """A worker died, fell silent, or stayed paused or busy, and so the fit could not go on.

    Attributes:
        workers: The addresses of the workers at fault.
        model: A copy of the estimator with the rounds so far, and with ``warm_start=True`` if it
            has that parameter. Fitting it to the same data finishes the fit.
    """

    def __init__(self, message: str, workers: tuple[str, ...] = ()) -> None:
        super().__init__(message)
        self.workers = workers
        self.model: Any = None
