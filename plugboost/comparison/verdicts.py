"""Who is better, and by how much: from the contenders' losses on the same folds."""

from typing import Any

import numpy as np
from scipy import stats

Row = dict[str, Any]

LEVEL = 0.95
# Libraries round gradients to float32, so a steady difference this small says nothing of them.
NEGLIGIBLE = 1e-6
UNCLEAR = "no clear difference"


def corrected_interval(differences: np.ndarray, test_over_train: float) -> tuple[float, float]:
    """A t interval for the mean of per-fold differences, widened as the folds share rows.

    The variance of the mean is ``(1 / k + n_test / n_train) * var``: Nadeau and Bengio,
    "Inference for the Generalization Error" (2003).
    """
    error = np.sqrt((1 / len(differences) + test_over_train) * differences.var(ddof=1))
    half = stats.t.ppf((1 + LEVEL) / 2, len(differences) - 1) * error
    return float(differences.mean() - half), float(differences.mean() + half)


def judge(row: Row, own: Row, test_over_train: float) -> None:
    """Fill in a rival's difference from the model's `own` row, its interval and the verdict."""
    differences = np.subtract(row["fold_losses"], own["fold_losses"])
    row["difference"] = float(differences.mean())
    if len(differences) < 2:
        row["verdict"] = "one fold cannot tell"
        return
    row["interval"] = list(corrected_interval(differences, test_over_train))
    row["verdict"] = {1: f"{own['name']} is better", -1: f"{row['name']} is better", 0: UNCLEAR}[
        side(row)
    ]


def side(row: Row) -> int:
    """1 if this run is clearly worse than the model, -1 if clearly better, and otherwise 0."""
    if not row["interval"] or abs(row["difference"]) <= NEGLIGIBLE * abs(row["loss"]):
        return 0
    low, high = row["interval"]
    return int(low > 0) - int(high < 0)


def runs(rows: dict[str, Row]) -> list[Row]:
    """Each contender's row, and after it that of its second chance, if it had one."""
    return [run for row in rows.values() for run in (row, row["second_chance"]) if run]


def best_run(row: Row) -> Row:
    """A rival's second run, if it had one and that did better; or else its first."""
    second = row["second_chance"]
    return second if second and not second["error"] and second["loss"] < row["loss"] else row


def outcome(row: Row) -> int:
    """The `side` of a rival, which its second chance can bring to 0 and no further.

    One whose second chance failed has not had it, and so is not beaten.
    """
    if not (second := row["second_chance"]):
        return side(row)
    return 0 if second["error"] else max(side(best_run(row)), 0)


def winner(rows: dict[str, Row]) -> str | None:
    """The best rival that clearly beats the model; or the model, if it clearly beats them all.

    Nobody wins with a loss that the best constant has too.
    """
    rivals = {key: row for key, row in rows.items() if row["difference"] is not None}
    ahead = [key for key, row in rivals.items() if outcome(row) < 0]
    if ahead:
        key = min(ahead, key=lambda key: rows[key]["loss"])
    elif rivals and all(outcome(row) > 0 for row in rivals.values()):
        key = "plugboost"
    else:
        return None
    return key if _beats_constant(rows[key]) else None


def _beats_constant(row: Row) -> bool:
    return row["constant_loss"] is None or row["loss"] < row["constant_loss"]


def headline(rows: dict[str, Row]) -> str:
    """One sentence: who won, by what percentage, with what interval, at what cost in time."""
    own, won = rows["plugboost"], winner(rows)
    if own["error"]:
        return f"{own['name']} failed, so nobody won."
    aside = _asides(rows)
    rivals = [row for row in rows.values() if row["difference"] is not None]
    if not rivals:
        return f"{own['name']} had no rival: its test loss is {own['loss']:.5g}{aside}."
    if won in (None, "plugboost"):
        # Without a winner, the question is who keeps the model from winning.
        candidates = [row for row in rivals if outcome(row) <= 0] or rivals
        rival = min(map(best_run, candidates), key=lambda run: run["loss"])
    else:
        rival = rows[str(won)]
        # The winner is who clearly beats the model. Another may be lower, by an unsteady margin.
        lowest = min(rivals, key=lambda row: row["loss"])
        if lowest["loss"] < rival["loss"]:
            aside = f"; {lowest['name']} has a lower loss still, but no clear lead{aside}"
    if not any(_beats_constant(best_run(row)) for row in (own, *rivals)):
        opening = "Nobody beats the best constant: "
    elif won:
        opening = ""
    elif any(rival is row["second_chance"] for row in rivals):
        opening = "No clear winner, as a second chance closes the gap: "
    else:
        opening = "No clear winner: "
    first, other = (rival, own) if won not in (None, "plugboost") else (own, rival)
    whose = f"{first['name']} wins: its" if won else f"{first['name']}'s"
    is_best = won == "plugboost" and len(rivals) > 1
    margin = _margin(first, other, rival, "the best rival, " if is_best else "")
    return f"{opening}{whose} test loss is {margin}, {_cost(first, other)}{aside}."


def _asides(rows: dict[str, Row]) -> str:
    """What a reader of the headline alone must know of the others."""
    names = {
        "failed": [run["name"] for run in runs(rows) if run["error"]],
        "could not be tuned": [row["name"] for row in rows.values() if row["settings_tried"] == 0],
    }
    return "".join(f"; {', '.join(who)} {what}" for what, who in names.items() if who)


def _margin(first: Row, other: Row, rival: Row, title: str) -> str:
    """How far the loss of `first` is from that of `other`; the `rival`'s row has the interval."""
    lead, sign = other["loss"] - first["loss"], 1 if other is rival else -1
    # A share of a loss means nothing where losses can be below zero, as log-likelihoods can.
    is_share = min(first["loss"], other["loss"]) >= 0 and other["loss"] > 0

    def shown(value: float) -> str:
        if not is_share:
            return f"{value:.3g}"
        percent = 100 * value / other["loss"]
        return f"{percent:.{2 if abs(percent) < 0.095 else 1 if abs(percent) < 99 else 0}f}%"

    way = 1 if lead >= 0 else -1
    word = "lower" if way > 0 else "higher"
    text = f"{shown(abs(lead))} {word} than that of {title}{other['name']}"
    if not rival["interval"]:
        return f"{text}, with no interval from one fold"
    low, high = sorted(sign * way * end for end in rival["interval"])
    return f"{text}, with a {LEVEL:.0%} interval of {shown(low)} to {shown(high)}"


def _cost(first: Row, other: Row) -> str:
    ratio = first["fit_seconds"] / max(other["fit_seconds"], 1e-9)
    times = f"{ratio:,.0f}" if ratio >= 10 else f"{ratio:.2g}"
    searched = max(first["search_seconds"], other["search_seconds"])
    aside = f" (not counting {searched:.1f} s of the rival's trials)" if searched >= 1 else ""
    return f"and a fit takes {times} times as long{aside}"
