"""Values as JSON beside a run of array bytes. What JSON lacks is an object with the key ``$``."""

import datetime as dt
import decimal
import json
import math
import re
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from plugboost.learners.step import Shared
from plugboost.model_file import objects
from plugboost.model_file.packing import Run

_DTYPE = re.compile(r"\|b1|\|[iu]1|<[iu][248]|<f[248]|<[Mm]8\[\w{1,2}\]")
# Types that are stored as text: the tag, the way there and the way back.
_TEXTUAL: dict[type, tuple[str, Callable[[Any], str], Callable[[str], Any]]] = {
    float: ("float", repr, float),
    bytes: ("bytes", bytes.hex, bytes.fromhex),
    decimal.Decimal: ("decimal", str, decimal.Decimal),
    dt.date: ("date", dt.date.isoformat, dt.date.fromisoformat),
    dt.datetime: ("datetime", dt.datetime.isoformat, dt.datetime.fromisoformat),
}
_PARSERS = {tag: parse for tag, _, parse in _TEXTUAL.values()}


@dataclass(frozen=True)
class PartReference:
    """A reference to data that is stored once."""

    position: int


@dataclass(frozen=True, eq=False)
class Foreign:
    """An object that is not plain data, to be saved through skops, and its name in messages."""

    value: Any
    name: str


@dataclass(frozen=True)
class Stored:
    """A reference to an object that was saved through skops."""

    position: int


class Writer:
    """Collects a manifest's arrays, parts and foreign objects."""

    def __init__(self) -> None:
        # By name and type: the arrays' bytes, each with the entry of the manifest that it is for.
        self._runs: dict[tuple[str, str], list[tuple[bytes, list[Any]]]] = defaultdict(list)
        self._parts: list[Any] = []
        self._foreign: list[Foreign] = []
        self._shared: dict[int, tuple[Any, int]] = {}

    def finish(self, model: dict[str, Any]) -> tuple[bytes, bytes, list[Run]]:
        """The manifest, the array data, and its runs of like arrays."""
        manifest = {"model": self._encode(model), "parts": self._parts}
        if self._foreign:
            archive = objects.dump([(each.name, each.value) for each in self._foreign])
            manifest["objects"] = self._encode(np.frombuffer(archive, np.uint8))
        data, runs = bytearray(), []
        for (_, dtype), arrays in self._runs.items():
            first, width = len(data), np.dtype(dtype).itemsize
            for content, entry in arrays:
                entry.append(len(data))
                data += content
            runs.append((width, (len(data) - first) // width))
        return json.dumps(manifest, separators=(",", ":")).encode(), bytes(data), runs

    def _encode(self, value: Any, name: str = "") -> Any:
        if isinstance(value, np.generic) and value.dtype.kind in "biufUS":
            value = float(value) if value.dtype.kind == "f" else value.item()
        kind = type(value)
        if value is None or kind in (bool, int, str) or (kind is float and math.isfinite(value)):
            return value
        if kind in _TEXTUAL:
            tag, write, _ = _TEXTUAL[kind]
            return {"$": [tag, write(value)]}
        if kind in (list, tuple):
            return [self._encode(item, name) for item in value]
        if kind is dict and all(type(key) is str and key != "$" for key in value):
            return {key: self._encode(item, key) for key, item in value.items()}
        if kind is np.ndarray and _DTYPE.fullmatch(dtype := value.dtype.newbyteorder("<").str):
            # The memory order is kept because matrix products round differently in each.
            order: Any = "F" if value.flags.fnc else "C"
            entry = ["array", dtype, value.shape, order]
            self._runs[name, dtype].append((value.astype(dtype, copy=False).tobytes(order), entry))
            return {"$": entry}
        if kind is Shared:
            if id(value.owner) not in self._shared:  # The owner is kept, so its id is not reused.
                self._parts.append(self._encode(value.data))
                self._shared[id(value.owner)] = value.owner, len(self._parts) - 1
            return {"$": ["part", self._shared[id(value.owner)][1]]}
        self._foreign.append(value if kind is Foreign else Foreign(value, f"a {kind.__name__}"))
        return {"$": ["object", len(self._foreign) - 1]}


class Reader:
    """A manifest with its arrays in place.

    Args:
        trusted: Names of the types that skops may rebuild; None for all.
    """

    def __init__(self, manifest: bytes, data: bytes, trusted: list[str] | None) -> None:
        self._data, self._unclaimed, self._trusted = data, len(data), trusted
        self._manifest = json.loads(manifest, object_hook=self._decode)
        self.model, self.parts = self._manifest["model"], self._manifest["parts"]
        self.built: dict[Any, Any] = {}
        self.problems: set[str] = set()

    @cached_property
    def objects(self) -> list[Any]:
        return objects.load(self._manifest["objects"].tobytes(), self._trusted)

    def _decode(self, node: dict[str, Any]) -> Any:
        if "$" not in node:
            return node
        tag, *details = node["$"]
        if tag == "array":
            return self._array(*details)
        (detail,) = details
        if tag in ("part", "object") and type(detail) is int and detail >= 0:
            return PartReference(detail) if tag == "part" else Stored(detail)
        return _PARSERS[tag](detail)

    def _array(self, dtype: str, shape: list[int], order: Any, start: int) -> np.ndarray:
        numbers = [*shape, start]
        if not _DTYPE.fullmatch(dtype) or len(shape) > 8 or {*map(type, numbers)} != {int}:
            raise ValueError("an array has an unknown type or shape.")
        count = math.prod(shape)
        # No byte serves twice, so a small file cannot grow into a large model.
        self._unclaimed -= count * np.dtype(dtype).itemsize
        if self._unclaimed < 0 or min(numbers) < 0 or max(shape, default=0) >= 2**31:
            raise ValueError(f"an array claims the shape {shape}, more than the file holds.")
        stored = np.frombuffer(self._data, dtype, count, start).reshape(shape, order=order)
        if dtype == "|b1":  # Compiled code takes a boolean byte to be 0 or 1.
            return stored.view(np.uint8).astype(bool)
        return stored.astype(stored.dtype.newbyteorder("="))
