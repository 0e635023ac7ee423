"""The one file of the core that names plugins: what the estimators use unless told otherwise."""

import math
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from plugboost.base.component import parse
from plugboost.base.team import Team
from plugboost.estimators.params import AdaptiveMix
from plugboost.table.rows import Rows
from plugboost.table.view import MAX_DENSE_CELLS
from plugboost.training.plan import Member, Plan, read_members

ROW_CELLS = 20  # Beside its cells, a row costs about as much as so many more.
SMOOTH_CELLS_A_SECOND = 2_000_000  # About how fast the smooth learners are prepared.
KINDS = ("tree", "linear", "spline", "kernel", "combined")
OTHER_KINDS = ("encoded", "network", "symmetric")  # These do better beside the mix than in it.
SMALL_ROWS = 3000  # Up to here a network takes about a second. Above, trees gain more for the time.
WIDE_COLUMNS = 256  # A network reads no more, and on so many it is slow and seldom helps.
MANY_LEVELS = 32  # Statistics of fewer levels tell a tree nothing that it cannot find.
NETWORK_ROWS = 200  # The weights of a network on fewer would span little more than those rows.
NETWORK_CELLS = 2**25  # Each fold keeps its network's inputs in memory.
NETWORK_ROUNDS, NETWORK_PATIENCE = 60, 0.4  # Its round is a whole pass over the rows.
SLOW = 0.5  # Of the learning rate, at high effort. A still lower one gains next to nothing.
MAX_ALONE = 4  # Of a user's own learners, which keeps the time within bounds.


def default_mix(n_rows: int, kinds: Collection[str] = KINDS) -> list[str]:
    """The learners for a table of this many rows, of these `kinds` only."""
    return [spec for _, spec in sorted(_members(n_rows, kinds).items())]


def _tree(leaves: float, keywords: str, kind: str = "tree", least: int = 2) -> str:
    size = f"max_leaves={min(round(leaves), 255)}, min_samples_leaf={least}"
    return f"{kind}({size}, rare_events=True, {keywords})"


def _growth(n_rows: int) -> float:
    """Of the deep trees: more rows bear out finer interactions."""
    return math.sqrt(max(n_rows / 10_000, 1))


def _extra_random(n_rows: int) -> str:
    return _tree(100 * _growth(n_rows), "l2=2, random_thresholds=True, max_features=0.5")


def _members(n_rows: int, kinds: Collection[str] = KINDS) -> dict[int, str]:
    """By the positions through which `set_params` reaches them, which are a large table's."""
    growth = _growth(n_rows)
    keywords = "l2=5, max_features=0.3, max_bins=63, n_combined=24"
    deep = {4: _extra_random(n_rows), 7: _tree(24 * growth, keywords, "combined", least=4)}
    if n_rows < 2000:  # A deep greedy tree or a rough kernel would spend the residuals on noise.
        kernels = {1: "kernel"}
        trees = {
            5: _tree(24, "l2=2, random_thresholds=True"),
            6: _tree(6, "l2=3, max_features=0.3"),
        }
    else:
        kernels = {1: "kernel", 2: "kernel(shape='laplace', n_landmarks=256)"}
        greedy = _tree(48 * growth, f"l2=5, max_features={min(0.3 * growth**0.5, 0.6):.2g}")
        trees = {5: greedy, 6: _tree(4, "l2=1")}
    line = "linear(reach=0, fence=1, damping=0.03, horizon=2)"
    mix = {0: "spline", **kernels, 3: line, **deep, **trees}
    return {i: f"plugboost:{spec}" for i, spec in mix.items() if spec.partition("(")[0] in kinds}


def _kinds(rows: Rows, all_monotone: bool, time_limit: float | None, team: Team) -> set[str]:
    """The learners that can take this table, and be prepared in time."""
    n_rows, width = team.sum(len(rows)), rows.X.shape[1]
    hurried = time_limit and n_rows * (width + ROW_CELLS) > SMOOTH_CELLS_A_SECOND * time_limit
    if all_monotone or hurried:
        return {"tree"}
    if not team.is_local or (sparse.issparse(rows.X) and n_rows * width > MAX_DENSE_CELLS // 10):
        return {"tree", "linear"}
    suits_network = n_rows >= NETWORK_ROWS and n_rows * min(width + ROW_CELLS, 256) <= NETWORK_CELLS
    return {kind for kind in (*KINDS, *OTHER_KINDS) if suits_network or kind != "network"}


def mix_for(rows: Rows, all_monotone: bool, time_limit: float | None, team: Team) -> dict[int, str]:
    """The default mix, less the learners that cannot take this table or be prepared in time."""
    n_rows = team.sum(len(rows))
    mix = _members(n_rows, _kinds(rows, all_monotone, time_limit, team))
    if n_rows > SMALL_ROWS or rows.X.shape[1] <= WIDE_COLUMNS:
        return mix
    # Histograms of so many columns would outweigh the rows, in time and in memory.
    return {i: spec.replace(":tree(", ":tree(max_bins=31, ") for i, spec in mix.items()}


@dataclass(frozen=True, eq=False)
class Recipe:
    """One mix of a stack.

    Attributes:
        pace: What the learning rate is multiplied by.
        replaces: Whether each step replaces the one before, as a network's does. Such steps are
            taken whole, and only their sum is kept.
    """

    members: list[Member]
    pace: float = 1.0
    replaces: bool = False

    def rate(self, learning_rate: float) -> float:
        return 1.0 if self.replaces else learning_rate * self.pace

    def rounds(self, n_estimators: int) -> int:
        return min(n_estimators, NETWORK_ROUNDS) if self.replaces else n_estimators

    def patience(self, rounds: int) -> int:
        return math.ceil(rounds * NETWORK_PATIENCE if self.replaces else rounds / self.pace)

    def is_past_best(self, n_rounds: int, n_best: int) -> bool:
        """Before the patience ends: a network that is best early overfits, on a smooth curve."""
        return self.replaces and n_rounds - n_best > 2 + n_best / 3


def own_stack(plan: Plan, high: bool) -> list[Recipe]:
    """For a user's own learners, which get no others beside them."""
    if not high:
        return [Recipe(plan.members)]
    alone = plan.members[:MAX_ALONE] if len(plan.members) > 1 else []
    return [Recipe(plan.members, SLOW), *(Recipe([member]) for member in alone)]


def default_stack(
    plan: Plan, rows: Rows, high: bool, time_limit: float | None, team: Team
) -> list[Recipe]:
    """The default mix, and learners that are boosted apart from it, the likeliest to help first.

    In a mix, the learner that gains fastest uses up the residuals that a more patient one would
    have made more of. Apart, each errs in its own way, and their mean errs less.
    """
    n_rows, pace, specs = team.sum(len(rows)), SLOW if high else 1.0, []
    is_wide = rows.X.shape[1] > WIDE_COLUMNS
    if np.any(plan.schema.levels[plan.monotone == 0] >= MANY_LEVELS):
        specs.append("encoded(max_leaves=48, l2=20, max_features=0.3, random_thresholds=True)")
    if high or (n_rows <= SMALL_ROWS and not is_wide):
        specs.append("network")
    # The smooth learners ignore the hessian, so under a link trees alone have more to add.
    if high or (n_rows > SMALL_ROWS and not plan.loss.link.predicts_scores):
        specs += [_extra_random(n_rows), "symmetric(max_features=0.3)"]
    if high and n_rows <= SMALL_ROWS:
        specs.append("network(width=96, depth=3)")
    kinds = _kinds(rows, bool(plan.monotone.all()), time_limit, team)
    recipes = [Recipe(plan.members, pace)]
    for spec in specs:
        if (kind := spec.partition("(")[0]) in kinds:
            table = plan.schema, plan.monotone, rows, plan.loss.n_outputs
            members = read_members(f"plugboost:{spec}", False, *table)
            recipes.append(Recipe(members, pace if kind == "encoded" else 1.0, kind == "network"))
    return recipes


def mix_under(interactions: object, free: dict[int, str]) -> dict[int, str]:
    """The default mix under ``interactions``, given the one that is `free` of them."""
    kinds = ["linear", "spline"]
    if isinstance(interactions, Iterable) and any(len([*g]) > 2 for g in interactions):
        kinds.append("tree")
    mix = {i: spec for i, spec in free.items() if parse(spec)[0].partition(":")[2] in kinds}
    return mix | {i: f"plugboost:{spec}" for i, spec in CYCLIC.items()}


def scale_learner(n_rows: int) -> str:
    """For the size of a model's errors, which is far noisier than its target."""
    return f"plugboost:tree(max_leaves=6, min_samples_leaf={max(n_rows // 50, 15)}, l2=10)"


# The learner when ``interactions`` is a number. A tree would move only one term a round.
ADDITIVE = "plugboost:cyclic"
BLURRING = "plugboost:blurring"  # A remedy.
SCALE_LOSS = "plugboost:gamma"
PLAIN = {
    "base_estimator": "plugboost:tree",
    "selection": "plugboost:held_out",
    "sampler": "plugboost:uniform",
}
CROSS_VALIDATED: dict[str, Any] = PLAIN | {"base_estimator": AdaptiveMix(default_mix(10_000), {})}
REGRESSION = {"loss": "plugboost:l2"}
CLASSIFICATION = {"loss": "plugboost:log_loss"}
RANKING = {"loss": "plugboost:lambdarank"}
RANKING_SCORE, SURVIVAL_SCORE = "plugboost:ndcg(k=10)", "plugboost:c_index"
LIGHTGBM, XGBOOST = "plugboost:lightgbm", "plugboost:xgboost"  # Converters.
TABLES, LEAVES, NODES = "plugboost:tables", "plugboost:leaves", "plugboost:nodes"  # Likewise.
CYCLIC = {  # Smooth main effects, smooth pairs, and sharp steps in both.
    8: "cyclic(pairs=False, max_leaves=3, n_thresholds=1, min_gain=1)",
    9: "cyclic(n_thresholds=1, min_gain=1)",
    10: "cyclic(max_leaves=8, n_thresholds=8, min_gain=6, min_samples_leaf=2, l2=2)",
}
