"""Made-up landmarks: they lie where the rows do, and no row can be solved for from them.

Means of neighbouring rows would not do. The folds and kernels of one model store more of them than
a small table has rows, and each is a linear equation in those. So a landmark is a random draw,
and what seeds it is not in the model.
"""

import hashlib
from collections import Counter

import numpy as np
from scipy import sparse

from plugboost import CROWD
from plugboost_smooth.rows import distinct

GROUP_ROWS = 16  # Larger groups cost accuracy, and smaller ones gain none.
SPREAD = 0.9  # Of a group's own. Landmarks a little inside the rows span them best.
BLUR = 0.2  # Of each coordinate's spread in the table: it hides what a group's rows agree in.
SPARE = 0.25  # Further draws, as a share of those wanted, to replace any that round to a rare row.


def place(
    features: sparse.csr_array,
    source: np.ndarray,
    embedding: np.ndarray,
    metric: np.ndarray,
    limit: int,
    seed: int,
) -> np.ndarray:
    """Up to `limit` landmarks for rows with these `Curves` features, in the embedding's space."""
    Z = features @ embedding
    Z = Z[distinct(Z)]
    n_points = min(limit, 2 * max(len(Z), GROUP_ROWS))
    rng = secret_generator(seed, features.indices)
    points = make_up(Z, metric, n_points + int(SPARE * n_points), rng)
    is_telling = _rounds_to_a_rare_row(points, features, source, embedding)
    return points[np.argsort(is_telling, kind="stable")[:n_points]]


def secret_generator(seed: int, cells: np.ndarray) -> np.random.Generator:
    """Random numbers that only someone who has all the `cells` can repeat. A file has the seed."""
    digest = hashlib.sha256(cells.astype("<i4").tobytes()).digest()
    return np.random.default_rng([seed, int.from_bytes(digest, "little")])


def make_up(
    Z: np.ndarray, metric: np.ndarray, n_points: int, rng: np.random.Generator
) -> np.ndarray:
    """Points that are each drawn with the mean and covariance of a group of `Z`'s distinct rows."""
    if len(Z) < GROUP_ROWS:
        return rng.uniform(Z.min(axis=0), Z.max(axis=0), (n_points, Z.shape[1]))
    groups = _halve(Z @ metric, rng.normal(size=Z.shape[1]) @ metric)
    members = _draw_in(Z[groups])
    means = members.mean(axis=1, keepdims=True)
    # Each row adds or takes away its deviation. With normal factors one row would now and then
    # outvote the rest in every category. The signs go by row, not by place in a group, so that a
    # row which changes groups moves no other's.
    n_each = -(-n_points // len(groups))
    factors = rng.choice([-1.0, 1.0], (len(Z), n_each))[groups].swapaxes(1, 2)
    draws = means + factors @ (members - means) * (SPREAD / np.sqrt(groups.shape[1]))
    draws = draws[rng.permutation(len(groups))].swapaxes(0, 1).reshape(-1, Z.shape[1])[:n_points]
    return draws + BLUR * Z.std(axis=0) * rng.normal(size=draws.shape)


def _halve(points: np.ndarray, start: np.ndarray) -> np.ndarray:
    """Disjoint groups of neighbours, one a row, by cutting each in two across its longest axis."""
    n_cuts = int(np.log2(len(points) // GROUP_ROWS))
    groups = np.arange(len(points) >> n_cuts << n_cuts)[None]
    for _ in range(n_cuts):
        centred = points[groups]
        centred -= centred.mean(axis=1, keepdims=True)
        along = centred @ start[:, None]
        for _ in range(2):  # Power iterations; a rough axis will do.
            along = centred @ (centred.swapaxes(1, 2) @ along)
        order = np.argsort(along[:, :, 0], axis=1, kind="stable")
        groups = np.take_along_axis(groups, order, axis=1).reshape(2 * len(groups), -1)
    return groups


def _draw_in(members: np.ndarray) -> np.ndarray:
    """Each group's rows, none further out than a crowd is: draws would point at an outlier."""
    middle = np.median(members, axis=1, keepdims=True)
    lengths = np.linalg.norm(members - middle, axis=2, keepdims=True)
    longest = np.sort(lengths, axis=1)[:, [-CROWD]]
    return middle + (members - middle) * (longest / np.maximum(lengths, longest).clip(1e-300))


def _rounds_to_a_rare_row(
    points: np.ndarray, features: sparse.csr_array, source: np.ndarray, embedding: np.ndarray
) -> np.ndarray:
    """Whether each point's nearest values in the discrete columns are those of just a few rows.

    Noise hides nothing there, since it can be rounded off. In a discrete column, every row is on a
    level or a knot.
    """
    column = source[features.indices]
    is_discrete = ~np.isin(column, np.unique(column[features.data != 1]))
    cells = features.indices[is_discrete].reshape(features.shape[0], -1)
    if cells.shape[1] < 2:
        return np.zeros(len(points), bool)
    rounded = np.empty((len(points), cells.shape[1]), cells.dtype)
    for i, values in enumerate(map(np.unique, cells.T)):
        places = embedding[values]
        rounded[:, i] = values[((places**2).sum(axis=1) - points @ (2 * places.T)).argmin(axis=1)]
    counts = Counter(row.tobytes() for row in cells)
    return np.array([0 < counts[row.tobytes()] < CROWD for row in rounded])
