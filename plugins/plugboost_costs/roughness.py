"""Probes for what derivatives cannot show: kinks, jumps and plateaus."""

from collections import Counter
from dataclasses import dataclass
from functools import partial
from typing import NoReturn

import numpy as np

from plugboost import Team
from plugboost.remedies import MAX_PROBED_OUTPUTS, refuse_sign, usual_size
from plugboost.toolkit import Objective, Targets
from plugboost_costs import ideals
from plugboost_costs.ideals import SCAN, Ideals, along

SCANNED_ROWS = 128  # Each costs a whole scan, and rows share one formula.
RARE_TEXTS = 16  # Of a column: all levels of one that names kinds of rows, and few of any other.
ZOOM, MAX_ZOOMS = 16, 6  # In the end a kink stands out from a curve that is 1e-7 scales wide.
_WINDOW = np.arange(-2 * ZOOM, 2 * ZOOM + 1.0)[:, None]  # The five points around a suspect.
# Shares of a row's usual slope: a change that is worth a closer look, and one that matters.
SUSPECT, CLEAR = 1e-7, 1e-3
ROUNDING = 32  # Errors of rounding that a difference of slopes may add up.
NARROW = 0.25  # A smooth loss that sheds this share of its slope between two points has a step.
FAR = 16  # Points of the scan: two scales, as far as the outer rows are from a constant.


@dataclass(frozen=True, eq=False)
class Roughness:
    """Why a loss is blurred, and on what scale. Arrays go by output.

    Attributes:
        kind: The worst that it has: ``"jumps"``; a ``"nonconvex"`` shape, as with a plateau; or
            only the ``"kinks"`` of a convex loss.
        ideals: Gives some rows' raw scores with the lowest loss.
        scale: The ideals' usual distance from a constant.
        plateau: Half the width over which a row's loss is level around its ideal.
        level_sides: Whether jumps end in level ground below the ideal, and whether above.
    """

    kind: str
    ideals: Ideals
    scale: np.ndarray
    plateau: np.ndarray
    level_sides: np.ndarray

    @property
    def is_convex(self) -> bool:
        return self.kind == "kinks"


def find_roughness(
    objective: Objective, targets: Targets, sample: Targets, raw: np.ndarray, team: Team
) -> Roughness | None:
    """What is rough about the loss, if anything is that a blur can help with."""
    loss = objective.loss
    if objective.scope != "row" or loss.traits.trust_hessian:
        return None
    rows = slice(None, None, len(sample) // SCANNED_ROWS + 1)
    some = sample[rows]
    if loss.shared or (loss.link.n_outputs or 1) > 1 or np.isinf(sample.y).any():
        # A blur needs each row's ideal scores, and these rows have none. Scan a spread around.
        scales = objective.calibration.spread[:MAX_PROBED_OUTPUTS] / SCAN[-1]
        for output, scale in enumerate(scales if loss.derivatives is None else ()):
            if _Scan(objective, some, raw[rows], output, scale).zoom()[1].mean() > 0.1:
                _refuse_jumps(objective)
        return None
    ideal = ideals.from_targets(objective, sample)
    scans = _scans(objective, sample, some, ideal)
    is_ideal = all(scan.is_least_at_centre() for scan in scans)
    found = {scan.kind(is_ideal) for scan in scans}
    if "jumps" not in found and loss.derivatives is None:  # A fee may be for a few rows only.
        odd = Targets.join(team.gather(targets[_odd_rows(targets)]))
        if any(scan.zoom()[1].any() for scan in _scans(objective, sample, odd, ideal)):
            found.add("jumps")
    kind = next((kind for kind in ("jumps", "nonconvex", "kinks") if kind in found), None)
    if kind is None or (loss.link.gives_probabilities and kind != "jumps"):
        return None
    if kind != "kinks" and all(scan.is_highest_at_centre() for scan in scans):
        refuse_sign(objective)
    if not is_ideal and not loss.n_classes:
        if kind == "jumps" and loss.n_outputs > 1:
            _refuse_jumps(objective)
        if kind == "kinks" or loss.n_outputs > 1 or loss.value is None:
            return None
        ideal = partial(ideals.searched, objective, ideal, scans[0].scale, scans[0].around_least())
        scans = _scans(objective, sample, some, ideal)
    plateau = np.resize([scan.plateau() for scan in scans], loss.n_outputs)
    ends = [(scan.slopes[[0, -1]] == 0).mean(axis=1) > 0.9 for scan in scans]
    level_sides = np.resize(ends, (loss.n_outputs, 2)) & (kind == "jumps")
    return Roughness(kind, ideal, _scales(objective, ideal(sample), sample), plateau, level_sides)


def _odd_rows(targets: Targets) -> np.ndarray:
    """Those with the extremes of each column that a loss sees, or with its rarest texts."""
    rows = []
    for column in (*targets.y.reshape(len(targets), -1).T, *targets.extra.values()):
        if column.dtype == object:
            cells = column.tolist()
            rows += [cells.index(text) for text, _ in Counter(cells).most_common()[-RARE_TEXTS:]]
        else:
            numbers = np.nan_to_num(column)
            rows += [int(numbers.argmin()), int(numbers.argmax())]
    return np.unique(rows)


def _refuse_jumps(objective: Objective) -> NoReturn:
    raise ValueError(
        f"The loss {objective.name} has jumps, but cannot be blurred: that takes finite targets, "
        "and one output or outputs that are all best at the target. Train on a loss without "
        "jumps, and give this one as eval_metric."
    )


def _scales(objective: Objective, ideal: np.ndarray, sample: Targets) -> np.ndarray:
    """How far the ideals lie from a constant. If they are one, the loss's own scale will do."""
    if objective.loss.n_classes:
        return np.full(ideal.shape[1], ideals.SURE / 2)
    scale = ideals.usual_distance(-objective.link.add_offset(-ideal, sample.offset))
    least = 16 * objective.resolution(np.median(np.abs(ideal), axis=0))
    return np.where(scale > least, scale, np.maximum(objective.calibration.spread, least))


def _scans(objective: Objective, sample: Targets, some: Targets, ideal: Ideals) -> list["_Scan"]:
    scales, raw = _scales(objective, ideal(sample), sample), ideal(some)
    outputs = range(min(len(scales), MAX_PROBED_OUTPUTS))

    def scan(output: int) -> _Scan:
        # A narrow dip can lie between the points at which a gradient is asked for.
        for closer in (1,) if objective.loss.value else (1, ZOOM, ZOOM**2):
            if (found := _Scan(objective, some, raw, output, scales[output] / closer)).usual.any():
                break
        return found

    return [scan(output) for output in outputs]


class _Scan:
    """Some rows' loss as one output passes through `raw`. Arrays go by point, then by row."""

    def __init__(
        self, objective: Objective, targets: Targets, raw: np.ndarray, output: int, scale: float
    ) -> None:
        self.objective, self.scale = objective, scale
        self._along = partial(along, objective, targets, raw, output)
        self.points, self.step = raw[:, output] + scale * SCAN[:, None], scale * (SCAN[1] - SCAN[0])
        self.slopes, self.noise = self._slopes(self.points, self.step)
        self.usual = usual_size(self.slopes)
        rises = np.where(np.isfinite(self.slopes), self.slopes, 0.0) * self.step
        half = len(rises) // 2  # Summed outwards, as the ends may dwarf the middle.
        left, right = -np.cumsum(rises[:half][::-1], axis=0), np.cumsum(rises[half:], axis=0)
        self.values = np.vstack([left[::-1], np.zeros(len(raw)), right])

    def _slopes(self, points: np.ndarray, step: float) -> tuple[np.ndarray, np.ndarray]:
        """The slope between each two points, and how far rounding can move it."""
        objective = self.objective
        if objective.loss.value is None:
            sizes = slopes = self._along(points[1:] - step / 2)
        else:
            values = self._along(points)
            slopes, sizes = np.diff(values, axis=0) / step, values[1:] / step
        placing = np.abs(slopes) * (objective.resolution(np.abs(points[[0, -1]]).max(0)) / step)
        return slopes, ROUNDING * (np.abs(sizes) * objective.resolution(1.0) + placing)

    def kind(self, is_ideal: bool) -> str | None:
        """A `Roughness`'s kind, or None for a smooth loss."""
        kinks, jumps = self.zoom()
        fall = -np.diff(self.slopes, axis=0) - self.noise[1:] - self.noise[:-1]
        if jumps.any():
            return "jumps"
        if kinks.any():
            return "nonconvex" if (fall > CLEAR * self.usual).any() else "kinks"
        has_step = (fall > NARROW * self.usual).any(axis=0).mean() > 0.5
        return "nonconvex" if is_ideal and (has_step or self._saturates()) else None

    def zoom(self) -> tuple[np.ndarray, np.ndarray]:
        """Which rows have a kink, and which a jump, from ever closer looks at the likeliest place.

        The slopes' third difference fades where the loss is smooth, stays at a kink, and grows
        at a jump.
        """
        points, step, slopes, noise = self.points, self.step, self.slopes, self.noise
        rows, suspect = np.arange(len(self.usual)), self.usual > 0
        sizes, finest = [2 * self.usual], 8 * ROUNDING * self.objective.resolution(1.0) * self.scale
        for zooms in range(MAX_ZOOMS + 1):
            change = np.abs(np.diff(slopes, 3, axis=0)) - np.maximum(noise[3:], noise[:-3])
            change[~np.isfinite(change)] = 0
            place = change.argmax(axis=0)
            sizes.append(change[place, rows])
            suspect &= sizes[-1] > SUSPECT * self.usual
            centre, step = points[place + 2, rows], step / ZOOM
            coarse = 8 * ROUNDING * self.objective.resolution(np.median(np.abs(centre)))
            if zooms == MAX_ZOOMS or not suspect.any() or step < max(finest, coarse):
                break
            points = centre + step * _WINDOW
            slopes, noise = self._slopes(points, step)
            suspect &= np.isfinite(slopes).all(axis=0)  # The edge of a domain is no jump.
        kinks = suspect & (sizes[-1] > CLEAR * self.usual) & (sizes[-1] > sizes[-2] / 4)
        return kinks, kinks & (sizes[-1] > ZOOM / 2 * np.maximum(sizes[-2], sizes[1]))

    def _saturates(self) -> bool:
        """Whether, on both sides, far rows have lost half of their slope."""
        slopes, half = np.abs(self.slopes), len(self.slopes) // 2
        sides = slopes[half : half + FAR], slopes[half - FAR : half][::-1]
        return all(np.mean(side[-1] < side.max(axis=0) / 2) > 0.5 for side in sides)

    def is_least_at_centre(self) -> bool:
        """Whether the middle has nine tenths of what can be gained on a score two scales away."""
        half, lowest = len(self.values) // 2, self.values.min(axis=0)
        near = self.values[half - 1 : half + 2].min(axis=0) - lowest
        far = self.values[[half - FAR, half + FAR]].max(axis=0) - lowest
        return bool(np.mean(near <= 0.1 * far) > 0.9 and np.mean(far > 0) > 0.1)

    def around_least(self) -> np.ndarray | None:
        """The part of the scan that has each row's lowest value, if that is near the middle."""
        half, places = len(SCAN) // 2, self.values.argmin(axis=0)
        if np.abs(places - half).max() > FAR:
            return None
        return SCAN[places.min() - 1 : places.max() + 2]

    def is_highest_at_centre(self) -> bool:
        half = len(self.values) // 2
        return bool(np.mean((self.values[[0, half - FAR, half + FAR, -1]] < 0).all(axis=0)) > 0.9)

    def plateau(self) -> float:
        """Half the usual width of the level ground around the middle."""
        sloped, half = self.slopes != 0, len(self.slopes) // 2
        sides = np.array([sloped[half:], sloped[:half][::-1]])
        reach = np.where(sides.any(axis=1), sides.argmax(axis=1) + 1.0, np.nan)
        widths = np.where(np.isnan(reach).any(axis=0), np.fmin(*reach), reach.mean(axis=0))
        width = float(np.median(np.nan_to_num(widths)))
        return self.step * width if width > 1 else 0.0
