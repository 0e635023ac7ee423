"""The contract of what stands in for a loss whose own derivatives are no guide."""

from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from plugboost.objective.objective import Objective


class Surrogate:
    """Shapes the steps on one fold's training rows. Curves and scores remain the loss's own."""

    def derivatives(
        self, raw: np.ndarray, age: float, when: str = ""
    ) -> tuple[np.ndarray, np.ndarray]:
        """The weighted gradient and positive hessian that learners get, read-only.

        If they follow from these arguments alone, a warm start goes on as one long fit would.

        Args:
            raw: The training rows' scores.
            age: The round's number times its learning rate.
            when: The round, for messages.
        """
        raise NotImplementedError(f"{type(self).__name__} must define derivatives().")

    @property
    def searched(self) -> "Objective":
        """Whose slopes a line searcher follows this round, unless it `takes_surrogate`."""
        raise NotImplementedError(f"{type(self).__name__} must define searched.")

    @property
    def judge(self) -> "Objective | None":
        """Whose slopes tell a step's gain this round, if the loss's own value would hide it."""
        return None
