"""What the default CV estimators cost to fit and to ship.

    python benchmarks/lightness.py sets --data FOLDER [FOLDER ...]   # beside CatBoost's defaults
    python benchmarks/lightness.py growth     # ten times the rows, columns, classes or levels

A folder holds one Parquet file a set, with the column ``target``, and an ``index.json`` that gives
each set's task. With ``--resume FILE``, what that file has is not measured again.
"""

import argparse
import json
import multiprocessing
import resource
import tempfile
import time
import timeit
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.stats import gmean
from sklearn.metrics import log_loss, mean_squared_error

import plugboost as pb

Figures = dict[str, float]
TASKS = ("regression", "binary", "multiclass", "count")
THREADED_ROWS = 1000
EXPLAINED_ROWS, CHECKED_ROWS, REFERENCE_ROWS = 256, 8, 5000
USUAL = {"rows": 3000, "columns": 20, "classes": 3, "levels": 100}
GROWTH_ROUNDS = 60


def seconds(work: Callable[[], Any], repeats: int = 1) -> float:
    return min(timeit.repeat(work, number=1, repeat=repeats))


def file_bytes(save: Callable[[str], Any]) -> int:
    with tempfile.TemporaryDirectory() as folder:
        save(path := f"{folder}/model")
        return Path(path).stat().st_size


def read(path: Path, max_rows: int | None) -> tuple[pd.DataFrame, pd.Series, np.ndarray]:
    """Shuffled rows, and which are for training. Text is categories without missing values."""
    table = pd.read_parquet(path).drop(columns="fold", errors="ignore")
    table = table.sample(frac=1, random_state=0)[:max_rows].reset_index(drop=True)
    X, y = table.drop(columns="target"), table["target"]
    for name in X.select_dtypes(exclude=["number", "bool", "datetime", "datetimetz"]):
        X[name] = X[name].astype(object).fillna("missing").astype(str).astype("category")
    for name in X.select_dtypes(["datetime", "datetimetz"]):
        X[name] = X[name].astype("int64")
    # Each class's first row trains, so that every label can be scored.
    is_first = ~y.duplicated().to_numpy() & (y.nunique() < 100)
    return X, y, (np.arange(len(y)) % 3 > 0) | is_first


def costs(model: Any, predict: Any, save: Any, X: pd.DataFrame, y: Any, train: Any) -> Figures:
    """Those of a fitted model. Each side predicts once before it is timed."""
    answer, row = predict(X[~train]), X[:1]
    if answer.ndim == 2:
        loss = log_loss(y[~train], answer, labels=model.classes_)
    else:
        loss = mean_squared_error(y[~train], answer)
    times = {"all": seconds(partial(predict, X), 3), "one": seconds(partial(predict, row), 30)}
    return times | {"file": file_bytes(save), "loss": float(loss)}


def theirs(X: pd.DataFrame, y: pd.Series, train: np.ndarray, classify: bool) -> Figures:
    import catboost

    kind = catboost.CatBoostClassifier if classify else catboost.CatBoostRegressor
    categories = list(X.select_dtypes("category"))
    model = kind(thread_count=2, verbose=False, allow_writing_files=False, cat_features=categories)
    fit = seconds(partial(model.fit, X[train], y[train]))
    predict = partial(model.predict_proba if classify else model.predict, thread_count=2)
    return {"fit": fit} | costs(model, predict, model.save_model, X, y, train)


def ours(X: pd.DataFrame, y: pd.Series, train: np.ndarray, classify: bool) -> Figures:
    kind = pb.BoostingClassifierCV if classify else pb.BoostingRegressorCV
    model, known = kind(random_state=0, n_jobs=2), X[train]
    found = {"fit": seconds(partial(model.fit, known, y[train]))}
    if len(known) >= THREADED_ROWS:
        alone = seconds(partial(kind(random_state=0, n_jobs=1).fit, known, y[train]))
        found["threads"] = alone / found["fit"]
    predict = model.predict_proba if classify else model.predict
    found |= costs(model, predict, model.save, X, y, train)
    some, rows = X[~train][:CHECKED_ROWS], X[:EXPLAINED_ROWS]
    background = known.iloc[np.arange(REFERENCE_ROWS) % len(known)]
    exact = model.explain(some, background=background).values
    error = np.abs(model.explain(some).values - exact).mean() / (np.abs(exact).mean() or 1)
    return found | {"explain": seconds(partial(model.explain, rows)) / len(rows), "error": error}


def warm_up(explain: bool = True) -> None:
    """Load the compiled code, or most of it."""
    for n_rows, n_classes in [(4000, 3), (4000, 2), (4000, 0), (400, 0)] if explain else [(400, 0)]:
        X, y = made_up(n_rows, 6, n_classes, 100)
        kind = pb.BoostingClassifierCV if n_classes else pb.BoostingRegressorCV
        model = kind(early_stopping_rounds=8, learning_rate=0.5, cv=2).fit(X, y)
        model.predict(X)
        if explain:  # This imports shap, whose memory is not the fit's.
            model.explain(X[:2])


def sets(arguments: argparse.Namespace) -> None:
    store = arguments.resume
    done = json.loads(store.read_text()) if store and store.exists() else {}
    rows = []
    for folder in arguments.data:
        for name, about in json.loads((folder / "index.json").read_text()).items():
            if about["task"] not in TASKS or name not in (arguments.only or [name]):
                continue
            own = done.setdefault(f"{folder.name}/{name}, rows {arguments.rows}", {})
            given = *read(folder / f"{name}.parquet", arguments.rows), about["task"] in TASKS[1:3]
            for side in theirs, ours:
                if side.__name__ not in own:
                    own[side.__name__] = side(*given)
                    if store:
                        store.write_text(json.dumps(done))
            row = {key: x / own["theirs"].get(key, 1) for key, x in own["ours"].items()}
            rows.append(row | {"explain": 1e3 * row["explain"], "error": 100 * row["error"]})
            print(name, *(f"{key} {x:.3g}" for key, x in rows[-1].items()), sep=", ", flush=True)
    labels = {
        "fit": "fit time over CatBoost's",
        "threads": f"speed of two threads over one, from {THREADED_ROWS:,} rows",
        "all": "prediction time over CatBoost's, all rows",
        "one": "the same, one row",
        "file": "model file over CatBoost's",
        "loss": "test loss over CatBoost's",
        "explain": "`explain`, ms a row",
        "error": "its error, %",
    }
    print(f"\n| {len(rows)} sets | geometric mean | lowest | highest |\n|---|---|---|---|")
    for key, label in labels.items():
        if found := [row[key] for row in rows if row.get(key, 0) > 1e-9]:  # Some are exact.
            print(f"| {label} | {gmean(found):.3g} | {min(found):.2g} | {max(found):.3g} |")


def made_up(rows: int, columns: int, classes: int, levels: int) -> tuple[pd.DataFrame, np.ndarray]:
    """Numbers and, unless it has no levels, one category. No classes means regression."""
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(rows, columns))).add_prefix("x")
    y = (X["x0"] + np.sin(2 * X["x1"]) + X["x2"] * X["x3"] / 2).to_numpy()
    if levels:
        codes = rng.integers(levels, size=rows)
        X, y = X.assign(level=pd.Categorical(codes)), y + rng.normal(size=levels)[codes] / 2
    return X, pd.qcut(y + rng.normal(size=rows) / 4, classes, labels=False) if classes else y


def _one_size(size: dict[str, int], params: dict[str, Any]) -> list[float]:
    """In a process of its own: CPU seconds, peak MB, milliseconds to predict, and the file's kB."""
    warnings.simplefilter("ignore")
    warm_up(explain=False)
    X, y = made_up(**size)
    kind = pb.BoostingClassifierCV if size["classes"] else pb.BoostingRegressorCV
    model, began = kind(random_state=0, n_jobs=1, **params), time.process_time()
    model.fit(X, y)
    fit, peak = time.process_time() - began, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    work = partial(model.predict, X)
    predict = min(timeit.repeat(work, timer=time.process_time, number=1, repeat=2))
    return [fit, peak / 1e3, 1e3 * predict, file_bytes(model.save) / 1e3]


def growth(_: argparse.Namespace) -> None:
    fixed = {"n_estimators": GROWTH_ROUNDS, "early_stopping_rounds": None}
    cases = {", ".join(f"{n:,} {name}" for name, n in USUAL.items()): (USUAL, fixed)}
    cases |= {f"{10 * n:,} {name}": (USUAL | {name: 10 * n}, fixed) for name, n in USUAL.items()}
    for rows, columns in (100, 10_000), (1000, 1000):
        size = {"rows": rows, "columns": columns, "classes": 0, "levels": 0}
        cases[f"{rows:,} rows of {columns:,} numbers, to the end"] = size, {}
    print(
        "| table | fit (s) | peak memory (MB) | predict (ms) | file (kB) |\n|---|---|---|---|---|"
    )
    for label, case in cases.items():
        with multiprocessing.get_context("spawn").Pool(1) as pool:
            fit, *rest = pool.apply(_one_size, case)
        print(f"| {label} | {fit:.1f} |", *(f"{x:,.0f} |" for x in rest), flush=True)


if __name__ == "__main__":
    jobs = {job.__name__: job for job in (sets, growth)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("job", choices=jobs)
    parser.add_argument("--data", type=Path, nargs="+", default=[], help="folders of sets")
    parser.add_argument("--only", nargs="+", help="names of the sets to measure")
    parser.add_argument("--rows", type=int, help="the most rows of a set, of which 2/3 train")
    parser.add_argument("--resume", type=Path, help="a JSON file that keeps what is measured")
    arguments = parser.parse_args()
    if arguments.job == "sets" and not arguments.data:
        parser.error("sets needs --data")
    warnings.simplefilter("ignore")
    warm_up()
    jobs[arguments.job](arguments)
