"""Gradient boosting."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial

from plugboost.base.team import Team
from plugboost.fold import Fold, Trial
from plugboost.selectors import Selector

Schedule = Callable[[int], float]  # From a round's number to its learning rate.


def boost(
    folds: Sequence[Fold], selector: Selector, schedule: Schedule, rounds: range, team: Team
) -> Iterator[Sequence[Trial]]:
    """Boost the folds in step. Each round yields the steps that it kept: one a fold, or none.

    A plain fit has one fold and one learner. The caller stops early by no longer asking for rounds.
    """
    for round in rounds:
        candidates, learning_rate = selector.choose(round), schedule(round)
        on_fold = partial(attempt, candidates, round, learning_rate, selector.judge)
        trials = team.map(on_fold, folds, kind=tuple(candidates))
        gains = {i: sum(tried[i].gain for tried in trials) / len(folds) for i in candidates}
        chosen = selector.keep(gains)
        kept = [] if chosen is None else [tried[chosen] for tried in trials]
        for fold, trial in zip(folds, kept, strict=False):
            fold.accept(trial)
        yield kept


def attempt(
    candidates: Sequence[int], round: int, learning_rate: float, judge: str | None, fold: Fold
) -> dict[int, Trial]:
    """A step from each candidate learner, and what it would gain. No score changes yet."""
    gradient, hessian = fold.derivatives(round, learning_rate)
    rows = fold.sample_rows(gradient, hessian, round)
    gradient, hessian = rows.weigh(gradient), rows.weigh(hessian)
    trials = {}
    for i in candidates:
        learner = fold.learners[i]
        sample = learner.sample_columns(rows)
        proposal = learner.propose(gradient, hessian, sample)
        line = fold.line(proposal, gradient, hessian, sample, learning_rate)
        proposal.take(learner.search(line))
        proposal.shrink(learning_rate)
        trials[i] = fold.trial(i, proposal, judge, round, learning_rate)
    return trials
