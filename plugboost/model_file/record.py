"""Checked access to what a file says about one step."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

import numpy as np
from numpy.typing import DTypeLike

from plugboost.model_file.values import PartReference, Reader, Stored

T = TypeVar("T")


@dataclass(frozen=True, eq=False)
class Record:
    """What `Step.to_data` gave, as a file has it. Each method raises ValueError on a mismatch.

    Attributes:
        data: The dict, unchecked.
        levels: For each column that the step will see, its number of category levels, or 0.
        n_outputs: The number of outputs that the step must have.
    """

    data: dict[str, Any]
    _reader: Reader
    levels: np.ndarray = field(default_factory=lambda: np.zeros(0, np.intp))
    n_outputs: int = 0

    @property
    def n_columns(self) -> int:
        """The number of columns that the step will see."""
        return len(self.levels)

    def has(self, name: str) -> bool:
        """Whether there is a value other than None."""
        return self.data.get(name) is not None

    def check(self, condition: Any, problem: str) -> None:
        """Refuse the file unless `condition` holds, for all its elements."""
        if not (condition.all() if isinstance(condition, np.ndarray) else condition):
            raise ValueError(f"{problem}.")

    def warn(self, problem: str) -> None:
        """Have `plugboost.load` warn, once, with the file's name and then `problem`."""
        self._reader.problems.add(problem)

    def get(self, name: str, kind: type[T]) -> T:
        """A value of exactly this type, such as ``str``, ``int``, ``float`` or ``list``."""
        value = self.data.get(name)
        if kind is float and type(value) is int:
            value = float(value)
        self.check(type(value) is kind, f"{name!r} is not of type {kind.__name__}")
        return value  # type: ignore[return-value]

    def list_of(self, name: str, kind: type[T]) -> list[T]:
        """A list of values of exactly this type."""
        items = self.get(name, list)
        self.check({*map(type, items)} <= {kind}, f"{name!r} is not a list of {kind.__name__}")
        return items

    def array(
        self, name: str, dtype: DTypeLike, shape: Sequence[int | None], finite: bool = True
    ) -> np.ndarray:
        """An array of this type and shape, where None is any length; without NaN or infinity."""
        array, dtype = self.get(name, np.ndarray), np.dtype(dtype)
        fits = array.ndim == len(shape) and all(
            wanted in (None, length) for wanted, length in zip(shape, array.shape, strict=True)
        )
        if not fits or array.dtype != dtype:
            raise ValueError(
                f"{name!r} is {array.dtype} of shape {array.shape}, not {dtype} of shape "
                f"{tuple(shape)}."
            )
        if finite and dtype.kind == "f":
            self.check(np.isfinite(array), f"{name!r} holds NaN or infinity")
        return array

    def indices(self, name: str, limit: int, shape: Sequence[int | None] = (None,)) -> np.ndarray:
        """An array of any integer type, whose values are at least 0 and below `limit`."""
        dtype = self.get(name, np.ndarray).dtype
        array = self.array(name, dtype if dtype.kind in "iu" else np.int64, shape)
        self.check((array >= 0) & (array < limit), f"{name!r} points outside 0 to {limit - 1}")
        return array

    def record(self, name: str) -> "Record":
        """A dict inside this one."""
        return replace(self, data=self.get(name, dict))

    def records(self, name: str) -> list["Record"]:
        """A list of dicts inside this one."""
        return [replace(self, data=data) for data in self.list_of(name, dict)]

    def part(self, name: str, build: Callable[["Record"], T]) -> T:
        """A shared value: ``build(its record)``, called once however many steps refer to it."""
        position, reader = self.get(name, PartReference).position, self._reader
        if position not in reader.built:
            made = build(replace(self, data=reader.parts[position]))
            reader.built[position] = made, build, self.levels
        made, builder, levels = reader.built[position]
        # It was checked for one use only.
        same = builder == build and (levels is self.levels or np.array_equal(levels, self.levels))
        self.check(same, f"{name!r} is shared by steps that do not see the same columns")
        return made

    def object(self, name: str) -> Any:
        """A value that was not plain data, and so went through skops."""
        return self.restore(self.get(name, Stored))

    def restore(self, value: Any) -> Any:
        """Any one value of `data`, taken out of the skops archive if it is in there."""
        return self._reader.objects[value.position] if isinstance(value, Stored) else value
