"""Which categories hold ids or free text, whose values could only be memorised."""

import itertools
import re
from collections.abc import Callable, Iterable, Sequence

import numpy as np

from plugboost.table.cells import Cells

FEW_LEVELS = 20  # So few levels with one row each are rare levels, whatever the table.
ID_SHARE = 0.5  # Of the rows. Real categories with a long tail stay well below this.
TEXT_SHARE = 0.1  # Free text is often mostly stock answers, so a lower share gives it away.
MIN_WORDS = 4  # Most names of people, places and products are shorter, and most sentences not.
MAX_COPIES = 10  # Where most levels have more rows, they are levels even if the rows are equal.
N_EXAMPLES = 100  # Enough to say what most of a column's values look like.
_DECIMAL = re.compile(r"\s*[+-]?\d*\.\d+([eE][+-]?\d+)?\s*")


def level_name(label: object) -> str:
    """The text by which a level is known, in whatever container it arrives."""
    return label.decode(errors="backslashreplace") if isinstance(label, bytes) else str(label)


def find_ids(
    name: str,
    cells: Cells,
    is_new: np.ndarray,
    beside: Callable[[], tuple[Sequence[Cells], Iterable[Cells]]],
    suspected: bool,
) -> np.ndarray:
    """Which of a category's labels are ids or free text: all those with one row, or none.

    Args:
        is_new: Which labels rows have, but the model has no level for.
        beside: Gives the same rows' target, and their other features.
        suspected: Whether an earlier fit found ids, so that even a few rows are judged.
    """
    counts, fewest = cells.counts, 0 if suspected else FEW_LEVELS
    if np.count_nonzero(is_new) <= fewest:
        return np.zeros(len(is_new), bool)

    def are_ids(lone: np.ndarray) -> bool:
        share = counts[lone].sum() / counts.sum()
        if np.count_nonzero(lone) <= fewest or share <= TEXT_SHARE:
            return False
        return share > ID_SHARE or _mostly(_is_sentence, _examples(cells, lone))

    lone = is_new & (counts == 1)
    if _has_small_levels(cells) and (counts[is_new] > 1).any():
        lone |= _copied(cells, is_new, are_ids, *beside())
    if not are_ids(lone):
        return np.zeros_like(is_new)
    if not suspected and _mostly(_DECIMAL.fullmatch, examples := _examples(cells, lone)):
        raise ValueError(
            f"Column {name!r} holds measurements as text or categories, such as "
            f"{examples[0]!r}. Convert it to numbers, or drop it if these are ids."
        )
    return lone


def _copied(
    cells: Cells,
    candidates: np.ndarray,
    are_enough: Callable[[np.ndarray], bool],
    target: Sequence[Cells],
    features: Iterable[Cells],
) -> np.ndarray:
    """The `candidates` whose rows are copies of one row, as after a join or oversampling.

    Rows also repeat by chance, where the category is all that tells them apart. So the other
    features must tell most of these levels apart too, without help from another such category.
    """
    rows = np.flatnonzero(~cells.missing)
    codes = cells.values[rows]
    example = np.zeros(len(candidates), np.intp)
    example[codes] = rows
    twins, lone, witnesses = example[codes], candidates.copy(), []
    for position, other in enumerate(itertools.chain(target, features)):
        lone[codes[_differ(other, rows, twins)]] = False
        if not are_enough(lone):
            return np.zeros_like(lone)
        if position >= len(target) and not (other.kind == "category" and _has_small_levels(other)):
            witnesses.append(other)
    kinds = np.zeros(np.count_nonzero(lone), np.intp)
    for other in witnesses:
        own = other.take(example[lone]).as_category().values.astype(np.intp) + 1
        kinds = np.unique(kinds * (own.max() + 1) + own, return_inverse=True)[1]
        if kinds.max() + 1 > max(len(kinds) / 2, 1):
            return lone
    return np.zeros_like(lone)


def _differ(cells: Cells, rows: np.ndarray, twins: np.ndarray) -> np.ndarray:
    missing, values = cells.missing, cells.values
    return (missing[rows] != missing[twins]) | (~missing[rows] & (values[rows] != values[twins]))


def _has_small_levels(cells: Cells) -> bool:
    counts = cells.counts[cells.counts > 0]
    return len(counts) > FEW_LEVELS and np.median(counts) <= MAX_COPIES


def _examples(cells: Cells, chosen: np.ndarray) -> list[str]:
    """Some of the `chosen` labels: the same, in whatever order a container lists them."""
    codes = cells.values[~cells.missing]
    return [level_name(cells.labels[code]) for code in codes[chosen[codes]][:N_EXAMPLES]]


def _mostly(test: Callable[[str], object], texts: Sequence[str]) -> bool:
    return sum(bool(test(text)) for text in texts) > len(texts) / 2


def _is_sentence(text: str) -> bool:
    return len(text.split()) >= MIN_WORDS
