"""The line searcher for losses with kinks, jumps or plateaus."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from plugboost import Line
from plugboost.line_searchers import Scalar
from plugboost.remedies import LOW_RATE, Values, halved, leaves_domain, shrunken
from plugboost_costs.blur import Blur


@dataclass(eq=False, repr=False)
class Blurred(Scalar):
    """For each leaf, the value with the lowest blurred loss; without leaves, such a length."""

    takes_surrogate = True

    def search(self, line: Line) -> Values:
        from plugboost_costs.profiles import Leaves  # numba is slow to import.

        blur = line.surrogate
        assert isinstance(blur, Blur)
        if not line.has_leaves:
            return super().search(line.by_slopes(blur.narrow))
        values = np.zeros(line.leafy.values.shape)
        with np.errstate(all="ignore"):
            for output in np.flatnonzero(line.proposal.scale).tolist():
                values[output] = Leaves(line, blur, output).best()
        # A long step that the blur favours can raise the loss itself. Only jumps must be crossed.
        if blur.rough.kind == "nonconvex" and line.learning_rate > LOW_RATE:
            values = line.safe(values, line.learning_rate)
        elif line.objective.calibration.bounded:
            values = halved(values, partial(leaves_domain, line))
        return shrunken(line, values)
