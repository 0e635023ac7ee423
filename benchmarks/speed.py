"""Fit and prediction time against LightGBM, XGBoost and scikit-learn, as ratios in one run.

python benchmarks/speed.py [--data FOLDER ...] [--only TEXT ...] [--keep FILE] [--chart FILE]
"""

import argparse
import json
import time
import warnings
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path
from statistics import geometric_mean, median
from typing import Any

import numpy as np
import pandas as pd
from speed_rows import LARGE, SMALL, Row, fit_rows, peers, real, real_rows, squared, synthetic

PAUSE = 0.02  # OpenMP's threads spin for a while after their work, which would slow the next fit.
CLOSE = 1.2  # A peer that is further behind the fastest peer is not timed again.
ROW_SECONDS = 4  # No further turn starts after a row has taken this long.
EQUAL_LOSS = 1.01
NAMES = {"lightgbm": "LightGBM", "xgboost": "XGBoost", "sklearn": "scikit-learn"}
HEADER = "| | plugboost, ms | fastest peer | its ms | ratio | loss |\n" + "|---" * 6 + "|"


@dataclass
class Result:
    """The contenders are "plugboost", and peers named "library" or "library, mode"."""

    name: str
    group: str
    seconds: dict[str, float]
    losses: dict[str, float]
    equal_loss: bool = False

    @property
    def rival(self) -> str:
        """The fastest peer; if `equal_loss`, of those whose loss is about as low as ours."""
        names = [name for name in self.seconds if name != "plugboost"]
        if self.equal_loss:
            limit = EQUAL_LOSS * self.losses["plugboost"]
            names = [name for name in names if self.losses[name] <= limit] or names
        return min(names, key=self.seconds.__getitem__)

    @property
    def ratio(self) -> float:
        return self.seconds[self.rival] / self.seconds["plugboost"]

    @property
    def loss(self) -> float:
        """Ours over the first peer's, which is LightGBM if it runs; or over the `rival`'s."""
        ours, first, *_ = self.losses.values()
        return ours / (self.losses[self.rival] if self.equal_loss else first)

    def __str__(self) -> str:
        ours, theirs = (_milliseconds(self.seconds[name]) for name in ("plugboost", self.rival))
        library, comma, mode = self.rival.partition(",")
        peer, loss = NAMES[library] + comma + mode, f"{self.loss:.3f}" if self.losses else ""
        return f"| {self.name} | {ours} | {peer} | {theirs} | {self.ratio:.1f} | {loss} |"


def _milliseconds(seconds: float) -> str:
    return f"{seconds * 1000:,.{0 if seconds > 0.01 else 1 if seconds > 0.001 else 3}f}"


def race(
    calls: dict[str, Callable[[], Any]], repeats: int, loops: int = 1, most: float = np.inf
) -> dict[str, float]:
    """Each call's median seconds. They take turns, for as long as they are `CLOSE`."""
    times: dict[str, list[float]] = {name: [] for name in calls}
    racing, deadline = list(calls), time.perf_counter() + most
    for _ in range(repeats):
        for name in racing:
            time.sleep(PAUSE)
            began = time.perf_counter()
            for _ in range(loops):
                calls[name]()
            times[name].append((time.perf_counter() - began) / loops)
        fastest = min((min(times[name]) for name in racing[1:]), default=0.0)
        racing[1:] = [name for name in racing[1:] if min(times[name]) <= CLOSE * fastest]
        if time.perf_counter() > deadline:
            break
    return {name: median(own) for name, own in times.items()}


def time_fit(row: Row, repeats: int, libraries: list[str]) -> Result | None:
    makers = {n: make for n, make in row.contenders.items() if n.split(",")[0] in libraries}
    if len(makers) < 2:
        return None
    X, y = row.data()
    n = len(y) * 4 // 5
    models = {name: make() for name, make in makers.items()}
    calls = {
        name: partial(model.fit, X[:n], y[:n], **row.fit_params.get(name, lambda _: {})(y[:n]))
        for name, model in models.items()
    }
    makers["plugboost"](n_estimators=2).fit(X[:n], y[:n])  # loads the kernels
    seconds = race(calls, repeats, most=ROW_SECONDS)
    result = Result(row.name, row.group, seconds, {}, row.equal_loss)
    for name in models if row.equal_loss else list(models)[:2]:
        result.losses[name] = row.loss(models[name], X[n:][:50_000], y[n:][:50_000])
    return result


def time_prediction(folders: list[Path], repeats: int) -> Iterator[Result]:
    X, y = synthetic(40_000, 28, "number")
    tables = {"array": (X, y), "frame": (pd.DataFrame(X).add_prefix("x"), y)}
    for path in filter(Path.exists, (folder / "flights.parquet" for folder in folders)):
        frame, delay = real(path, classify=False)
        tables["flights frame"] = frame[:50_000], delay[:50_000]
    for kind, (X, y) in tables.items():
        models = {name: make().fit(X, y) for name, make in peers(False).items()}
        losses = {name: squared(model, X, y) for name, model in models.items()}
        for name, rows, loops in ("50k rows", X, 2), ("one row", X[:1], 100):
            calls = {name: partial(model.predict, rows) for name, model in models.items()}
            seconds = race(calls, repeats, loops)
            yield Result(f"predict {name}, {kind}", "other", seconds, losses if loops < 100 else {})


def summarise(results: list[Result]) -> None:
    print("| real sets | number | ratio, geometric mean | lowest | loss, geometric mean |")
    print("|---" * 5 + "|")
    for group in LARGE, SMALL:
        if own := [result for result in results if result.group == group]:
            worst = min(own, key=lambda result: result.ratio)
            ratio, loss = (
                geometric_mean(getattr(r, name) for r in own) for name in ("ratio", "loss")
            )
            lowest = f"{worst.ratio:.2f}, {worst.name.split()[0]}"
            print(f"| {group} | {len(own)} | {ratio:.2f} | {lowest} | {loss:.3f} |")


def chart(results: list[Result], path: Path) -> None:
    """The real sets by their size, and the other rows by name."""
    import matplotlib.pyplot as plt

    figure, (left, right) = plt.subplots(1, 2, figsize=(11, 5.4), layout="constrained")
    sets = [result for result in results if result.group != "other"]
    sizes = [int(result.name.split()[-1].split("×")[0].replace(",", "")) for result in sets]
    left.scatter(sizes, [result.ratio for result in sets], color="#2b6cb0")
    left.axhline(1, color="black", linewidth=0.8)
    left.set(xscale="log", ylim=(0, None), xlabel="rows", title="Fits on real data sets")
    left.set_ylabel("times as fast as the fastest peer")
    others = [result for result in results if result.group == "other"]
    ratios = [result.ratio for result in others]
    bars = right.barh([r.name for r in others], np.subtract(ratios, 1), left=1, color="#2b6cb0")
    right.bar_label(bars, [f"{ratio:.1f}x" for ratio in ratios], padding=3, fontsize=8)
    right.axvline(1, color="black", linewidth=0.8)
    right.set(xscale="log", xlabel="times as fast as the fastest peer", title="Other work")
    right.set(xlim=(min([*ratios, 1]) / 1.4, max([*ratios, 2]) * 1.4), ylim=(len(others), -1))
    ticks = [tick for tick in (1, 2, 3, 5, 10, 20, 50) if tick < right.get_xlim()[1]]
    right.set_xticks(ticks, [f"{tick}x" for tick in ticks])
    right.minorticks_off()
    right.tick_params(axis="y", labelsize=8)
    for ax in left, right:
        ax.spines[["top", "right"]].set_visible(False)
    figure.savefig(path, dpi=100)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, nargs="+", default=[], help="folders of real sets")
    parser.add_argument("--only", nargs="+", default=[""], help="parts of rows' names or groups")
    parser.add_argument("--peers", nargs="+", choices=NAMES, default=list(NAMES))
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("--keep", type=Path, help="a file of results, from which to resume")
    parser.add_argument("--chart", type=Path)
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    kept = json.loads(args.keep.read_text()) if args.keep and args.keep.exists() else []
    results = [Result(**fields) for fields in kept]

    def is_due(name: str, group: str) -> bool:
        is_done = any(result.name == name for result in results)
        return not is_done and any(text in name or text == group for text in args.only)

    def measure() -> Iterator[Result | None]:
        for row in (*real_rows(args.data), *fit_rows()):
            if is_due(row.name, row.group):
                yield time_fit(row, args.repeats, ["plugboost", *args.peers])
        if is_due("predict one row, frame", "other"):
            yield from time_prediction(args.data, args.repeats)

    print(HEADER, *results, sep="\n")
    for result in filter(None, measure()):
        print(result, flush=True)
        results = [*(other for other in results if other.name != result.name), result]
        if args.keep:
            args.keep.write_text(json.dumps(list(map(asdict, results))))
    print()
    summarise(results)
    if args.chart:
        chart(results, args.chart)


if __name__ == "__main__":
    main()
