"""The one file of the core that names plugins: what the estimators use unless told otherwise."""

import math
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

from scipy import sparse

from plugboost.base.team import Team
from plugboost.estimators.params import AdaptiveMix
from plugboost.table.rows import Rows
from plugboost.table.view import MAX_DENSE_CELLS
from plugboost.training.plan import Member, Plan

SMOOTH_CELLS_A_SECOND = 2_000_000  # About how fast the smooth learners are prepared.
NETWORK_ROUNDS = 80
KINDS = ("tree", "linear", "spline", "kernel")


def default_mix(n_rows: int, kinds: Collection[str] = KINDS) -> list[str]:
    """The learners for a table of this many rows, of these `kinds` only."""
    return list(_members(n_rows, kinds).values())


def _members(n_rows: int, kinds: Collection[str] = KINDS) -> dict[int, str]:
    """By the positions through which `set_params` reaches them, which are a large table's."""

    def tree(leaves: float, keywords: str) -> str:
        size = f"max_leaves={min(round(leaves), 255)}, min_samples_leaf=2"
        return f"tree({size}, rare_events=True, {keywords})"

    growth = max(n_rows / 10_000, 1) ** 0.5  # More rows bear out finer interactions.
    extra_random = tree(100 * growth, "l2=2, random_thresholds=True")
    if n_rows < 2000:  # A deep greedy tree or a rough kernel would spend the residuals on noise.
        kernels = {1: "kernel"}
        trees = {
            5: tree(24, "l2=2, random_thresholds=True"),
            4: extra_random,
            6: tree(6, "l2=3, max_features=0.3"),
        }
    else:
        kernels = {1: "kernel", 2: "kernel(shape='laplace', n_landmarks=256)"}
        greedy = tree(48 * growth, f"l2=5, max_features={min(0.3 * growth**0.5, 0.6):.2g}")
        trees = {4: extra_random, 5: greedy, 6: tree(4, "l2=1")}
    mix = {0: "spline", **kernels, 3: "linear(reach=0, fence=1, damping=0.03, horizon=2)", **trees}
    return {i: f"plugboost:{spec}" for i, spec in mix.items() if spec.partition("(")[0] in kinds}


def mix_for(rows: Rows, all_monotone: bool, time_limit: float | None, team: Team) -> dict[int, str]:
    """The default mix, less the learners that cannot take this table or be prepared in time."""
    n_rows, width = team.sum(len(rows)), rows.X.shape[1]
    # A row costs about as much again as twenty columns do.
    hurried = time_limit and n_rows * (width + 20) > SMOOTH_CELLS_A_SECOND * time_limit
    if all_monotone or hurried:
        return _members(n_rows, ["tree"])
    if not team.is_local or (sparse.issparse(rows.X) and n_rows * width > MAX_DENSE_CELLS // 10):
        return _members(n_rows, ["tree", "linear"])
    return _members(n_rows)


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

    @property
    def max_rounds(self) -> int | None:
        return NETWORK_ROUNDS if self.replaces else None

    def rate(self, learning_rate: float) -> float:
        return 1.0 if self.replaces else learning_rate * self.pace

    def patience(self, rounds: int | None) -> int | None:
        return rounds and math.ceil(rounds / self.pace)


def stack_for(plan: Plan, rows: Rows, is_default: bool, team: Team) -> list[Recipe]:
    """The mixes of ``effort="high"``, the likeliest first."""
    alone = [Recipe([member], 0.5) for member in plan.members if plan.members[1:]]
    return [Recipe(plan.members, 0.5), *alone]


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
