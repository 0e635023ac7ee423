"""Ridge regression of each round's gradient on a fixed basis, factorised once.

The projection weighs rows by their sample weight, not by the round's hessian, which is why one
factorisation serves every round and output. The line search then gives the step its length.
"""

from collections.abc import Callable
from functools import cached_property, reduce
from operator import iadd
from typing import Any

import numpy as np
from scipy import linalg, sparse

import plugboost as pb
from plugboost_smooth.basis import BLOCK_ROWS, Basis, blocks, dense
from plugboost_smooth.blas import serial_blas
from plugboost_smooth.monotone import Chain, Constraints
from plugboost_smooth.rows import FoldRows
from plugboost_smooth.steps import Expansion

MAX_JOINT = 1024
MAX_ITERATIONS = 8
LANES = 8
SPARSE_SHARE = 0.2  # Of nonzero cells. Above it, BLAS multiplies all cells sooner.
SMALL_CELLS = 100_000
ROUNDING = 1e-6  # Relative to the gradient: a little above single precision.
HEAVY = 1e4  # In average rows. Beside heavier ones, single precision would lose the others.


def precision(n_cells: int) -> Any:
    """Single precision halves the time and memory of a large design; predictions stay double."""
    return np.float32 if n_cells > SMALL_CELLS else np.float64


class Design:
    """Some rows' features, in blocks. Sums over them do not depend on the number of threads."""

    def __init__(self, basis: Basis, X: Any, dtype: Any, team: pb.Team) -> None:
        self.team, self.dtype = team, dtype
        self.rows = blocks(X.shape[0])
        self.parts = team.map(lambda rows: basis.features(X[rows], dtype), self.rows)
        self.transposed = [part.T for part in self.parts]

    def total(self, work: Callable[[int], Any]) -> Any:
        """The sum of ``work(block)`` over all processes' blocks, with few terms held at once."""

        def add(lane: range) -> np.ndarray:
            return reduce(iadd, (work(i).astype(np.float64, copy=False) for i in lane))

        if len(self.parts) == 1:
            return self.team.sum(work(0).astype(np.float64, copy=False))
        lanes = [range(i, len(self.parts), LANES) for i in range(min(LANES, len(self.parts)))]
        return self.team.sum(reduce(iadd, self.team.map(add, lanes)))

    def times(self, coef: np.ndarray) -> np.ndarray:
        coef, size = self._narrowed(coef)
        return np.concatenate(self.team.map(lambda part: part @ coef, self.parts)) * size

    def dot(self, values: np.ndarray) -> np.ndarray:
        """Each feature's sum of products with each column of `values`."""
        values, size = self._narrowed(values, self.team.max)
        # numpy's ``@`` keeps the GIL when its result is small, however long the sums are.
        return self.total(lambda i: self.transposed[i].dot(values[self.rows[i]])) * size

    def _narrowed(
        self, values: np.ndarray, agree: Callable[[np.ndarray], np.ndarray] = np.asarray
    ) -> tuple[np.ndarray, np.ndarray | float]:
        """Columns in the design's precision, and what they were divided by to stay in its range."""
        if self.dtype == np.float64:
            return values, 1.0
        size = agree(np.abs(values).max(axis=0, initial=1e-300))
        return (values / size).astype(self.dtype), size

    def squares(self, weight: np.ndarray) -> np.ndarray:
        return self.total(lambda i: self.transposed[i] ** 2 @ weight[self.rows[i]])

    def gram(self, weight: np.ndarray, mean: np.ndarray, among: Any) -> np.ndarray:
        """The weighted products of the centred features `among`."""
        root, mean = np.sqrt(weight).astype(self.dtype), mean[among]

        def products(i: int) -> np.ndarray:
            part, rows = self.parts[i], self.rows[i]
            part = part if isinstance(among, slice) else part[:, among]
            if sparse.issparse(part) and SPARSE_SHARE * part.shape[0] * part.shape[1] > part.nnz:
                return _sparse_gram(part, weight[rows], mean)
            part = dense(part) - mean.astype(self.dtype)
            part *= root[rows, None]
            return part.T @ part

        return self.total(products)


def _sparse_gram(part: sparse.csr_array, weight: np.ndarray, mean: np.ndarray) -> np.ndarray:
    """The weighted products of columns, centred after they are summed."""
    from plugboost_smooth import compiled

    half = np.outer(mean * weight.sum() / 2 - weight @ part, mean)
    indices = part.indptr.astype(np.int64), part.indices.astype(np.int32, copy=False)
    compiled.sparse_products(*indices, part.data.astype(np.float64), weight, half)
    return half + half.T


def _cholesky(system: np.ndarray) -> np.ndarray:
    """The lower factor, in place: the transpose is in LAPACK's memory order."""
    return linalg.cho_factor(system.T, lower=True, overwrite_a=True, check_finite=False)[0]


def _jitter(system: np.ndarray, usual: np.ndarray) -> np.ndarray:
    """What to add to the diagonal: the `usual`, doubled until half of it would do.

    Rounding errors mostly cancel, but add up where rows recur. A system that is only just definite
    gives huge coefficients, which cancel on the training rows and not on others.
    """
    jitter = usual
    for _ in range(BLOCK_ROWS.bit_length()):  # At worst, every row of a block rounds one way.
        trial = system + np.diag(jitter / 2)
        if not linalg.lapack.dpotrf(trial.T, lower=True, clean=False, overwrite_a=True)[1]:
            break
        jitter = 2 * jitter
    return jitter


def _cholesky_solve(factor: np.ndarray, values: np.ndarray) -> np.ndarray:
    if values.shape[1] > 1 or not len(values):
        return linalg.cho_solve((factor, True), values, check_finite=False)
    # LAPACK's solver copies the factor, which for one column takes longer than the solving.
    half = linalg.blas.dtrsv(factor, values[:, 0], lower=1)
    return linalg.blas.dtrsv(factor, half, lower=1, trans=1)[:, None]


class Projection(pb.Proposer):
    """Proposes the ridge fit of the gradient.

    Args:
        penalty: A dense or sparse matrix: the penalty is ``coef @ penalty @ coef``.
        max_joint: How many features are factorised together. Those with the least mass, such as
            rare levels, are brought in by conjugate gradients.
    """

    @serial_blas()
    def __init__(
        self,
        rows: FoldRows,
        basis: Basis,
        penalty: Any,
        dtype: Any,
        max_joint: int = MAX_JOINT,
    ) -> None:
        self.basis, self.penalty, self.weight, team = basis, penalty, rows.weight, rows.data.team
        heaviest = team.max(self.weight.max(initial=0))
        design = Design(basis, rows.data.X, np.float64 if heaviest > HEAVY else dtype, team)
        self.design, self.team, self.total = design, team, team.sum(self.weight.sum())
        self.mean = design.dot(self.weight[:, None])[:, 0] / self.total
        self.baseline = self._baseline(rows)
        self.joint: Any = slice(None)
        self.diagonal = None
        if len(self.mean) > max_joint:
            mass = np.maximum(design.squares(self.weight) - self.total * self.mean**2, 0)
            heaviest = np.argsort(-mass, kind="stable")[:max_joint]
            # If even these are the lesser part, a large factor would save few iterations.
            is_worth = 2 * mass[heaviest].sum() > mass.sum()
            self.joint = np.sort(heaviest if is_worth else heaviest[: max_joint // 4])
            self.diagonal = mass + penalty.diagonal() + 1e-9
        system = design.gram(self.weight, self.mean, self.joint)
        # Rounding in the products must not make the system indefinite.
        rounding = 2 * np.finfo(dtype).eps * np.abs(system).sum(axis=0) + 1e-9
        size = np.abs(self.mean[self.joint])  # Sparse products are centred after they are summed.
        rounding += 2 * np.finfo(np.float64).eps * self.total * size * size.sum()
        own = penalty[self.joint][:, self.joint]
        system += own.toarray() if sparse.issparse(own) else own
        system[np.diag_indices_from(system)] += _jitter(system, rounding)
        self.factor = _cholesky(system)
        self.chains = basis.chains(rows.data.monotone)

    @cached_property
    def _on_all_columns(self) -> Constraints:
        return self._constraints(self.chains, None)

    def _constraints(self, chains: list[Chain], allowed: np.ndarray | None) -> Constraints:
        return Constraints(chains, len(self.mean), lambda values: self._solve(values, allowed))

    @cached_property
    def _system(self) -> np.ndarray:
        """Only a sample of columns needs it again."""
        lower = np.tril(self.factor)
        return lower @ lower.T

    def _baseline(self, rows: FoldRows) -> np.ndarray:
        """The `Expansion.mean` to store. Only exact contributions need one; it must show no row."""
        if self.basis.source is None or rows.is_tiny:
            return np.zeros(len(self.mean))
        if rows.data.weight is None:
            return self.mean
        return self.design.dot(rows.capped[:, None])[:, 0] / rows.count

    @serial_blas()
    def propose(self, gradient: np.ndarray, hessian: np.ndarray, sample: pb.Sample) -> pb.Proposal:
        step = self.fit(gradient, hessian, sample)
        return pb.Proposal(step, self._output(self.design, step))

    def fit(self, gradient: np.ndarray, hessian: np.ndarray, sample: pb.Sample) -> Expansion:
        if sample.rows is not None:
            drawn = np.zeros((len(gradient), 1))
            drawn[sample.rows] = 1
            gradient, hessian = gradient * drawn, hessian * drawn
        curvature = self.team.sum(hessian.sum(axis=0)) / self.total
        target = gradient / -np.where(curvature > 0, curvature, np.inf)
        sums = np.array([target.sum(axis=0), np.abs(target).sum(axis=0)])
        intercept, size = self.team.sum(sums) / self.total
        moments = self.design.dot(target - self.weight[:, None] * intercept)
        # A line search would stretch a step of rounding errors to any size. And one that stretches
        # a shrunken step overshoots the intercept, so an error there would grow with every round.
        noise = 16 * np.finfo(self.design.dtype).eps * self.total * np.outer(self.mean, size)
        moments[:, (np.abs(moments) <= np.abs(noise)).all(axis=0)] = 0
        intercept[np.abs(intercept) < ROUNDING * size] = 0
        allowed = None
        if sample.columns is not None and self.basis.source is not None:
            allowed = np.isin(self.basis.source, sample.columns)
        coef = self._solve(moments, allowed)
        if chains := [c for c in self.chains if allowed is None or allowed[c.features[0]]]:
            keep = self._on_all_columns if allowed is None else self._constraints(chains, allowed)
            coef = keep(coef)
        intercept = intercept + (self.baseline - self.mean) @ coef
        return Expansion(self.basis, self.baseline, coef, intercept)

    def _solve(self, moments: np.ndarray, allowed: np.ndarray | None) -> np.ndarray:
        joint, factor = self.joint, self.factor
        if allowed is not None:
            inside = allowed[joint]
            joint = np.arange(len(moments))[joint][inside]
            factor = _cholesky(self._system[np.ix_(inside, inside)])
        if self.diagonal is None and allowed is None:
            return _cholesky_solve(factor, moments)
        rest = np.zeros(len(moments)) if self.diagonal is None else 1 / self.diagonal
        rest = (rest if allowed is None else rest * allowed)[:, None]

        def roughly(residual: np.ndarray) -> np.ndarray:
            coef = residual * rest
            coef[joint] = _cholesky_solve(factor, residual[joint])
            return coef

        return roughly(moments) if self.diagonal is None else self._refine(moments, roughly)

    def _refine(
        self, moments: np.ndarray, roughly: Callable[[np.ndarray], np.ndarray]
    ) -> np.ndarray:
        """Preconditioned conjugate gradients, for all outputs at once."""
        size = np.abs(moments).max(axis=0, initial=1e-300)
        coef, residual = np.zeros(moments.shape), moments / size
        direction = roughly(residual)
        first = left = (residual * direction).sum(axis=0)
        for _ in range(MAX_ITERATIONS):
            moved = self.design.times(direction) - self.mean @ direction
            product = self.design.dot(moved * self.weight[:, None]) + self.penalty @ direction
            length = left / np.maximum((direction * product).sum(axis=0), 1e-300)
            coef, residual = coef + length * direction, residual - length * product
            solved, before = roughly(residual), left
            left = (residual * solved).sum(axis=0)
            if (left <= 1e-3 * first).all():
                break
            direction = solved + direction * (left / np.maximum(before, 1e-300))
        return coef * size

    @staticmethod
    @serial_blas()
    def _output(design: Design, step: Expansion) -> np.ndarray:
        return np.asfortranarray(design.times(step.coef) + (step.intercept - step.mean @ step.coef))

    @serial_blas()
    def watch(self, X: Any) -> Callable[[Any], np.ndarray]:
        design = Design(self.basis, X, self.design.dtype, self.team)
        return lambda step: self._output(design, step)
