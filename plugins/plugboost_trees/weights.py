"""Sample weights of very unequal size."""

import numpy as np

import plugboost as pb
from plugboost_trees.glance import glance_rows

GLANCE_ROWS = 2000  # Enough to tell a median, and a share to a hundredth.
HUGE_WEIGHT = 100  # In median weights.
# If a larger share of the rows have one, as a whole class may, the others are meant to be slight.
FEW_ROWS = 0.25


def typical_share(data: pb.Data) -> float:
    """What share of the mean weight an ordinary row has, if a few huge weights make the mean.

    Leaf sizes and penalties are counted in average rows, so without this the rest could not split.
    """
    if data.weight is None:
        return 1.0
    rows = glance_rows(len(data.weight), GLANCE_ROWS / data.team.sum(len(data.weight)))
    glance = np.concatenate(data.team.gather(data.weight[rows]))
    huge = HUGE_WEIGHT * np.median(glance)
    if np.mean(glance > huge) > FEW_ROWS:
        return 1.0
    capped, total = data.team.sum(
        np.array([np.minimum(data.weight, huge).sum(), data.weight.sum()])
    )
    return min(2 * float(capped / total), 1.0)
