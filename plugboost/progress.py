"""The progress bar: one for a whole fit, from reading the table to the end of any refit."""

import time
from typing import Any, Self

SMOOTHING = 0.1  # The share of each new estimate of the end that is shown, so that it holds still.


class Progress:
    """Counts rounds towards a total that follows the expected end. Unless `shown`, it is silent.

    Attributes:
        later: The runs of the loop still to come after this one, as a multiple of its rounds.
        deadline: The reading of `time.perf_counter` at which the fit must end, if any.
    """

    def __init__(self, title: str = "", shown: bool = False) -> None:
        self.title, self.shown, self.later = title, shown, 0.0
        self.deadline: float | None = None
        self._bar: Any = None
        self._first, self._began, self._total = 0, 0.0, 0.0

    def __enter__(self) -> Self:
        if self.shown:
            from tqdm.auto import tqdm

            self._bar = tqdm(desc=f"{self.title}, reading", unit="round", smoothing=0.05)
        return self

    def __exit__(self, error: object, *_: object) -> None:
        if self._bar is not None:
            if error is None:
                self._bar.total = self._bar.n
            self._bar.close()

    def stage(self, name: str) -> None:
        """Say what the fit does next."""
        if self._bar is not None:
            self._bar.set_description_str(f"{self.title}, {name}")
            self._first, self._began, self._total = self._bar.n, time.perf_counter(), 0.0

    def advance(self, name: str, value: float, n_left: float) -> None:
        """Note a round with a metric's value, and how many more its run is expected to take."""
        done, now = self._bar.n + 1, time.perf_counter()
        own = done - self._first
        total = done + n_left + self.later * (own + n_left)
        self._total += (SMOOTHING if self._total else 1) * (total - self._total)
        total = self._total
        if self.deadline is not None and now > self._began:
            total = min(total, done + own * (self.deadline - now) / (now - self._began))
        self._bar.total = max(round(total), done)
        self._bar.set_postfix_str(f"{name}={value:.5g}", refresh=False)
        self._bar.update()
