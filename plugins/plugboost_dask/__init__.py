"""Training on a Dask cluster: Dask places one long task on each worker, and each runs the loop."""

from typing import Any

import plugboost as pb
from plugboost_dask.errors import WorkerLost

__all__ = ["Dask", "WorkerLost"]


class Dask:
    """The executor for Dask's arrays and frames."""

    @staticmethod
    def claims(X: Any) -> bool:
        return type(X).__module__.startswith("dask.") and hasattr(X, "to_delayed")

    @staticmethod
    def fit(model: Any, X: Any, y: Any, eval_set: Any, sample_weight: Any) -> None:
        pb.require("distributed", "dask")
        from plugboost_dask.fitting import fit

        fit(model, X, y, eval_set, sample_weight)

    @staticmethod
    def apply(model: Any, method: str, X: Any) -> Any:
        from plugboost_dask.predicting import apply

        return apply(model, method, X)


@pb.hookimpl
def plugboost_executors() -> dict[str, type]:
    return {"dask": Dask}
