"""``plugboost compare``."""

import inspect
import sys
from argparse import Namespace
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from sklearn.linear_model import QuantileRegressor
from sklearn.metrics import make_scorer
from sklearn.model_selection import GridSearchCV, ShuffleSplit, TimeSeriesSplit

import plugboost as pb
from plugboost.cli import bakery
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
    rivals: Any = _rivals(args.against)
    if args.file is None and not (args.against or args.loss):
        rivals = {name: name for name in rivals} | {"linear quantile": _linear_rival()}
    data = _example(args) if args.file is None else args.file.read_bytes()
    setup = read_setup(args.file or Path("bakery"), data, args)
    result = pb.compare(
        setup.model,
        setup.X,
        setup.y,
        against=rivals,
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
    """Simulated data as CSV. Its settings go into `args`, wherever the user gave none."""
    tell(f"No file given: {bakery.DAYS:,} days of simulated demand for bread.")
    args.target = ["demand"]
    if args.loss is None:
        args.loss = f"{bakery.__file__}:cost"
        tell("The loss is this formula, and nothing else:")
        print(f"\n{inspect.getsource(bakery.cost)}", file=sys.stderr)
    if not (args.learner or args.auto):
        args.learner = ["tree(max_leaves=8)", "kernel"]
        tell(f"Learners: a mix of {' and '.join(args.learner)}.")
    if args.rounds is None and args.early_stopping is None and not args.auto:
        args.rounds, args.early_stopping = 300, 30
    return "".join(csv_lines(bakery.simulate(args.seed))).encode()


def _linear_rival() -> GridSearchCV:
    """Linear quantile regression, at the level with the least cost on each fold's training rows."""
    scorer = make_scorer(lambda y, pred: bakery.cost(y, pred).mean(), greater_is_better=False)
    levels = {"quantile": [0.7, 0.75, 0.8, 0.85]}
    once = ShuffleSplit(1, train_size=0.3, test_size=0.7, random_state=0)
    return GridSearchCV(QuantileRegressor(alpha=0), levels, scoring=scorer, cv=once)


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
