"""Rows that are copies of each other, from a join or from oversampling.

A copy on the other side of a split rewards remembering rows. But equal rows also arise by chance,
in a table of few discrete columns, and new rows will then repeat them too: there, keeping them
together would hide from the held-out rows what is worth remembering. What tells the two apart is
that chance also makes many rows that differ in just one column.
"""

import numpy as np
from scipy import sparse

from plugboost.base.team import Team
from plugboost.table.rows import Rows

FEW_COPIES = 0.01  # As a share of the rows. So few cannot move a held-out loss.
GLANCE_COLUMNS = 8  # Most tables are known to have no copies after this many columns.
NEIGHBOUR_COLUMNS = 32  # Each costs a sort, and more would add little evidence.
# A row that makes up this share of a table is a common case, and could not be held out whole.
COMMON = 0.02
# Columns depend on each other, so a row may be this many times as frequent as expected.
SLACK = 5
MAX_ODDS = 10  # A nearly constant column would otherwise make one neighbour explain any count.
MAX_FACTOR = 10  # A table that repeats itself more often is likelier a design with replicates.
SHARED_ROWS = 20_000  # The hashes that workers compare, to tell whether there are any copies.
FEW_CONFLICTS = 0.1  # If fewer of the repeated rows have other targets too, X decides the target.


def _row_hashes(rows: Rows, columns: slice = slice(None)) -> np.ndarray:
    """For each row, 64 bits that follow from these features, its target and its other columns."""
    return _feature_hashes(rows, columns) + _target_hashes(rows)


def _share_of_repeats(hashes: np.ndarray) -> float:
    ordered = np.sort(hashes)
    return np.count_nonzero(ordered[1:] == ordered[:-1]) / max(len(hashes), 1)


def find_copies(rows: Rows, few: float = FEW_COPIES) -> np.ndarray | None:
    """For each row, the position of its first copy, which may be itself. None if there are few."""
    glance = slice(None, None, rows.X.shape[1] // GLANCE_COLUMNS + 1)
    if _share_of_repeats(_row_hashes(rows, glance)) <= few:
        return None
    hashes = _row_hashes(rows)
    _, firsts, kind, counts = np.unique(hashes, True, True, True)
    if len(firsts) >= (1 - few) * len(rows):
        return None
    distinct = rows[firsts]
    factor = _common_factor(distinct, counts)
    size = np.where(_by_chance(distinct, counts // factor), factor, counts)
    size[_is_common(counts)] = 1
    # Each run of `size` equal rows is one row with its copies.
    order, within = _by_kind(kind, counts)
    places, first = np.arange(len(rows)), np.empty(len(rows), np.intp)
    first[order] = order[places - within % np.repeat(size, counts)]
    return first if np.mean(first != places) > few else None


def once_over(rows: Rows) -> Rows:
    """A table that holds all its rows several times over, as it was before; else `rows` itself.

    The mean loss is the same for both, and what learners count in rows then means what it says.
    """
    hashes, weight = _row_hashes(rows), rows.targets.weight
    hashes = hashes if weight is None else _scramble(hashes) + _hash(weight, 0)
    _, kind, counts = np.unique(hashes, False, True, True)
    if not 1 < (factor := np.gcd.reduce(counts)) <= MAX_FACTOR:
        return rows
    order, within = _by_kind(kind, counts)
    return rows[np.sort(order[within < np.repeat(counts // factor, counts)])]


def find_twins(rows: Rows, among: Rows) -> np.ndarray:
    """For each row, the position of an equal one `among` others, or -1."""
    hashes, (known, firsts) = _row_hashes(rows), np.unique(_row_hashes(among), True)
    places = np.searchsorted(known, hashes).clip(max=len(known) - 1)
    return np.where(known[places] == hashes, firsts[places], -1)


def _by_kind(kind: np.ndarray, counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The rows with equal ones together, and each one's number among those."""
    firsts = np.repeat(np.cumsum(counts) - counts, counts)
    return np.argsort(kind, kind="stable"), np.arange(len(kind)) - firsts


def shared_draws(rows: Rows, seed: int, team: Team) -> np.ndarray | None:
    """For each row a number from 0 to 1, which its copies on other processes get too.

    It is NaN for a row that may well repeat by chance. None if the whole table has few repeats.
    """
    hashes = _scramble(_row_hashes(rows) + np.uint64(seed))
    draws = (hashes >> np.uint64(11)) * 2.0**-53
    # Equal rows are all in this sample, or none of them.
    sample = np.concatenate(team.gather(hashes[draws < SHARED_ROWS / team.sum(len(rows))]))
    if _share_of_repeats(sample) <= FEW_COPIES:
        return None
    _, firsts, kind, counts = np.unique(hashes, True, True, True)
    repeats = (SLACK * _expected_repeats(rows[firsts], counts) >= 1) | _is_common(counts)
    return np.where(repeats[kind], np.nan, draws)


def _is_common(counts: np.ndarray) -> np.ndarray:
    return (counts > COMMON * counts.sum()) & (counts > SLACK)


def _common_factor(distinct: Rows, counts: np.ndarray) -> np.ndarray:
    """How many times over the whole table was copied, or each of its classes."""
    _, peers, n_peers = np.unique(_target_hashes(distinct), False, True, True)
    factors = np.zeros(len(n_peers), counts.dtype)
    np.gcd.at(factors, peers, counts)
    # Among ten counts, a common factor is a matter of one chance in a thousand.
    return np.where(n_peers >= 10, factors, np.gcd.reduce(counts))[peers]


def _by_chance(distinct: Rows, counts: np.ndarray) -> np.ndarray:
    """Which distinct rows occur no more often than chance explains."""
    if counts.max() == 1:
        return np.ones(len(counts), bool)
    explained = counts <= 1 + SLACK * _expected_repeats(distinct, counts)
    # Where chance explains most repeats, the others have merely had no neighbour.
    return explained | (np.average(explained, weights=counts - 1) > 0.5)


def _expected_repeats(distinct: Rows, counts: np.ndarray) -> np.ndarray:
    """How often each distinct row would recur by chance, going by its neighbours a column away."""
    features, target = _feature_hashes(distinct), _target_hashes(distinct)
    conflicts = _totals(features, counts) - counts
    noisy = np.count_nonzero(conflicts[counts > 1]) > FEW_CONFLICTS * np.count_nonzero(counts > 1)
    features = features + target if noisy else features
    same, by_column = _totals(features, counts), []
    for column in _fullest_columns(distinct):
        values = _column(distinct, column)
        own = _hash(values, column)
        odds = _odds(own, discrete=not (np.nan_to_num(values) % 1).any())
        by_column.append((_totals(features - own, counts) - same) * odds)
    if noisy:  # Features do recur by chance. Any column may be the one that varies freely.
        return np.max([*by_column, conflicts * _odds(target, discrete=True)], axis=0)
    # Real targets are seldom exact, so most columns must speak for chance.
    return np.median(by_column, axis=0)


def _totals(keys: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """For each row, the sum of `counts` over the rows with its key."""
    kind = np.unique(keys, return_inverse=True)[1]
    return np.bincount(kind, counts)[kind]


def _odds(values: np.ndarray, discrete: bool) -> np.ndarray:
    """The odds of each row's value. Of a measurement, only other rows show that it can recur."""
    share = (_totals(values, np.ones(len(values))) - (not discrete)) / len(values)
    return share / np.maximum(1 - share, share / MAX_ODDS)


def _fullest_columns(rows: Rows) -> list[int]:
    width = rows.X.shape[1]
    if sparse.issparse(rows.X):
        filled = np.bincount(rows.X.indices, minlength=width)
        return np.argsort(-filled, kind="stable")[:NEIGHBOUR_COLUMNS].tolist()
    return list(range(0, width, -(-width // NEIGHBOUR_COLUMNS)))


def _column(rows: Rows, column: int) -> np.ndarray:
    return rows.X[:, [column]].toarray()[:, 0] if sparse.issparse(rows.X) else rows.X[:, column]


def _feature_hashes(rows: Rows, columns: slice = slice(None)) -> np.ndarray:
    """A sum over the columns, so that one can be taken out again."""
    X, total = rows.X, np.zeros(len(rows), np.uint64)
    if sparse.issparse(X):
        np.add.at(
            total, np.repeat(np.arange(len(rows)), np.diff(X.indptr)), _hash(X.data, X.indices)
        )
        return total
    for column in range(X.shape[1])[columns]:
        total += _hash(X[:, column], column)
    return total


def _target_hashes(rows: Rows) -> np.ndarray:
    targets = rows.targets
    columns = [*targets.y.reshape(len(rows), -1).T]
    columns += [] if targets.offset is None else [*targets.offset.T]
    columns += [column for column in targets.extra.values() if column.dtype != object]
    hashes = [_hash(column, rows.X.shape[1] + i) for i, column in enumerate(columns)]
    return np.asarray(np.sum(hashes, axis=0, dtype=np.uint64))


def _hash(values: np.ndarray, column: int | np.ndarray) -> np.ndarray:
    """Zero for zero, as a sparse table needs. All missing values are alike."""
    floats = np.add(values, 0.0, dtype=np.float64)  # This also turns -0.0 into 0.0.
    floats[np.isnan(floats)] = np.nan
    bits = _scramble(floats.view(np.uint64))
    return _scramble(bits * (2 * np.asarray(column, np.uint64) + np.uint64(1)))


def _scramble(bits: np.ndarray) -> np.ndarray:
    """Spread each bit over all 64, with the multiplier of SplitMix64."""
    bits = (bits ^ (bits >> np.uint64(32))) * np.uint64(0xBF58476D1CE4E5B9)
    return bits ^ (bits >> np.uint64(29))
