"""What a fold is given to go on from an earlier fit, and how its learners are told of that."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from plugboost.ensemble import Ensemble, Term
from plugboost.fold import Fold
from plugboost.learners.contract import Proposal, Proposer
from plugboost.learners.outputs import placed_parts
from plugboost.learners.step import as_scores
from plugboost.line_searchers import LineSearcher
from plugboost.loop import Schedule
from plugboost.samplers import Sampler
from plugboost.table.rows import Rows


@dataclass(frozen=True, eq=False)
class State:
    """What a fold's sampler and line searchers have come to know, for a warm start to go on with.

    Attributes:
        searchers: By the name of their learner, as are the learners' `memories`.
    """

    sampler: Sampler | None = None
    searchers: Mapping[str, LineSearcher | None] = field(default_factory=dict)
    memories: Mapping[str, object] | None = None

    @classmethod
    def of(cls, fold: Fold) -> "State":
        searchers = {learner.name: learner.searcher for learner in fold.learners}
        return cls(fold.sampler, searchers, {each.name: each.memory for each in fold.learners})


@dataclass(frozen=True, eq=False)
class Resumed:
    """A model to go on from, with the learner and the number of each round that it kept."""

    model: Ensemble
    learners: list[str]
    state: State
    rounds: list[int]
    schedule: Schedule

    def terms_of(self, learner: str) -> list[Term]:
        """The steps that this learner made, in order."""
        rounds = zip(self.learners, self.model.rounds, strict=True)
        return [term for name, terms in rounds if name == learner for term in terms]


def looks_back(kind: type[Proposer]) -> bool:
    return (kind.accepted, kind.cross_fitted) != (Proposer.accepted, Proposer.cross_fitted)


def report(proposer: Proposer, outputs: np.ndarray, term: Term, rows: Rows, fold: Fold) -> None:
    """Tell a proposer of its step in an earlier fit, at the scale that it was kept."""
    for part in placed_parts(term.step, len(term.scale)):
        if np.array_equal(part.outputs, outputs):
            step, ones = part.step, np.ones(len(outputs))
            output = as_scores(step.predict(term.view(rows.X)), step, len(rows), ones)
            if (own := proposer.cross_fitted(step)) is not None:
                fold.amend(part.widen(own - output) * term.scale)
                output = own
            proposal = Proposal(step, output)
            proposal.shrink(term.scale[outputs])
            proposer.accepted(proposal)
