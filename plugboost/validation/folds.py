"""The folds of a CV estimator: cut once, and prepared for each mix that is boosted on them."""

import copy
import time
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from plugboost.base.seeds import spawn_seed
from plugboost.base.team import Team
from plugboost.fold import Fold
from plugboost.progress import Progress
from plugboost.table.rows import Rows
from plugboost.training.plan import Plan
from plugboost.training.prepare import prepare_fold
from plugboost.training.run import Run, Watch
from plugboost.validation.splits import Split


class Folds:
    """Rows and their splits.

    Attributes:
        named: The positions of the rows that any split has.
    """

    def __init__(self, rows: Rows, splits: list[Split], team: Team) -> None:
        self.rows, self.splits, self.team = rows, splits, team
        self.named = self._positions([part for split in splits for part in split])

    def _positions(self, parts: list[np.ndarray]) -> np.ndarray:
        found = np.zeros(len(self.rows), bool)
        for part in parts:
            found[part] = True
        return np.flatnonzero(found)

    @property
    def refit_share(self) -> float:
        """0, unless some rows are only held out: then all rows over those that the folds learn."""
        trains, n_named = [train for train, _ in self.splits], self.team.sum(len(self.named))
        if self.team.sum(len(self._positions(trains))) == n_named:
            return 0.0
        return float(n_named / self.team.sum(sum(map(len, trains))))

    @property
    def take_a_thread_each(self) -> bool:
        """Given enough folds, threads gain more from one each than from sharing small sums."""
        return self.team.is_local and len(self.splits) >= min(self.team.n_threads, 3)

    def prepare(
        self,
        plan: Plan,
        progress: Progress,
        until: float = np.inf,
        adapt: Callable[[Plan, Rows, Team], Plan] = lambda plan, rows, team: plan,
    ) -> list[Fold]:
        """A fold for each split. Those not begun by the time `until` are given up for good.

        Args:
            adapt: Gives a fold's own plan, from its training rows.
        """
        rows, team, alone, splits = self.rows, self.team, self.team.is_local, self.splits
        own_team = Team(1) if self.take_a_thread_each else team
        began, n_ready = time.perf_counter(), 0

        def prepare(position: int) -> Fold | None:
            nonlocal n_ready
            now = time.perf_counter()
            if position and alone and now > until:
                return None
            seconds = (now - began) / n_ready * (len(splits) - n_ready) if n_ready else None
            progress.stage(f"preparing fold {position + 1} of {len(splits)}", seconds)
            own = replace(plan, rows_change=True, seed=spawn_seed(plan.seed, "fold", position))
            train, held = (rows[p].expand_counts() if alone else rows[p] for p in splits[position])
            fold = prepare_fold(adapt(own, train, own_team), train, held, own_team)
            n_ready += 1
            return fold

        places = range(len(splits))
        folds = team.map(prepare, places) if alone else [*map(prepare, places)]
        self.splits = [split for split, fold in zip(splits, folds, strict=True) if fold is not None]
        return [fold for fold in folds if fold is not None]

    def run(self, folds: list[Fold], watch: Watch) -> Run:
        team = copy.copy(self.team)
        # Workers must make their sums in one order.
        if not team.is_local:
            team.n_threads = 1
        return Run(folds, watch, team)
