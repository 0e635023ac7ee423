"""Checks on what a tree learner is given.

Another learner may wrap a tree and call it with anything, and compiled code trusts its input.
"""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

import plugboost as pb

DERIVATIVES = (
    "A tree needs finite gradients, and finite hessians that are not negative and not all zero."
)
_INTEGER = int, np.integer


def checked_matrix(X: Any) -> Any:
    """`X` as a float32 or float64 array, or as such a CSR matrix with one entry a cell at most."""
    X = X.tocsr() if sparse.issparse(X) else np.asarray(X)
    if X.ndim != 2 or X.dtype.kind not in "biuf":
        raise ValueError(f"X must be a matrix of numbers, not {X.dtype} of shape {X.shape}.")
    if not isinstance(X, np.ndarray):
        _check_csr(X)
        if not X.has_canonical_format:
            X = X.copy()
            X.sum_duplicates()
    return X if X.dtype == np.float64 or X.dtype == np.float32 else X.astype(np.float64)


def _check_csr(X: Any) -> None:
    """scipy leaves this to whoever made the arrays, and its own check changes the matrix."""
    starts, columns = X.indptr, X.indices
    if not (
        len(starts) == X.shape[0] + 1
        and starts[0] == 0
        and starts[-1] == len(columns) == len(X.data)
        and (starts[1:] >= starts[:-1]).all()
        and (not len(columns) or 0 <= columns.min() <= columns.max() < X.shape[1])
    ):
        raise ValueError(f"The indices of the sparse X do not fit its shape, {X.shape}.")


def checked_data(data: pb.Data) -> pb.Data:
    """`data` with arrays that fit each other. `count_levels` checks the category codes."""
    X = checked_matrix(data.X)
    n_rows, n_columns = X.shape
    if not n_columns or not data.team.sum(n_rows):
        raise ValueError(f"data.X needs rows and columns, but has shape {X.shape}.")
    levels = _array("data.levels", data.levels, (n_columns,), whole=True)
    if not 0 <= levels.min() <= levels.max() < 2**31:
        raise ValueError("data.levels must be from 0 to 2**31 - 1.")
    monotone = _array("data.monotone", data.monotone, (n_columns,))
    if (monotone != np.sign(monotone)).any() or monotone[levels > 0].any():
        raise ValueError("data.monotone must be 1, -1 or 0 for a number, and 0 for a category.")
    unit = _positive("data.unit", data.unit, (max(np.size(data.unit), 1),))
    factor = np.ones(len(unit)) if data.hessian_factor is None else data.hessian_factor
    return replace(
        data,
        X=X,
        levels=levels.astype(np.intp),
        monotone=monotone.astype(np.int8),
        unit=unit,
        hessian_factor=_positive("data.hessian_factor", factor, unit.shape),
        weight=None if data.weight is None else _positive("data.weight", data.weight, (n_rows,)),
        gradient=_floats("data.gradient", data.gradient, (n_rows, len(unit))),
        hessian=_floats("data.hessian", data.hessian, (n_rows, len(unit))),
    )


def count_levels(data: pb.Data, column: int) -> np.ndarray:
    """How many of this process's rows have each of a category's levels."""
    X, n_levels = data.X, data.levels[column]
    values = X[:, column].copy() if isinstance(X, np.ndarray) else X[:, [column]].toarray().ravel()
    values = values[values == values]
    if values.min(initial=0) >= 0 and values.max(initial=0) < n_levels:
        codes = values.astype(np.intp)
        if (codes == values).all():
            return np.bincount(codes, minlength=n_levels)
    raise ValueError(
        f"Column {column} of data.X has {n_levels} levels, so its category codes must be whole "
        f"numbers from 0 to {n_levels - 1}, or NaN."
    )


def checked_round(
    data: pb.Data, gradient: Any, hessian: Any, sample: pb.Sample
) -> tuple[np.ndarray, np.ndarray]:
    """The derivatives as float64, if they and the sample fit `data`. Their values are not read."""
    n_rows, n_columns = data.X.shape
    if sample.rows is not None:  # On a cluster, the sampled rows may all be other workers'.
        _check_positions("sample.rows", sample.rows, n_rows, may_be_empty=data.team.size > 1)
    if sample.columns is not None:
        _check_positions("sample.columns", sample.columns, n_columns, may_be_empty=False)
    for name, number in ("sample.seed", sample.seed), ("sample.round", sample.round):
        if not (isinstance(number, _INTEGER) and 0 <= number < 2**62):
            raise ValueError(f"{name} must be an integer from 0, not {number!r}.")
    shape = n_rows, len(data.unit)
    return _floats("The gradient", gradient, shape), _floats("The hessian", hessian, shape)


def check_derivatives(gradient: np.ndarray, hessian: np.ndarray) -> None:
    """Check the values, for a learner that has no pass of its own in which to do that."""
    with np.errstate(all="ignore"):
        totals = np.array([gradient.sum(axis=0), hessian.sum(axis=0)])
    if not (np.isfinite(totals).all() and totals[1].min() > 0 and hessian.min() >= 0):
        raise ValueError(DERIVATIVES)


def _check_positions(name: str, positions: Any, limit: int, may_be_empty: bool) -> None:
    positions = _array(name, positions, (np.size(positions),), whole=True)
    if not len(positions):
        if not may_be_empty:
            raise ValueError(f"{name} is empty; None stands for all.")
    elif positions[0] < 0 or positions[-1] >= limit or (positions[1:] <= positions[:-1]).any():
        raise ValueError(f"{name} must be sorted positions from 0 to {limit - 1}, each once.")


def _array(name: str, values: Any, shape: tuple[int, ...], whole: bool = False) -> np.ndarray:
    array = np.asarray(values)
    if array.dtype.kind not in ("iu" if whole else "iuf"):
        raise TypeError(
            f"{name} must hold {'integers' if whole else 'numbers'}, not {array.dtype}."
        )
    if array.shape != shape:
        raise ValueError(f"{name} must have shape {shape}, not {array.shape}.")
    return array


def _floats(name: str, values: Any, shape: tuple[int, ...]) -> np.ndarray:
    if type(values) is np.ndarray and values.shape == shape and values.dtype == np.float64:
        return values
    return _array(name, values, shape).astype(np.float64, copy=False)


def _positive(name: str, values: Any, shape: tuple[int, ...]) -> np.ndarray:
    array = _floats(name, values, shape)
    if not (array.min(initial=1) > 0 and array.max(initial=1) < np.inf):
        raise ValueError(f"{name} must be positive and finite.")
    return array
