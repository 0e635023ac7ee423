"""Refusing a bad parameter, in words that name the fix."""

import difflib
import importlib
import numbers
import reprlib
import sys
from collections.abc import Iterable
from types import ModuleType
from typing import Any

import numpy as np

from plugboost.base.lightgbm_names import LIGHTGBM_NAMES, translation

MAX_LEAVES = 131_072  # LightGBM's limit, so that a tree of any size has a rival.


def check_names(
    given: Iterable[object], known: Iterable[object], what: str, note: str = ""
) -> None:
    """Refuse the first of `given` that is not `known`, and offer the nearest ones."""
    known = list(known)
    for name in given:
        if name not in known:
            options = [str(option) for option in known]
            near = difflib.get_close_matches(str(name), options)
            hint = f"Did you mean {' or '.join(map(repr, near))}?"
            raise ValueError(
                f"Unknown {what}: {name!r}. {hint if near else _listing(options)}{note}"
            )


def check_keywords(given: Iterable[str], known: Iterable[str], what: str, note: str = "") -> None:
    """As `check_names`, but one of LightGBM's keywords gets its translation instead of a guess."""
    known = list(known)
    for name in given:
        if name not in known and name in LIGHTGBM_NAMES:
            more = note or f" {_listing(known)}"
            raise ValueError(f"Unknown {what}: {name!r}. {translation(name)}{more}")
        check_names([name], known, what, note)


def _listing(options: list[str]) -> str:
    return f"Known: {', '.join(options[:30]) or 'none'}{', ...' if options[30:] else '.'}"


def check_number(
    name: str,
    value: object,
    low: float,
    high: float = float("inf"),
    *,
    integer: bool = False,
    above: bool = False,
) -> None:
    """Refuse a parameter outside ``[low, high]``, or outside ``(low, high]`` with `above`."""

    def problem() -> str:
        limits = f"{'above' if above else 'at least'} {low:,}"
        limits += f" and at most {high:,}" if high < float("inf") else ""
        return f"{name} must be {'an integer' if integer else 'a number'} {limits}, not {value!r}."

    # An abstract class is slow to ask, so the usual one comes first.
    kind = (int, numbers.Integral) if integer else (float, numbers.Real)
    if isinstance(value, bool) or not isinstance(value, kind):
        raise TypeError(problem())
    number: Any = value.item() if isinstance(value, np.generic) else value
    if not low <= number <= min(high, sys.float_info.max) or (above and number == low):
        raise ValueError(problem())


def as_floats(answer: object, what: str) -> np.ndarray:
    """A component's answer as float64. Text, None and complex numbers are not converted."""
    if type(answer) is np.ndarray and answer.dtype == np.float64:
        return answer
    try:
        array = np.asarray(answer)
        if array.dtype.kind == "O":  # As pandas gives for arithmetic on a column of mixed types.
            array = np.array(array.tolist())
    except ValueError:  # Its rows differ in length.
        array = np.asarray(None)
    if array.dtype.kind not in "fiub":
        raise TypeError(f"{what} must be real numbers, not {reprlib.repr(answer)}.")
    return array.astype(np.float64, copy=False)


def require(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or say how to install it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise ImportError(
            f"This needs {module} ({error}). In a clone of plugboost, run: "
            f'pip install ".[{extra}]" (the extra plugboost[{extra}])'
        ) from error


def check_tree_size(tree: Any) -> None:
    """Check the attributes that all libraries' trees share. None is no limit on leaves or depth.

    They are ``max_leaves``, ``max_depth``, ``min_samples_leaf``, ``max_bins`` and ``l2``.
    """
    if tree.max_leaves is not None:
        check_number("max_leaves", tree.max_leaves, 2, MAX_LEAVES, integer=True)
    if tree.max_depth is not None:
        check_number("max_depth", tree.max_depth, 1, integer=True)
    check_number("min_samples_leaf", tree.min_samples_leaf, 0, 10**9, integer=True)
    check_number("max_bins", tree.max_bins, 2, 2**20, integer=True)
    check_number("l2", tree.l2, 0)
