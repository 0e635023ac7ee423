"""The example that ``plugboost compare`` runs without a file: a cost, and simulated demand."""

from typing import Any

import numpy as np

DAYS = 3200


def cost(demand: np.ndarray, forecast: np.ndarray) -> np.ndarray:
    baked = 6 * np.round(np.maximum(forecast, 0) / 6)  # whole trays of six
    left, short = np.maximum(baked - demand, 0), np.maximum(demand - baked, 0)
    return 1.0 * left + 2.0 * short + 40.0 * (short > 0)  # a fee for running out


def simulate(seed: int) -> dict[str, list[Any]]:
    """Days in a chain's shops: what is known the evening before, and the loaves asked for."""
    rng = np.random.default_rng(seed)
    columns: dict[str, Any] = {
        "passers_by": rng.lognormal(7, 0.4, DAYS).round(),
        "price": rng.uniform(2, 4, DAYS).round(2),
        "rival_price": rng.uniform(2, 4, DAYS).round(2),
        "temperature": rng.normal(14, 8, DAYS).round(1),
        "weekday": rng.integers(7, size=DAYS),
        "promotion": rng.binomial(1, 0.2, DAYS),
    }
    mean = 0.15 * columns["passers_by"] * (columns["rival_price"] / columns["price"]) ** 0.8
    mean *= 0.6 + 0.6 * np.exp(-np.square((columns["temperature"] - 12) / 12))
    mean *= np.where(columns["weekday"] >= 5, 1.3, 1) * (1 + 0.25 * columns["promotion"])
    columns["demand"] = rng.poisson(mean)
    return {name: column.tolist() for name, column in columns.items()}
