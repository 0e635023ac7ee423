"""The contract of a remedy: what a plugin does about a loss that plain boosting serves badly."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from plugboost import registry
from plugboost.base.team import Team
from plugboost.links import Link
from plugboost.objective.objective import Objective
from plugboost.objective.resolve import ResolvedLoss
from plugboost.table.targets import Targets

if TYPE_CHECKING:
    from plugboost.line_searchers import Line, LineSearcher


class Remedy:
    """Every fit asks each registered remedy. Define only what applies, and answer None to pass.

    The first answer counts, and other packages' remedies are asked before the bundled ones. On a
    cluster every process is asked, and all must answer alike.
    """

    @staticmethod
    def link(loss: ResolvedLoss, targets: Targets) -> Link | None:
        """A link that `rounds_scores`, for a loss on the identity link."""
        return None

    @staticmethod
    def calibrate(
        objective: Objective,
        targets: Targets,
        sample: Targets,
        origin: np.ndarray,
        team: Team,
        exact: bool,
    ) -> Objective | None:
        """Finish a calibration in place of `calibrate_by_slopes`, as a rule with a `Surrogate`.

        Args:
            objective: The checked loss. Its scope, spread and gradient size are known.
            targets: This process's training rows.
            sample: A few rows to probe it on, the same on every process.
            origin: The constant raw scores at which it was checked.
            exact: Whether a learner or searcher wants the loss's own gradient, if that can serve.
        """
        return None

    @staticmethod
    def line_searcher(line: "Line") -> "LineSearcher | None":
        """What ``line_searcher=None`` stands for, given a learner's first line."""
        return None

    @staticmethod
    def criterion(
        objective: Objective, train: Targets, held: Targets, team: Team
    ) -> Callable[[np.ndarray], float] | None:
        """From the `held` rows' raw scores to what learners and rounds are chosen by."""
        return None


def ask_remedies(method: str, *args: object) -> Any:
    """The first answer of any `Remedy` to this method, or None."""
    entries = sorted(registry.entries("remedy"), key=lambda e: (e.package == "plugboost", e.name))
    answers = (getattr(entry.cls, method)(*args) for entry in entries if hasattr(entry.cls, method))
    return next((answer for answer in answers if answer is not None), None)


def with_remedied_link(loss: ResolvedLoss, targets: Targets) -> ResolvedLoss:
    """The loss under the link that a `Remedy` gives it, if any does."""
    return loss.under(ask_remedies("link", loss, targets))
