"""Making terms unique: a pair gives up its main effects, and a main effect its mean.

What is moved is measured on rows, and kept as one flat array: a model can then be centred again
without them, and knows no more of a pair's rows than its margins.
"""

import numpy as np
from scipy import linalg, sparse

from plugboost_tables.terms import Columns, Term, Terms


def measure(terms: Terms, columns: Columns, weight: np.ndarray) -> np.ndarray:
    """What `centre` needs. It leaves the `terms` spoilt."""
    weight, found = weight / weight.sum(), []
    for features, pair in terms.items():
        if len(features) == 2:
            cells = [axis.cells(x) for axis, x in zip(pair.axes, columns[features], strict=True)]
            effects = _main_effects(pair.values, cells, weight)
            _move(terms, features, effects)
            found += effects
    for features, main in terms.items():
        if len(features) == 1:
            (axis,), (x, own) = main.axes, columns.weighted(features[0], weight)
            found += [own @ main.at([x]), np.bincount(axis.cells(x), own, len(axis))]
    return np.concatenate([part.ravel() for part in found])


def centre(base: np.ndarray, terms: Terms, centring: np.ndarray) -> np.ndarray:
    """Centre the terms in place, and give the new base. Their sum does not change."""
    pairs = {features: term for features, term in terms.items() if len(features) == 2}
    mains = [term for features, term in terms.items() if len(features) == 1]
    sizes = [len(axis) * len(base) for pair in pairs.values() for axis in pair.axes]
    sizes += [size for main in mains for size in (len(base), len(main.values))]
    if sum(sizes) != len(centring):
        raise ValueError("The model's centring does not fit its terms. Give tables the rows X.")
    parts = iter(np.split(centring, np.cumsum(sizes)))
    for features in pairs:
        _move(terms, features, [next(parts).reshape(-1, len(base)) for _ in features])
    for main in mains:
        mean, main.weights = next(parts), next(parts)
        main.values, base = main.values - mean, base + mean
    return base


def _move(terms: Terms, features: tuple[int, ...], effects: list[np.ndarray]) -> None:
    pair = terms[features]
    pair.values -= effects[0][:, None] + effects[1]
    for feature, axis, effect in zip(features, pair.axes, effects, strict=True):
        main: Term = terms[feature,]
        main.values += effect[axis.cells(main.axes[0].points)]


def _main_effects(
    values: np.ndarray, cells: list[np.ndarray], weight: np.ndarray
) -> list[np.ndarray]:
    """The sum of two functions, one of each axis, that is nearest to the values over the rows."""
    if values.shape[0] < values.shape[1]:
        return _main_effects(values.transpose(1, 0, 2), cells[::-1], weight)[::-1]
    mass = sparse.coo_array((weight, cells), values.shape[:2]).toarray()
    first, second = mass.sum(axis=1), mass.sum(axis=0)
    by_first, by_second = (np.einsum(f"ij,ijk->{axis}k", mass, values) for axis in "ij")
    # The longer axis is eliminated from the normal equations.
    given_first = mass / np.where(first > 0, first, 1)[:, None]
    scale = 1 / np.sqrt(np.where(second > 0, second, 1))[:, None]
    system = scale * (np.diag(second) - np.einsum("ij,ik->jk", mass, given_first)) * scale.T
    moments = scale * (by_second - np.einsum("ij,ik->jk", given_first, by_first))
    b = scale * (linalg.pinvh(system, atol=1e-10) @ moments)
    a = (by_first - mass @ b) / np.where(first > 0, first, 1)[:, None]
    # A cell without rows, such as that of missing values, is taken with the other's usual values.
    for_first = np.einsum("j,ijk->ik", second, values - b)
    for_second = np.einsum("i,ijk->jk", first, values - a[:, None])
    return [
        np.where(first[:, None] > 0, a, for_first),
        np.where(second[:, None] > 0, b, for_second),
    ]
