"""A comparison as HTML: tables for a notebook, and a self-contained page that adds plots."""

import base64
import io
from collections.abc import Callable, Iterator
from html import escape
from typing import TYPE_CHECKING, Any

from plugboost import require
from plugboost.comparison import plots

if TYPE_CHECKING:
    from plugboost.comparison.result import Comparison

PAGE = """<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>plugboost comparison</title>
<style>
body {{ font: 15px/1.5 system-ui, sans-serif; color: #1c1c1c; background: #fff;
       max-width: 64rem; margin: 2rem auto; padding: 0 1rem; overflow-wrap: break-word }}
table {{ border-collapse: collapse; margin: 0.5rem 0 1rem; font-variant-numeric: tabular-nums }}
th, td {{ padding: 0.3rem 0.8rem; border-bottom: 1px solid #ddd; text-align: right }}
td {{ white-space: nowrap }}
td:first-child {{ white-space: normal; min-width: 6rem }}
@media (max-width: 40rem) {{
  table {{ font-size: 0.85em }}
  th, td {{ padding: 0.3rem 0.4rem }}
  /* In the second table, each verdict gets a line of its own. */
  div + div table {{ width: 100% }}
  div + div tr {{ display: grid; grid-template-columns: minmax(0, 1fr) 6rem 10.5rem }}
  div + div tr > :not(:last-child) {{ border: 0; min-width: 0 }}
  div + div tr > :last-child {{ grid-column: 1 / -1; white-space: normal; font-style: italic }}
}}
.winner {{ background: #e6f4ea }}
mark {{ background: #1e6b34; color: #fff; border-radius: 0.3rem; padding: 0 0.4rem }}
code {{ font-size: 0.85em; color: #444 }}
tr > :first-child, tr > :last-child {{ text-align: left }}
section {{ display: grid; gap: 1.5rem; align-items: start;
          grid-template-columns: repeat(auto-fill, minmax(min(26rem, 100%), 1fr)) }}
figure {{ margin: 0 }}
figcaption {{ font-weight: 600 }}
img {{ width: 100% }}
footer {{ color: #555; font-size: 0.9em; margin-top: 1.5rem }}
</style>
</head>
<body>
{summary}
<footer>Every contender had the same folds and was scored on the same loss. Intervals allow for
the rows that folds share (Nadeau and Bengio, 2003). Times are a fold's mean, from the table as it
was given, after a warm-up; they leave out a rival's trials of objectives and settings. Parameters
are one fold's. Size is that of the pickled model, compressed.
Where a model was refitted, its curve is stretched to the whole time of its fit.</footer>
</body>
</html>
"""


def summary(result: "Comparison", figures: str = "") -> str:
    """The answer, the tables, any figures, the notes and the parameters."""
    parts = [
        f'<p style="font-size: 1.2em"><strong>{escape(result.headline)}</strong></p>',
        f"<p>{escape(result.heading)}</p>",
        _table(result.table(), result.winning_line),
        _table(result.verdicts()),
        figures,
    ]
    for title, lines in result.notes().items():
        items = "".join(f"<li>{escape(line)}</li>" for line in lines)
        parts.append(f"<h3>{title}</h3><ul>{items}</ul>")
    parts += ["<h3>Parameters</h3>", *map(_parameters, result.runs())]
    # The classes keep a notebook from reading dollar signs in names as formulas.
    return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>'


def _table(lines: list[list[str]], winner: int | None = None) -> str:
    rows = []
    for position, line in enumerate(lines):
        cells, tag = list(map(escape, line)), "td" if position else "th"
        if position == winner:
            cells[0] = f"<strong>{cells[0]}</strong> <mark>winner</mark>"
        row = "".join(f"<{tag}>{cell}</{tag}>" for cell in cells)
        rows.append(f'<tr class="winner">{row}</tr>' if position == winner else f"<tr>{row}</tr>")
    return f'<div style="overflow-x: auto"><table>{"".join(rows)}</table></div>' if rows else ""


def _parameters(run: dict[str, Any]) -> str:
    pairs = ", ".join(f"{name}={value!r}" for name, value in run["params"].items())
    listed = f"<code>{escape(pairs)}</code>" if pairs else "none on record"
    return f"<p><strong>{escape(run['name'])}</strong>: {listed}</p>"


def render(result: "Comparison") -> str:
    # Users' names reach the plots too, where a dollar sign must not start a formula.
    style = {"text.parse_math": False, "text.usetex": False, "svg.hashsalt": "plugboost"}
    style |= {"axes.spines.top": False, "axes.spines.right": False}
    with require("matplotlib", "plot").rc_context(style):
        runs = {run["name"]: run for run in result.runs()}
        figures = "\n".join(["<section>", *_figures(runs), "</section>"])
        return PAGE.format(summary=summary(result, figures))


def _figures(rows: plots.Rows) -> Iterator[str]:
    if n_curves := sum(bool(row["curve"]["loss"]) for row in rows.values()):
        height = 3.3 + 0.16 * n_curves  # The legend is below, in two columns.
        yield _figure("Loss against rounds, first fold", height, plots.curves, rows, "round")
        yield _figure("Loss against seconds, first fold", height, plots.curves, rows, "seconds")
    if n_rivals := sum(row["difference"] is not None for row in rows.values()):
        caption = "Paired differences: folds, mean and interval"
        yield _figure(caption, 1.2 + 0.45 * n_rivals, plots.differences, rows)
    for name, row in rows.items():
        if len(counts := row["learners"] or {}) > 1:
            yield _figure(f"Learner mix of {name}", 1 + 0.45 * len(counts), plots.learners, counts)


def _figure(caption: str, height: float, draw: Callable[..., None], *args: Any) -> str:
    figure = require("matplotlib.figure", "plot").Figure((5.6, height), layout="constrained")
    draw(figure.subplots(), *args)
    svg = io.BytesIO()
    figure.savefig(svg, format="svg", metadata={"Date": None})
    source = f"data:image/svg+xml;base64,{base64.b64encode(svg.getvalue()).decode()}"
    return (
        f"<figure><figcaption>{escape(caption)}</figcaption>"
        f'<img alt="{escape(caption)}" src="{source}"></figure>'
    )
