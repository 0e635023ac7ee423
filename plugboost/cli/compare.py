"""``plugboost compare``."""

import sys
from argparse import Namespace
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from sklearn.datasets import load_diabetes
from sklearn.model_selection import TimeSeriesSplit

import plugboost as pb
from plugboost.cli.code import component
from plugboost.cli.output import check_destination, csv_lines, tell
from plugboost.cli.setup import read_setup


def run(args: Namespace) -> int:
    check_destination(args.html, args.file)
    if args.html:  # Better to hear of a missing extra now than after the fits.
        pb.require("matplotlib", "plot")
    if args.file is None and args.target:
        raise ValueError("--target needs a file to take the column from.")
    if args.file is not None and not args.target:
        raise ValueError(f"Name the column of {args.file} to predict, with --target COL.")
    data = _example(args) if args.file is None else args.file.read_bytes()
    setup = read_setup(args.file or Path("diabetes"), data, args)
    result = pb.compare(
        setup.model,
        setup.X,
        setup.y,
        against=_rivals(args.against),
        cv=TimeSeriesSplit(args.cv) if args.time else args.cv,
        sample_weight=setup.weight,
        metrics=setup.model.eval_metric,
        tune=args.tune,
        random_state=args.seed,
        verbose=sys.stderr.isatty(),
    )
    print(result.to_json() if args.json else result)
    if "plugboost" in result.errors:
        raise ValueError(f"The model itself failed: {result.errors['plugboost']}")
    if args.html:
        result.to_html(args.html)
        tell(f"Wrote {args.html}.")
    return 0


def _example(args: Namespace) -> bytes:
    """The bundled data as CSV. Its settings go into `args`, wherever the user gave none."""
    tell("No file given: the diabetes study (Efron and others, 2004) that scikit-learn bundles.")
    args.target = ["progression"]
    if args.loss is None:
        args.loss = "quantile(alpha=0.9)"
        tell(f"Loss: {args.loss}, so guessing too low costs nine times as much as too high.")
    if not (args.learner or args.auto):
        args.learner = ["tree", "linear", "kernel"]
        tell(f"Learners: a mix of {', '.join(args.learner)}.")
    if args.rounds is None and args.early_stopping is None and not args.auto:
        args.rounds, args.early_stopping = 300, 20
    data = load_diabetes(scaled=False)
    columns = dict(zip(data.feature_names, data.data.T.tolist(), strict=True))
    return "".join(csv_lines(columns | {"progression": data.target.tolist()})).encode()


def _rivals(named: list[str]) -> list[Any]:
    if named:
        specs = [part for text in named for part in ([text] if "(" in text else text.split(","))]
        return [component(spec) for spec in specs]
    if find_spec("xgboost") is None:
        tell(
            'XGBoost is left out. To add it, run in a clone of plugboost: pip install ".[xgboost]"'
        )
        return ["lightgbm"]
    return ["lightgbm", "xgboost"]
