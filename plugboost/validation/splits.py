"""Which rows are held out: for a share, for a number of folds, or for a splitter."""

import numbers
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from plugboost.base.team import Team
from plugboost.table.rows import Rows
from plugboost.table.targets import Targets
from plugboost.validation.copies import find_copies, shared_draws

Split = tuple[np.ndarray, np.ndarray]

N_FOLDS, MORE_FOLDS, MAX_FOLDS = 5, 8, 20
ENOUGH_HELD_ROWS = 20_000  # More would hardly change which learner or round is chosen.
# By the most rows: the fewest folds, and how many of them are used. Folds go in step, so an odd one
# leaves a thread idle, but four of four err 0.7% more than five. Two of six err under 1% more than
# three of five, in half the time, and cost about what one and its refit do. On the largest tables,
# one spares the memory.
FOLDS = {22_000: (N_FOLDS, N_FOLDS), 28_000: (N_FOLDS, 4), 400_000: (6, 2), np.inf: (MAX_FOLDS, 1)}


@dataclass(frozen=True, eq=False)
class Splitting:
    """Rows to be split. Each split is the positions among `rows` of training and held-out rows.

    Attributes:
        table: The user's X, for a splitter to read. It has the rows of weight zero too, so that
            predefined positions mean what the user meant.
        n_given: How many rows that has.
        rows: The rows of positive weight.
        classes: Those of a classifier, whose splits are stratified; or None.
    """

    table: Any
    n_given: int
    rows: Rows
    classes: np.ndarray | None
    seed: int
    team: Team

    @property
    def targets(self) -> Targets:
        return self.rows.targets

    @cached_property
    def copies(self) -> np.ndarray | None:
        """For each row, the position of its first copy, which it follows in the splits we draw."""
        return find_copies(self.rows) if self.targets.group is None else None

    def originals(self) -> tuple["Splitting", np.ndarray]:
        """The rows without their `copies`, and where among those each row's original is."""
        firsts = np.arange(len(self.rows)) if self.copies is None else self.copies
        kept, places = np.unique(firsts, return_inverse=True)
        return replace(self, rows=Rows(None, self.targets[kept])), places

    def grouped_by(self, ids: np.ndarray | None) -> "Splitting":
        """The same rows with other groups, if there are any."""
        grouped = Rows(self.rows.X, replace(self.targets, group=ids))
        return self if ids is None else replace(self, rows=grouped)

    def hold_out(self, validation: Any) -> Split:
        """For a share of the rows, or for a splitter's last split."""
        if not isinstance(validation, numbers.Real):
            return self.by(validation)[-1]
        share = float(validation)
        held = self._draw(lambda rows: rows._hold(share), lambda chance: chance < share)
        return np.flatnonzero(~held), np.flatnonzero(held)

    def folds(self, cv: Any, more: bool = False) -> list[Split]:
        """For a number of folds, a splitter, or None: as many as pay, or `more` at some cost."""
        team = self.team
        if cv is None or isinstance(cv, int | np.integer):
            n_rows = team.sum(len(self.targets))
            n_folds, n_used = (int(cv), int(cv)) if cv else _count(n_rows, more)
            fold = self._draw(
                lambda rows: rows._deal(n_folds), lambda chance: chance * n_folds // 1
            )
            fold = fold.astype(np.intp)
            n_used = min(n_used, max(team.gather(fold.max(initial=0))) + 1)
            splits = [(np.flatnonzero(fold != i), np.flatnonzero(fold == i)) for i in range(n_used)]
        else:
            splits = self.by(cv)
        splits = [split for split in splits if all(team.sum(len(part)) for part in split)]
        if not splits:
            raise ValueError(
                f"With n_samples={len(self.targets)}, cv={cv!r} leaves no rows to hold out or to "
                "train on. It needs at least two rows, two groups, or two rows of one class."
            )
        return splits

    def by(self, splitter: Any) -> list[Split]:
        """All splits of a scikit-learn splitter, or of a list of ``(train, test)`` positions."""
        targets, places = self.targets, np.full(self.n_given, -1)
        places[np.asarray(targets.index)] = np.arange(len(targets))
        if isinstance(splitter, str) or not (
            hasattr(splitter, "split") or isinstance(splitter, Iterable)
        ):
            raise TypeError(f"Expected a number or a scikit-learn splitter, not {splitter!r}.")
        splits = []
        for parts in self._ask(splitter, places) if hasattr(splitter, "split") else splitter:
            try:
                train, test = (np.sort(found[found >= 0]) for found in (places[p] for p in parts))
            except IndexError as error:
                raise ValueError(
                    f"The given splits are not positions among these {self.n_given:,} rows. Inside "
                    "compare or a search, a fit gets only some rows: use a number, or a splitter "
                    "like KFold."
                ) from error
            check_apart(train, test, targets.group, type(splitter).__name__)
            splits.append((train, test))
        if not splits:
            raise ValueError(f"{splitter!r} gives no split.")
        return splits

    def _ask(self, splitter: Any, places: np.ndarray) -> Iterable[Split]:
        y, group, cls = self.targets.y[places], self.targets.group, type(splitter)
        # scikit-learn's splitters take only numbers and text for classes; others stay positions.
        if self.classes is not None and isinstance(self.classes[0], str | numbers.Real):
            y = self.classes[y.astype(np.intp)]
        # scikit-learn's splitters that ignore groups warn when they are given some.
        ignores_groups = cls.__module__.startswith("sklearn") and "Group" not in cls.__name__
        groups = {} if group is None or ignores_groups else {"groups": group[places]}
        return splitter.split(self.table, y, **groups)

    def _draw(
        self,
        deal: Callable[["Splitting"], np.ndarray],
        by_chance: Callable[[np.ndarray], np.ndarray],
    ) -> np.ndarray:
        """Each row's side, the same for its copies: from dealing out the originals.

        A cluster's workers cannot see each other's copies. So where there are any, a row's side
        follows `by_chance` from a number between 0 and 1 that its own values give.
        """
        if self.copies is None:
            side = deal(self)
        else:
            originals, places = self.originals()
            side = deal(originals)[places]
        if self.team.is_local or (shared := shared_draws(self.rows, self.seed, self.team)) is None:
            return side
        return np.where(np.isnan(shared), side, by_chance(shared))

    def _hold(self, share: float) -> np.ndarray:
        ranks, peers = self._shuffled_ranks()
        # Every class keeps a row to train on.
        return ranks < np.minimum(np.ceil(peers * share), peers - 1)

    def _shuffled_ranks(self) -> tuple[np.ndarray, np.ndarray]:
        """Each row's random rank among its peers, and how many they are.

        Peers are the rows of a class, or all rows. With groups, whole groups are ranked.
        """
        rng, targets = np.random.default_rng(self.seed), self.targets
        if targets.group is not None:
            ids, group = np.unique(targets.group, return_inverse=True)
            return rng.permutation(len(ids))[group], np.full(len(targets), len(ids))
        strata = np.zeros(len(targets), np.intp) if self.classes is None else targets.strata
        order = rng.permutation(len(targets))
        order = order[np.argsort(strata[order].astype(np.int16), kind="stable")]  # a radix sort
        counts = np.bincount(strata)
        ranks = np.empty(len(targets), dtype=np.intp)
        ranks[order] = np.arange(len(targets)) - (np.cumsum(counts) - counts)[strata[order]]
        return ranks, counts[strata]

    def _deal(self, n_folds: int) -> np.ndarray:
        """The fold that holds each row out, with classes spread evenly and groups kept whole.

        The only row of a class is in none, so that every fold learns of every class.
        """
        ranks, peers = self._shuffled_ranks()
        if self.classes is not None and self.targets.group is None:
            dealt = np.lexsort((ranks, self.targets.strata, peers == 1))
            ranks[dealt] = np.arange(len(ranks))
        return np.where(peers > 1, ranks % n_folds, -1)


def check_apart(train: np.ndarray, test: np.ndarray, group: np.ndarray | None, who: str) -> None:
    """Refuse a split that has a row, or a group, on both sides."""
    sides = (train, test) if group is None else (group[train], group[test])
    if np.isin(sides[1], sides[0]).any():
        what = "row" if group is None else "group"
        raise ValueError(
            f"{who} puts a {what} on both sides of a split, and a {what} among both training and "
            "test rows flatters the model. Use a number, or a splitter such as GroupKFold."
        )


def _count(n_rows: int, more: bool) -> tuple[int, int]:
    """Into how many folds to cut the rows, and how many of those to hold out in turn."""
    if more and n_rows <= ENOUGH_HELD_ROWS:
        return MORE_FOLDS, MORE_FOLDS
    fewest, n_used = next(counts for most, counts in FOLDS.items() if n_rows <= most)
    n_folds = int(np.clip(n_used * n_rows // ENOUGH_HELD_ROWS, fewest, MAX_FOLDS))
    return n_folds, min(n_used + 3, n_folds) if more else n_used
