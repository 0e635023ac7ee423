"""Made-up landmarks: they lie where the rows do, and no row can be solved for from them.

Means of neighbouring rows would not do. The folds and kernels of one model store more of them than
a small table has rows, and each is a linear equation in those. So a landmark is a random draw,
and what seeds it is not in the model.
"""

import hashlib

import numpy as np

from plugboost_smooth.rows import CROWD, distinct

GROUP_ROWS = 16  # Larger groups cost accuracy, and smaller ones gain none.
SPREAD = 0.9  # Of a group's own. Landmarks a little inside the rows span them best.
BLUR = 0.2  # Of each coordinate's spread in the table: it hides what a group's rows agree in.


def secret_generator(seed: int, cells: np.ndarray) -> np.random.Generator:
    """Random numbers that only someone who has all the `cells` can repeat. A file has the seed."""
    digest = hashlib.sha256(cells.astype("<i4").tobytes()).digest()
    return np.random.default_rng([seed, int.from_bytes(digest, "little")])


def make_up(Z: np.ndarray, metric: np.ndarray, limit: int, rng: np.random.Generator) -> np.ndarray:
    """Up to `limit` points, each drawn from the normal distribution of a group of rows of `Z`."""
    Z = Z[distinct(Z)]
    n_points = min(limit, 2 * len(Z))
    if len(Z) < GROUP_ROWS:
        return rng.uniform(Z.min(axis=0), Z.max(axis=0), (n_points, Z.shape[1]))
    groups = _halve(Z @ metric, rng.normal(size=Z.shape[1]) @ metric)
    members = _draw_in(Z[groups])
    means = members.mean(axis=1, keepdims=True)
    # By row and not by place in a group, so that a row which changes groups moves no other's draws.
    factors = rng.normal(size=(len(Z), -(-n_points // len(groups))))[groups].swapaxes(1, 2)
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
