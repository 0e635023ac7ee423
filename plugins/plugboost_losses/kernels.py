"""The loops over pairs of rows that numpy cannot do quickly. Importing this imports numba."""

import numpy as np

from plugboost_trees import kernel


@kernel
def count_pairs(
    stage: np.ndarray, event: np.ndarray, risk: np.ndarray, weight: np.ndarray
) -> tuple[float, float]:
    """The weight of concordant pairs and of all pairs, for rows in falling order of `stage`.

    A Fenwick tree holds the weight of the rows of later stages by the rank of their `risk`, so
    an event finds those below it in log time.
    """
    tree, tied = np.zeros(len(risk) + 1), np.zeros(len(risk))
    right = total = later = 0.0
    added = 0
    for row in range(len(risk)):
        while stage[added] > stage[row]:
            node = risk[added] + 1
            while node < len(tree):
                tree[node] += weight[added]
                node += node & -node
            tied[risk[added]] += weight[added]
            later += weight[added]
            added += 1
        if event[row]:
            below, node = tied[risk[row]] / 2, risk[row]
            while node:
                below += tree[node]
                node -= node & -node
            right += weight[row] * below
            total += weight[row] * later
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
def _best_dcg(gains: np.ndarray, discounts: np.ndarray, k: int, order: np.ndarray) -> float:
    _rank(gains, order)
    best = 0.0
    for place in range(min(k, len(gains))):
        best += gains[order[place]] * discounts[place]
    return best


@kernel
def ndcg(
    gains: np.ndarray, scores: np.ndarray, bounds: np.ndarray, discounts: np.ndarray, k: int
) -> np.ndarray:
    """Each group's NDCG, averaged over the orders of tied scores."""
    result, order = np.ones(len(bounds) - 1), np.zeros(len(discounts), np.intp)
    for group in range(len(result)):
        start, end = bounds[group], bounds[group + 1]
        gain, score = gains[start:end], scores[start:end]
        best = _best_dcg(gain, discounts, k, order)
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


@kernel
def lambdas(
    gains: np.ndarray,
    scores: np.ndarray,
    bounds: np.ndarray,
    discounts: np.ndarray,
    k: int,
    weights: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """LambdaMART's gradient and hessian, over each row's own weight, which the core applies."""
    gradient, hessian = np.zeros(len(gains)), np.zeros(len(gains))
    order, table = np.zeros(len(discounts), np.intp), np.zeros((6, len(discounts)))
    gain, score, odds, weight, pull, bend = (
        table[0],
        table[1],
        table[2],
        table[3],
        table[4],
        table[5],
    )
    for group in range(len(bounds) - 1):
        start, end = bounds[group], bounds[group + 1]
        size, best = end - start, _best_dcg(gains[start:end], discounts, k, order)
        if best == 0:
            continue
        _rank(scores[start:end], order)
        for place in range(size):
            row = start + order[place]
            gain[place], score[place], weight[place] = gains[row] / best, scores[row], weights[row]
            odds[place] = np.exp(max(score[place] - score[0], -600.0))
            pull[place] = bend[place] = 0.0
        # Two of LightGBM's refinements: close scores pull hardest, and a group's total pull grows
        # only as its logarithm.
        margin = 0.01 if score[0] > score[size - 1] else 1.0
        total = 0.0
        for i in range(min(k, size)):
            for j in range(i + 1, size):
                change = (gain[i] - gain[j]) * (discounts[i] - discounts[j])
                change /= margin + score[i] - score[j]
                swap = odds[j] / (odds[i] + odds[j])
                force = change * (swap if change > 0 else 1 - swap)
                pair = (weight[i] + weight[j]) / 2
                curve = abs(change) * swap * (1 - swap) * pair
                pull[i] -= force * pair
                pull[j] += force * pair
                bend[i] += curve
                bend[j] += curve
                total += 2 * abs(force)
        damping = np.log2(1 + total) / total if total > 0 else 0.0
        for place in range(size):
            row = start + order[place]
            gradient[row] = pull[place] * damping / weight[place]
            hessian[row] = bend[place] * damping / weight[place]
    return gradient, hessian
