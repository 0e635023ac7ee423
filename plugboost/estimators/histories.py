"""A model's ``history_``: joined across warm starts, and read for why a fit kept nothing."""

import numpy as np

from plugboost.schemas.imported import IMPORTED
from plugboost.training.history import Curves


def join_histories(old: Curves, new: Curves) -> Curves:
    """A model's history up to where a warm start took over, then the warm start's."""
    n_old, n_new = new["round"][0] + 1, len(new["round"]) - 1
    new = new | {"seconds": [old["seconds"][n_old - 1] + seconds for seconds in new["seconds"]]}
    before = {key: [np.nan] * (n_old - 1) + curve[:1] for key, curve in new.items()} | old
    return {
        key: curve[:n_old] + (new[key][1:] if key in new else [np.nan] * n_new)
        for key, curve in before.items()
    }


def why_no_round(history: Curves, first: int) -> str:
    """What to tell a user whose fit, begun after round `first`, has kept no step."""
    state = "as it was" if first else "only its start value"
    outcome, train = f"The fit kept no round, so the model is {state}.", history["train_loss"]
    if "eval_loss" in history and min(train[first:]) < train[first]:
        return (
            f"{outcome} The training loss fell, but not that of the watched rows. Is the eval_set "
            "prepared like X, with the same columns and units? A Pipeline does not transform it."
        )
    if IMPORTED in history["learner"] and "validation_loss" in history:
        return (
            f"{outcome} No step did better on the held-out rows, as happens if the imported rounds "
            "were trained on them. Give new rows; or stop early on an eval_set, and let a mix "
            "choose with selection='train'."
        )
    return (
        f"{outcome} No step did better on the held-out rows. The columns may say nothing about the "
        "target, the rows may be too few for the learner, or learning_rate may be too high."
    )
