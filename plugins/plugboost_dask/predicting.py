"""Lazy predictions, by partition."""

from typing import Any

import dask
import dask.array as da
import numpy as np
import pandas as pd
from dask.dataframe.utils import make_meta


def apply(model: Any, method: str, X: Any) -> Any:
    """A Dask array for an array; for a frame, a series or frame with the same index."""
    # As a task of its own, the model travels to each worker once.
    shared = dask.delayed(model, traverse=False)
    if not isinstance(X, da.Array):
        meta = _answer(make_meta(X), model, method)
        return X.map_partitions(_answer, shared, method, meta=meta)
    if X.ndim != 2:
        raise ValueError(f"X must be a table with rows and columns, but its shape is {X.shape}.")
    meta = _answer(np.empty((0, X.shape[1]), X.dtype), model, method)
    outputs = {"k": meta.shape[1]} if meta.ndim == 2 else {}
    return da.blockwise(
        _answer, "ik"[: meta.ndim], X, "ij", shared, None, method, None,
        new_axes=outputs, concatenate=True, meta=meta,
    )  # fmt: skip


def _answer(X: Any, model: Any, method: str) -> Any:
    answer = getattr(model, method)(X)
    if not isinstance(X, pd.DataFrame):
        return answer
    if answer.ndim == 1:
        return pd.Series(answer, X.index, name="prediction")
    is_by_class = method in ("predict_proba", "predict_set")
    return pd.DataFrame(answer, X.index, model.classes_ if is_by_class else None)
