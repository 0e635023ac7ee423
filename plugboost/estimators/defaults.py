"""The one file of the core that names plugins: what the estimators use unless told otherwise."""

from collections.abc import Collection

from scipy import sparse

from plugboost.base.team import Team
from plugboost.table.rows import Rows
from plugboost.table.view import MAX_DENSE_CELLS

SMOOTH_CELLS_A_SECOND = 2_000_000  # About how fast the smooth learners are prepared.


def default_mix(
    n_rows: int, kinds: Collection[str] = ("tree", "linear", "spline", "kernel")
) -> list[str]:
    """The learners for a table of this many rows, of these `kinds` only."""

    def tree(leaves: float, keywords: str) -> str:
        size = f"max_leaves={min(round(leaves), 255)}, min_samples_leaf=2"
        return f"tree({size}, rare_events=True, {keywords})"

    growth = max(n_rows / 10_000, 1) ** 0.5  # More rows bear out finer interactions.
    extra_random = tree(100 * growth, "l2=2, random_thresholds=True")
    if n_rows < 2000:  # A deep greedy tree or a rough kernel would spend the residuals on noise.
        kernels = ["kernel"]
        trees = [
            tree(24, "l2=2, random_thresholds=True"),
            extra_random,
            tree(6, "l2=3, max_features=0.3"),
        ]
    else:
        kernels = ["kernel", "kernel(shape='laplace', n_landmarks=256)"]
        greedy = tree(48 * growth, f"l2=5, max_features={min(0.3 * growth**0.5, 0.6):.2g}")
        trees = [extra_random, greedy, tree(4, "l2=1")]
    mix = ["spline", *kernels, "linear(reach=0, fence=1, damping=0.03)", *trees]
    return [f"plugboost:{spec}" for spec in mix if spec.partition("(")[0] in kinds]


def mix_for(rows: Rows, all_monotone: bool, time_limit: float | None, team: Team) -> list[str]:
    """The default mix, less the learners that cannot take this table or be prepared in time."""
    n_rows, width = team.sum(len(rows)), rows.X.shape[1]
    # A row costs about as much again as twenty columns do.
    hurried = time_limit and n_rows * (width + 20) > SMOOTH_CELLS_A_SECOND * time_limit
    if all_monotone or hurried:
        return default_mix(n_rows, ["tree"])
    if not team.is_local or (sparse.issparse(rows.X) and n_rows * width > MAX_DENSE_CELLS // 10):
        return default_mix(n_rows, ["tree", "linear"])
    return default_mix(n_rows)


PLAIN = {
    "base_estimator": "plugboost:tree",
    "selection": "plugboost:held_out",
    "sampler": "plugboost:uniform",
}
CROSS_VALIDATED = PLAIN | {"base_estimator": tuple(default_mix(10_000))}
REGRESSION = {"loss": "plugboost:l2"}
CLASSIFICATION = {"loss": "plugboost:log_loss"}
RANKING = {"loss": "plugboost:lambdarank"}
RANKING_SCORE, SURVIVAL_SCORE = "plugboost:ndcg(k=10)", "plugboost:c_index"
