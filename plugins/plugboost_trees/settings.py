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
    reg_alpha: float | None
    reg_lambda: float | None
    min_split_gain: float | None
    min_child_weight: float
    max_delta_step: float

    @property
    def guards_rare_events(self) -> bool:
        """The guard is a penalty and a least gain, so by default it yields to the user's own."""
        if self.rare_events is not None:
            return self.rare_events
        penalties = self.l2, self.reg_alpha, self.reg_lambda, self.min_split_gain
        return all(penalty is None for penalty in penalties)
