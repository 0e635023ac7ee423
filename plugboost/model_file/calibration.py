"""A model's calibration in a file: pooled quantiles and a fitted scale, and never a row."""

from collections.abc import Callable
from dataclasses import asdict, replace
from typing import Any

import numpy as np

from plugboost.conformal import Calibration
from plugboost.conformal.intervals import Intervals, Margin, forecast
from plugboost.conformal.limits import Floor
from plugboost.conformal.quantiles import FEWEST_ROWS, Quantiles
from plugboost.conformal.scale import Scale
from plugboost.conformal.sets import Sets
from plugboost.conformal.skew import Skew
from plugboost.ensemble import Ensemble
from plugboost.model_file.links import MissingLink
from plugboost.model_file.record import Record


def write_calibration(
    calibration: Calibration | None, write_trees: Callable[[Ensemble], dict[str, Any]]
) -> dict[str, Any] | None:
    if not isinstance(calibration, Intervals):
        return None if calibration is None else {"truths": asdict(calibration.truths)}

    def write(margin: Margin) -> dict[str, Any]:
        data = asdict(replace(margin, scale=None))
        if (scale := margin.scale) is not None:
            data["scale"] = vars(scale) | {"trees": scale.trees and write_trees(scale.trees)}
        return data

    return {"margins": [write(margin) for margin in calibration.margins]}


def read_calibration(
    record: Record, model: Any, read_trees: Callable[[Record, int], Ensemble]
) -> Calibration:
    if model.target_classes() is not None:
        return Sets(_read_quantiles(record.record("truths")), model.multilabel_)
    margins = [_read_margin(each, read_trees) for each in record.records("margins")]
    if not isinstance(model.link_, MissingLink):
        with np.errstate(all="ignore"):
            centres, _ = forecast(model.link_, model.ensemble_.start[None])
        record.check(len(margins) == centres.shape[1], "the calibration has other targets")
    return Intervals(margins)


def _read_margin(record: Record, read_trees: Callable[[Record, int], Ensemble]) -> Margin:
    scale = None
    if record.has("scale"):
        # The trees take categories for numbers, and read the prediction after the features.
        features = tuple(record.record("scale").list_of("features", int))
        record.check(all(0 <= each < record.n_columns for each in features), "no such feature")
        levels = np.zeros(len(features) + 1, np.intp)
        own = replace(record.record("scale"), levels=levels, n_outputs=1)
        trees = read_trees(own.record("trees"), 0) if own.has("trees") else None
        scale = Scale(_number(own, "power"), _number(own, "least"), trees, features)
        record.check(0 <= scale.power <= 1 and scale.least > 0, "the scale is out of range")
    skew = _read_skew(record.record("skew")) if record.has("skew") else None
    slack = _number(record, "slack")
    record.check(slack >= 0, "the calibration's slack is negative")
    limits = (
        _read_floor(record.record(s)) if record.has(s) else None for s in ("floor", "ceiling")
    )
    return Margin(_read_quantiles(record.record("errors")), slack, scale, skew, *limits)


def _read_quantiles(record: Record) -> Quantiles:
    n_rows, levels = _number(record, "n_rows"), record.array("levels", np.float64, (None,))
    values = record.array("values", np.float64, levels.shape)
    record.check(n_rows >= 0 and (n_rows < FEWEST_ROWS or len(levels) > 1), "quantiles are missing")
    rises = (np.diff([0, *levels, 1]) > 0).all() and (np.diff(values) >= 0).all()
    record.check(rises, "the calibration's quantiles do not rise")
    return Quantiles(n_rows, levels, values)


def _read_skew(record: Record) -> Skew:
    centres = record.array("centres", np.float64, (None,))
    factors = record.array("factors", np.float64, (2, len(centres)))
    record.check(len(centres) and (factors > 0).all(), "the skew has no factors above zero")
    return Skew(centres, factors)


def _read_floor(record: Record) -> Floor:
    centres = record.array("centres", np.float64, (None,))
    shares = record.array("shares", np.float64, centres.shape)
    return Floor(_number(record, "value"), centres, shares)


def _number(record: Record, name: str) -> float:
    record.check(np.isfinite(number := record.get(name, float)), f"{name!r} is not finite")
    return number
