"""From a file and flags to an estimator and the table that it learns from."""

import ast
import sys
from argparse import Namespace
from collections import defaultdict
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

import plugboost as pb
from plugboost.cli.code import component
from plugboost.cli.output import tell
from plugboost.cli.parser import TASKS
from plugboost.cli.sheet import Sheet
from plugboost.cli.values import Text
from plugboost.toolkit import Cells, Frame, metric_kind

MOST_NUMBERED_CLASSES = 20
ROLES = ("target", "weight", "offset", "group", "extra", "drop", "time")


@dataclass(frozen=True, eq=False)
class Setup:
    task: str
    model: Any
    X: Frame
    y: np.ndarray
    weight: np.ndarray | None


def read_setup(path: Path, data: bytes, args: Namespace) -> Setup:
    """Type the columns, give them their roles, and say on standard error what was decided."""
    expected = [name for text in args.target for name in (text, *text.split(","))]
    sheet = Sheet(path, data, expected, args)
    named = {role: sheet.names(getattr(args, role, None), f"--{role}") for role in ROLES}
    _check_roles(named)
    labels = sheet.names(args.category, "--category")
    numbers = {*sheet.names(args.number, "--number"), *named["weight"], *named["offset"]}

    def read(name: str, column: Text | Cells) -> Cells:
        if isinstance(column, Cells):
            return _as_labels(column) if name in labels else column
        if name in labels:
            return column.labels()
        if name in named["group"]:
            return column.ids()
        return column.numbers() if name in numbers else column.guess()

    used = [name for name in sheet.columns if name not in named["drop"] or name in named["time"]]
    found = sheet.fetch(used, as_text={*labels, *named["group"]})
    columns = dict(zip(used, map(read, used, found), strict=True))

    def needed(role: str) -> list[np.ndarray]:
        return [_complete(columns[name], name, role) for name in named[role]]

    left_out = {*named["target"], *named["weight"], *named["drop"]}
    X = Frame({name: cells for name, cells in columns.items() if name not in left_out})
    if not X.columns:
        raise ValueError(f"{path} has no column left to learn from.")
    if not len(X):
        raise ValueError(f"{path} has a header but no rows.")
    targets = needed("target")
    y = targets[0] if len(targets) == 1 else np.column_stack(targets)
    weight = needed("weight")[0] if named["weight"] else None
    if named["time"]:
        (time,) = needed("time")
        if time.dtype == object:
            raise ValueError(f"--time needs dates or numbers, but {named['time'][0]!r} is text.")
        order = np.argsort(time, kind="stable")
        X, y, weight = X[order], y[order], None if weight is None else weight[order]

    loss = args.loss and component(args.loss)
    metrics = [component(metric) for metric in args.metric]
    task, reason = (args.task, "as given") if args.task else _guess_task(y, loss, metrics, named)
    model = _make_model(task, loss, metrics, named, args)
    tell(f"Task: {task} of {', '.join(map(repr, named['target']))} ({reason}; --task sets it).")
    _describe(X, {*named["offset"], *named["group"], *named["extra"]})
    link = pb.links.of_loss(pb.registry.resolve("loss", loss))
    if named["offset"] and link and link.is_log:
        tell(
            f"Offset: predictions are multiplied by exp({' + '.join(named['offset'])}), so an "
            "exposure must be given as its logarithm."
        )
    return Setup(task, model, X, y, weight)


def _check_roles(named: dict[str, list[str]]) -> None:
    for role in ("weight", "group", "time"):
        if len(named[role]) > 1:
            raise ValueError(f"--{role} takes one column, not {named[role]}.")
    for apart in ("target", "weight", "drop"):
        for role in ("target", "offset", "group", "extra"):
            if role != apart and (both := set(named[apart]) & set(named[role])):
                raise ValueError(f"Column {both.pop()!r} cannot be both --{role} and --{apart}.")


def _as_labels(cells: Cells) -> Cells:
    """Typed values as the labels that they are in a text file."""
    found = cells.as_category()
    spelt = [str(label).removesuffix(".0") for label in found.labels]
    return cells if cells.kind == "category" else replace(found, labels=spelt)


def _complete(cells: Cells, name: str, role: str) -> np.ndarray:
    """The values of a column that may lack none."""
    if len(missing := np.flatnonzero(cells.missing)):
        raise ValueError(
            f"The {role} {name!r} is missing in {len(missing):,} of {len(cells):,} rows, first in "
            f"row {missing[0] + 1}. Fill in or remove those rows."
        )
    if cells.kind not in ("number", "category") and role != "time":
        raise ValueError(f"The {role} holds dates or durations; turn them into numbers first.")
    return cells.as_objects() if cells.kind == "category" else cells.values


def _guess_task(
    y: np.ndarray, loss: Any, metrics: list[Any], named: dict[str, list[str]]
) -> tuple[str, str]:
    resolved = pb.registry.resolve("loss", loss)
    link = pb.links.of_loss(resolved)
    if y.ndim == 2:
        if link and link.gives_probabilities:
            return "classification", f"several labels, as the loss has the {link.name} link"
        return "regression", "several targets"
    if y.dtype == object:
        return "classification", f"{len(set(y)):,} labels"
    if getattr(resolved, "scope", None) == "group" and named["group"]:
        return "ranking", "the loss compares rows within groups"
    numbers = y.astype(np.float64)
    if (numbers != np.round(numbers)).any():
        return "regression", "numbers with fractions"
    if link is not None:
        task = "classification" if link.gives_probabilities else "regression"
        return task, f"the loss has the {link.name} link"
    for metric in (spec for spec in metrics if metric_kind(spec) == "metric"):
        if needed := getattr(pb.registry.resolve("metric", metric), "task", None):
            return needed, "as the metric needs"
    counts = np.unique(y, return_counts=True)[1]
    n_values = len(counts)
    # Small counts look like classes, but a thin tail, a loss or an offset speaks for numbers.
    few = n_values <= MOST_NUMBERED_CLASSES and min(counts) >= 5 and not (loss or named["offset"])
    task = "classification" if n_values <= 2 or few else "regression"
    return task, f"{n_values:,} distinct whole numbers"


def _make_model(
    task: str, loss: Any, metrics: list[Any], named: dict[str, list[str]], args: Namespace
) -> Any:
    if args.auto and task == "ranking":
        raise ValueError("--auto is for regression and classification, not ranking.")
    # As with columns, commas may part several names, where they cannot belong to keywords.
    specs = [spec for text in args.learner for spec in ([text] if "(" in text else text.split(","))]
    learners = [component(spec) for spec in specs]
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
    model = getattr(pb, f"Boosting{TASKS[task]}" + ("CV" if args.auto else ""))()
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


def _describe(X: Frame, with_roles: set[str]) -> None:
    kinds = {"number": "numbers", "category": "labels"}
    groups = defaultdict(list)
    for name in (name for name in X.columns if name not in with_roles):
        cells = X.columns[name]
        groups["no values" if cells.is_blank else kinds.get(cells.kind, "times")].append(name)
    parts = []
    for kind, names in groups.items():
        shown = ", ".join(names if len(names) <= 8 else [*names[:8], "..."])
        parts.append(f"{len(names):,} of {kind}" + ("" if kind == "numbers" else f" ({shown})"))
    tell(f"Data: {len(X):,} rows; columns: {', '.join(parts)}.")
