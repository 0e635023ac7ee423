"""Telling that a loss is a bundled one in disguise, so that a library can use its built-in.

Both losses are moved from each row's best score to many others, near and far. They are the same if
their changes are in proportion. The factor may differ between rows: that is a weight.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np
from scipy import optimize, special

from plugboost import links
from plugboost.comparison.stand_ins import StandIn, bundled
from plugboost.toolkit import Objective, ResolvedLoss, Targets, sample_rows

N_PROBES = 12
GLANCE_ROWS = 200  # Parameters are fitted on these, and then proved on all rows.
TOLERANCE = 1e-3  # It allows for a formula that computes in float32.
# Probes lie from 0.01 to 10 spreads from the best score. On a logarithm's scale the spread is this.
DECADES, LOG_SPREAD = (-2, 1), 0.5
GRID = np.linspace(-8, 8, 17)  # Where a parameter's logit or logarithm is first looked for.

FAMILIES = {
    "identity": ("l2", "l1", "quantile", "mape", "expectile", "huber"),
    "log": ("poisson", "gamma", "tweedie"),
    "sigmoid": ("log_loss",),
}
# For a loss with a parameter: its name, and its value from any number and the targets' spread.
PARAMETERS: dict[str, tuple[str, Callable[[float, float], float]]] = {
    "quantile": ("alpha", lambda x, spread: special.expit(x)),
    "expectile": ("alpha", lambda x, spread: special.expit(x)),
    "huber": ("delta", lambda x, spread: spread * np.exp(x)),
    "tweedie": ("power", lambda x, spread: 1 + special.expit(x)),
}


def equivalents(loss: ResolvedLoss, targets: Targets) -> Iterator[StandIn]:
    """The bundled losses that have the same minimum: those that need no weights for it first."""
    if (own := bundled(loss)) is not None:
        yield own
    if loss.traits.scope != "row" or (loss.link.n_outputs or 1) > 1 or loss.shared:
        return
    weighted, glance = [], targets[sample_rows(targets, "row", GLANCE_ROWS)]
    for family, names in FAMILIES.items():
        if loss.n_classes and family != "sigmoid":
            continue
        # A formula may be written on the prediction, as in ``pred - y * log(pred)``.
        on_predictions = family == "log" and loss.value and targets.offset is None
        for link in [None, "identity"] if on_predictions else [None]:
            for name in names:
                found = _prove(StandIn(name, link=link), loss, glance, targets)
                if found is not None and found.by_row:
                    weighted.append(found)
                elif found is not None:
                    yield found
    yield from weighted


def row_factors(stand_in: StandIn, loss: ResolvedLoss, targets: Targets) -> np.ndarray:
    """For an equivalent that goes `by_row`: how many times each row's loss is the stand-in's."""
    factors = np.median(_Probes(stand_in, loss, targets).ratios(stand_in), axis=0)
    return np.maximum(factors, 1e-12 * factors.mean())  # A weight must be positive.


def _prove(
    stand_in: StandIn, loss: ResolvedLoss, glance: Targets, targets: Targets
) -> StandIn | None:
    try:
        probes = _Probes(stand_in, loss, glance)
        if stand_in.name in PARAMETERS:
            stand_in = probes.fitted(stand_in)
        if not _misfit(probes.ratios(stand_in)).max() < TOLERANCE:
            return None
        ratios = _Probes(stand_in, loss, targets).ratios(stand_in)
    except (ValueError, LookupError, ArithmeticError):  # Either refuses these targets or scores.
        return None
    if not _misfit(ratios).max() < TOLERANCE:
        return None
    factors = np.median(ratios, axis=0)
    if factors.min() < 0 or not factors.any():
        return None
    if np.ptp(factors) > TOLERANCE * factors.max():
        return replace(stand_in, by_row=True)
    return replace(stand_in, scale=float(np.median(factors)))


@np.errstate(all="ignore")
def _misfit(ratios: np.ndarray) -> np.ndarray:
    """How far each ratio is from its row's usual one. Infinite for a ratio that is no number."""
    usual = np.median(ratios, axis=0)
    return np.nan_to_num(np.where(ratios == usual, 0, np.abs(ratios / usual - 1)), nan=np.inf)


class _Probes:
    """Scores around each row's best under a stand-in, and the model's loss's response to them."""

    def __init__(self, stand_in: StandIn, loss: ResolvedLoss, targets: Targets) -> None:
        self.loss, self.targets = loss, targets
        own = stand_in.resolve(loss, targets)
        if own.n_outputs != loss.n_outputs:
            raise ValueError("The losses have different outputs.")
        y, shape = targets.y.reshape(len(targets), -1), (N_PROBES, len(targets), loss.n_outputs)
        if own.link.is_log_odds:
            best, self.spread = np.zeros(shape[1:]), LOG_SPREAD
        elif own.link.is_log:
            best, self.spread = links.get("log").inverse(np.where(y > 0, y, y.mean())), LOG_SPREAD
        else:
            best, self.spread = y, float(np.abs(y - np.median(y, axis=0)).mean()) or 1.0
        rng = np.random.default_rng(0)
        signs = np.resize([1.0, -1.0], N_PROBES)[:, None, None]
        if own.link.joint:  # Only the differences between its outputs count.
            signs = rng.choice([1.0, -1.0], shape)
        self.scores = best, *(best + signs * self.spread * 10 ** rng.uniform(*DECADES, shape))
        self.response = self._respond(loss, [stand_in.to_raw(own, each) for each in self.scores])

    @np.errstate(all="ignore")
    def _respond(self, loss: ResolvedLoss, scores: list[np.ndarray]) -> np.ndarray:
        """The changes in value, which show jumps too; without a formula, the slopes on the way."""
        objective, (best, *others) = Objective(loss), scores
        if self.loss.value is None:
            slopes = [objective.gradient(self.targets, each) * (each - best) for each in others]
            return np.sum(slopes, axis=2)
        base, *values = (objective.values(self.targets, each) for each in scores)
        return np.subtract(values, base)

    @np.errstate(all="ignore")
    def ratios(self, stand_in: StandIn) -> np.ndarray:
        """The model's loss's response over the stand-in's, of shape ``(probes, rows)``."""
        own = stand_in.resolve(self.loss, self.targets)
        return self.response / self._respond(own, list(self.scores))

    def fitted(self, stand_in: StandIn) -> StandIn:
        """With the parameter that fits best."""
        name, value_at = PARAMETERS[str(stand_in.name)]

        def at(x: float) -> StandIn:
            return replace(stand_in, params={name: float(f"{value_at(x, self.spread):.7g}")})

        def misfit(x: float) -> float:
            with np.errstate(all="ignore"):
                logs = np.log(self.ratios(at(x)))
                return float(np.nan_to_num(logs - logs.mean(axis=0), posinf=0, neginf=0).var())

        near = min(GRID, key=misfit)
        found = optimize.minimize_scalar(
            misfit, bounds=(near - 1, near + 1), options={"xatol": 1e-8}
        )
        return at(found.x)
