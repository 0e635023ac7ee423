"""Boosting a stack's mixes at the same time.

Folds go in step, so threads wait for each other every round, and an odd fold leaves some idle.
Mixes need nothing from each other but their share of the rounds.
"""

from collections.abc import Callable, Sequence
from concurrent.futures import Future, wait
from threading import Event

from plugboost.base.team import Team
from plugboost.estimators.boosted import Boosted
from plugboost.estimators.callbacks import Report

# Boosts one mix on a team, and adds it to a list even after Ctrl-C.
Work = Callable[[Team, Report, list[Boosted]], None]
# A wait without a limit is deaf to Ctrl-C on Windows, and once Polars or CatBoost is imported.
WAKE_SECONDS = 0.05


def boost_together(
    works: Sequence[Work], n_threads: int, n_rounds: float, done: list[Boosted]
) -> None:
    """Add to `done` the first mixes that ended within `n_rounds` between them.

    A thread takes a whole mix while any is left, and then helps with the others' folds.
    """
    halted = Event()
    found: list[list[Boosted]] = [[] for _ in works]
    futures: list[Future[None]] = []

    def halt() -> None:
        halted.set()
        wait([future for future in futures if not future.cancel()])

    def report(_: object) -> bool:
        if halted.is_set():
            raise KeyboardInterrupt  # Only the main thread hears the user's own.
        return False

    with Team(n_threads + 1) as team:  # This thread only waits.
        team.n_threads = n_threads
        try:
            for work, own in zip(works, found, strict=True):
                futures.append(team.submit(work, team, report, own))
            for future, own in zip(futures, found, strict=True):
                while not future.done():
                    wait([future], WAKE_SECONDS)
                future.result()
                if own[0].n_run > n_rounds:
                    break
                done += own
                n_rounds -= own[0].n_run
        except KeyboardInterrupt:
            halt()
            done += [mix for own in found[len(done) :] for mix in own]
            raise
        finally:
            halt()
