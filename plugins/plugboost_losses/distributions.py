"""Negative log-likelihoods, with a raw score for each parameter of a distribution.

The hessian is the Fisher information, so a Newton step follows the natural gradient, as in Duan
and others (2020), "NGBoost". The links of the same names say what each raw score means.
"""

from typing import Any, Self

import numpy as np
from scipy import special

import plugboost as pb
from plugboost_losses.arithmetic import columns, softplus

LOG_ROOT_TWO_PI = np.log(2 * np.pi) / 2
# Training residuals are smaller than new ones, and a scale that keeps up with them is too sure.
# So its information is multiplied by this, and it moves at half the pace of the location.
CAUTION = 2.0


class _Continuous(pb.Loss):
    """A density with a location and a scale."""

    target_columns = 1
    trust_hessian = True

    def adapt(self, y: np.ndarray, weight: np.ndarray | None) -> Self:
        if not np.ptp(y):
            raise ValueError(
                f"The target is constant (n_samples={len(y)}), so it has no {self.link} "
                "distribution: the scale would be zero."
            )
        return self


class Normal(_Continuous):
    """``log(sigma) + z**2 / 2 + log(2 pi) / 2``, with ``z = (y - mu) / sigma``."""

    link = "normal"

    def guess(self, y: np.ndarray) -> Any:
        return [y.mean(), np.log(y.std() or 1.0)]

    def value(self, y: np.ndarray, raw: np.ndarray) -> np.ndarray:
        mu, log_sigma = raw.T
        return log_sigma + np.square((y - mu) * np.exp(-log_sigma)) / 2 + LOG_ROOT_TWO_PI

    def derivatives(self, y: np.ndarray, raw: np.ndarray) -> Any:
        mu, log_sigma = raw.T
        precision, error = np.exp(-2 * log_sigma), mu - y
        slope = error * precision
        return columns(slope, 1 - slope * error), columns(precision, 2 * CAUTION)


class LogNormal(Normal):
    """`Normal` on ``log(y)``, plus ``log(y)``: for positive amounts with a long right tail."""

    link = "lognormal"
    domain = "positive"

    def valid(self, y: np.ndarray) -> Any:
        return y > 0

    def guess(self, y: np.ndarray) -> Any:
        return super().guess(np.log(y))

    def value(self, y: np.ndarray, raw: np.ndarray) -> np.ndarray:
        log_y = np.log(y)
        return super().value(log_y, raw) + log_y

    def derivatives(self, y: np.ndarray, raw: np.ndarray) -> Any:
        return super().derivatives(np.log(y), raw)


class StudentT(_Continuous):
    """``log(sigma * sqrt(nu) * B(nu / 2, 1 / 2)) + (nu + 1) / 2 * log(1 + z**2 / nu)``.

    Lange, Little and Taylor (1989), "Robust statistical modeling using the t distribution".
    On light tails the likelihood would send `nu` to infinity, whence no gradient brings it back,
    so a quadratic penalty holds ``log(nu - 1)`` near -4 to 4: `nu` from 1.02 to 56.
    """

    link = "student_t"

    def adapt(self, y: np.ndarray, weight: np.ndarray | None) -> Self:
        super().adapt(y, weight)
        middle = np.quantile(y, 0.5, weights=weight, method="inverted_cdf")
        if np.average(y == middle, weights=weight) > 0.5:
            raise ValueError(
                f"Over half of the targets are {middle:g}, so student_t would shrink its scale to "
                "zero there and treat all others as outliers. Try normal, negative_binomial or "
                "tweedie."
            )
        return self

    def guess(self, y: np.ndarray) -> Any:
        return [np.median(y), np.log(np.abs(y - np.median(y)).mean() or 1.0), 1.0]

    def value(self, y: np.ndarray, raw: np.ndarray) -> np.ndarray:
        mu, log_sigma, shape = raw.T
        nu, z = 1 + np.exp(shape), (y - mu) * np.exp(-log_sigma)
        norm = log_sigma + np.log(nu) / 2 + special.betaln(nu / 2, 0.5)
        excess = shape - np.clip(shape, -4, 4)
        return norm + (nu + 1) / 2 * np.log1p(z**2 / nu) + excess**2 / 2

    def derivatives(self, y: np.ndarray, raw: np.ndarray) -> Any:
        mu, log_sigma, shape = raw.T
        nu, sigma = 1 + np.exp(shape), np.exp(log_sigma)
        z = (y - mu) / sigma
        slope = (nu + 1) * z / (nu + z**2)
        in_nu = special.digamma(nu / 2) - special.digamma((nu + 1) / 2)
        in_nu += np.log1p(z**2 / nu) + (1 - slope * z) / nu
        excess = shape - np.clip(shape, -4, 4)
        gradient = columns(-slope / sigma, 1 - slope * z, in_nu * (nu - 1) / 2 + excess)
        # The shape's information vanishes faster than its gradient; a bound keeps steps finite.
        bound = 1 / (nu + 8) + (excess != 0)
        in_mu, in_scale = (nu + 1) / (nu + 3) / sigma**2, 2 * nu / (nu + 3)
        return gradient, columns(in_mu, CAUTION * in_scale, bound)


class NegativeBinomial(pb.Loss):
    """``log((r + y) * B(r, y + 1)) - r * log(p) - y * log(1 - p)``, with ``p = r / (r + mu)``.

    For counts with mean `mu` and variance ``mu + mu**2 / r``: Lawless (1987), "Negative binomial
    and mixed Poisson regression". Counts that vary no more than Poisson ones would send `r` to
    infinity, so a quadratic penalty on ``log(r)`` sets in at ``r = 1000 * (y + 1)``, or at ten
    million if that is less, beyond which rounding swamps the likelihood.
    """

    link = "negative_binomial"
    domain = "whole numbers, zero or positive"
    target_columns = 1
    trust_hessian = True

    def valid(self, y: np.ndarray) -> Any:
        return (y >= 0) & (y == np.round(y))

    def guess(self, y: np.ndarray) -> Any:
        return [np.log(y.mean() or 1.0), 0.0]

    def _excess(self, y: np.ndarray, r: np.ndarray) -> np.ndarray:
        return np.log(np.maximum(r / np.minimum(1000 * (y + 1), 1e7), 1))

    def value(self, y: np.ndarray, raw: np.ndarray) -> np.ndarray:
        log_mu, log_r = raw.T
        r, odds = np.exp(log_r), log_r - log_mu
        norm = np.log(r + y) + special.betaln(r, y + 1)
        excess = self._excess(y, r)
        return norm + r * softplus(-odds) + y * softplus(odds) + excess**2 / 2

    def derivatives(self, y: np.ndarray, raw: np.ndarray) -> Any:
        mu, r = np.exp(raw).T
        p = r / (r + mu)
        in_mu = p * (mu - y)
        in_r = special.digamma(r) - special.digamma(r + y) + np.log1p(mu / r)
        excess = self._excess(y, r)
        gradient = columns(in_mu, r * in_r - in_mu + excess)
        # The size's information is about (1 - p)**2 / 2; without the square, steps stay finite.
        return gradient, columns(p * mu, mu / (r + mu) / 2 + (excess > 0))
