"""The loops over pairs of rows that numpy cannot do quickly. Importing this imports numba."""

import numba
import numpy as np

from plugboost.jit import kernel

GAIN, DISCOUNT, SCORE, ODDS, WEIGHT, GRADIENT, HESSIAN = range(7)
MAX_SHIFT = 60  # Up to this power, one of two fits in an integer.


@kernel
def count_pairs(
    begins: np.ndarray,
    ends: np.ndarray,
    rows: np.ndarray,
    events: np.ndarray,
    risk: np.ndarray,
    weight: np.ndarray,
) -> tuple[float, float]:
    """The weight of concordant pairs, and of all pairs in which one row ends before another begins.

    `rows` are in falling order of `begins`, and `events` of `ends`. A Fenwick tree holds the weight
    of the later rows by the rank of their `risk`, so an event finds those below it in log time.
    """
    tree, tied = np.zeros(len(risk) + 1), np.zeros(len(risk))
    right = total = later = 0.0
    added = 0
    for event in events:
        while added < len(rows) and begins[rows[added]] > ends[event]:
            row = rows[added]
            node = risk[row] + 1
            while node < len(tree):
                tree[node] += weight[row]
                node += node & -node
            tied[risk[row]] += weight[row]
            later += weight[row]
            added += 1
        below, node = tied[risk[event]] / 2, risk[event]
        while node:
            below += tree[node]
            node -= node & -node
        right += weight[event] * below
        total += weight[event] * later
    return right, total


@kernel
def _rank(values: np.ndarray, order: np.ndarray) -> None:
    """Fill `order` with the positions of `values` from high to low, ties in their given order."""
    if len(values) > 256:
        for place, row in enumerate(np.argsort(-values, kind="mergesort")):
            order[place] = row
        return
    # On short lists, counting the better rows beats sorting: it vectorises and never branches.
    for row in range(len(values)):
        own, place = values[row], 0
        for other in range(len(values)):
            place += (values[other] > own) | ((values[other] == own) & (other < row))
        order[place] = row


@kernel
def _to_gains(grades: np.ndarray) -> None:
    """Turn a group's grades into ``2**grade - 1``. Only ratios matter, so none need overflow."""
    top = grades.max()
    for row, grade in enumerate(grades):
        if top > MAX_SHIFT:
            grades[row] = np.exp2(grade - top) - np.exp2(-top)
        else:
            whole = np.int64(grade)
            grades[row] = (1 << whole) - 1 if whole == grade else np.exp2(grade) - 1


@kernel
def _best_dcg(gains: np.ndarray, discounts: np.ndarray, k: int) -> float:
    """The DCG of the ideal order. Grades are few, so a pass for each beats sorting."""
    best, place, gain = 0.0, 0, gains.max()
    while gain > 0 and place < k:
        count, lower = 0, 0.0
        for row in range(len(gains)):
            count += gains[row] == gain
            lower = max(lower, gains[row] if gains[row] < gain else 0.0)
        for _ in range(min(count, k - place)):
            best += gain * discounts[place]
            place += 1
        gain = lower
    return best


@kernel
def ndcg(
    gains: np.ndarray,
    scores: np.ndarray,
    bounds: np.ndarray,
    discounts: np.ndarray,
    k: int,
    exponential: bool,
) -> np.ndarray:
    """Each group's NDCG, averaged over the orders of tied scores. `gains` come as grades."""
    result, order = np.ones(len(bounds) - 1), np.zeros(len(discounts), np.intp)
    for group in range(len(result)):
        start, end = bounds[group], bounds[group + 1]
        gain, score = gains[start:end], scores[start:end]
        if exponential:
            _to_gains(gain)
        best = _best_dcg(gain, discounts, k)
        if best == 0:
            continue
        _rank(score, order)
        found, place = 0.0, 0
        while place < min(k, len(gain)):
            first, tied_gain, tied_discount = place, 0.0, 0.0
            while place == first or (
                place < len(gain) and score[order[place]] == score[order[first]]
            ):
                tied_gain += gain[order[place]]
                tied_discount += discounts[place] * (place < k)
                place += 1
            found += tied_gain * tied_discount / (place - first)
        result[group] = found / best
    return result


@numba.njit(fastmath={"reassoc", "contract"}, error_model="numpy", no_cpython_wrapper=True)
def _add_pairs(table: np.ndarray, size: int, k: int, margin: float) -> float:
    """Add every pair's derivatives to its two rows, and return the total unweighted force.

    The columns of `table` are a group's rows, best score first. The inner loop vectorises because
    its sums may be reordered, and its indices are unsigned, so that none can count from the end.
    """
    total = 0.0
    for i in range(min(k, size)):
        gain, discount, score, odds, weight = (
            table[GAIN, i],
            table[DISCOUNT, i],
            table[SCORE, i],
            table[ODDS, i],
            table[WEIGHT, i],
        )
        gradient = hessian = 0.0
        for j in range(np.uintp(i + 1), np.uintp(size)):
            both, distance = odds + table[ODDS, j], margin + score - table[SCORE, j]
            inverse = 1 / (both * distance)  # One division serves for both.
            change = (gain - table[GAIN, j]) * (discount - table[DISCOUNT, j]) * inverse
            wrong, right = (table[ODDS, j], odds) if change > 0 else (odds, table[ODDS, j])
            force = change * wrong
            total += 2 * abs(force)
            force *= (weight + table[WEIGHT, j]) / 2
            curve = abs(force) * (right * inverse * distance)
            table[GRADIENT, j] += force
            table[HESSIAN, j] += curve
            gradient += force
            hessian += curve
        table[GRADIENT, i] -= gradient
        table[HESSIAN, i] += hessian
    return total


@kernel
def lambdas(
    gains: np.ndarray,
    scores: np.ndarray,
    bounds: np.ndarray,
    discounts: np.ndarray,
    k: int,
    exponential: bool,
    weights: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """LambdaMART's gradient and hessian, over each row's own weight, which the core applies."""
    gradient, hessian = np.zeros(len(gains)), np.zeros(len(gains))
    order, table = np.zeros(len(discounts), np.intp), np.zeros((7, len(discounts)))
    table[DISCOUNT] = discounts
    for group in range(len(bounds) - 1):
        start, end = bounds[group], bounds[group + 1]
        if exponential:
            _to_gains(gains[start:end])
        size, best = end - start, _best_dcg(gains[start:end], discounts, k)
        if best == 0:
            continue
        _rank(scores[start:end], order)
        top = scores[start + order[0]]
        for place in range(size):
            row = start + order[place]
            table[GAIN, place], table[SCORE, place] = gains[row] / best, scores[row] - top
            table[ODDS, place] = np.exp(max(scores[row] - top, -300.0))
            table[WEIGHT, place], table[GRADIENT, place], table[HESSIAN, place] = (
                weights[row],
                0.0,
                0.0,
            )
        # Two of LightGBM's refinements: close scores count most, and a group's total force grows
        # only as its logarithm.
        total = _add_pairs(table, size, k, 0.01 if table[SCORE, size - 1] < 0 else 1.0)
        damping = np.log2(1 + total) / total if total > 0 else 0.0
        for place in range(size):
            row = start + order[place]
            share = damping / weights[row]
            gradient[row], hessian[row] = (
                table[GRADIENT, place] * share,
                table[HESSIAN, place] * share,
            )
    return gradient, hessian
