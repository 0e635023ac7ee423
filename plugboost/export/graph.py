"""A builder of ONNX graphs, in which values are named by strings and arrays are constants."""

import itertools
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from plugboost.base.checks import require

OPSETS = {"": 20, "ai.onnx.ml": 5}
IR_VERSION = 10
MAX_BYTES = 2**31 - 2**24  # Protocol buffers end at 2 GiB.


class Graph:
    """What `Step.to_onnx` adds its operators to. It uses opset 20, and 5 of ``ai.onnx.ml``."""

    def __init__(self, reserved: Iterable[str] = ()) -> None:
        self._onnx = require("onnx", "onnx")
        self._model = self._onnx.helper.make_model(
            self._onnx.helper.make_graph([], "plugboost", [], []),
            ir_version=IR_VERSION,
            opset_imports=[self._onnx.helper.make_opsetid(*pair) for pair in OPSETS.items()],
            producer_name="plugboost",
        )
        self._graph, self._reserved = self._model.graph, {"", *reserved}
        self._numbers, self._n_bytes = itertools.count(), 0

    def op(self, kind: str, *inputs: Any, domain: str = "", **attributes: Any) -> str:
        """Add an operator and name its output. An input that is not a name becomes a constant."""
        return self.ops(kind, 1, *inputs, domain=domain, **attributes)[0]

    def ops(
        self, kind: str, n_outputs: int, *inputs: Any, domain: str = "", **attributes: Any
    ) -> list[str]:
        """`op` for an operator with several outputs."""
        names = [each if isinstance(each, str) else self.constant(each) for each in inputs]
        outputs = [self._name(f"{kind}_{next(self._numbers)}") for _ in range(n_outputs)]
        for key, value in attributes.items():
            if isinstance(value, np.ndarray):
                attributes[key] = self._onnx.numpy_helper.from_array(value)
        node = self._onnx.helper.make_node(kind, names, outputs, domain=domain, **attributes)
        self._add(self._graph.node, node)
        return outputs

    def constant(self, value: Any) -> str:
        """Name an array. Python's floats become float64, and its integers int64."""
        name = self._name(f"constant_{next(self._numbers)}")
        self._add(
            self._graph.initializer, self._onnx.numpy_helper.from_array(np.asarray(value), name)
        )
        return name

    def cast(self, value: str, dtype: DTypeLike) -> str:
        return self.op("Cast", value, to=self._type(dtype))

    def columns(self, X: str, positions: Any) -> str:
        """``X[:, positions]``."""
        return self.op("Gather", X, np.asarray(positions, np.int64), axis=1)

    def sigmoid(self, X: str) -> str:
        """The logistic function. ONNX Runtime's own is exact only to float32."""
        return self.op("Reciprocal", self.op("Add", self.op("Exp", self.op("Neg", X)), 1.0))

    def zeros(self, X: str) -> str:
        """A column of zeros, as long as `X`."""
        shape = self.op("Concat", self.op("Shape", X, end=1), [1], axis=0)
        return self.op("ConstantOfShape", shape, value=np.zeros(1))

    def lookup(self, X: str, column: int, table: np.ndarray) -> str:
        """Each row's line of a matrix, by its category code in one column.

        The table's last line is for a missing value, and the one before serves all higher codes.
        """
        codes, last = self.columns(X, column), len(table) - 1.0
        lines = self.op("Where", self.op("IsNaN", codes), last, self.op("Min", codes, last - 1))
        return self.op("Gather", table, self.cast(lines, np.int64), axis=0)

    def input(self, name: str, dtype: DTypeLike, width: int) -> str:
        name = name or self._name("column")
        self._graph.input.append(self._describe(name, dtype, [width]))
        return name

    def output(self, name: str, value: str, dtype: DTypeLike, shape: Sequence[int]) -> None:
        """Give out a value, whose `shape` is after the rows. A name in use gets an underscore."""
        name = self._name(name)
        self._graph.node.append(self._onnx.helper.make_node("Identity", [value], [name]))
        self._graph.output.append(self._describe(name, dtype, shape))

    def finish(self) -> Any:
        return self._model

    def _add(self, collection: Any, item: Any) -> None:
        self._n_bytes += item.ByteSize()
        if self._n_bytes > MAX_BYTES:
            raise ValueError("The model is too large for ONNX, whose files end at 2 GiB.")
        collection.append(item)

    def _name(self, name: str) -> str:
        while name in self._reserved:
            name += "_"
        return name

    def _type(self, dtype: DTypeLike) -> int:
        return self._onnx.helper.np_dtype_to_tensor_dtype(np.dtype(dtype))

    def _describe(self, name: str, dtype: DTypeLike, shape: Sequence[int]) -> Any:
        return self._onnx.helper.make_tensor_value_info(name, self._type(dtype), ["rows", *shape])
