"""The client's side of a fit: place the rows, start the workers, and take the model."""

import copy
from contextlib import closing
from typing import Any

import dask
from distributed import futures_of, get_client
from sklearn.base import clone

from plugboost_dask import partitions
from plugboost_dask.errors import WorkerLost
from plugboost_dask.partitions import Piece
from plugboost_dask.tasks import Tasks
from plugboost_dask.watch import Watch

# After Ctrl-C, how long the workers get to end their round and hand in the model.
GRACE_SECONDS = 10


def fit(model: Any, X: Any, y: Any, eval_set: Any, sample_weight: Any) -> None:
    model.check_cluster()
    try:
        client = get_client()
    except ValueError:
        raise ValueError(
            "X is a Dask collection, so the fit needs a running distributed.Client. Start one, "
            "or pass X.compute() to fit on this machine."
        ) from None
    with closing(Watch(client)) as watch:
        tasks = Tasks(watch)
        try:
            tasks.start(model, _place(watch, (X, y, sample_weight), eval_set or []), _order(y))
            vars(model).update(tasks.finish())
        except KeyboardInterrupt:
            vars(model).update(tasks.stop(GRACE_SECONDS))
            raise
        except WorkerLost as error:
            fitted = tasks.stop(max(watch.timeout, GRACE_SECONDS), lost=error.workers)
            error.model = _resumable(model, fitted)
            raise
        finally:
            tasks.close()


def _order(y: Any) -> Any:
    """The type of an ordered categorical with known levels, which `y` loses on its way."""
    kind = getattr(y, "dtype", None)
    is_known = getattr(getattr(y, "cat", None), "known", True)
    return kind if getattr(kind, "ordered", False) and is_known else None


def _place(watch: Watch, table: Any, eval_sets: list[Any]) -> list[dict[str, list[Piece]]]:
    """For the training table and then each eval_set, the pieces of each worker that takes part."""
    # A worker that is still computing these rows is not too busy to fit them.
    parts = [part for each in (table, *eval_sets) for part in each]
    watch.await_tasks(futures_of([part for part in parts if dask.is_dask_collection(part)]))
    tables = [partitions.without_idle(partitions.place(watch, table, watch.free_workers()))]
    for each in eval_sets:
        dealt = partitions.place(watch, each, list(tables[0]))
        tables.append(partitions.for_everyone(watch, dealt))
    return tables


def _resumable(model: Any, fitted: dict[str, Any]) -> Any:
    """A copy of the estimator whose next fit goes on from where this one stopped."""
    resumable = copy.deepcopy(model) if getattr(model, "warm_start", False) else clone(model)
    vars(resumable).update(fitted)
    if "warm_start" in resumable.get_params(deep=False):
        resumable.set_params(warm_start=True)
    return resumable
