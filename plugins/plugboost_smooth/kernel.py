"""The learner ``kernel``: Nyström ridge regression, in a metric that is learned from the target."""

from dataclasses import dataclass, replace

import numpy as np

import plugboost as pb
from plugboost_smooth.blas import serial_blas
from plugboost_smooth.curves import Curves
from plugboost_smooth.evidence import Evidence
from plugboost_smooth.knots import ordered
from plugboost_smooth.landmarks import (
    MAX_LANDMARKS,
    SHAPES,
    Factors,
    Landmarks,
    lift_points,
    lift_rows,
    similarity,
)
from plugboost_smooth.placing import place
from plugboost_smooth.projection import Projection, precision
from plugboost_smooth.rows import FoldRows

MAX_CELLS = 64_000_000
MAX_INPUTS = 256
MAX_LEVELS = 32
N_KNOTS = 16
METRIC_ROWS = 3000
METRIC_LANDMARKS = 200
METRIC_L2 = 0.03
STORED_BITS = 8  # Of the metric and the landmarks, which are far noisier. Files are then smaller.


@dataclass(eq=False, repr=False)
class Kernel(pb.Learner):
    """A smooth function of all columns together. It ignores ``col_sampling``.

    Args:
        shape: ``"gaussian"``, ``exp(-d**2)``, or the rougher ``"laplace"``, ``exp(-d)``.
        n_landmarks: How many made-up points the function is built on: at most half the rows,
            and above 125,000 rows fewer, to bound the memory. Neither limit goes below 64.
        width: The kernel's width, relative to the typical distance between two rows.
        l2: The penalty on the function's norm, in average rows.
        metric_passes: How often to fit a small model and stretch the directions in which it varies.
    """

    shape: str = "gaussian"
    n_landmarks: int = 512
    width: float = 0.7
    l2: float = 3.0
    metric_passes: int = 3
    takes = frozenset({"missing", "infinity", "categories", "weights"})

    def __post_init__(self) -> None:
        pb.check_names([self.shape], SHAPES, "kernel shape")
        pb.check_number("n_landmarks", self.n_landmarks, 1, MAX_LANDMARKS, integer=True)
        pb.check_number("width", self.width, 0, above=True)
        pb.check_number("l2", self.l2, 0)
        pb.check_number("metric_passes", self.metric_passes, 0, 100, integer=True)

    @serial_blas()
    def prepare(self, data: pb.Data) -> pb.Proposer:
        rows, n_rows = FoldRows(data), data.X.shape[0]
        n_landmarks = min(self.n_landmarks, max(n_rows // 2, 64), max(MAX_CELLS // n_rows, 64))
        rng = np.random.default_rng(pb.spawn_seed(data.seed, "metric rows"))
        some = rng.permutation(rows.sample(max(METRIC_ROWS, n_landmarks)))
        weight = None if data.weight is None else data.weight[some]
        few = FoldRows(replace(data, X=data.X[some], gradient=data.gradient[some], weight=weight))
        evidence = Evidence(few)
        inputs, embedding = coordinates_for(few, evidence)
        features = inputs.features(few.data.X)
        Z = features @ embedding
        metric = _learn_metric(Z - Z.mean(axis=0), evidence, self.metric_passes) / self.width
        metric = pb.round_bits(metric, STORED_BITS)
        points = place(features, inputs.source, embedding, metric, n_landmarks, data.seed) @ metric
        # Distances round least near the origin. Every row's features sum to the number of columns,
        # so this shifts all rows alike.
        centre = points.mean(axis=0)
        points = pb.round_bits(points - centre, STORED_BITS)
        axis, position = np.abs(embedding).argmax(axis=1), embedding.sum(axis=1)
        factors = Factors(axis, position, metric, centre / len(inputs.columns))
        basis = Landmarks(inputs, factors.embedding(), points, self.shape, True, factors)
        penalty = self.l2 * similarity(lift_rows(points), lift_points(points), self.shape)
        dtype = precision(n_rows * len(points))
        return Projection(rows, basis, penalty, dtype, max_joint=len(points))


def coordinates_for(rows: FoldRows, evidence: Evidence) -> tuple[Curves, np.ndarray]:
    """Curves, and a matrix that takes their features to coordinates of about unit spread."""
    from plugboost_smooth.quantiles import blend, place_knots

    data, knots = rows.data, []
    is_missing, shares = np.isnan(data.X), np.zeros(data.X.shape[1])
    widths = 1 + is_missing.any(axis=0)
    for column, x in enumerate(data.X.T):
        if data.levels[column]:
            codes, counts, shares[column] = evidence.levels(column)
            knots.append(np.sort(codes[np.argsort(-counts, kind="stable")[:MAX_LEVELS]]))
            widths[column] = max(len(knots[-1]), 1)
        else:
            knots.append(place_knots(ordered(rows, x), N_KNOTS))
    is_read = ~is_missing.all(axis=0)  # An ignored column changes no landmark.
    columns = np.flatnonzero(is_read) if is_read.any() else np.arange(len(knots))
    if widths[columns].sum() > MAX_INPUTS:
        if len(numbers := np.flatnonzero(data.levels == 0)):
            groups = (knots[i][::2].searchsorted(data.X[:, i]) for i in numbers)
            shares[numbers] = evidence.between(groups, N_KNOTS // 2 + 1)
        order = columns[np.argsort(-shares[columns], kind="stable")]
        columns = np.sort(order[np.cumsum(widths[order]) <= MAX_INPUTS])
    inputs = Curves.at(columns, data.levels, [knots[i] for i in columns])
    coordinates, axis = np.zeros((inputs.n_features, widths[columns].sum())), 0
    for column, first in zip(columns.tolist(), inputs.starts, strict=False):
        own = knots[column]
        block = coordinates[first : first + len(own) + 1, axis : axis + widths[column]]
        if data.levels[column]:
            np.fill_diagonal(block, 1)
        else:
            block[:-1, 0] = blend(own, ordered(rows, data.X[:, column])) if len(own) > 1 else 0
            block[-1, 1:] = 1
        axis += block.shape[1]
    return inputs, coordinates


def _learn_metric(Z: np.ndarray, evidence: Evidence, passes: int) -> np.ndarray:
    """A linear map of `Z` after which two rows are typically at distance 1.

    Each pass fits a kernel model, and takes the mean outer product of its slopes as the next
    metric: the recursive feature machine.
    """

    def normalised(metric: np.ndarray) -> np.ndarray:
        return metric / (np.sqrt(2 * (metric * (covariance @ metric)).sum()) or 1.0)

    covariance = Z.T @ Z / len(Z)
    metric = normalised(np.eye(Z.shape[1]))
    Z = Z.astype(np.float32)
    root = np.sqrt(evidence.weight).astype(np.float32)[:, None]
    target = evidence.gradient.astype(np.float32) * root
    m = min(METRIC_LANDMARKS, len(Z))
    K, centred = np.empty((2, len(Z), m), np.float32)
    for _ in range(passes):
        placed = Z @ metric.astype(np.float32)
        similarity(lift_rows(placed), lift_points(placed[:m]), "gaussian", K)
        np.subtract(K, np.full(len(K), 1 / len(K), np.float32) @ K, out=centred)
        centred *= root
        system = (centred.T @ centred).astype(np.float64)
        system += METRIC_L2 * K[:m] + np.diag(1e-6 * np.abs(system).sum(axis=0) + 1e-4)
        coef = np.linalg.solve(system, centred.T @ target).astype(np.float32)
        outer = np.zeros(metric.shape)
        some = slice(max(len(Z) // coef.shape[1], 200))
        for own in coef.T:
            slopes = K[some] @ (own[:, None] * placed[:m]) - (K[some] @ own)[:, None] * placed[some]
            outer += slopes.T @ slopes
        outer = metric @ outer @ metric.T
        # Taken whole, the estimate soon collapses onto a few directions. So it is drawn towards
        # its diagonal, its spectrum is flattened, and no direction is lost altogether.
        outer = 0.6 * outer + 0.4 * np.diag(np.diag(outer))
        values, vectors = np.linalg.eigh(outer)
        if not values[-1] > 0:
            break
        values = np.maximum(values / values.mean(), 0) ** 0.7 + 0.02
        metric = normalised(vectors * np.sqrt(values))
    return metric
