"""The client's side of a fit: place the rows, start the workers, and take the model."""

import uuid
from typing import Any

import cloudpickle
from distributed import Client, get_client
from distributed.comm import get_address_host

from plugboost_dask import partitions, refusals, worker
from plugboost_dask.partitions import Piece
from plugboost_dask.tasks import GRACE_SECONDS, Tasks


def fit(model: Any, X: Any, y: Any, eval_set: Any, sample_weight: Any) -> None:
    refusals.check(model)
    eval_sets = _as_list(eval_set)
    try:
        client = get_client()
    except ValueError:
        raise ValueError(
            "X is a Dask collection, so the fit needs a running distributed.Client. Start one, "
            "or pass X.compute() to fit on this machine."
        ) from None
    if not (workers := sorted(client.nthreads())):
        raise ValueError("The cluster has no workers; call client.wait_for_workers(n) first.")
    tables = [partitions.without_idle(partitions.place(client, (X, y, sample_weight), workers))]
    for table in eval_sets:
        dealt = partitions.place(client, table, list(tables[0]))
        tables.append(partitions.for_everyone(client, dealt))
    _run(client, model, tables)


def _as_list(eval_set: Any) -> list[Any]:
    if eval_set is None:
        return []
    nested = isinstance(eval_set, list | tuple) and all(isinstance(p, tuple) for p in eval_set)
    tables = list(eval_set) if nested else [eval_set]
    if not all(isinstance(table, list | tuple) and len(table) in (2, 3) for table in tables):
        raise TypeError("eval_set must be (X, y), (X, y, sample_weight), or a list of those.")
    return tables


def _run(client: Client, model: Any, tables: list[dict[str, list[Piece]]]) -> None:
    name, team = f"plugboost-{uuid.uuid4().hex}", list(tables[0])
    hosts, pickled, tasks = list(map(_host, team)), cloudpickle.dumps(model), Tasks(client)
    try:
        opened = client.run(worker.open_tracker, name, hosts[0], len(team), workers=team[:1])
        for rank, address in enumerate(team):
            pieces = [[piece.future for piece in table[address]] for table in tables]
            future = client.submit(
                worker.fit_rows, name, pickled, opened[team[0]], hosts, rank, pieces,
                key=f"{name}-{rank}", workers=[address], retries=0,
            )  # fmt: skip
            tasks.add(address, future, [piece.number for piece in tables[0][address]])
        tasks.watch()
        vars(model).update(tasks.result())
    except KeyboardInterrupt:
        tasks.tell(team, worker.stop, name)
        tasks.wait(GRACE_SECONDS)
        vars(model).update(tasks.result())
        raise
    except Exception:
        tasks.tell(team, worker.stop, name)
        raise
    finally:
        tasks.tell(team[:1], worker.close_tracker, name)
        tasks.cancel()


def _host(address: str) -> str:
    return "127.0.0.1" if address.startswith("inproc:") else get_address_host(address)
