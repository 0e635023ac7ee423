"""The fitted model: a start value and a list of steps."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import Any

import numpy as np

from plugboost.base.arrays import Matrix
from plugboost.base.team import Team, chunks
from plugboost.learners.step import Step, as_scores
from plugboost.links import Link
from plugboost.table.original import Original, Pick
from plugboost.table.rows import Rows
from plugboost.table.view import View

BLOCK_WIDTH = 8  # What a row counts for in `chunks`. Steps cut wide tables further themselves.
# A model of so many steps is slow enough for threads to gain on short tables. Those it cuts in two,
# and for each `LONG_ROWS` in two more, so that Python's time for each step hardly counts.
MANY_STEPS, FEWEST_BLOCK_ROWS, LONG_ROWS, N_BLOCKS = 4, 200, 4096, 8


@dataclass(frozen=True, eq=False)
class Term:
    """One summand of a model: ``step.predict(view(X)) * scale``, plus any `shift`.

    Attributes:
        shift: What its round added to each of the loss's shared outputs; zero for the others.
    """

    view: View
    step: Step
    scale: np.ndarray
    shift: np.ndarray | None = None

    def shifted(self, scores: np.ndarray) -> np.ndarray:
        return scores if self.shift is None else scores + self.shift


@dataclass(frozen=True, eq=False)
class TableTerm:
    """A summand that reads the user's table, not the matrix: ``step.predict(pick(X)) * scale``."""

    pick: Pick
    step: Step
    scale: np.ndarray


@dataclass(frozen=True, eq=False)
class Ensemble:
    """Raw scores as a sum of terms. It never changes, so threads can share it.

    Attributes:
        start: The constant initial prediction, one value an output.
        init: The terms of an initial prediction that is not constant.
        rounds: The terms of each kept round, one for each fold.
        table_init: Those of an initial prediction from the user's table. Like the offset, they are
            left out of whatever is computed from the matrix alone.
    """

    start: np.ndarray
    init: Sequence[Term] = ()
    rounds: Sequence[Sequence[Term]] = field(default=(), repr=False)
    table_init: Sequence[TableTerm] = ()

    @classmethod
    def average(cls, ensembles: Sequence["Ensemble"]) -> "Ensemble":
        """The mean of ensembles that have the same number of rounds."""
        if len(ensembles) == 1:
            return ensembles[0]

        shares = [ensemble.times(1 / len(ensembles)) for ensemble in ensembles]
        rounds = zip(*(share.rounds for share in shares), strict=True)
        return cls(
            np.mean([ensemble.start for ensemble in ensembles], axis=0),
            [term for share in shares for term in share.init],
            [[term for terms in parts for term in terms] for parts in rounds],
            [term for share in shares for term in share.table_init],
        )

    def times(self, factor: float) -> "Ensemble":
        """The ensemble whose raw scores are this one's, times `factor`."""

        def scaled(terms: Sequence[Term]) -> list[Term]:
            shifts = [None if term.shift is None else term.shift * factor for term in terms]
            pairs = zip(terms, shifts, strict=True)
            return [Term(term.view, term.step, term.scale * factor, shift) for term, shift in pairs]

        table = [replace(term, scale=term.scale * factor) for term in self.table_init]
        return Ensemble(self.start * factor, scaled(self.init), [*map(scaled, self.rounds)], table)

    def rounded(self) -> "Ensemble":
        """Nearly the same function, in a smaller file: see `Step.rounded`."""
        rounds = [[replace(t, step=t.step.rounded()) for t in terms] for terms in self.rounds]
        return replace(self, rounds=rounds)

    def knowing(self, known: np.ndarray) -> "Ensemble":
        """The same function of a table whose schema has grown: see `View.knowing`."""
        views = {view: view.knowing(known) for view in {term.view for term in self.terms}}

        def moved(terms: Sequence[Term]) -> list[Term]:
            return [replace(term, view=views[term.view]) for term in terms]

        return replace(self, init=moved(self.init), rounds=[moved(terms) for terms in self.rounds])

    @property
    def terms(self) -> list[Term]:
        return [term for terms in (self.init, *self.rounds) for term in terms]

    @cached_property
    def constant(self) -> np.ndarray:
        """What the `packed` steps are added to: the start, and all shifts of shared outputs."""
        return sum((term.shift for term in self.terms if term.shift is not None), self.start)

    @cached_property
    def packed(self) -> list[tuple[View, Sequence[Step]]]:
        """The terms in the fewest steps, scales included, for each view: a derived cache."""
        groups: dict[tuple[View, type[Step]], list[Term]] = defaultdict(list)
        for term in self.terms:
            groups[term.view, type(term.step)].append(term)
        return [
            (view, kind.pack([t.step for t in terms], [t.scale for t in terms]))
            for (view, kind), terms in groups.items()
        ]

    @cached_property
    def merged(self) -> list[tuple[View, Sequence[Step]]]:
        """`packed` across folds and learners, where their views are alike: for prediction."""
        alike: dict[tuple[object, ...], View] = {}
        groups: dict[View, dict[type[Step], list[Step]]] = defaultdict(lambda: defaultdict(list))
        for view, steps in self.packed:
            by_kind = groups[alike.setdefault(_content(view), view)]
            for step in steps:
                by_kind[type(step)].append(step)

        def merge(kind: type[Step], steps: list[Step]) -> Sequence[Step]:
            ones = [np.ones(len(self.start))] * len(steps)
            return kind.pack(steps, ones) if kind.packs_any and len(steps) > 1 else steps

        return [
            (view, [step for group in by_kind.items() for step in merge(*group)])
            for view, by_kind in groups.items()
        ]

    def predict(self, X: Matrix, n_jobs: int | None = 1) -> np.ndarray:
        """Raw scores, without the offset, for the matrix that the schema made of a table."""
        merged = self.merged
        raw = np.empty((X.shape[0], len(self.start)), order="F")
        raw[:] = self.constant

        def add(rows: slice) -> None:
            scores = raw[rows]
            for view, steps in merged:
                seen = view(X[rows])
                for step in steps:
                    scores += step.predict(seen)

        fewest = 1
        if len(raw) >= 2 * FEWEST_BLOCK_ROWS and sum(len(own) for _, own in merged) >= MANY_STEPS:
            fewest = min(2 + len(raw) // LONG_ROWS * 2, N_BLOCKS)
        blocks = chunks(len(raw), BLOCK_WIDTH, fewest)
        if len(blocks) == 1:
            add(blocks[0])
        else:
            with Team(n_jobs) as team:
                team.map(add, blocks)
        return raw

    def predict_table(self, original: Original) -> np.ndarray:
        """The sum of `table_init`, which must not be empty."""
        return np.sum([t.step.predict(t.pick(original)) * t.scale for t in self.table_init], axis=0)

    def scores(self, rows: Rows, link: Link, n_jobs: int | None = 1) -> np.ndarray:
        """Whole raw scores: with the offset, and with `table_init`."""
        raw = self.predict(rows.X, n_jobs)
        if self.table_init:
            raw += self.predict_table(rows.targets.original)
        return link.add_offset(raw, rows.targets.offset)

    def stages(self, X: Matrix) -> Iterator[np.ndarray]:
        """Raw scores at the start and after each round, each in a new array."""
        seen = {view: view(X) for view in {term.view for term in self.terms}}
        raw = np.tile(self.start, (X.shape[0], 1))
        for terms in (self.init, *self.rounds):
            for term in terms:
                output = term.step.predict(seen[term.view])
                raw += term.shifted(as_scores(output, term.step, len(raw), term.scale))
            yield raw.copy()

    def __getstate__(self) -> dict[str, Any]:
        return {each.name: getattr(self, each.name) for each in fields(self)}


def _content(view: View) -> tuple[object, ...]:
    """What is equal for views that do the same."""
    values = (getattr(view, each.name) for each in fields(view))
    return type(view), *(v.tobytes() if isinstance(v, np.ndarray) else v for v in values)
