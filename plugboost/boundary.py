"""Where a component's answer enters the loop. What passes here is safe for compiled code."""

import reprlib
from collections.abc import Sequence
from types import TracebackType

import numpy as np

from plugboost.base.arrays import all_finite, largest, read_only
from plugboost.base.checks import as_floats, check_names
from plugboost.learners.contract import LeafProposal, Proposal
from plugboost.learners.outputs import Joined
from plugboost.learners.step import Step
from plugboost.line_searchers.contract import LineSearcher
from plugboost.line_searchers.line import Line
from plugboost.selectors import Selector

# The errors that a slip in a component gives. Others, such as a user's own, keep their message.
SLIPS = (ValueError, TypeError, IndexError, AttributeError)


class Blame:
    """A block whose errors name the component that it calls: by its name, or else by its class."""

    __slots__ = ("_who",)

    def __init__(self, kind: str, component: object, round: int = -1, learner: str = "") -> None:
        self._who = kind, component, round, learner

    def __enter__(self) -> None:
        pass

    def __exit__(
        self, cls: type | None, error: BaseException | None, _: TracebackType | None
    ) -> None:
        if not isinstance(error, Exception):
            return
        kind, component, round, learner = self._who
        name = getattr(component, "__name__", type(component).__name__)
        name = component if isinstance(component, str) else name
        where = f" on a step of the learner {learner}" if learner else ""
        where += f" in round {round + 1}" if round >= 0 else ""
        if cls in SLIPS:
            error.args = (f"The {kind} {name} failed{where}: {error}",)
        else:
            error.add_note(f"Raised by the {kind} {name}{where}.")


def check_rows(answer: object, n_rows: int) -> tuple[np.ndarray | None, np.ndarray | None]:
    """A sampler's rows, and a weight for each of all rows: 1 for those that are not drawn."""
    if not isinstance(answer, tuple) or len(answer) != 2:
        raise TypeError(f"it must return (rows, weights), not {reprlib.repr(answer)}.")
    rows, weights = answer
    if rows is not None:
        rows = np.array(rows)  # A copy, so that nobody can change it once it is checked.
        if rows.ndim != 1 or rows.dtype.kind not in "iu" or not len(rows):
            raise ValueError(
                f"its rows must be one or more positions, not {rows.dtype} of shape {rows.shape}."
            )
        if rows[0] < 0 or rows[-1] >= n_rows or not (rows[1:] > rows[:-1]).all():
            raise ValueError(f"its rows must be sorted, distinct, and from 0 to {n_rows - 1:,}.")
        rows = read_only(rows.astype(np.intp, copy=False))
    if weights is None:
        return rows, None
    weights, shape = as_floats(weights, "its weights"), (n_rows if rows is None else len(rows),)
    if weights.shape != shape:
        raise ValueError(f"its weights must have the rows' shape {shape}, not {weights.shape}.")
    if not 0 < weights.min() <= weights.max() < np.inf:
        raise ValueError("its weights must be positive and finite.")
    by_row = np.ones(n_rows)
    by_row[slice(None) if rows is None else rows] = weights
    return rows, read_only(by_row)


def check_proposal(proposal: object, shape: tuple[int, ...]) -> Proposal:
    """A learner's proposal for scores of this shape."""
    if not isinstance(proposal, Proposal):
        raise TypeError(f"it must return a plugboost.Proposal, not {reprlib.repr(proposal)}.")
    if not isinstance(proposal.step, Step):
        raise TypeError(f"its step must be a plugboost.Step, not {reprlib.repr(proposal.step)}.")
    if proposal.shape != shape:
        raise ValueError(
            f"it must propose a step of shape {shape}, (rows, outputs), not {proposal.shape}."
        )
    _check_array("scale", proposal.scale, shape[1:])
    if isinstance(proposal, LeafProposal):
        _check_leaves(proposal, shape)
    else:
        _check_array("direction", proposal.direction(slice(1)), (1, shape[1]))
    if not proposal.is_finite():
        raise ValueError("its step is NaN or infinite.")
    return proposal


def _check_leaves(proposal: LeafProposal, shape: tuple[int, ...]) -> None:
    by_leaf = shape[1], proposal.values.shape[-1]
    _check_array("leaf values, (outputs, leaves),", proposal.values, by_leaf)
    for totals in proposal.totals or ():
        _check_array("totals", totals, by_leaf)
    if proposal.shrinkage is not None:
        _check_array("shrinkage", proposal.shrinkage, by_leaf)
    for bound in proposal.bounds or ():
        np.broadcast_to(as_floats(bound, "its bounds"), by_leaf)
    if proposal.leaves.flags.writeable:
        proposal.leaves = read_only(proposal.leaves)
    leaves = proposal.leaves
    if leaves.dtype.kind not in "iub" or leaves.shape != shape:
        raise TypeError(
            f"its leaves must be integers of shape {shape}, not {leaves.dtype} of {leaves.shape}."
        )
    if largest(leaves) >= by_leaf[1] or (leaves.dtype.kind == "i" and leaves.min() < 0):
        raise ValueError(
            f"its leaves must be from 0 to {by_leaf[1] - 1:,}, the positions of its values, not "
            f"from {leaves.min():,} to {leaves.max():,}."
        )
    if type(proposal.step).with_values is Step.with_values and type(proposal.step) is not Joined:
        raise TypeError(
            f"{type(proposal.step).__name__} has leaves, so it must define with_values."
        )


def _check_array(what: str, array: np.ndarray, shape: tuple[int, ...]) -> None:
    if not isinstance(array, np.ndarray) or array.dtype.kind not in "fiub":
        raise TypeError(f"its {what} must be an array of real numbers, not {reprlib.repr(array)}.")
    if array.shape != shape:
        raise ValueError(f"its {what} must have shape {shape}, not {array.shape}.")


def search_checked(searcher: LineSearcher, line: Line) -> np.ndarray:
    """A line searcher's answer, as finite values in a shape that the proposal takes."""
    before = _footprint(line.proposal)
    values = line.checked(searcher.search(line))
    if not all_finite(values):
        raise ValueError("its answer is NaN or infinite.")
    after = _footprint(line.proposal)
    # New leaf values replace the proposal's, so a searcher may have worked them out in place.
    if before[1:] != after[1:] or (values.ndim < 2 and before[0] != after[0]):
        raise ValueError("it changed the proposal. Return the new values instead.")
    return values


def _footprint(proposal: Proposal) -> tuple[object, ...]:
    scale = np.asarray(proposal.scale).tobytes()
    if not isinstance(proposal, LeafProposal):
        return None, scale
    return proposal.values.tobytes(), scale, proposal.values.shape, id(proposal.leaves)


class CheckedSelector(Selector):
    """A selector whose answers are positions in a mix of `n_learners`."""

    def __init__(self, selector: Selector, n_learners: int) -> None:
        self.selector, self.judge, self._positions = selector, selector.judge, range(n_learners)
        with Blame("selector", selector):
            check_names([self.judge], ["train", "held_out", None], "judge")

    def choose(self, round: int) -> Sequence[int]:
        with Blame("selector", self.selector, round):
            return list(dict.fromkeys(map(self._position, self.selector.choose(round))))

    def keep(self, gains: dict[int, float]) -> int | None:
        with Blame("selector", self.selector):
            chosen = self.selector.keep(dict(gains))
            if chosen is not None and self._position(chosen) not in gains:
                raise ValueError(f"it keeps learner {chosen}, but only {list(gains)} were tried.")
        return chosen

    def _position(self, answer: object) -> int:
        if not isinstance(answer, int | np.integer) or answer not in self._positions:
            raise ValueError(f"{answer!r} is no position in a mix of {len(self._positions)}.")
        return int(answer)
