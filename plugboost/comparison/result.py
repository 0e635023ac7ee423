"""The result of a comparison: its numbers, and its forms as text and data."""

import json
import os
import textwrap
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from plugboost.comparison import verdicts
from plugboost.comparison.measure import Measurement
from plugboost.comparison.verdicts import LEVEL, Row
from plugboost.toolkit import write_whole

MEANS = ("loss", "fit_seconds", "search_seconds", "predict_seconds", "model_bytes", "n_rounds")
CONSTANT = "best constant"


def _mean(values: Sequence[Any]) -> float | None:
    if not values or any(value is None or not np.isfinite(value) for value in values):
        return None
    return float(np.mean(values))


def _summarise(name: str, measurements: Sequence[Any], metrics: Iterable[str]) -> Row:
    errors = [
        (i, measured)
        for i, measured in enumerate(measurements, 1)
        if not isinstance(measured, Measurement)
    ]
    error = None
    if errors:
        where = "" if len(errors) == len(measurements) else f" (in fold {errors[0][0]})"
        error = f"{errors[0][1].name}: {' '.join(errors[0][1].message.split())}{where}"
        measurements = []
    curve = [
        point for measured in measurements for point in measured.curve if np.isfinite(point[2])
    ]
    objectives = Counter(measured.objective for measured in measurements)
    usual = max(measurements, key=lambda measured: objectives[measured.objective], default=None)
    notes = dict.fromkeys(note for measured in measurements for note in measured.unmatched)
    if len(objectives) > 1:
        counts = ", ".join(f"{objective} in {n}" for objective, n in objectives.most_common())
        notes[f"The folds chose different objectives: {counts}."] = None
    tried = [each.settings_tried for each in measurements if each.settings_tried is not None]
    return {
        "name": name,
        **{key: _mean([getattr(measured, key) for measured in measurements]) for key in MEANS},
        "metrics": {
            key: _mean([measured.metrics[key] for measured in measurements]) for key in metrics
        },
        "settings_tried": min(tried, default=None),
        "fold_losses": [measured.loss for measured in measurements],
        "difference": None,
        "interval": None,
        "verdict": "failed" if errors else None,
        "objective": usual and usual.objective,
        "params": dict(usual.params) if usual else {},
        "same_loss": all(measured.same_loss for measured in measurements),
        "unmatched": list(notes),
        "learners": dict(sum((Counter(measured.learners) for measured in measurements), Counter())),
        "curve": {key: [p[i] for p in curve] for i, key in enumerate(("round", "seconds", "loss"))},
        "error": error,
    }


@dataclass(frozen=True, eq=False, repr=False)
class Comparison:
    """What `compare` found. Print it, or let a notebook show it.

    Attributes:
        rows: For each contender, what `to_dict` gives.
        constant: The same for the training rows' best constant.
        loss: The name of the loss that all are scored on.
        metrics: For each metric, whether higher is better.
        shared: Whether several fits ran at once, which makes the times unreliable.
        test_over_train: The folds' test rows over their training rows, which widens the intervals.
    """

    rows: dict[str, Row]
    constant: Row
    loss: str
    metrics: dict[str, bool]
    n_folds: int
    n_rows: int
    n_threads: int
    shared: bool
    test_over_train: float

    @classmethod
    def of(
        cls,
        name: str,
        measurements: Mapping[str, Sequence[Any]],
        constant: Sequence[Any],
        loss: str,
        metrics: dict[str, bool],
        sizes: Sequence[tuple[int, int]],
        n_rows: int,
        n_threads: int,
        shared: bool,
        remarks: Sequence[str],
    ) -> "Comparison":
        """From each contender's measurements or errors, and each fold's training and test size.

        `name` is what the user calls the model under ``"plugboost"``.
        """
        base = _summarise(CONSTANT, constant, list(metrics))
        more: Row = {"constant_loss": base["loss"], "second_chance": None}
        rows = {
            key: _summarise(name if key == "plugboost" else key, own, list(metrics)) | more
            for key, own in measurements.items()
        }
        n_train, n_test = np.sum(sizes, axis=0)
        own, ratio = rows["plugboost"], float(n_test / n_train)
        own["unmatched"] = [*own["unmatched"], *remarks]
        for row in rows.values():
            if row is not own and not row["error"] and not own["error"]:
                verdicts.judge(row, own, ratio)
        return cls(rows, base, loss, metrics, len(sizes), n_rows, n_threads, shared, ratio)

    def with_second_chances(self, measurements: Mapping[str, Sequence[Any]]) -> "Comparison":
        """With these rivals' second runs. One that closes the gap, or fails, voids the verdict."""
        rows = self.to_dict()
        for key, own in measurements.items():
            row = rows[key]
            row["second_chance"] = second = _summarise(f"{key} (second chance)", own, self.metrics)
            second |= {"constant_loss": row["constant_loss"], "second_chance": None}
            if not second["error"]:
                second["learning_rates"] = [each.contender.learning_rate for each in own]
                verdicts.judge(second, rows["plugboost"], self.test_over_train)
            if verdicts.outcome(row) == 0:
                row["verdict"] = verdicts.UNCLEAR
        return replace(self, rows=rows)

    @property
    def winner(self) -> str | None:
        """The key in `to_dict` of the contender that won; None if there is no clear winner."""
        return verdicts.winner(self.rows)

    @property
    def headline(self) -> str:
        """One sentence: who won, by how much, and at what cost in time."""
        return verdicts.headline(self.rows)

    def runs(self) -> list[Row]:
        """Each contender's row, and after it that of its second chance, if it had one."""
        return verdicts.runs(self.rows)

    @property
    def errors(self) -> dict[str, str]:
        """Why each contender that failed did so."""
        return {name: row["error"] for name, row in self.rows.items() if row["error"]}

    def to_dict(self) -> dict[str, dict[str, Any]]:
        """Each contender's results, the model's under ``"plugboost"``. None marks what is unknown.

        ``difference`` is the contender's mean test loss minus plugboost's.
        """
        return deepcopy(self.rows)

    def to_json(self) -> str:
        """`to_dict`, as JSON text."""
        return json.dumps(self.rows, indent=2, allow_nan=False)

    def to_frame(self) -> Any:
        """A pandas frame with a row for each contender."""
        try:
            import pandas as pd
        except ImportError as error:
            raise ImportError("to_frame needs pandas: pip install pandas") from error
        table = {}
        for name, row in self.rows.items():
            low, high = row["interval"] or (None, None)
            table[name] = {"loss": row["loss"], "difference": row["difference"]}
            table[name] |= {"low": low, "high": high, "verdict": row["verdict"]}
            table[name] |= {key: row[key] for key in (*MEANS, "objective", "error")}
            table[name]["second_chance_loss"] = (row["second_chance"] or {}).get("loss")
            table[name]["constant_loss"] = row["constant_loss"]
            table[name] = row["metrics"] | table[name] | {"name": row["name"]}
        frame = pd.DataFrame.from_dict(table, orient="index").rename_axis("contender")
        return frame[["loss", *frame.columns.drop("loss")]]

    def to_html(self, path: str | os.PathLike[str] | None = None) -> str:
        """One self-contained page with the table and plots, also written to `path` if given."""
        from plugboost.comparison.report import render

        page = render(self)
        if path is not None:
            write_whole(path, [page.encode()])
        return page

    @property
    def heading(self) -> str:
        folds = f"mean of {self.n_folds} folds" if self.n_folds > 1 else "one fold"
        threads = f"{self.n_threads} threads" if self.n_threads > 1 else "1 thread"
        return f"Test loss: {self.loss} (lower is better); {folds}, {self.n_rows:,} rows, {threads}"

    def table(self) -> list[list[str]]:
        """The main table's cells, headings first."""
        lines = [["", "loss", *self.metrics, "fit", "predict", "size", "rounds", "objective"]]
        for row in [*self.runs(), self.constant]:
            size, rounds = row["model_bytes"], row["n_rounds"]
            costs = [
                _seconds(row["fit_seconds"]),
                _seconds(row["predict_seconds"]),
                "-" if size is None else f"{size / 1000:,.{int(size < 1e4)}f} kB",
                "-" if rounds is None else f"{rounds:,.0f}",
                row["objective"] or "-",
            ]
            loss = "failed" if row["error"] else _number(row["loss"])
            costs = ["-"] * len(costs) if row is self.constant else costs
            lines.append([row["name"], loss, *map(_number, row["metrics"].values()), *costs])
        return lines

    @property
    def winning_line(self) -> int | None:
        """The winner's position in `table`."""
        won = self.winner
        return None if won is None else 1 + [*map(id, self.runs())].index(id(self.rows[won]))

    def verdicts(self) -> list[list[str]]:
        """The cells of the paired differences, headings first; none if there are none."""
        lines = []
        for row in self.rows.values():
            for run in filter(None, (row, row["second_chance"])):
                if run["difference"] is None:
                    continue
                interval = "{:+.3g} to {:+.3g}".format(*run["interval"]) if run["interval"] else "-"
                if run is row:
                    aside = "" if row["same_loss"] else " (trained on different losses)"
                    verdict = row["verdict"] + aside
                elif verdicts.best_run(row) is row:
                    verdict = "no better than its first run"
                else:
                    verdict = "the gap stays" if verdicts.outcome(row) else "it closes the gap"
                lines.append([run["name"], f"{run['difference']:+.3g}", interval, verdict])
        own = self.rows["plugboost"]["name"]
        return lines and [["", f"loss - {own}'s", f"{LEVEL:.0%} interval", "verdict"], *lines]

    def notes(self) -> dict[str, list[str]]:
        """What failed and what was not matched, each note once, under those it concerns."""
        who: dict[str, list[str]] = {}
        for row in self.rows.values():
            for note in row["unmatched"]:
                who.setdefault(note, []).append(row["name"])
        unmatched = [f"{', '.join(names)}: {note}" for note, names in who.items()]
        if self.shared:
            unmatched.append("Several fits ran at once, so the times are no guide.")
        failed = [f"{run['name']}: {run['error']}" for run in self.runs() if run["error"]]
        chances = [
            f"{row['name']}: learning rates {', '.join(f'{rate:.3g}' for rate in rates)} by fold."
            for row in self.rows.values()
            if (rates := (row["second_chance"] or {}).get("learning_rates"))
        ]
        sections = {"Failed": failed, "Second chances": chances, "Not matched": unmatched}
        return {title: lines for title, lines in sections.items() if lines}

    def __repr__(self) -> str:
        table = self.table()
        if self.winning_line is not None:
            table[self.winning_line][0] += " (winner)"
        opening = textwrap.fill(self.headline, 100, break_on_hyphens=False)
        parts = [opening, self.heading, _align(table), _align(self.verdicts())]
        for title, lines in self.notes().items():
            wrap = textwrap.TextWrapper(100, "- ", "  ", break_on_hyphens=False)
            parts.append("\n".join([f"{title}:", *map(wrap.fill, lines)]))
        return "\n\n".join(filter(None, parts))

    def _repr_html_(self) -> str:
        from plugboost.comparison.report import summary

        return summary(self)


def _number(value: float | None) -> str:
    if value is None:
        return "-"
    return f"{value:,.0f}" if 1e4 <= abs(value) < 1e12 else f"{value:#.5g}"


def _seconds(value: float | None) -> str:
    if value is None:
        return "-"
    return f"{value * 1000:.1f} ms" if value < 0.1 else f"{value:,.2f} s"


def _align(lines: list[list[str]]) -> str:
    """Names and the last column to the left, numbers to the right."""
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    return "\n".join(
        "  ".join([line[0].ljust(widths[0]), *map(str.rjust, line[1:-1], widths[1:]), line[-1]])
        for line in lines
    )
