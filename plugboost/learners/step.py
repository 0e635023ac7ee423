"""Steps: the fitted functions that a model adds up."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from plugboost.base.arrays import Matrix
from plugboost.base.checks import as_floats

if TYPE_CHECKING:
    from plugboost.ensemble import Term
    from plugboost.export.graph import Graph
    from plugboost.model_file.record import Record


@dataclass(frozen=True, eq=False)
class Piece:
    """A summand of a step, as a table can show it.

    Attributes:
        marks: For each of its `columns`: a number's sorted values between which it is constant,
            each being the last of its stretch; or what `Step.reads_levels` says of a category.
        function: From a matrix of those columns alone to raw scores.
        slopes: If it is a continuous line between one number's marks: ``[stretch, output]``.
    """

    columns: Sequence[int]
    marks: Sequence[np.ndarray | None]
    function: Callable[[np.ndarray], np.ndarray]
    slopes: np.ndarray | None = None

    @classmethod
    def constant(cls, values: np.ndarray) -> "Piece":
        return cls((), (), lambda X: np.tile(values, (len(X), 1)))

    def mapped(self, linear: Callable[[np.ndarray], np.ndarray]) -> "Piece":
        """With a linear map applied to its outputs."""
        slopes = None if self.slopes is None else linear(self.slopes)
        return replace(self, function=lambda X: linear(self.function(X)), slopes=slopes)


class Step:
    """A fitted function of a learner's view of the table. Only `predict` is required.

    `contributions`, `importances`, `reads`, `reads_levels`, `pieces` and `to_onnx` are asked of
    what `pack` returns.

    Attributes:
        packs_any: Whether `pack` also takes steps of several folds and learners together, if they
            see the same columns. Prediction then needs fewer steps.
        is_rough: Whether `contributions` is not exact, and only for a model without a background.
    """

    packs_any = False
    is_rough = False

    def predict(self, X: Matrix) -> np.ndarray:
        """Raw scores of shape ``(rows, outputs)``. May be called from several threads."""
        raise NotImplementedError(f"{type(self).__name__} must define predict(X).")

    def with_values(self, values: np.ndarray) -> "Step":
        """For a step with leaves: a copy whose leaves hold ``values[output, leaf]``."""
        raise NotImplementedError(f"{type(self).__name__} must define with_values(values).")

    @classmethod
    def pack(cls, steps: Sequence[Any], scales: Sequence[np.ndarray]) -> Sequence["Step"]:
        """As few steps as possible that sum to these, each times its scale per output."""
        return [Scaled(step, scale) for step, scale in zip(steps, scales, strict=True)]

    def rounded(self) -> "Step":
        """Nearly the same step, with the digits that mean nothing set to zero by `round_bits`.

        The CV estimators, whose models are large, keep this one, since it makes a smaller file.
        """
        return self

    def snapped(self, grid: np.ndarray) -> "Step":
        """Coarser than `rounded`, for a large model: each output may move by about its `grid`."""
        return self

    @classmethod
    def condenses(cls, steps: Sequence[Any]) -> bool:
        """Whether `condense` is worth calling for a learner whose folds made these in a round."""
        return False

    @classmethod
    def condense(
        cls, rounds: Sequence[Sequence["Term"]], X: np.ndarray, tolerance: np.ndarray
    ) -> Sequence[Sequence["Term"]]:
        """For each of a learner's rounds, quicker terms that sum to nearly what its folds' do.

        On the rows `X`, in random order, the mean square of all rounds' error over `tolerance`
        must be at most 1. The CV estimators keep these terms.
        """
        return rounds

    def to_data(self) -> dict[str, Any] | None:
        """The step for a model file: a dict of arrays, numbers, text, and lists or dicts of them.

        Wrap in `Shared` what many steps have in common. Register the class in ``plugboost_steps``:
        a step that is not registered, or that gives None, is saved through skops.
        """
        return None

    @classmethod
    def from_data(cls, record: "Record") -> "Step":
        """The reverse of `to_data`. Files can lie, so check all that `predict` relies on."""
        raise NotImplementedError(f"{cls.__name__} must define from_data(record).")

    def contributions(self, X: Matrix, sources: np.ndarray) -> tuple[np.ndarray, np.ndarray] | None:
        """Exact Shapley values, or None to have them estimated. May run on several threads.

        Columns with equal `sources` come from one column of the user's, as a category's one-hot
        columns do. They play as one, and their values are added up afterwards.

        Returns:
            Values of shape ``(rows, columns, outputs)``, and a base value for each output. For
            each row they sum to `predict`.
        """
        return None

    def estimate(
        self, X: np.ndarray, background: np.ndarray, orders: np.ndarray
    ) -> np.ndarray | None:
        """What each column changes, if that can be found sooner than by `predict`; or None.

        Each background row is turned into each row of `X` by swapping one column at a time: once
        in that background row's order of the columns, and once in the reverse.

        Returns:
            The mean changes, of shape ``(rows, columns, outputs)``. They may be a little rough.
        """
        return None

    def importances(self, n_columns: int) -> np.ndarray | None:
        """How much each column does in this step, in any unit; or None to have that estimated."""
        return None

    def reads(self) -> np.ndarray | None:
        """The only columns that matter to it, if known.

        Estimates skip the others, and a model file or graph does not spell out their levels.
        """
        return None

    def reads_levels(self, column: int) -> np.ndarray | None:
        """The only codes of a category that it tells from a missing value, if known."""
        return None

    def pieces(self) -> Iterable[Piece] | None:
        """Pieces that sum to it, each with a mean of about 0 but for a constant; or None."""
        return None

    def to_onnx(self, graph: "Graph", X: str) -> str | None:
        """Add `predict` to `graph` and return the result's name; or None if that cannot be done.

        `X` names a matrix of float64, and the result is one of shape ``(rows, outputs)``.
        """
        return None


@np.errstate(over="ignore")
def round_bits(values: np.ndarray, n_bits: int = 24) -> np.ndarray:
    """Floats rounded to so many significant bits; by default float32's, but with any exponent."""
    fraction, exponent = np.frexp(values)
    rounded = np.ldexp(np.rint(np.ldexp(fraction, n_bits)), exponent - n_bits)
    return np.where(np.isfinite(rounded), rounded, values)


@dataclass(frozen=True, eq=False)
class Shared:
    """In `Step.to_data`: `data` that is stored once for each `owner`. `Record.part` reads it."""

    owner: object
    data: dict[str, Any]


@dataclass(eq=False)
class Wrapper(Step):
    """A step that only rearranges what another predicts."""

    step: Step

    def reads(self) -> np.ndarray | None:
        return self.step.reads()

    def reads_levels(self, column: int) -> np.ndarray | None:
        return self.step.reads_levels(column)

    def rounded(self) -> Step:
        return replace(self, step=self.step.rounded())


def unwrapped(step: Step) -> Step:
    return unwrapped(step.step) if isinstance(step, Wrapper) else step


@dataclass(eq=False)
class Scaled(Wrapper):
    """A step that does not pack, times one factor per output."""

    scale: np.ndarray

    def predict(self, X: Matrix) -> np.ndarray:
        return as_scores(self.step.predict(X), self.step, X.shape[0], self.scale)

    def contributions(self, X: Matrix, sources: np.ndarray) -> tuple[np.ndarray, np.ndarray] | None:
        found = self.step.contributions(X, sources)
        return found and (found[0] * self.scale, found[1] * self.scale)

    def importances(self, n_columns: int) -> np.ndarray | None:
        found = self.step.importances(n_columns)
        return None if found is None else found * np.mean(self.scale**2)

    def pieces(self) -> Iterable[Piece] | None:
        found = self.step.pieces()
        return found and (piece.mapped(self.scale.__mul__) for piece in found)

    def to_onnx(self, graph: "Graph", X: str) -> str | None:
        found = self.step.to_onnx(graph, X)
        return found and graph.op("Mul", found, self.scale)


def as_scores(output: object, step: Step, n_rows: int, scale: np.ndarray) -> np.ndarray:
    """What a step predicted, times its scale. With one output, it may have left that axis out."""
    shape = n_rows, len(scale)
    if not isinstance(output, np.ndarray) or output.dtype != np.float64:
        output = as_floats(output, f"The prediction of the step {describe(step)}")
    if output.shape != shape and (output.shape, 1) != (shape[:1], shape[1]):
        raise ValueError(
            f"The step {describe(step)} must predict shape {shape}, (rows, outputs), not "
            f"{output.shape}."
        )
    return output.reshape(shape) * scale


def describe(step: Step) -> str:
    """What messages call a step: its class, and the class of any estimator that it wraps."""
    step = unwrapped(step)
    inner = getattr(step, "estimators", [getattr(step, "estimator", None)])[0]
    return type(step).__name__ + ("" if inner is None else f"({type(inner).__name__})")
