"""Slips that leave a fit possible, and its model poorer than it looks."""

import re

import numpy as np
from scipy import special

from plugboost import registry
from plugboost.base.team import Team
from plugboost.estimators.defaults import BLURRING
from plugboost.links import Link
from plugboost.table.schema import Schema
from plugboost.table.targets import Targets

ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d([ T]\d\d:\d\d.*)?")
FEW_DATES = 12  # So few may well be meant as categories, such as cohorts.
LOGARITHM = re.compile(r"log|(?<![a-z])ln", re.IGNORECASE)
CLEARLY = 3.0  # Standard errors.


def warn_of_dates_as_text(schema: Schema, team: Team) -> None:
    """Text is a category, so later dates would all be unseen levels."""
    names = [
        repr(column.name)
        for column in schema.columns
        if len(column.levels) > FEW_DATES and all(map(ISO_DATE.fullmatch, column.levels))
    ]
    if names:
        team.warn(
            f"Columns of dates as text are read as categories, without any order: "
            f"{', '.join(names)}. Give them a date type first, as with pandas.to_datetime."
        )


@np.errstate(all="ignore")
def warn_of_plain_exposure(schema: Schema, link: Link, targets: Targets, team: Team) -> None:
    """Under a log link, an offset whose own logarithm fits the target clearly better than it does.

    The measure is the Poisson likelihood at the best constant, which is fair to any mean.
    """
    y, offset = targets.y, targets.offset
    if offset is None or offset.shape[1] > 1 or y.ndim > 1 or not (link.is_log and len(y)):
        return
    name, offset = schema.columns[schema.offset[0]].name, offset[:, 0]
    rows = offset > 0
    if LOGARITHM.search(name) or min(offset.min(), y.min()) < 0:
        return
    if not rows.any() or np.ptp(offset[rows]) == 0:  # Then only rounding tells the two apart.
        return
    y, offset, weight = y[rows], offset[rows], targets.weigh(np.ones(len(y)))[rows]

    def likelihood(scores: np.ndarray) -> float:
        return float((weight * y) @ (scores - special.logsumexp(scores, b=weight)))

    residuals = weight * (y - offset * (weight @ y) / (weight @ offset))
    noise = np.sqrt(np.square(residuals).sum()) * np.std(offset - np.log(offset))
    if likelihood(np.log(offset)) - likelihood(offset) > CLEARLY * noise:
        team.warn(
            f"Predictions are multiplied by exp({name}), but the target grows more like {name} "
            "itself. If that offset is an exposure, give its logarithm."
        )


def warn_of_missing_remedies(team: Team) -> None:
    """No fit names them, so none would fail without them."""
    if not registry.claims("remedy", BLURRING):
        reasons = [each.reason for each in registry.discover()[1] if each.package == "plugboost"]
        team.warn(
            f"plugboost's own remedies did not load ({'; '.join(reasons) or 'no entry point'}), so "
            "losses with kinks or jumps are fitted poorly. Install plugboost again."
        )
