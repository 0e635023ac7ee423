"""Smooth steps as ONNX operators. Each function gives ``basis.features(X) @ coef``."""

import numpy as np

import plugboost as pb
from plugboost_smooth.curves import Curves
from plugboost_smooth.kernel import SOFTEN, Landmarks
from plugboost_smooth.linear import Lines
from plugboost_smooth.steps import Expansion


def to_onnx(step: Expansion, graph: "pb.Graph", X: str) -> str | None:
    if type(step.basis) is Curves:
        product = _curves(step.basis, step.coef, graph, X)
    elif type(step.basis) is Lines:
        product = _lines(step.basis, step.coef, graph, X)
    elif type(step.basis) is Landmarks:
        product = _landmarks(step.basis, step.coef, graph, X)
    else:
        return None
    return graph.op("Add", product, step.intercept - step.mean @ step.coef)


def _curves(curves: Curves, coef: np.ndarray, graph: "pb.Graph", X: str) -> str:
    """A curve is its first knot's value, plus a ramp from 0 to 1 for the rise to each next knot."""
    knots, firsts, gaps = curves.knots, curves.starts[:-1], curves.starts[1:] - 1
    is_number = ~curves.is_category
    result = graph.op("Add", graph.zeros(X), coef[firsts[is_number]].sum(axis=0))
    if is_number.any():
        is_gap = graph.op("IsNaN", graph.columns(X, curves.columns[is_number]))
        jumps = (coef[gaps] - coef[firsts])[is_number]
        result = _plus_product(graph, result, graph.cast(is_gap, np.float64), jumps)
    widths = np.diff(knots, append=np.nan)
    ramps = np.flatnonzero(np.repeat(is_number, np.diff(curves.starts)) & (widths > 0))
    if len(ramps):
        x = graph.columns(X, curves.source[ramps])
        way = graph.op("Div", graph.op("Sub", x, knots[ramps]), widths[ramps])
        way = graph.op("Clip", graph.op("Where", graph.op("IsNaN", x), 0.0, way), 0.0, 1.0)
        result = _plus_product(graph, result, way, coef[ramps + 1] - coef[ramps])
    for i in np.flatnonzero(curves.is_category):
        codes = knots[firsts[i] : gaps[i]].astype(np.intp)
        table = np.tile(coef[gaps[i]], (codes.max(initial=0) + 3, 1))
        table[codes] = coef[firsts[i] : gaps[i]]
        result = graph.op("Add", result, graph.lookup(X, curves.columns[i], table))
    return result


def _lines(lines: Lines, coef: np.ndarray, graph: "pb.Graph", X: str) -> str:
    def is_gap(x: str) -> str:
        return graph.op("Or", graph.op("IsNaN", x), graph.op("IsInf", x))

    slopes, jumps, levels = np.split(coef, np.cumsum([len(lines.numbers), len(lines.gapped)]))
    result = _curves(lines.categories, levels, graph, X)
    if len(slopes):
        x = graph.columns(X, lines.numbers)
        held = graph.op("Min", graph.op("Max", x, lines.low), lines.high)
        z = graph.op("Div", graph.op("Sub", held, lines.centre), lines.scale)
        result = _plus_product(graph, result, graph.op("Where", is_gap(x), 0.0, z), slopes)
    if len(jumps):
        flags = graph.cast(is_gap(graph.columns(X, lines.gapped)), np.float64)
        result = _plus_product(graph, result, flags, jumps)
    return result


def _landmarks(basis: Landmarks, coef: np.ndarray, graph: "pb.Graph", X: str) -> str:
    Z, points = _curves(basis.inputs, basis.embedding, graph, X), basis.points
    lengths = graph.op("Add", graph.op("ReduceSumSquare", Z, [1]), (points * points).sum(axis=1))
    distance = _plus_product(graph, lengths, Z, -2 * points.T)
    if basis.shape == "laplace":
        distance = graph.op("Sqrt", graph.op("Abs", graph.op("Add", distance, SOFTEN)))
    similarity = graph.op("Exp", graph.op("Neg", graph.op("Min", distance, 30.0)))
    return graph.op("MatMul", similarity, coef)


def _plus_product(graph: "pb.Graph", total: str, features: str, coef: np.ndarray) -> str:
    return graph.op("Add", total, graph.op("MatMul", features, coef))
