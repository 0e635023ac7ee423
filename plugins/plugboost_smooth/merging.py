"""Several folds' curves as one set of curves, and their lines as one set of lines.

The sum is the same function, and predicting with it looks each cell up once.
"""

from collections import defaultdict
from collections.abc import Sequence
from functools import reduce
from typing import NamedTuple

import numpy as np

from plugboost_smooth.basis import Basis
from plugboost_smooth.curves import Curves, ended
from plugboost_smooth.lines import Lines


class Summand(NamedTuple):
    """``(basis.features(X) - mean) @ coef``."""

    basis: Basis
    mean: np.ndarray
    coef: np.ndarray


def family(basis: Basis) -> object:
    """What is equal for bases that can be merged."""
    if isinstance(basis, Lines):
        return Lines, None if basis.ordered is None else basis.ordered.tobytes()
    return Curves if isinstance(basis, Curves) else basis


def merge(parts: Sequence[Summand]) -> Summand:
    """The sum of parts of one `family`."""
    if len(parts) == 1:
        return parts[0]
    return _lines(parts) if isinstance(parts[0].basis, Lines) else _curves(parts)


def _curves(parts: Sequence[Summand]) -> Summand:
    """Each is straight between its own knots, and so between those of all."""
    by_column = defaultdict(list)
    for basis, mean, coef in parts:
        assert isinstance(basis, Curves)
        for place, key in enumerate(zip(basis.columns, basis.is_category, strict=True)):
            alone, own = basis.alone(place)
            by_column[key].append((alone, coef[own] - mean[own] @ coef[own]))
    knots, values = [], [parts[0].coef[:0]]
    for curves in by_column.values():
        knots.append(np.unique(np.concatenate([alone.knots[:-1] for alone, _ in curves])))
        x = ended(knots[-1:])[:, None]
        values.append(reduce(np.add, (alone.times(x, coef) for alone, coef in curves)))
    columns, is_category = np.array([*by_column], np.intp).reshape(-1, 2).T
    starts = np.cumsum([0, *(len(own) + 1 for own in knots)])
    whole = Curves(columns.copy(), is_category > 0, ended(knots), starts)
    return Summand(whole, np.zeros(whole.n_features), np.vstack(values))


def _lines(parts: Sequence[Summand]) -> Summand:
    """Each keeps its own line for a number, since they end in different places."""
    bases = [part.basis for part in parts if isinstance(part.basis, Lines)]
    means = [*zip(*map(Lines.split, bases, (part.mean for part in parts)), strict=True)]
    coefs = [*zip(*map(Lines.split, bases, (part.coef for part in parts)), strict=True)]
    categories = [basis.categories for basis in bases]
    levels = _curves([*map(Summand, categories, means[2], coefs[2])])
    assert isinstance(levels.basis, Curves)
    is_thin = np.concatenate([np.arange(len(own.numbers)) >= own.n_full for own in bases])
    order = np.argsort(is_thin, kind="stable")
    numbers, centre, scale, low, high = (
        np.concatenate([getattr(basis, name) for basis in bases])[order]
        for name in ("numbers", "centre", "scale", "low", "high")
    )
    gapped, n_full = np.concatenate([basis.gapped for basis in bases]), int(np.sum(~is_thin))
    whole = Lines(numbers, centre, scale, low, high, n_full, gapped, levels.basis, bases[0].ordered)
    mean, coef = (
        np.concatenate([np.concatenate(slopes)[order], *jumps, last])
        for (slopes, jumps, _), last in ((means, levels.mean), (coefs, levels.coef))
    )
    return Summand(whole, mean, coef)
