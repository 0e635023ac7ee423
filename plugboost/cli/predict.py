"""``plugboost predict``."""

import json
import math
import re
import sys
from argparse import Namespace
from collections.abc import Iterator
from typing import Any

import numpy as np

import plugboost as pb
from plugboost.cli.output import check_destination, csv_lines, tell
from plugboost.cli.sheet import ADVICE, Sheet
from plugboost.cli.values import Text
from plugboost.toolkit import Cells, Column, Frame, write_whole


def run(args: Namespace) -> None:
    check_destination(args.out, args.model, args.file)
    model = pb.load(args.model, args.trust).set_params(n_jobs=args.threads)
    sheet = _read_as_in_training(model, args)
    names = sheet.names(args.id, "--id")
    ids = dict(zip(names, map(_as_written, sheet.fetch(names, as_text=names)), strict=True))
    answers = _answers(model, _features(sheet, model.schema_, names), args.coverage)
    if taken := ids.keys() & answers.keys():
        raise ValueError(f"The output has a column {taken.pop()!r} of its own; rename that --id.")
    lines = (_json_lines if args.json else csv_lines)(ids | answers)
    if args.out:
        write_whole(str(args.out), (line.encode() for line in lines))
    else:
        sys.stdout.writelines(lines)


def _read_as_in_training(model: Any, args: Namespace) -> Sheet:
    """The file, with the training file's flags as defaults."""
    data = args.file.read_bytes()
    training = args.training = (model.metadata_ or {}).get("reading", {})

    def take_over(*flags: str) -> None:
        if not any(getattr(args, flag) for flag in flags):
            for flag in filter(training.get, flags):
                setattr(args, flag, training[flag])
                tell(f"Reading with --{flag} {training[flag]!r}, as in training.")

    # An encoding such as cp1252 garbles UTF-8 without an error.
    if not args.encoding and (encoding := training.get("encoding")):
        is_utf8 = data.decode(errors="ignore").encode() == data
        if is_utf8 and not data.endswith(data.decode(encoding, "replace").encode()):
            raise ValueError(f"{args.file} seems to be utf-8, not {encoding}. Give its --encoding.")
    take_over("encoding")
    take_over("quote")
    args.missing += training.get("missing", [])
    sheet = Sheet(args.file, data, [*model.schema_.names, *args.id], args)
    if args.separator == training.get("separator"):  # Or else it was saved in another way.
        take_over("decimal", "thousands")
        args.forms = training.get("forms", {})
    return sheet


def _as_written(column: Text | Cells) -> list[Any]:
    if isinstance(column, Text):
        return column.written.tolist()
    values = column.as_objects() if column.kind == "category" else column.values
    return np.ma.array(values, mask=column.missing).tolist()


def _features(sheet: Sheet, schema: Any, ids: list[str]) -> Frame:
    """The columns that the model needs, each read as the kind that it was in training."""
    needed = [schema.columns[position] for position in sorted([*schema.features, *schema.offset])]
    names: list[Any] = [sheet.find(column.name) for column in needed]
    if not schema.named and None in names:
        names = [name for name in sheet.columns if name not in ids]
        numbered = names == [str(position) for position in range(len(names))]
        if not numbered and all(re.fullmatch(r"[-+.\deE]*\d", name) for name in names):
            raise ValueError(f"{sheet.path} needs a header: its first row holds numbers.")
        if len(names) != len(needed):
            raise ValueError(
                f"The model was fitted on an array, and takes {len(needed)} columns in order, but "
                f"{sheet.path} has {len(names)}. Name any others with --id."
            )
    if missing := [column.name for column, name in zip(needed, names, strict=True) if not name]:
        raise ValueError(
            f"{sheet.path} lacks columns that the model needs: {', '.join(map(repr, missing))}."
            + (ADVICE if len(missing) == len(needed) else "")
        )
    labels = {name for name, c in zip(names, needed, strict=True) if c.kind == "category"}
    pairs = zip(needed, sheet.fetch(names, as_text=labels), strict=True)
    return Frame({column.name: _read(found, column) for column, found in pairs})


def _read(found: Text | Cells, column: Column) -> Cells:
    if isinstance(found, Cells):
        return found
    found.name = column.name
    if column.kind in ("category", "empty"):
        return found.labels(column.levels)
    return found.numbers() if column.kind == "number" else found.times()


def _answers(model: Any, X: Frame, coverage: float | None) -> dict[str, list[Any]]:
    predictions = model.predict(X)
    answers = {"prediction": predictions.tolist()}
    if predictions.ndim == 2:
        answers = {f"prediction_{i}": column for i, column in enumerate(predictions.T.tolist())}
    if hasattr(model, "classes_"):
        labels = [str(c).lower() if isinstance(c, bool) else c for c in model.classes_.tolist()]
        columns = model.predict_proba(X).T.tolist()
        answers |= {f"probability_{c}": column for c, column in zip(labels, columns, strict=True)}
        if coverage is not None:
            columns = model.predict_set(X, coverage).T.tolist()
            answers |= {f"in_set_{c}": column for c, column in zip(labels, columns, strict=True)}
        return answers
    if model.link_.distribution is not None and predictions.ndim == 1:
        answers["std"] = model.predict_dist(X).std().tolist()
    return answers if coverage is None else answers | _bounds(model, X, coverage)


def _bounds(model: Any, X: Frame, coverage: float) -> dict[str, list[Any]]:
    if not hasattr(model, "predict_interval"):
        raise ValueError("A ranker's scores have no intervals. Leave out --coverage.")
    bounds, sides = model.predict_interval(X, coverage), ["lower", "upper"]
    if bounds.ndim == 3:
        sides = [f"{side}_{i}" for i in range(bounds.shape[1]) for side in sides]
    return dict(zip(sides, bounds.reshape(-1, len(sides)).T.tolist(), strict=True))


def _json_lines(columns: dict[str, list[Any]]) -> Iterator[str]:
    """An array with an object for each row. JSON has no NaN or infinity, so they become null."""
    yield "["
    for position, row in enumerate(zip(*columns.values(), strict=True)):
        cells = [None if isinstance(c, float) and not math.isfinite(c) else c for c in row]
        record = json.dumps(dict(zip(columns, cells, strict=True)), default=str)
        yield f"{',' if position else ''}\n{record}"
    yield "\n]\n"
