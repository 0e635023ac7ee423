"""From a file and flags to an estimator and the table that it learns from."""

import ast
import sys
from argparse import Namespace
from collections import Counter
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

import plugboost as pb
from plugboost.cli.code import component
from plugboost.cli.output import tell
from plugboost.cli.sheet import Sheet
from plugboost.cli.values import Text, is_text
from plugboost.toolkit import defines

MOST_NUMBERED_CLASSES = 20
ROLES = ("target", "weight", "offset", "group", "extra", "drop", "time")
ESTIMATORS = {
    "regression": "BoostingRegressor",
    "classification": "BoostingClassifier",
    "ranking": "BoostingRanker",
}


@dataclass(frozen=True, eq=False)
class Problem:
    task: str
    model: Any
    X: pa.Table
    y: np.ndarray
    weight: np.ndarray | None


def read_sheet(args: Namespace) -> Sheet:
    expected = [name for text in args.target for name in (text, *text.split(","))]
    return Sheet.read(args.file, expected, args)


def read_problem(sheet: Sheet, args: Namespace) -> Problem:
    """Type the columns, give them their roles, and say on standard error what was decided."""
    named = {role: sheet.names(getattr(args, role, None), f"--{role}") for role in ROLES}
    _check_roles(named)
    if not len(sheet.table):
        raise ValueError(f"{sheet.path} has a header but no rows.")
    labels = sheet.names(args.category, "--category")
    numbers = {*sheet.names(args.number, "--number"), *named["weight"], *named["offset"]}

    def read(name: str) -> Any:
        column = sheet.table[name]
        if not is_text(column):
            return column.cast(pa.string()) if name in labels else column
        text = Text(name, column, args)
        if name in labels:
            return text.labels()
        if name in named["group"]:
            return text.ids()
        return text.numbers() if name in numbers else text.guess()

    def needed(role: str) -> list[Any]:
        return [_without_gaps(read(name), name, role) for name in named[role]]

    left_out = {*named["target"], *named["weight"], *named["drop"]}
    X = pa.table({n: read(n) for n in sheet.table.column_names if n not in left_out})
    if not X.num_columns:
        raise ValueError(f"{sheet.path} has no column left to learn from.")
    targets = [np.asarray(column) for column in needed("target")]
    y = targets[0] if len(targets) == 1 else np.column_stack(targets)
    weight = np.asarray(needed("weight")[0]) if named["weight"] else None
    if named["time"]:
        (time,) = needed("time")
        if is_text(time):
            raise ValueError(f"--time needs dates or numbers, but {named['time'][0]!r} is text.")
        order = pc.sort_indices(time).to_numpy()
        X, y, weight = X.take(order), y[order], None if weight is None else weight[order]

    loss = args.loss and component(args.loss)
    metrics = [component(metric) for metric in args.metric]
    task, reason = (args.task, "as given") if args.task else _guess_task(y, loss, metrics, named)
    model = _make_model(task, loss, metrics, named, args)
    tell(f"Task: {task} of {', '.join(map(repr, named['target']))} ({reason}; --task sets it).")
    _describe(X.drop_columns(list({*named["offset"], *named["group"], *named["extra"]})))
    return Problem(task, model, X, y, weight)


def _check_roles(named: dict[str, list[str]]) -> None:
    for role in ("weight", "group", "time"):
        if len(named[role]) > 1:
            raise ValueError(f"--{role} takes one column, not {named[role]}.")
    for apart in ("target", "weight", "drop"):
        for role in ("target", "offset", "group", "extra"):
            if role != apart and (both := set(named[apart]) & set(named[role])):
                raise ValueError(f"Column {both.pop()!r} cannot be both --{role} and --{apart}.")


def _without_gaps(column: Any, name: str, role: str) -> Any:
    gaps = np.flatnonzero(column.is_null(nan_is_null=True))
    if len(gaps):
        raise ValueError(
            f"The {role} {name!r} is missing in {len(gaps):,} of {len(column):,} rows, first in "
            f"row {gaps[0] + 1}. Fill in or remove those rows."
        )
    return column


def _guess_task(
    y: np.ndarray, loss: Any, metrics: list[Any], named: dict[str, list[str]]
) -> tuple[str, str]:
    if y.ndim == 2:
        return "regression", "several targets"
    if y.dtype.kind in "Mm":
        raise ValueError("The target holds dates or durations; turn them into numbers first.")
    counts = Counter(y.tolist()).values()
    n_values = len(counts)
    if y.dtype == object and isinstance(y[0], str):
        return "classification", f"{n_values:,} labels"
    resolved = pb.registry.resolve("loss", loss)
    if getattr(resolved, "scope", None) == "group" and named["group"]:
        return "ranking", "the loss compares rows within groups"
    numbers = y.astype(np.float64)
    if (numbers != np.round(numbers)).any():
        return "regression", "numbers with fractions"
    if resolved is not None and defines(resolved, "link") and resolved.link:
        gives_odds = pb.links.get(resolved.link).name in ("sigmoid", "softmax")
        task = "classification" if gives_odds else "regression"
        return task, f"the loss has the {resolved.link} link"
    for metric in filter(_is_metric, metrics):
        if needed := getattr(pb.registry.resolve("metric", metric), "task", None):
            return needed, "as the metric needs"
    # Small counts look like classes, but a thin tail, a loss or an offset speaks for numbers.
    few = n_values <= MOST_NUMBERED_CLASSES and min(counts) >= 5 and not (loss or named["offset"])
    task = "classification" if n_values <= 2 or few else "regression"
    return task, f"{n_values:,} distinct whole numbers"


def _is_metric(spec: Any) -> bool:
    """Whether `spec` is not the name of a loss, which serves as a metric too."""
    names = [entry.name for entry in pb.registry.entries("metric")]
    return not isinstance(spec, str) or spec.partition("(")[0] in names


def _make_model(
    task: str, loss: Any, metrics: list[Any], named: dict[str, list[str]], args: Namespace
) -> Any:
    if args.auto and task == "ranking":
        raise ValueError("--auto is for regression and classification, not ranking.")
    learners = [component(learner) for learner in args.learner]
    given = {
        "loss": loss,
        "base_estimator": learners[0] if len(learners) == 1 else learners or None,
        "eval_metric": metrics or None,
        "n_estimators": args.rounds,
        "learning_rate": args.learning_rate,
        "early_stopping_rounds": args.early_stopping,
        "offset": named["offset"] or None,
        "extra": named["extra"] or None,
        "group": named["group"][0] if named["group"] else None,
        "random_state": args.seed,
        "n_jobs": args.threads,
        "verbose": args.command == "fit" and sys.stderr.isatty(),
    }
    model = getattr(pb, ESTIMATORS[task] + "CV" * args.auto)()
    model.set_params(**{name: value for name, value in given.items() if value is not None})
    return model.set_params(**dict(map(_setting, args.set)))


def _setting(text: str) -> tuple[str, Any]:
    name, equals, value = text.partition("=")
    if not equals:
        raise ValueError(f"--set takes NAME=VALUE, not {text!r}.")
    try:
        return name, ast.literal_eval(value)
    except (ValueError, SyntaxError):
        return name, {"true": True, "false": False}.get(value, value)


def _describe(features: pa.Table) -> None:
    kinds = {field.name: _kind(field.type) for field in features.schema}
    parts = []
    for kind, count in Counter(kinds.values()).items():
        names = [name for name in kinds if kinds[name] == kind]
        shown = ", ".join(names[:8]) + ", ..." * (count > 8)
        parts.append(f"{count:,} of {kind}" + f" ({shown})" * (kind != "numbers"))
    tell(f"Data: {len(features):,} rows; columns: {', '.join(parts)}.")


def _kind(type: pa.DataType) -> str:
    if pa.types.is_temporal(type):
        return "times"
    numeric = pa.types.is_primitive(type) or pa.types.is_decimal(type)
    return "numbers" if numeric else "labels"
