"""LightGBM's keywords. It ignores one that it does not know, so they are checked here."""

from collections.abc import Iterable
from typing import Any

import plugboost as pb

# Each main name, ours where we have one, with the other names that LightGBM takes for it.
ALIASES = {
    "max_leaves": "num_leaves num_leaf max_leaf max_leaf_nodes",
    "max_depth": "",
    "min_samples_leaf": "min_data_in_leaf min_child_samples min_data min_data_per_leaf",
    "max_bins": "max_bin",
    "learning_rate": "eta shrinkage_rate",
    "l2": "",
    "lambda_l1": "reg_alpha l1_regularization",
    "lambda_l2": "reg_lambda l2_regularization",
    "min_sum_hessian_in_leaf": "min_child_weight min_hessian min_sum_hessian",
    "min_gain_to_split": "min_split_gain",
    "max_delta_step": "max_leaf_output max_tree_output",
    "bagging_fraction": "subsample sub_row bagging",
    "bagging_freq": "subsample_freq",
    "feature_fraction": "colsample_bytree sub_feature",
    "feature_fraction_bynode": "colsample_bynode sub_feature_bynode",
    "feature_contri": "feature_contrib feature_penalty",
    "extra_trees": "extra_tree",
    "bin_construct_sample_cnt": "subsample_for_bin",
    "monotone_constraints_method": "mc_method",
    "monotone_penalty": "mc_penalty",
    "seed": "random_state random_seed",
    "num_threads": "n_jobs nthread num_thread nthreads",
    "verbosity": "verbose",
} | dict.fromkeys(
    """
    bagging_seed cat_l2 cat_smooth cegb_penalty_feature_coupled cegb_penalty_feature_lazy
    cegb_penalty_split cegb_tradeoff data_random_seed deterministic enable_bundle extra_seed
    feature_fraction_seed feature_pre_filter force_col_wise force_row_wise histogram_pool_size
    interaction_constraints is_enable_sparse max_bin_by_feature max_cat_threshold max_cat_to_onehot
    min_data_in_bin min_data_per_group path_smooth
    """.split(),  # noqa: SIM905
    "",
)


def read(params: dict[str, Any], more: Iterable[str], what: str) -> dict[str, Any]:
    """`params` under their main names. `more` are further names to accept."""
    main = {alias: name for name, others in ALIASES.items() for alias in (name, *others.split())}
    pb.check_names(params, [*main, *more], f"keyword of the {what} 'lightgbm'")
    return {main.get(name, name): value for name, value in params.items()}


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
