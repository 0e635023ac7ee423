"""What runs on the workers."""

import asyncio
import pickle
import traceback
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd
from distributed import Worker, get_worker, secede

from plugboost_dask.links import Links, Stopped
from plugboost_dask.memory import reusing_memory
from plugboost_dask.partitions import join
from plugboost_dask.team import ClusterTeam, peers_of

# By the key of a task, since workers may share a process: its links, and what serves them.
_open: dict[str, tuple[Links, asyncio.Task[None]]] = {}


@dataclass(frozen=True)
class Outcome:
    """How a worker's part in a fit ended.

    Attributes:
        fitted: The attributes that the fit gave the model; none, if it stopped before its loop.
        stopped: Why it ended before its time, if it did.
        warnings: What the fit has to tell the user.
    """

    fitted: dict[str, Any]
    stopped: str | None = None
    warnings: Sequence[str] = ()


async def open_links(
    name: str, key: str, addresses: list[str], rank: int, timeout: float, dask_worker: Worker
) -> None:
    """Get ready for the peers' calls."""
    peers = peers_of(rank, len(addresses))
    links = Links(dask_worker, name, key, addresses, rank, peers, timeout)
    serving = asyncio.create_task(links.serve())
    _open[key] = links, serving
    serving.add_done_callback(lambda _: _open.pop(key))


def fit_rows(key: str, pickled: bytes, n_threads: int, tables: list[list[Any]]) -> Outcome:
    """Fit on this worker's pieces of the training table, and then of each eval_set."""
    links, _ = _open.get(key, (None, None))
    if links is None:
        return Outcome({}, f"{get_worker().address} was restarted, or began too late")
    # Workers wait for each other, so two fits that each held a thread could wait for ever.
    secede()
    links.connect()
    try:
        with reusing_memory():
            model, order = pickle.loads(pickled)
            return _fit(links, model, order, n_threads, tables)
    except Exception as error:
        traceback.clear_frames(error.__traceback__)  # They hold the rows, and Dask keeps errors.
        raise
    finally:
        links.hang_up()


def _fit(links: Links, model: Any, order: Any, n_threads: int, tables: list[list[Any]]) -> Outcome:
    before, stopped = getattr(model, "ensemble_", None), None
    (X, y, weight), *eval_sets = map(join, tables)
    y = y if order is None else pd.Series(y, dtype=order)
    team = ClusterTeam(n_threads, links)
    try:
        with team:
            model.fit_with(team, X, y, eval_sets or None, weight)
    except Stopped as reason:
        stopped = str(reason)
    if getattr(model, "ensemble_", None) is before:
        return Outcome({}, stopped, team.warnings)
    # What the model leaves out of its pickles, such as a line searcher's rows, stays here too.
    state, parameters = model.__getstate__(), model.get_params(deep=False)
    fitted = {name: state.get(name) for name in vars(model) if name not in parameters}
    return Outcome(fitted, stopped, team.warnings)
