"""Which features measure time, so that new rows may well lie beyond the training rows."""

import numpy as np

from plugboost.base.team import Team
from plugboost.table.rows import Rows
from plugboost.table.schema import Schema

SAMPLE_ROWS = 512  # Enough to see how a column is spread.
MIN_TIMES = 6  # Each half of them must show a slope of its own.
MIN_ROWS = 30  # Fewer are in order, or evenly spread, by chance.
# The largest gap between a share of the range and of the rows. Rows that come ever faster, at a
# pace that grows steadily from nothing, have a quarter.
UNEVEN = 0.3
# The same for shuffled rows, a little above what chance gives a sample. Any measurement moves in
# equal steps, those of its last digit, but few are as flat as a count of days.
SHUFFLED_UNEVEN = 0.08
IN_ORDER = 0.95  # Of neighbouring rows. The others may each begin a new series.


def find_times(schema: Schema, rows: Rows, team: Team) -> np.ndarray:
    """For each feature, whether it is a date, or a number that behaves like one.

    Such a number covers its range about evenly, and is in the rows' order or moves in equal steps.
    """
    is_date = np.array(["datetime" in schema.columns[i].kind for i in schema.features])
    n_rows = team.sum(len(rows))
    if not isinstance(rows.X, np.ndarray) or n_rows < MIN_ROWS:
        return np.zeros_like(is_date)
    count = min(-(-SAMPLE_ROWS * len(rows) // n_rows), len(rows))
    drawn = np.random.default_rng(0).choice(len(rows), count, replace=False)
    given = np.argsort(np.asarray(rows.targets.index), kind="stable")
    sample = rows.X[given[np.sort(drawn)]].astype(np.float64)
    pairs = rows.X[given[drawn[drawn > 0] - 1]], rows.X[given[drawn[drawn > 0]]]
    with np.errstate(all="ignore"):
        rises, falls = team.sum(np.sum([pairs[0] < pairs[1], pairs[0] > pairs[1]], axis=1))
        in_order = np.maximum(rises, falls) >= IN_ORDER * (rises + falls)
        # Sorted, so that values travel but no row does.
        x = np.sort(np.concatenate(team.gather(np.sort(sample, axis=0))), axis=0)
        x[np.isinf(x)] = np.nan
        places = (x - np.fmin.reduce(x)) / (np.fmax.reduce(x) - np.fmin.reduce(x))
        is_known, gaps = np.isfinite(places), np.diff(places, axis=0)
        ranks = np.cumsum(is_known, axis=0) / is_known.sum(axis=0)
        step = np.min(gaps, axis=0, where=gaps > 0, initial=1)
        # On an even grid, the rows at one time have the ranks within half a step of its place.
        uneven = np.fmax.reduce(np.abs((places + step / 2) / (1 + step) - ranks))
        uneven, steps = uneven - step / (2 + 2 * step), gaps / step
        is_regular = np.fmax.reduce(np.abs(steps - steps.round())) < 0.01
    varies = (np.count_nonzero(gaps > 0, axis=0) >= MIN_TIMES - 1) & (schema.levels == 0)
    is_count = is_regular & (uneven < SHUFFLED_UNEVEN)
    return varies & (is_date | is_count | (in_order & (uneven < UNEVEN)))
