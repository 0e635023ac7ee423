"""What a library is asked to minimise in place of the model's loss."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from plugboost import Link, Team, links, registry
from plugboost.toolkit import Objective, ResolvedLoss, Targets, calibrate, resolve_loss

# Libraries keep targets in float32, which has few digits for a spread this far below their size.
FAR_CENTRE = 1000
ON_THE_ERROR = ("l1", "l2", "quantile", "expectile", "huber")
# Beyond these levels, a quantile of a small table rests on a row or two.
LEVELS = 0.005, 0.995


@dataclass(frozen=True, eq=False)
class StandIn:
    """A bundled loss, which a library may have built in; or the model's own, as a custom objective.

    Attributes:
        name: The bundled loss's, or None.
        params: Its parameters.
        link: The link under which the model's raw scores are this loss's predictions; None if the
            two losses take the same raw scores.
        scale: If it is the model's loss but for a factor: that factor. Otherwise None.
        by_row: Whether each row has a factor of its own, which then goes into its weight.
        reweighted: Whether a custom objective without curvature gets a hessian for each row.
        shared: The values at which a custom objective holds the loss's shared outputs.
    """

    name: str | None = None
    params: dict[str, Any] | None = None
    link: str | Link | None = None
    scale: float | None = 1.0
    by_row: bool = False
    reweighted: bool = True
    shared: np.ndarray | None = None

    @property
    def is_exact(self) -> bool:
        return self.scale is not None

    def resolve(self, loss: ResolvedLoss, targets: Targets) -> ResolvedLoss:
        """Ready to call on these targets, where the model has this `loss`."""
        if self.name is None:
            return loss
        own = registry.resolve("loss", f"plugboost:{self.name}").set_params(**self.params or {})
        return resolve_loss(own, targets, loss.n_classes)

    def to_raw(self, own: ResolvedLoss, scores: np.ndarray) -> np.ndarray:
        """The model's raw scores from those of this loss, resolved as `own`."""
        if self.link is None:
            return scores
        return links.get(self.link).inverse(own.link.predict(scores))

    def centre(self, targets: Targets) -> float:
        """What to take off targets that lie far from zero, where only the error matters."""
        if self.name not in ON_THE_ERROR:
            return 0.0
        centre = float(np.median(targets.y))
        return centre if abs(centre) > FAR_CENTRE * targets.y.std() else 0.0

    def at_level(self, alpha: float) -> "StandIn":
        return replace(self, params={"alpha": round(float(np.clip(alpha, *LEVELS)), 3)})


def bundled(loss: ResolvedLoss) -> StandIn | None:
    """The loss itself, if it ships with plugboost. A subclass does not."""
    for entry in registry.entries("loss"):
        if type(loss.source) is entry.cls and entry.package == "plugboost":
            return StandIn(entry.name, loss.source.get_params())
    return None


def nearest(loss: ResolvedLoss, targets: Targets) -> Iterator[StandIn]:
    """The bundled losses that someone without the model's would try."""
    if loss.link.is_log_odds:
        yield StandIn("log_loss", scale=None)
    elif loss.n_classes:
        if loss.link.has_own_inverse and targets.offset is None:
            yield StandIn("log_loss", scale=None, link=loss.link)
    elif loss.n_outputs == 1 and targets.y.ndim == 1:
        y, objective = targets.y, calibrate(loss, targets, Team(1))
        takes_log = y.min() >= 0 and y.any()
        link = links.get(
            "log" if takes_log and _is_on_log_scale(objective, targets) else "identity"
        )
        start = link.predict(
            link.add_offset(np.tile(objective.calibration.start, (len(y), 1)), targets.offset)
        )[:, 0]
        # A quantile is first tried at the level of the loss's own best constant.
        level = np.average((y < start) + (y <= start) * 1.0, weights=targets.weight) / 2
        on_the_error = [StandIn("l2"), StandIn("l1"), StandIn("quantile").at_level(level)]
        on_logs = [StandIn("poisson"), StandIn("gamma" if y.min() > 0 else "tweedie")]
        same, other = (on_logs, on_the_error) if link.is_log else (on_the_error, on_logs)
        yield from (replace(each, scale=None) for each in same)
        if takes_log and targets.offset is None:  # An offset holds on one scale only.
            yield from (replace(each, scale=None, link=link.name) for each in other)


def _is_on_log_scale(objective: Objective, targets: Targets) -> bool:
    """Whether raw scores are logarithms. A formula may take the exponential itself."""
    if objective.link.is_log:
        return True
    y, team = targets.y[:, None], Team(1)
    as_logs, as_they_are = (
        objective.mean(targets, raw, team) for raw in (links.get("log").inverse(y), y)
    )
    return np.isfinite(as_logs) and not as_they_are <= as_logs
