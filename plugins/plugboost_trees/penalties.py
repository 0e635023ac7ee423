"""The penalties that LightGBM and XGBoost state in sums of gradients and hessians."""

from typing import NamedTuple

import numpy as np

from plugboost_trees.settings import Settings


class Penalties(NamedTuple):
    """One output's, in the units of the derivatives that its tree is given. Each is 0 if unused."""

    reg_alpha: float
    reg_lambda: float
    min_split_gain: float
    min_child_weight: float
    max_delta_step: float

    @classmethod
    def of(cls, tree: Settings, hessian_factor: float) -> "Penalties":
        """The tree's, for hessians that are the loss's own times this factor."""
        return cls(
            float(tree.reg_alpha or 0),
            float(tree.reg_lambda or 0) * hessian_factor,
            float(tree.min_split_gain or 0) / hessian_factor,
            float(tree.min_child_weight) * hessian_factor,
            float(tree.max_delta_step),
        )

    def thresholded(self, gradients: np.ndarray) -> np.ndarray:
        """What the L1 penalty leaves of each leaf's gradient."""
        return gradients - np.clip(gradients, -self.reg_alpha, self.reg_alpha)

    def shrinkage(self, gradients: np.ndarray, hessians: np.ndarray) -> np.ndarray:
        """The share of each leaf's Newton step that the L1 and L2 penalties leave."""
        by_l1 = self.thresholded(gradients) / np.where(gradients, gradients, np.inf)
        return by_l1 * hessians / np.where(hessians > 0, hessians + self.reg_lambda, np.inf)
