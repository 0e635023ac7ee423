"""The plots of a comparison, each drawn on an axes that it is given."""

import textwrap
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    from matplotlib.axes import Axes

Rows = dict[str, dict[str, Any]]

# Okabe and Ito's colours, which colour-blind readers can tell apart.
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000")
DASHES = ("-", "--", "-.", ":")


def _short(name: str) -> str:
    return textwrap.fill(name, 30, max_lines=3, placeholder="…")


def curves(ax: "Axes", rows: Rows, along: str) -> None:
    """Test loss on the first fold along ``"round"`` or ``"seconds"``."""
    lines, names = [], []
    for position, (name, row) in enumerate(rows.items()):
        x, loss = row["curve"][along], row["curve"]["loss"]
        if loss:
            colour, dash = COLOURS[position % len(COLOURS)], DASHES[position % len(DASHES)]
            lines += ax.plot(x, loss, marker="o", markevery=[len(x) - 1], ms=5, c=colour, ls=dash)
            names.append(_short(name))
    ax.figure.legend(lines, names, loc="outside lower center", ncols=2, frameon=False)
    ax.set(xlabel="rounds" if along == "round" else "seconds of fitting", ylabel="test loss")
    spans = [np.asarray(line.get_xdata())[-1] for line in lines]
    if max(spans) > 8 * min(spans):
        ax.set_xscale("log")
        ax.xaxis.set_major_formatter("{x:g}")  # The default is math text, which reports turn off.
        ax.xaxis.set_minor_formatter("")
    # The first rounds' losses would flatten the part that matters.
    losses = [np.asarray(line.get_ydata()) for line in lines]
    low = min(loss.min() for loss in losses)
    high = max(loss[len(loss) // 3 :].max() for loss in losses)
    if high > low:
        ax.set_ylim(low - 0.06 * (high - low), high + 0.1 * (high - low))


def differences(ax: "Axes", rows: Rows) -> None:
    """Each fold's difference from the first row's, their mean, and its interval."""
    first, own = next(iter(rows.items()))
    names: list[str] = []
    for position, (name, row) in enumerate(rows.items()):
        if row["difference"] is not None:
            height, colour = len(names), COLOURS[position % len(COLOURS)]
            by_fold = np.subtract(row["fold_losses"], own["fold_losses"])
            ax.scatter(by_fold, np.full(len(by_fold), height + 0.2), s=14, color=colour, alpha=0.55)
            ax.plot(
                row["interval"] or [], [height] * len(row["interval"] or []), color=colour, lw=2
            )
            ax.plot(row["difference"], height, "D", color=colour)
            names.append(_short(name))
    ax.axvline(0, color="#444444", lw=1)
    ax.set_yticks(range(len(names)), names)
    ax.locator_params(axis="x", nbins=6)
    label = f"test loss minus that of\n{_short(first)}"
    ax.set(ylim=(len(names) - 0.4, -0.6), xlabel=label)


def learners(ax: "Axes", counts: dict[str, int]) -> None:
    """The share of a model's kept rounds that each learner took."""
    names = sorted(counts, key=counts.__getitem__)
    shares = [100 * counts[name] / sum(counts.values()) for name in names]
    ax.bar_label(ax.barh(range(len(names)), shares, 0.6, color=COLOURS[0]), fmt="%.0f%%", padding=3)
    ax.set_yticks(range(len(names)), [_short(name) for name in names])
    ax.set(xlabel="% of kept rounds", xlim=(0, 1.2 * max(shares)), ylim=(-0.7, len(names) - 0.3))
