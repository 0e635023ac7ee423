"""The result of a comparison: its numbers, its verdicts, and its forms as text and data."""

import json
import os
import textwrap
from collections import Counter
from collections.abc import Sequence
from copy import deepcopy
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import stats

from plugboost.comparison.measure import Measurement
from plugboost.toolkit import write_whole

LEVEL = 0.95
# Libraries round gradients to float32, so a steady difference this small says nothing of them.
NEGLIGIBLE = 1e-6
MEANS = ("loss", "fit_seconds", "predict_seconds", "model_bytes", "n_rounds")


def corrected_interval(differences: np.ndarray, test_over_train: float) -> tuple[float, float]:
    """A t interval for the mean of per-fold differences, widened as the folds share rows.

    The variance of the mean is ``(1 / k + n_test / n_train) * var``: Nadeau and Bengio,
    "Inference for the Generalization Error" (2003).
    """
    error = np.sqrt((1 / len(differences) + test_over_train) * differences.var(ddof=1))
    half = stats.t.ppf((1 + LEVEL) / 2, len(differences) - 1) * error
    return float(differences.mean() - half), float(differences.mean() + half)


def _mean(values: Sequence[Any]) -> float | None:
    if not values or any(value is None or not np.isfinite(value) for value in values):
        return None
    return float(np.mean(values))


def _summarise(measurements: Sequence[Any], metrics: Sequence[str]) -> dict[str, Any]:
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
    return {
        name: _mean([getattr(measured, name) for measured in measurements]) for name in MEANS
    } | {
        "metrics": {
            name: _mean([measured.metrics[name] for measured in measurements]) for name in metrics
        },
        "fold_losses": [measured.loss for measured in measurements],
        "difference": None,
        "interval": None,
        "verdict": "failed" if errors else None,
        "objective": measurements[0].objective if measurements else None,
        "params": json.loads(json.dumps(dict(measurements[0].params), default=str))
        if measurements
        else {},
        "same_loss": all(measured.same_loss for measured in measurements),
        "unmatched": list(
            dict.fromkeys(note for measured in measurements for note in measured.unmatched)
        ),
        "learners": dict(sum((Counter(measured.learners) for measured in measurements), Counter())),
        "curve": {key: [p[i] for p in curve] for i, key in enumerate(("round", "seconds", "loss"))},
        "error": error,
    }


def _judge(name: str, row: dict[str, Any], own: dict[str, Any], test_over_train: float) -> None:
    differences = np.subtract(row["fold_losses"], own["fold_losses"])
    row["difference"] = float(differences.mean())
    if len(differences) < 2:
        row["verdict"] = "one fold cannot tell"
        return
    low, high = row["interval"] = list(corrected_interval(differences, test_over_train))
    if low <= 0 <= high or abs(differences.mean()) <= NEGLIGIBLE * abs(own["loss"]):
        row["verdict"] = "no clear difference"
    else:
        row["verdict"] = f"{'plugboost' if low > 0 else name} is better"


@dataclass(frozen=True, eq=False, repr=False)
class Comparison:
    """What `compare` found. Print it, or let a notebook show it.

    Attributes:
        rows: For each contender, what `to_dict` gives.
        loss: The name of the loss that all are scored on.
        metrics: For each metric, whether higher is better.
        shared: Whether several fits ran at once, which makes the times unreliable.
    """

    rows: dict[str, dict[str, Any]]
    loss: str
    metrics: dict[str, bool]
    n_folds: int
    n_rows: int
    n_threads: int
    shared: bool

    @classmethod
    def of(
        cls,
        measurements: dict[str, Sequence[Any]],
        loss: str,
        metrics: dict[str, bool],
        sizes: Sequence[tuple[int, int]],
        n_rows: int,
        n_threads: int,
        shared: bool,
    ) -> "Comparison":
        """From each contender's measurements or errors, and each fold's training and test size."""
        rows = {name: _summarise(own, list(metrics)) for name, own in measurements.items()}
        n_train, n_test = np.sum(sizes, axis=0)
        for name, row in rows.items():
            if name != "plugboost" and not row["error"] and not rows["plugboost"]["error"]:
                _judge(name, row, rows["plugboost"], n_test / n_train)
        return cls(rows, loss, metrics, len(sizes), n_rows, n_threads, shared)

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
            table[name] = row["metrics"] | table[name]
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
        for name, row in self.rows.items():
            size, rounds = row["model_bytes"], row["n_rounds"]
            lines.append(
                [
                    name,
                    "failed" if row["error"] else _number(row["loss"]),
                    *map(_number, row["metrics"].values()),
                    _seconds(row["fit_seconds"]),
                    _seconds(row["predict_seconds"]),
                    "-" if size is None else f"{size / 1000:,.{int(size < 1e4)}f} kB",
                    "-" if rounds is None else f"{rounds:,.0f}",
                    row["objective"] or "-",
                ]
            )
        return lines

    def verdicts(self) -> list[list[str]]:
        """The cells of the paired differences, headings first; none if there are none."""
        lines = []
        for name, row in self.rows.items():
            if row["difference"] is not None:
                interval = "{:+.3g} to {:+.3g}".format(*row["interval"]) if row["interval"] else "-"
                aside = "" if row["same_loss"] else " (trained on different losses)"
                lines.append([name, f"{row['difference']:+.3g}", interval, row["verdict"] + aside])
        return lines and [["", "loss - plugboost's", f"{LEVEL:.0%} interval", "verdict"], *lines]

    def notes(self) -> dict[str, list[str]]:
        """What failed and what was not matched, each note once, under those it concerns."""
        who: dict[str, list[str]] = {}
        for name, row in self.rows.items():
            for note in row["unmatched"]:
                who.setdefault(note, []).append(name)
        unmatched = [f"{', '.join(names)}: {note}" for note, names in who.items()]
        if self.shared:
            unmatched.append("Several fits ran at once, so the times are no guide.")
        failed = [f"{name}: {error}" for name, error in self.errors.items()]
        sections = {"Failed": failed, "Not matched": unmatched}
        return {title: lines for title, lines in sections.items() if lines}

    def __repr__(self) -> str:
        parts = [self.heading, _align(self.table()), _align(self.verdicts())]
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
