"""Smooth steps in a model file."""

from typing import Any

import numpy as np

import plugboost as pb
from plugboost_smooth.adapter import Coefficients
from plugboost_smooth.curves import Curves
from plugboost_smooth.kernel import SHAPES, Landmarks
from plugboost_smooth.linear import Lines
from plugboost_smooth.steps import Basis, Expansion

MAX_LANDMARKS = 8192


def write_expansion(step: Expansion) -> dict[str, Any] | None:
    basis, data = step.basis, dict[str, Any](mean=step.mean)
    if type(basis) is Curves:
        data |= {"kind": "curves"} | _write_curves(basis)
    elif type(basis) is Lines:
        names = ("numbers", "centre", "scale", "low", "high", "n_full", "gapped")
        data |= {name: getattr(basis, name) for name in names}
        data |= {"kind": "lines", "categories": _write_curves(basis.categories)}
    elif type(basis) is Landmarks:
        data |= {"embedding": basis.embedding, "points": basis.points, "shape": basis.shape}
        data |= {"kind": "landmarks", "inputs": _write_curves(basis.inputs)}
    else:
        return None
    return {"basis": pb.Shared(basis, data), "coef": step.coef, "intercept": step.intercept}


def read_expansion(record: pb.Record) -> Expansion:
    basis, mean = record.part("basis", _read_basis)
    return Expansion(basis, mean, *_read_coefficients(record, len(mean)))


def read_coefficients(record: pb.Record) -> Coefficients:
    mean = record.array("mean", np.float64, (record.n_columns,))
    return Coefficients(mean, *_read_coefficients(record, len(mean)))


def _read_coefficients(record: pb.Record, n_features: int) -> tuple[np.ndarray, np.ndarray]:
    coef = record.array("coef", np.float64, (n_features, record.n_outputs))
    return coef, record.array("intercept", np.float64, (record.n_outputs,))


def _read_basis(record: pb.Record) -> tuple[Basis, np.ndarray]:
    read = {"curves": _read_curves, "lines": _read_lines, "landmarks": _read_landmarks}
    pb.check_names([record.get("kind", str)], read, "kind of basis")
    basis: Any = read[record.data["kind"]](record)
    n_features = len(basis.points if isinstance(basis, Landmarks) else basis.source)
    return basis, record.array("mean", np.float64, (n_features,))


def _write_curves(curves: Curves) -> dict[str, Any]:
    return {name: getattr(curves, name) for name in ("columns", "is_category", "knots", "starts")}


def _read_curves(record: pb.Record) -> Curves:
    """scipy does not check the indices that `Curves.features` makes of these arrays."""
    columns = _columns(record, "columns")
    knots = record.array("knots", np.float64, (None,), finite=False)
    starts = record.indices("starts", len(knots) + 1, (len(columns) + 1,)).astype(np.int64)
    in_order = starts[0] == 0 and starts[-1] == len(knots) and (np.diff(starts) > 0).all()
    record.check(in_order, "the curves do not divide the knots between them")
    is_end = np.isin(np.arange(len(knots)), starts - 1)
    record.check(np.where(is_end, np.isnan(knots), np.abs(knots) <= 1e300), "a knot is no number")
    record.check(~(np.diff(knots) <= 0), "a curve's knots are not in order")
    curves = Curves(columns, record.array("is_category", bool, columns.shape), knots, starts)
    is_code = np.repeat(curves.is_category, np.diff(starts)) & ~is_end
    codes, limits = knots[is_code], record.levels[curves.source[is_code]]
    record.check((codes >= 0) & (codes < limits) & (codes % 1 == 0), "a curve has no such level")
    return curves


def _read_lines(record: pb.Record) -> Lines:
    numbers, n_full = _columns(record, "numbers"), record.get("n_full", int)
    centre, scale, low, high = (
        record.array(name, np.float64, numbers.shape, finite=name in ("centre", "scale"))
        for name in ("centre", "scale", "low", "high")
    )
    record.check(0 <= n_full <= len(numbers) and (scale > 0).all(), "a line has no scale")
    categories = _read_curves(record.record("categories"))
    return Lines(numbers, centre, scale, low, high, n_full, _columns(record, "gapped"), categories)


def _read_landmarks(record: pb.Record) -> Landmarks:
    inputs, shape = _read_curves(record.record("inputs")), record.get("shape", str)
    pb.check_names([shape], SHAPES, "kernel shape")
    embedding = record.array("embedding", np.float64, (len(inputs.knots), None))
    points = record.array("points", np.float64, (None, embedding.shape[1]))
    record.check(max(points.shape) <= MAX_LANDMARKS, "a kernel is too large")
    return Landmarks(inputs, embedding, points, shape)


def _columns(record: pb.Record, name: str) -> np.ndarray:
    columns = record.indices(name, record.n_columns)
    record.check(len(np.unique(columns)) == len(columns), f"{name!r} names a column twice")
    return columns
