"""A cumulative hazard in steps so coarse that none gives away a single person's time."""

import numpy as np

import plugboost as pb

MAX_STEPS = 200  # Finer steps would move a survival curve by less than its sampling error.


def coarsened(times: np.ndarray, n_events: np.ndarray, jumps: np.ndarray) -> np.ndarray | None:
    """Points to interpolate between, as a row of times and a row of cumulative hazards.

    A time that enough events share keeps its exact step. Other events are pooled with their
    neighbours, and give one point: their mean time, and their mean cumulative hazard.

    Args:
        times: The distinct times of events, in rising order.
        n_events: How many rows have an event at each.
        jumps: How much the cumulative hazard rises at each.
    """
    if n_events.sum() < pb.CROWD:
        return None
    least, ends, count = max(pb.CROWD, n_events.sum() // MAX_STEPS), [], 0
    for end, own in enumerate(n_events.tolist(), 1):
        if (count := count + own) >= least:
            ends.append(end)
            count = 0
    hazard, points = np.cumsum(jumps), [(0.0, 0.0)]
    for pool in np.split(np.arange(len(times)), ends[:-1]):  # The last takes what is left over.
        first = pool[0]
        if len(pool) == 1:
            before = hazard[first - 1] if first else 0.0
            points += [(times[first], before), (times[first], hazard[first])]
        else:
            # A plain mean of whole days would often be somebody's day.
            time = np.average(np.sqrt(times[pool]), weights=n_events[pool]) ** 2
            level = np.average(hazard[pool] - jumps[pool] / 2, weights=n_events[pool])
            points.append((time, level))
    return np.maximum.accumulate(np.array(points).T, axis=1)  # Against rounding.
