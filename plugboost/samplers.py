"""Samplers: which rows a round learns from, and with what weights."""

import numpy as np

from plugboost.base.component import Component

# Sorted positions, or None for all rows; and a positive weight for each of them, or None for 1.
Draw = tuple[np.ndarray | None, np.ndarray | None]

LEVELS = 2**16  # A row's draw is 16 random bits, which are four times as quick as a float.
THRESHOLD_ROWS = 8192  # Enough to get the share right to about a hundredth of itself.


class Sampler(Component):
    """Draws each round's rows. Each fold has its own copy, so it may keep state between rounds."""

    def sample(
        self, gradient: np.ndarray, hessian: np.ndarray, share: float, round: int, seed: int
    ) -> Draw:
        """``(rows, weights)``: sorted positions or None for all, and a weight for each or None.

        The core multiplies the rows' derivatives by these weights, and the line search counts the
        rows by them. On a cluster, each worker draws among its own rows.

        Args:
            gradient: Of shape ``(rows, outputs)``, with the sample weights; read-only.
            hessian: Likewise.
            share: The estimator's ``row_sampling``.
            round: The round's number, from 0.
            seed: For whatever it draws at random.
        """
        raise NotImplementedError(f"{type(self).__name__} must define sample().")


class Uniform(Sampler):
    """Every row has the same chance: stochastic gradient boosting (Friedman, 2002)."""

    def sample(
        self, gradient: np.ndarray, hessian: np.ndarray, share: float, round: int, seed: int
    ) -> Draw:
        if share == 1:
            return None, None
        draws = _draws(seed, len(gradient))
        return np.flatnonzero(draws <= max(int(share * LEVELS), draws.min())), None


class Gradient(Sampler):
    """Rows with large gradients are likelier, and count by the inverse of their chance.

    So every sum over the sample is unbiased. A row's chance grows with the length of its gradient
    and hessian together, up to certainty, which gives those sums their least variance: minimal
    variance sampling (Ibragimov and Gusev, 2019).
    """

    def sample(
        self, gradient: np.ndarray, hessian: np.ndarray, share: float, round: int, seed: int
    ) -> Draw:
        if share == 1:
            return None, None
        from plugboost.sampling import draw_by_size

        # Each output's derivatives count in units of their mean size, which a glance tells.
        n_rows, columns = len(gradient), [*gradient.T, *hessian.T]
        some = np.abs([column[:: n_rows // THRESHOLD_ROWS | 1] for column in columns])
        units = [
            own.mean() or np.abs(whole).mean() or 1.0
            for own, whole in zip(some, columns, strict=True)
        ]
        threshold = _threshold(np.sqrt(np.square(some.T / units).sum(axis=1)), share)
        scales = LEVELS / threshold / np.array(units)
        return draw_by_size(columns, scales, _draws(seed, n_rows), LEVELS)


def _draws(seed: int, n_rows: int) -> np.ndarray:
    return np.random.PCG64(seed).random_raw(n_rows // 4 + 1).view(np.uint16)[:n_rows]


def _threshold(importance: np.ndarray, share: float) -> float:
    """The importance from which a row is certain, so that the mean chance is `share`."""
    ordered = np.sort(importance)
    # Were the threshold each row's own importance, this many rows would be drawn.
    below, above = np.cumsum(ordered), np.arange(len(ordered))[::-1]
    n_uncertain = np.count_nonzero(below >= (share * len(ordered) - above) * ordered)
    return float(below[n_uncertain - 1] / (share * len(ordered) - above[n_uncertain - 1]))
