"""Telling from the derivatives that events are rare, whatever the loss is called.

Where few rows have an event (a positive, a claim, a count above zero), all the others start with
the same Newton step. A leaf of some dozen rows then expects a small fraction of an event, and one
that holds an event by chance would get an enormous value. So such an output's trees measure their
penalties in events: see `growth.splitting.set_penalties`.

That value is enormous because the hessian grows along the step. A loss of constant curvature, such
as squared error or a quantile's, has no such fault. It looks the same in the first round, so that
round's splits are left alone, and the penalties end once the gradient moves without the hessian.
"""

from typing import NamedTuple

import numpy as np

import plugboost as pb

# Penalties are in full force if up to this share of the rows have an event, and end at twice that.
RARE = 0.05
# Unequal events count for fewer, but one giant claim must not make all others count for nothing.
LEAST_SHARE = 0.1
# Where events are rare, a leaf is shrunk as if it also held the rows that expect this many.
PRIOR_EVENTS = 5.0
GLANCE_ROWS = 2000
# Derivatives that change by less than this share may only show the noise of finite differences.
NOISE = 1e-4
# Steps that differ by less are the same. Where all rows have one curvature, they must be so to the
# last bits: beside one mistyped target under squared error, all others look much alike.
TIE, EXACT_TIE = 1e-6, 1e-13


class Rarity(NamedTuple):
    """How rare one output's events are.

    Attributes:
        rows_per_event: 0 where they are not rare.
        leaves_only: Whether to shrink the leaves, but choose the splits as usual.
    """

    rows_per_event: float = 0.0
    leaves_only: bool = False


class Events:
    """Follows one fold's derivatives, for as long as it takes to know each output's `Rarity`."""

    def __init__(self, data: pb.Data) -> None:
        self._team, n_own = data.team, len(data.gradient)
        n_rows = data.team.sum(n_own)
        self._rows = rows = np.arange(n_own)
        if n_rows > GLANCE_ROWS:
            self._rows = rows = np.random.default_rng(0).choice(rows, n_own * GLANCE_ROWS // n_rows)
        self._first = np.array([data.gradient[rows], data.hessian[rows]])
        weight = np.ones(len(rows)) if data.weight is None else data.weight[rows]
        parts = zip(*data.team.gather((*self._first, weight)), strict=True)
        self._rows_per_event = _measure(data, n_rows, *map(np.concatenate, parts))
        self._may_be_constant = self._rows_per_event > 0
        self._known: list[Rarity] | None = None

    def rarities(self, gradient: np.ndarray, hessian: np.ndarray) -> list[Rarity]:
        """Each output's, for a round with these derivatives."""
        if self._known is not None:
            return self._known
        if self._may_be_constant.any():
            self._compare(gradient, hessian)
        found = list(map(Rarity, self._rows_per_event.tolist(), self._may_be_constant.tolist()))
        self._known = None if self._may_be_constant.any() else found
        return found

    @np.errstate(all="ignore")
    def _compare(self, gradient: np.ndarray, hessian: np.ndarray) -> None:
        """Tell constant curvature from varying, where the derivatives have moved enough."""
        changes = np.array([gradient[self._rows], hessian[self._rows]]) - self._first
        change, size = self._team.sum(np.abs([changes, self._first]).sum(axis=2))
        moved, curved = change / size
        self._may_be_constant &= ~(curved > NOISE)
        is_constant = self._may_be_constant & (moved > 10 * NOISE)
        self._rows_per_event[is_constant] = 0
        self._may_be_constant &= ~is_constant


@np.errstate(all="ignore")  # Derivatives that break their contract are refused later.
def _measure(
    data: pb.Data, n_rows: int, gradient: np.ndarray, hessian: np.ndarray, weight: np.ndarray
) -> np.ndarray:
    """Rows per event at the start. The arrays are a glance at some rows of all processes."""
    # Of many classes, each has few rows. A class is rare only beside an equal share.
    are_classes = (np.abs(gradient.sum(axis=1)) <= 1e-3 * np.abs(gradient).sum(axis=1)).all()
    rare = min(RARE, 0.25 / len(data.unit)) if are_classes else RARE
    found, steps = np.zeros(len(data.unit)), gradient / hessian
    for k, usual in enumerate(np.median(steps, axis=0)):
        ratio, curvature = steps[:, k] / usual, hessian[:, k] / weight
        is_flat = np.ptp(curvature) <= NOISE * curvature.max()
        # Zeros among amounts ask for the same step however low they are, so a leaf of them never
        # stops falling. That calls for the penalties wherever they are most of the rows.
        has_zeros = not is_flat and np.mean(np.abs(ratio - 1) < TIE) > 0.5
        if not usual or (np.mean(ratio < 0) > 4 * rare and not has_zeros):
            continue
        ratio = data.gradient[:, k] / data.hessian[:, k] / usual
        if is_flat or has_zeros:
            is_event = np.abs(ratio - 1) > (EXACT_TIE if is_flat else TIE)
        else:  # Under an offset, the negatives' steps differ by about the rate of positives.
            rate = data.team.sum(np.count_nonzero(ratio < 0)) / n_rows
            is_event = ratio < 1 - np.clip(4 * rate, TIE, 1)
        sizes = np.abs(data.gradient[is_event, k] / data.unit[k] / usual)
        sums = np.array([len(sizes), sizes.sum(), np.square(sizes).sum()])
        count, total, squares = data.team.sum(sums)
        if 0 < squares < np.inf:
            effective = max(total**2 / squares, LEAST_SHARE * count)
            force = 1.0 if has_zeros else np.clip(2 - count / n_rows / rare, 0, 1)
            found[k] = force * n_rows / effective
    return found
