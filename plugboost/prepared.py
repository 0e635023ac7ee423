"""A learner as the loop meets it: prepared for one fold, with its line searcher, and checked."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from plugboost import boundary
from plugboost.base.arrays import Matrix
from plugboost.ensemble import Term
from plugboost.learners.contract import Proposal, Proposer, Sample
from plugboost.learners.step import as_scores
from plugboost.line_searchers.contract import LineSearcher
from plugboost.line_searchers.line import Line
from plugboost.table.view import View


@dataclass(eq=False)
class PreparedLearner:
    """Calls a learner and its searcher, and answers for what they return.

    Attributes:
        find_searcher: Gives the `searcher`, once the first proposal shows the kind of step.
        column_share: The share of its columns that a round may use.
        monotone: Whether the fit has constraints.
        memory: What a subclass keeps for a warm start.
        takes_weights: Whether the learner can honour a sampler's weights.
    """

    name: str
    view: View
    proposer: Proposer
    find_searcher: Callable[[Line], LineSearcher]
    column_share: float = 1.0
    monotone: bool = False
    takes_weights: bool = True
    searcher: LineSearcher | None = None
    memory: object = None

    def sample_columns(self, sample: Sample) -> Sample:
        if self.column_share == 1:
            return sample
        width = len(self.view.source)
        order = np.random.default_rng(sample.seed).permutation(width)
        count = max(int(self.column_share * width + 0.5), 1)
        return replace(sample, columns=np.sort(order[:count]))

    def propose(self, gradient: np.ndarray, hessian: np.ndarray, sample: Sample) -> Proposal:
        with boundary.Blame("learner", self.name, sample.round):
            if sample.weight is not None and not self.takes_weights:
                raise ValueError("it does not take weights, which the sampler gives.")
            proposal = self.proposer.propose(gradient, hessian, sample)
            return boundary.check_proposal(proposal, gradient.shape)

    def search(self, line: Line) -> np.ndarray:
        """The line searcher's values for a proposal."""
        if self.searcher is None:
            self.searcher = self.find_searcher(line)
        if line.surrogate is not None and not self.searcher.takes_surrogate:
            line = line.by_slopes(line.surrogate.searched)
        with boundary.Blame("line searcher", self.searcher, line.sample.round, self.name):
            values = boundary.search_checked(self.searcher, line)
        # A negative length would turn a monotone step around.
        return np.maximum(values, 0) if self.monotone and values.ndim < 2 else values

    def accepted(self, proposal: Proposal) -> None:
        with boundary.Blame("learner", self.name):
            self.proposer.accepted(proposal)

    def watch(self, X: Matrix) -> Callable[[Term], np.ndarray]:
        """A function from one of its terms to that term's output on `X`."""
        with boundary.Blame("learner", self.name):
            output = self.proposer.watch(self.view(X))

        def on(term: Term) -> np.ndarray:
            with boundary.Blame("learner", self.name):
                return term.shifted(as_scores(output(term.step), term.step, X.shape[0], term.scale))

        return on
