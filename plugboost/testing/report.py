"""How a check says what passed, and explains what did not."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from plugboost import registry


class CheckFailure(AssertionError, ValueError):
    """A component breaks its contract."""


class Report:
    """One component, and the claims about it that have held so far."""

    def __init__(self, kind: str, spec: Any) -> None:
        spec = spec() if isinstance(spec, type) else spec
        self.component = registry.resolve(kind, spec)
        self.who = f"The {kind} {registry.label(kind, spec)}"
        self.passed: list[str] = []

    @contextmanager
    def claim(self, text: str) -> Iterator[None]:
        """Any error in the block disproves the claim."""
        try:
            with np.errstate(all="ignore"):
                yield
        except Exception as error:
            kind = "" if isinstance(error, ValueError) else f"{type(error).__name__}: "
            raise CheckFailure(f'{self.who} fails the check "{text}". {kind}{error}') from error
        self.passed.append(text)


def expect(holds: Any, problem: str) -> None:
    if not holds:
        raise CheckFailure(problem)


def expect_close(
    what: str,
    found: Any,
    expected: Any,
    tolerance: float = 1e-6,
    place: Callable[[int], str] = "row {}".format,
) -> None:
    """Name the worst row if two arrays differ by more than `tolerance` of their size."""
    found, expected = np.asarray(found, dtype=float), np.asarray(expected, dtype=float)
    expect(
        found.shape == expected.shape,
        f"{what}: expected shape {expected.shape}, found {found.shape}.",
    )
    size = np.abs(np.nan_to_num(expected, posinf=0, neginf=0))
    same = (found == expected) | (np.isnan(found) & np.isnan(expected))
    excess = np.where(same, 0, np.abs(found - expected) - tolerance * (size + size.mean()))
    if not (excess <= 0).all():
        at = np.unravel_index(np.argmax(excess), excess.shape)
        where = f" at {place(int(at[0]))}" if at else ""
        where += f", column {at[1]}" if found.ndim == 2 and found.shape[1] > 1 else ""
        raise CheckFailure(f"{what}{where}: expected {expected[at]:.8g}, found {found[at]:.8g}.")


def expect_finite(
    what: str, found: np.ndarray, place: Callable[[int], str] = "row {}".format
) -> None:
    if not np.isfinite(found).all():
        at = tuple(np.argwhere(~np.isfinite(found))[0])
        raise CheckFailure(
            f"{what} at {place(at[0])}: expected a finite number, found {found[at]}."
        )


def expect_learning(model: Any, advice: str = "") -> None:
    first, *_, last = model.history_["train_loss"]
    expect(
        last < first,
        f"Training loss: expected below the start's {first:.6g}, found {last:.6g}.{advice}",
    )


@contextmanager
def unchanged(**arrays: np.ndarray) -> Iterator[None]:
    """The block must not write to these arrays."""
    before = {name: array.copy() for name, array in arrays.items()}
    yield
    for name, array in arrays.items():
        expect_close(f"It wrote to `{name}`", array, before[name], 0)
