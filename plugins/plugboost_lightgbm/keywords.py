"""LightGBM's keywords. It ignores one that it does not know, so they are checked here."""

from collections.abc import Iterable
from typing import Any

import plugboost as pb

# Our names for some of its main ones.
OURS = {
    "num_leaves": "max_leaves",
    "min_data_in_leaf": "min_samples_leaf",
    "max_bin": "max_bins",
    "num_iterations": "n_estimators",
}
# What shapes a single tree.
KEYWORDS = """
    max_leaves max_depth min_samples_leaf max_bins learning_rate l2 lambda_l1 lambda_l2
    min_sum_hessian_in_leaf min_gain_to_split max_delta_step bagging_fraction bagging_freq
    feature_fraction feature_fraction_bynode feature_contri extra_trees bin_construct_sample_cnt
    monotone_constraints_method monotone_penalty seed num_threads verbosity
    bagging_seed cat_l2 cat_smooth cegb_penalty_feature_coupled cegb_penalty_feature_lazy
    cegb_penalty_split cegb_tradeoff data_random_seed deterministic enable_bundle extra_seed
    feature_fraction_seed feature_pre_filter force_col_wise force_row_wise histogram_pool_size
    interaction_constraints is_enable_sparse max_bin_by_feature max_cat_threshold max_cat_to_onehot
    min_data_in_bin min_data_per_group path_smooth
""".split()  # noqa: SIM905


def read(params: dict[str, Any], more: Iterable[str], what: str) -> dict[str, Any]:
    """`params` under their main names, ours where we have one. `more` are accepted too."""
    accepted = [*KEYWORDS, *more]
    mains = {name: OURS.get(main, main) for name, main in pb.LIGHTGBM_NAMES.items()}
    known = {name: name for name in accepted} | {k: v for k, v in mains.items() if v in accepted}
    pb.check_keywords(params, known, f"keyword of the {what} 'lightgbm'")
    return {known[name]: value for name, value in params.items()}


def main_names(params: dict[str, Any]) -> tuple[dict[str, Any], dict[str, str]]:
    """`params` under LightGBM's main names; and each name that is overruled, with the one that won.

    As in LightGBM, the main name wins, or else the shortest, or else the first in the alphabet.
    """

    def rank(name: str) -> tuple[bool, bool, int, str]:
        return params[name] is None, pb.LIGHTGBM_NAMES.get(name) != name, len(name), name

    winners: dict[str, str] = {}
    overruled = {}
    for name in sorted(params, key=rank):
        winner = winners.setdefault(pb.LIGHTGBM_NAMES.get(name, name), name)
        if winner != name and params[name] is not None:
            overruled[name] = winner
    return {main: params[name] for main, name in winners.items()}, overruled


def of_estimator(params: dict[str, Any]) -> dict[str, Any]:
    """An ``LGBMModel``'s parameters, less those of its own arguments that yield to any alias."""
    params = dict(params)
    for own in "n_estimators", "objective", "n_jobs":
        main = pb.LIGHTGBM_NAMES[own]
        if any(pb.LIGHTGBM_NAMES.get(name) == main for name in params.keys() - {own}):
            params.pop(own, None)
    return params


def tree_params(tree: Any, n_rows: int) -> dict[str, Any]:
    """LightGBM's parameters for the size of a tree that has our keywords as attributes."""
    most = min(2 ** min(tree.max_depth or 17, 17), n_rows // max(tree.min_samples_leaf, 1))
    return {
        "num_leaves": tree.max_leaves or max(most, 2),
        "max_depth": tree.max_depth or -1,
        "min_data_in_leaf": tree.min_samples_leaf,
        "max_bin": tree.max_bins,
        "verbosity": -1,
    }
