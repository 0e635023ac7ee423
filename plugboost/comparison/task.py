"""One fit as a backend sees it: plain arrays, settings, and the loss as a custom objective."""

import time
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from plugboost import Team, check_number, check_tree_size
from plugboost.comparison.custom import CustomObjective, RowObjective
from plugboost.comparison.stand_ins import StandIn
from plugboost.toolkit import EarlyStopping, Objective, ResolvedLoss, Rows, Targets, calibrate

# From the held-out rows' raw scores to what early stopping follows, lower is better, and the loss.
Judge = Callable[[np.ndarray], tuple[float, float]]
# A longer move of one round overshoots as a rule: of a mean's logarithm, and of a logit, which in a
# pure leaf is right to go far.
LONGEST_MOVES = {"poisson": 3.0, "gamma": 3.0, "tweedie": 3.0, "log_loss": 20.0}
RARE_HESSIAN = 0.05  # With commoner classes, a logit's steps are short without a cap.
OTHER_STEPS = {
    "huber": "Its steps under Huber's loss are shorter than plugboost's, which searches each leaf.",
    "gamma": "It takes Newton steps under the gamma loss, where plugboost damps the hessian.",
    "cox": "It takes Newton steps under Cox's loss, where plugboost takes Halley's.",
}
LEAST_HESSIAN = 2**-7  # Libraries' thresholds suit a hessian down to that of 1% positives.
MOST_LIFT = 2.0**64  # Sums of such weights still fit in float32.


@dataclass(frozen=True)
class Settings:
    """What a backend should match, under plugboost's names.

    Attributes:
        max_leaves: None for no limit, as with `max_depth`.
        l2: In units of `Task.unit`.
        patience: With held-out rows, the rounds without a new best after which to stop.
        reg_alpha: With the next three, the penalties of the model's tree: see `Task.penalties`.
        max_delta_step: The largest size of a leaf's value before the learning rate; 0 for any.
        own_trees: Whether there is no tree to match, so that a library may grow its own kind.
        interactions: None if any columns may meet. Otherwise the lists of positions within which
            they may; every column is in one, if only by itself.
    """

    n_estimators: int = 100
    learning_rate: float = 0.1
    row_sampling: float = 1.0
    col_sampling: float = 1.0
    max_leaves: int | None = 31
    max_depth: int | None = None
    min_samples_leaf: int = 20
    max_bins: int = 255
    l2: float = 0.0
    patience: int | None = None
    n_threads: int = 1
    seed: int = 0
    reg_alpha: float = 0.0
    reg_lambda: float = 0.0
    min_split_gain: float = 0.0
    min_child_weight: float = 0.0
    max_delta_step: float = 0.0
    own_trees: bool = False
    interactions: list[list[int]] | None = None
    max_features: float = 1.0
    random_thresholds: bool = False

    def __post_init__(self) -> None:
        check_tree_size(self)
        check_number("n_estimators", self.n_estimators, 1, integer=True)
        check_number("learning_rate", self.learning_rate, 0, above=True)
        check_number("row_sampling", self.row_sampling, 0, 1, above=True)
        check_number("col_sampling", self.col_sampling, 0, 1, above=True)


@dataclass(frozen=True, eq=False)
class Part:
    """The training rows or the held-out ones.

    Attributes:
        X: A float matrix or a CSR array. A missing value is NaN, and a category is its code.
        y: In a classifier, each label's position among the sorted classes.
        offset: Of shape ``(rows, outputs)``, or None.
        group_sizes: The length of each run of rows that is one group, or None.
    """

    X: Any
    y: np.ndarray
    weight: np.ndarray | None
    offset: np.ndarray | None
    group_sizes: np.ndarray | None

    @property
    def labels(self) -> np.ndarray:
        """`y`, with a survival target as one column: the time's rank, negative if censored."""
        y = self.y
        if y.ndim == 1:
            return y
        return (np.unique(y[:, 0], return_inverse=True)[1] + 1) * (2 * y[:, 1] - 1)


class Task:
    """What a backend is asked to fit. Raw scores have shape ``(rows, outputs)``.

    Attributes:
        train: The training rows.
        held: Rows to stop early on, or None.
        settings: The rounds, the trees' size and so on.
        levels: For each column, its number of category levels, or 0 for a number.
        monotone: For each column, 1, -1 or 0.
        loss: The name of a bundled loss, such as ``"quantile"``; None for any other. It may stand
            in for the model's: then so do the link, the weights and the raw scores.
        loss_params: That loss's parameters.
        link: The name of the map from raw scores to predictions.
        predicts_raw: Whether that map is the identity.
        n_outputs: The raw scores that a row has.
        n_classes: None unless the model is a classifier.
        best_round: The best round that `end_round` has seen, counting from 1.
        seconds: The reading of `time.perf_counter` at each `end_round`.
        weight_scale: What the user's weights were multiplied by, to suit the libraries' thresholds.
        probe_seconds: What it took to study the loss, which is not counted as the library's time.
    """

    def __init__(
        self,
        stand_in: StandIn,
        loss: ResolvedLoss,
        levels: np.ndarray,
        monotone: np.ndarray,
        settings: Settings,
        train: Rows,
        held: Rows | None = None,
        judge: Judge | None = None,
        least_gain: float = 0.0,
        deadline: float = np.inf,
    ) -> None:
        began, objective = time.perf_counter(), calibrate(loss, train.targets, Team(1))
        self._stand_in, self._loss, self._judge, self._deadline = stand_in, loss, judge, deadline
        self.settings, self.levels, self.monotone = settings, levels, monotone
        self.loss = stand_in.name
        self.loss_params = {} if stand_in.name is None else loss.source.get_params()
        self.link, self.n_outputs, self.n_classes = loss.link.name, loss.n_outputs, loss.n_classes
        self.predicts_raw = loss.link.is_identity
        self.weight_scale = _weight_scale(objective, train.targets, least_gain)
        self._targets = self._scaled(train.targets)
        objective = objective.having(unit=objective.calibration.unit * self.weight_scale)
        self._custom = CustomObjective(
            objective, self._targets, stand_in.reweighted, stand_in.shared
        )
        self.train = self._part(train.X, self._targets)
        self.held = None if held is None else self._part(held.X, self._scaled(held.targets))
        self.best_round, self._stopping = 0, EarlyStopping(settings.patience)
        self.seconds: list[float] = []
        self.probe_seconds = time.perf_counter() - began

    def _scaled(self, targets: Targets) -> Targets:
        if self.weight_scale == 1:
            return targets
        return replace(targets, weight=targets.weigh(np.full(len(targets), self.weight_scale)))

    def _part(self, X: Any, targets: Targets) -> Part:
        offset, sizes = None, None
        if targets.offset is not None:
            zero = np.zeros((len(targets), self.n_outputs))
            offset = self._loss.link.add_offset(zero, targets.offset)
        if targets.group is not None:
            sizes = np.unique(targets.group, return_counts=True)[1]
        return Part(X, targets.y, targets.weight, offset, sizes)

    @property
    def start(self) -> np.ndarray:
        """The best constant raw scores, given the offset."""
        return self._custom.start

    @property
    def unit(self) -> float:
        """A row's mean weighted hessian at the start, as `derivatives` gives it."""
        return float(self._custom.unit.mean())

    def hessian(self, custom: bool) -> float:
        """`unit`, under a `custom` objective; or the same under the library's built-in one."""
        own = self._custom
        return self.unit if custom or own.is_flat else float(own.objective.calibration.unit.mean())

    @property
    def max_step(self) -> float | None:
        """A cap on a leaf's value under `derivatives`, where hessians can come close to zero."""
        return self.settings.max_delta_step or self._custom.max_step

    @property
    def lacks_curvature(self) -> bool:
        """Whether the loss's own hessian is no guide to the length of a step."""
        return self._custom.is_flat

    @property
    def caveats(self) -> list[str]:
        """What a fit on `derivatives` lacks that the model has."""
        if not self._custom.is_flat:
            return []
        return ["The loss has no useful hessian: it gets a stand-in, where plugboost searches."]

    def cap(self, custom: bool) -> float | None:
        """The cap on a leaf's value that does what plugboost's check of long steps does.

        Under a built-in objective, there is one only where a leaf's hessian can be tiny.
        """
        if custom or self.settings.max_delta_step:
            return self.max_step
        if self.loss in LONGEST_MOVES and (self.loss != "log_loss" or self.unit < RARE_HESSIAN):
            return LONGEST_MOVES[self.loss] / self.settings.learning_rate
        return None

    def differences(self, custom: bool) -> list[str]:
        """Why a library's steps are not the model's, on its `custom` objective or its built-in."""
        if custom:
            return self.caveats
        is_same = self.loss not in OTHER_STEPS or self.loss_params.get("search") is False
        return [] if is_same or not self._stand_in.is_exact else [OTHER_STEPS[str(self.loss)]]

    def rescaled(self, params: Mapping[str, Any], names: Collection[str]) -> dict[str, Any]:
        """The user's keywords, with those `names` that are sums of weights on the task's scale."""
        return {k: v * self.weight_scale if k in names else v for k, v in params.items()}

    def penalties(self, custom: bool) -> dict[str, float]:
        """The settings' penalties, `l2` included, on the scale of the sums that the library sees.

        They have the names and the meaning of LightGBM's. `custom` says that the library gets
        `derivatives`, and not its built-in objective's.
        """
        settings, on_gradient = self.settings, self.weight_scale / (self._stand_in.scale or 1)
        on_gradient /= float(self._custom.divisor.mean()) if custom else 1
        on_hessian = self.weight_scale if self._custom.is_flat else on_gradient
        return {
            "reg_alpha": settings.reg_alpha * on_gradient,
            "reg_lambda": settings.reg_lambda * on_hessian + settings.l2 * self.hessian(custom),
            "min_split_gain": settings.min_split_gain * on_gradient**2 / on_hessian,
            "min_child_weight": settings.min_child_weight * on_hessian,
        }

    @property
    def row_objective(self) -> RowObjective | None:
        """For a library that passes only targets and scores; None if the loss needs more."""
        return self._custom.by_rows

    def base(self, part: Part) -> np.ndarray:
        """The raw scores to boost from: `start` plus the offset."""
        raw = np.tile(self.start, (len(part.y), 1))
        return raw if part.offset is None else raw + part.offset

    def inverse(self, predictions: np.ndarray) -> np.ndarray:
        """Raw scores from predictions in the user's units, such as probabilities."""
        predictions = np.asarray(predictions, np.float64).reshape(len(predictions), -1)
        if predictions.shape[1] != self.n_outputs:
            raise ValueError(
                f"Its objective predicts {predictions.shape[1]} value(s) a row, but the loss "
                f"{self._loss.name} scores {self.n_outputs}."
            )
        return self._loss.link.inverse(predictions)

    def derivatives(self, raw: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The custom objective: the training rows' gradient and positive hessian at `raw`.

        Both include the weights, and are on the scale of a built-in objective's.
        """
        raw = np.asarray(raw, dtype=np.float64).reshape(len(self._targets), -1)
        began = time.perf_counter()
        _ = self._custom.blur  # It is prepared at its first use, which is not the library's time.
        self.probe_seconds += time.perf_counter() - began
        return self._custom.derivatives(raw, len(self.seconds) * self.settings.learning_rate)

    @property
    def seconds_left(self) -> float:
        """Under ``tune=``, the time until `end_round` stops this fit; otherwise infinite."""
        return self._deadline - time.perf_counter()

    def end_round(self, held_raw: np.ndarray | None = None) -> bool:
        """Call this after each round, with the held-out rows' raw scores. True means stop."""
        self.seconds.append(time.perf_counter())
        is_late = self.seconds[-1] > self._deadline
        if self._judge is None or held_raw is None:
            self.best_round = len(self.seconds)
            return is_late
        raw = np.asarray(held_raw, dtype=np.float64).reshape(-1, self.n_outputs)
        self._stopping.record(*self._judge(raw))
        self.best_round = self._stopping.best + 1
        return self._stopping.is_stale or is_late


def _weight_scale(objective: Objective, targets: Targets, least_gain: float) -> float:
    """The power of two that brings weights near 1, and lifts the sums of tiny targets to usual.

    Libraries have thresholds on sums of hessians and on gains, some of which cannot be set. A power
    of two changes no other result, and leaves ordinary weights as they are.
    """
    mean_weight, lift = targets.total_weight / len(targets), 1.0
    if objective.scope == "row":
        calibration = objective.calibration
        hessian = float(calibration.unit.mean()) / mean_weight
        gain = float(calibration.gradient_size.mean()) ** 2 / hessian
        lift = max(1 if objective.link.in_units else LEAST_HESSIAN / hessian, 1)
        lift = min(max(lift, least_gain / gain if gain else 1), MOST_LIFT)
    return float(2 ** np.round(np.log2(lift / mean_weight)))
