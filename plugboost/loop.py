"""Gradient boosting."""

from collections.abc import Iterator, Sequence
from functools import partial

from plugboost.base.team import Team
from plugboost.fold import Fold, Trial
from plugboost.selectors import Selector


def boost(
    folds: Sequence[Fold], selector: Selector, learning_rate: float, rounds: range, team: Team
) -> Iterator[Sequence[Trial]]:
    """Boost the folds in step. Each round yields the steps that it kept: one a fold, or none.

    A plain fit has one fold. The caller stops early by no longer asking for rounds.
    """

    def attempt(fold: Fold, learner: int, round: int) -> Trial:
        sample = fold.sample(learner, round)
        proposal = fold.proposers[learner].propose(fold.gradient, fold.hessian, sample)
        proposal.take(fold.line_search(learner, proposal, sample))
        proposal.take(learning_rate)
        return fold.trial(round, learner, proposal, selector.judge)

    for round in rounds:
        trials = {
            learner: team.map(partial(attempt, learner=learner, round=round), folds)
            for learner in selector.choose(round)
        }
        gains = {
            learner: sum(trial.gain for trial in tried) / len(folds)
            for learner, tried in trials.items()
        }
        chosen = selector.keep(gains)
        kept = [] if chosen is None else trials[chosen]
        team.map(lambda trial: trial.fold.accept(trial), kept)
        yield kept
