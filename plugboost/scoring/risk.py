"""Whether a model of survival predicts a risk or a time, which order the rows in opposite ways."""

from dataclasses import replace

import numpy as np

from plugboost.objective.calibration import PROBE_ROWS, sample_rows
from plugboost.objective.layout import probe_scores
from plugboost.objective.objective import Objective
from plugboost.objective.resolve import ResolvedLoss
from plugboost.table.targets import Targets, has_events


@np.errstate(all="ignore")
def predicts_time(loss: ResolvedLoss, targets: Targets) -> bool:
    """What the link says; or else whether later times would draw the predictions up."""
    link = loss.link
    if link.predicts_time is not None or link.distribution is not None:
        return link.predicts_time is not False
    if targets.y.shape[1:] != (2,) or not len(targets):
        return False
    objective, located = Objective(loss), link.located(loss.n_outputs)
    sample = targets[sample_rows(targets, objective.scope, PROBE_ROWS)]
    # Only every other row is delayed, as a loss that compares rows would not notice all.
    delay, later = np.abs(sample.y[np.isfinite(sample.y)]).max(initial=0) or 1.0, sample.y.copy()
    later[::2, : 1 if has_events(later) else 2] += delay
    votes, scores = 0.0, probe_scores(loss.n_outputs)[:1]
    # A raw score may be a time, its logarithm or that of a rate. Far from it, slopes can vanish.
    for level in (0.0, np.log(delay), -np.log(delay), delay):
        raw = np.tile(scores + level * located, (len(sample), 1))
        before, after = (
            objective.gradient(each, raw)[::2, located]
            for each in (sample, replace(sample, y=later))
        )
        votes += np.nan_to_num(np.sign(before - after)).sum()
    rise = link.predictions(scores + located)[0, 0] - link.predictions(scores)[0, 0]
    return bool(votes * rise > 0)
