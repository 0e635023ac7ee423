"""``plugboost predict``."""

import json
import math
import re
import sys
from argparse import Namespace
from collections.abc import Iterator
from typing import Any

import pyarrow as pa

import plugboost as pb
from plugboost.cli.output import check_destination, csv_lines
from plugboost.cli.sheet import ADVICE, Sheet
from plugboost.cli.values import Text, is_text
from plugboost.toolkit import Column, write_whole


def run(args: Namespace) -> None:
    check_destination(args.out, args.model, args.file)
    model = pb.load(args.model, args.trust).set_params(n_jobs=args.threads)
    sheet = Sheet.read(args.file, [*model.schema_.names, *args.id], args)
    ids = {name: sheet.table[name].to_pylist() for name in sheet.names(args.id, "--id")}
    answers = _answers(model, _features(sheet, model.schema_, list(ids), args))
    if taken := ids.keys() & answers.keys():
        raise ValueError(f"The output has a column {taken.pop()!r} of its own; rename that --id.")
    lines = (_json_lines if args.json else csv_lines)(ids | answers)
    if args.out:
        write_whole(str(args.out), (line.encode() for line in lines))
    else:
        sys.stdout.writelines(lines)


def _features(sheet: Sheet, schema: Any, ids: list[str], args: Namespace) -> pa.Table:
    """The columns that the model needs, each read as the kind that it was in training."""
    needed = [schema.columns[position] for position in sorted([*schema.features, *schema.offset])]
    names: list[Any] = [sheet.find(column.name) for column in needed]
    if not schema.named and None in names:
        names = [name for name in sheet.table.column_names if name not in ids]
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
            + f" {ADVICE}" * (sheet.table.num_columns == 1 < len(missing))
        )
    pairs = zip(needed, names, strict=True)
    return pa.table({column.name: _read(sheet.table[name], column, args) for column, name in pairs})


def _read(cells: Any, column: Column, args: Namespace) -> Any:
    if not is_text(cells) or column.kind == "empty":
        return cells
    text = Text(column.name, cells, args)
    if column.kind == "category":
        return text.labels(column.levels)
    return text.numbers() if column.kind == "number" else text.times()


def _answers(model: Any, X: pa.Table) -> dict[str, list[Any]]:
    predictions = model.predict(X)
    if predictions.ndim == 2:
        return {f"prediction_{i}": column for i, column in enumerate(predictions.T.tolist())}
    answers = {"prediction": predictions.tolist()}
    if hasattr(model, "classes_"):
        labels = [str(c).lower() if isinstance(c, bool) else c for c in model.classes_.tolist()]
        columns = model.predict_proba(X).T.tolist()
        answers |= {f"probability_{c}": column for c, column in zip(labels, columns, strict=True)}
    elif model.link_.distribution is not None:
        answers["std"] = model.predict_dist(X).std().tolist()
    return answers


def _json_lines(columns: dict[str, list[Any]]) -> Iterator[str]:
    """An array with an object for each row. JSON has no NaN or infinity, so they become null."""
    yield "["
    for position, row in enumerate(zip(*columns.values(), strict=True)):
        cells = [None if isinstance(c, float) and not math.isfinite(c) else c for c in row]
        record = json.dumps(dict(zip(columns, cells, strict=True)), default=str)
        yield f"{',' * bool(position)}\n{record}"
    yield "\n]\n"
