"""The progress bar: one for a whole fit, from reading the table to the end of any refit."""

import math
import time
from typing import Any, Self

SMOOTHING = 0.1  # The share of each new estimate of the end that is shown, so that it holds still.
# Without tqdm's own time left, whose rate would take all of the preparation for one round.
LAYOUT = "{l_bar}{bar}| {n_fmt}/{total_fmt} rounds [{elapsed}{postfix}]"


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
        self._first, self._total, self._metric = 0, 0.0, ""
        # When this run's first round ended, and when the latest did.
        self._began = self._latest = time.perf_counter()
        self._lead_in = 0.0  # The seconds that this run took to prepare, with its first round.

    def __enter__(self) -> Self:
        if self.shown:
            from tqdm.auto import tqdm

            self._bar = tqdm(desc=f"{self.title}, reading", bar_format=LAYOUT, miniters=1)
        return self

    def __exit__(self, error: object, *_: object) -> None:
        if self._bar is not None:
            if error is None:
                self._bar.total = self._bar.n
                self._bar.set_postfix_str(self._metric, refresh=False)
            self._bar.close()

    def stage(self, name: str, seconds: float | None = None) -> None:
        """Say what the fit does next, and in how many `seconds` it expects to be prepared."""
        if self._bar is not None:
            wait = "" if seconds is None else f"ready in {self._bar.format_interval(seconds)}"
            self._bar.set_postfix_str(wait, refresh=False)
            self._bar.set_description_str(f"{self.title}, {name}")
            self._first, self._total = self._bar.n, 0.0

    def advance(self, name: str, value: float, n_left: float) -> None:
        """Note a round with a metric's value, and how many more its run is expected to take."""
        done, now = self._bar.n + 1, time.perf_counter()
        own = done - self._first
        if own == 1:  # It tries every learner and warms the caches, so it does not set the pace.
            self._began, self._lead_in = now, now - self._latest
        self._latest = now
        total = done + n_left + self.later * (own + n_left)
        self._total += (SMOOTHING if self._total else 1) * (total - self._total)
        to_come, note = max(self._total - done, 0), ""
        self._metric = f"{name}={value:.5g}"
        if now > self._began:
            pace = (now - self._began) / (own - 1)
            allowed = math.inf if self.deadline is None else max(self.deadline - now, 0)
            seconds = min(to_come * pace + self.later * max(self._lead_in - pace, 0), allowed)
            to_come = min(to_come, allowed / pace)
            note = f"{self._bar.format_interval(seconds)} left, "
        self._bar.total = done + round(to_come)
        self._bar.set_postfix_str(note + self._metric, refresh=False)
        self._bar.update()
