"""Fit and prediction time against LightGBM, XGBoost and scikit-learn, as ratios in one run.

python benchmarks/speed.py [--data FOLDER] [--only TEXT ...] [--repeats 5] [--chart FILE]
"""

import argparse
import time
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from speed_rows import Row, fit_rows, peers, real, squared, synthetic

import plugboost as pb

PAUSE = 0.03  # OpenMP's threads spin for a while after their work, which would slow the next fit.


@dataclass
class Result:
    name: str
    target: float
    seconds: dict[str, float]
    losses: dict[str, float]

    @property
    def ratio(self) -> float:
        others = [seconds for name, seconds in self.seconds.items() if name != "plugboost"]
        return min(others) / self.seconds["plugboost"]

    def __str__(self) -> str:
        cells = dict.fromkeys(("plugboost", "lightgbm", "xgboost", "sklearn"), "")
        for name, seconds in self.seconds.items():
            digits = 0 if seconds > 0.01 else 1 if seconds > 0.001 else 3
            cells[name] = f"{seconds * 1000:,.{digits}f}"
            cells[name] += f" ({self.losses[name]:.4g})" if name in self.losses else ""
        return (
            f"| {self.name} | {' | '.join(cells.values())} | {self.ratio:.2f} | {self.target:.2g} |"
        )


def race(calls: dict[str, Callable[[], Any]], repeats: int, loops: int = 1) -> dict[str, float]:
    """Each call's median seconds, the contenders taking turns."""
    times: dict[str, list[float]] = {name: [] for name in calls}
    for _ in range(repeats):
        for name, call in calls.items():
            time.sleep(PAUSE)
            began = time.perf_counter()
            for _ in range(loops):
                call()
            times[name].append((time.perf_counter() - began) / loops)
    return {name: float(np.median(own)) for name, own in times.items()}


def split(X: Any, y: np.ndarray) -> tuple[Any, ...]:
    n = len(y) * 4 // 5
    return X[:n], y[:n], X[n:], y[n:]


def time_fit(row: Row, repeats: int) -> Result:
    X, y, X_test, y_test = split(*row.data())
    models = {name: make() for name, make in row.contenders.items()}
    calls = {
        name: partial(model.fit, X, y, **row.fit_params.get(name, lambda _: {})(y))
        for name, model in models.items()
    }
    row.contenders["plugboost"](n_estimators=2).fit(X[:2000], y[:2000])  # loads the kernels
    seconds = race(calls, repeats)
    losses = {name: row.loss(model, X_test, y_test) for name, model in models.items()}
    return Result(row.name, row.target, seconds, losses)


def time_monitoring(repeats: int) -> None:
    """What an `eval_set` of a fifth as many rows adds to a fit."""
    for kind, model in ("number", pb.BoostingRegressor()), ("class", pb.BoostingClassifier()):
        X, y = synthetic(10**5, 28, kind)
        plain = partial(model.fit, X[:100_000], y[:100_000])
        calls = {"plugboost": partial(plain, (X[-20_000:], y[-20_000:])), "without": plain}
        seconds = race(calls, 2 * repeats + 1)
        added = seconds["plugboost"] / seconds["without"] - 1
        print(f"eval_set, {type(model).__name__}: {added:+.0%}")


def time_prediction(folder: Path | None, repeats: int) -> Iterator[Result]:
    X, y = synthetic(40_000, 28, "number")
    tables = {"array": (X, y), "frame": (pd.DataFrame(X).add_prefix("x"), y)}
    if folder:
        frame, delay = real(folder / "flights.parquet")
        tables["flights frame"] = frame[:50_000], delay[:50_000]
    for kind, (X, y) in tables.items():
        models = {name: make().fit(X, y) for name, make in peers(False).items()}
        losses = {name: squared(model, X, y) for name, model in models.items()}
        for name, rows, target, loops in ("50k rows", X, 5, 3), ("one row", X[:1], 3, 100):
            calls = {name: partial(model.predict, rows) for name, model in models.items()}
            seconds = race(calls, repeats, loops)
            yield Result(f"predict {name}, {kind}", target, seconds, losses if loops < 100 else {})


def chart(results: list[Result], path: Path) -> None:
    import matplotlib.pyplot as plt

    figure, ax = plt.subplots(figsize=(7.5, 0.27 * len(results) + 1), layout="constrained")
    ratios = [result.ratio for result in results]
    bars = ax.barh([r.name for r in results], np.subtract(ratios, 1), left=1, color="#2b6cb0")
    ax.bar_label(bars, [f"{ratio:.{1 + (ratio < 1)}f}x" for ratio in ratios], padding=3, fontsize=8)
    ax.axvline(1, color="black", linewidth=0.8)
    ticks = [tick for tick in (1, 2, 3, 5, 10, 20, 50) if tick < 1.5 * max(ratios)]
    ax.set(
        xscale="log", xlabel="times as fast as the fastest peer", ylim=(len(results) - 0.4, -0.6)
    )
    ax.set_xlim(min(*ratios, 1) / 1.4, max(ratios) * 1.3)
    ax.set_xticks(ticks, [f"{tick}x" for tick in ticks])
    ax.minorticks_off()
    ax.spines[["top", "right"]].set_visible(False)
    figure.savefig(path, dpi=110)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, help="folder with the real sets' Parquet files")
    parser.add_argument(
        "--only", nargs="+", default=[""], help="rows whose names hold any of these"
    )
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("--chart", type=Path)
    args = parser.parse_args()
    warnings.simplefilter("ignore")

    def wanted(name: str) -> bool:
        return any(text in name for text in args.only)

    def measure() -> Iterator[Result]:
        yield from (time_fit(row, args.repeats) for row in fit_rows(args.data) if wanted(row.name))
        if wanted("predict"):
            yield from time_prediction(args.data, args.repeats)

    print("| ms (loss) | plugboost | LightGBM | XGBoost | scikit-learn | ratio | target |")
    print("|---" * 7 + "|")
    results = []
    for result in measure():
        print(result, flush=True)
        results.append(result)
    if wanted("eval_set"):
        time_monitoring(args.repeats)
    if args.chart:
        chart(results, args.chart)


if __name__ == "__main__":
    main()
