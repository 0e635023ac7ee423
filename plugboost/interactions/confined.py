"""Any learner under ``interactions``: it is prepared for each group apart, and sees no other."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cache

import numpy as np

from plugboost.base.arrays import Matrix
from plugboost.ensemble import Term
from plugboost.fold import Fold
from plugboost.interactions.groups import Groups
from plugboost.learners.contract import Learner, Proposal, Sample
from plugboost.prepared import PreparedLearner
from plugboost.training.plan import Member

MAX_TRIES = 4  # Groups a round, besides those never tried. The best is nearly always among them.


def confine(member: Member, groups: Groups, gridded: Callable[[Learner], Learner]) -> Member:
    """The member under these groups. `gridded` makes tables of a learner's steps."""
    arrays = [np.array(group) for group in groups]
    if "interactions" in member.learner.takes:
        return replace(member, groups=arrays)
    is_tabular = all(len(group) <= 2 for group in groups)
    own = member.name, member.learner, member.features, member.outputs, arrays
    return ConfinedMember(*own, gridded(member.learner) if is_tabular else None)


@dataclass(frozen=True, eq=False)
class ConfinedMember(Member):
    """A member that is prepared once a group.

    Attributes:
        gridded: What stands in for a learner whose steps are no tables, if the model must be.
    """

    gridded: Learner | None = None

    def prepared(
        self, prepare: Callable[[Member], PreparedLearner], first: Fold, memory: object
    ) -> PreparedLearner:
        groups = [np.intersect1d(group, self.features) for group in self.groups or ()]
        groups = [*self.features[:, None], *(group for group in groups if len(group) > 1)]
        members = [Member(self.name, self.learner, own, self.outputs, []) for own in groups]
        if self.gridded is not None:
            # Under its own name, a warm start would tell it of tables that it did not make.
            probe = prepare(replace(members[-1], name=f"{self.name}, on one term"))
            step = probe.propose(*first.derivatives(0), Sample()).step
            packed = type(step).pack([step], [np.ones(first.raw.shape[1])])
            if any(own.pieces() is None for own in packed):
                members = [replace(member, learner=self.gridded) for member in members]
        parts = [prepare(member) for member in members]
        goes_on = isinstance(memory, np.ndarray) and len(memory) == len(parts)
        gains = np.array(memory) if goes_on else np.full(len(parts), np.inf)
        confined = Confined(**vars(parts[0]), parts=parts)
        confined.memory = gains
        return confined


@dataclass(eq=False)
class Confined(PreparedLearner):
    """Each round it stands for the one of its `parts` whose step promises most.

    Gains mostly fall from round to round, so a part need not be tried while another's fresh gain
    is above its last. Since gains can also rise, one part a round is tried in its turn.

    Attributes:
        memory: What each part's step promised when it was last tried.
    """

    memory: np.ndarray = field(default_factory=lambda: np.zeros(0))
    parts: Sequence[PreparedLearner] = ()
    _dropped: int | None = None

    def sample_columns(self, sample: Sample) -> Sample:
        return sample  # It is the parts that are sampled.

    def propose(self, gradient: np.ndarray, hessian: np.ndarray, sample: Sample) -> Proposal:
        gains, n_parts = self.memory, len(self.parts)
        waiting = np.zeros(n_parts, bool)
        count = max(int(self.column_share * n_parts + 0.5), 1)
        waiting[np.random.default_rng(sample.seed).permutation(n_parts)[:count]] = True
        if self._dropped is not None:  # Or it would offer much the same step for ever.
            gains[self._dropped] = 0.0
        best: tuple[float, int, Proposal] | None = None
        n_tries = 0
        while waiting.any() and n_tries < MAX_TRIES:
            place = int(np.where(waiting, gains, -1).argmax())
            if best is not None and best[0] >= gains[place]:
                place, n_tries = sample.round % n_parts, MAX_TRIES
                if not waiting[place]:
                    break
            n_tries += bool(np.isfinite(gains[place]))
            proposal = self.parts[place].propose(gradient, hessian, sample)
            gains[place], waiting[place] = _promise(proposal, gradient, hessian), False
            if best is None or gains[place] > best[0]:
                best = gains[place], place, proposal
        assert best is not None
        _, self._dropped, proposal = best
        part = self.parts[self._dropped]
        self.view, self.proposer = part.view, part.proposer
        return proposal

    def accepted(self, proposal: Proposal) -> None:
        self._dropped = None
        super().accepted(proposal)

    def watch(self, X: Matrix) -> Callable[[Term], np.ndarray]:
        parts = {part.view: part for part in self.parts}
        output = cache(lambda view: parts[view].watch(X))
        return lambda term: output(term.view)(term)


@np.errstate(all="ignore")
def _promise(proposal: Proposal, gradient: np.ndarray, hessian: np.ndarray) -> float:
    """The root of twice the fall in the loss's quadratic model, at the step's best length."""
    direction = proposal.direction()
    direction = direction / np.abs(direction).max(axis=0)
    slope, curvature = (gradient * direction).sum(axis=0), (hessian * direction**2).sum(axis=0)
    return float(np.hypot.reduce(np.nan_to_num(np.maximum(-slope, 0) / np.sqrt(curvature))))
