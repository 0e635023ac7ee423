"""A tree's parameters, as they stand for one fit."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Settings:
    """The checked parameters of a `Tree`. They size the kernels' memory, so they cannot change."""

    max_leaves: int
    max_depth: int | None
    min_samples_leaf: int
    max_bins: int
    l2: float | None
    max_features: float
    random_thresholds: bool
    rare_events: bool | None
