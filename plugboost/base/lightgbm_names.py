"""LightGBM's keywords, and what each is here. People bring them along, so errors translate them."""

from types import MappingProxyType


def _of_tree(keyword: str) -> str:
    return (
        f"the tree's {keyword}: base_estimator='tree({keyword}=...)', or "
        f"base_estimator__{keyword} in set_params"
    )


# Each parameter's names, LightGBM's main one first, and what stands for it here.
_TRANSLATED = {
    "objective objective_type app application loss": "the estimator's loss",
    "num_iterations num_iteration n_iter num_tree num_trees num_round num_rounds nrounds "
    "num_boost_round n_estimators max_iter": "the estimator's n_estimators",
    "learning_rate shrinkage_rate eta": "the estimator's learning_rate",
    "num_leaves num_leaf max_leaves max_leaf max_leaf_nodes": _of_tree("max_leaves"),
    "max_depth": _of_tree("max_depth"),
    "min_data_in_leaf min_data_per_leaf min_data min_child_samples min_samples_leaf":
        _of_tree("min_samples_leaf"),
    "min_sum_hessian_in_leaf min_sum_hessian_per_leaf min_sum_hessian min_hessian min_child_weight":
        _of_tree("min_child_weight"),
    "max_bin max_bins": _of_tree("max_bins"),
    "lambda_l1 reg_alpha l1_regularization": _of_tree("reg_alpha"),
    "lambda_l2 reg_lambda lambda l2_regularization": _of_tree("reg_lambda"),
    "min_gain_to_split min_split_gain": _of_tree("min_split_gain"),
    "max_delta_step max_tree_output max_leaf_output": _of_tree("max_delta_step"),
    "feature_fraction_bynode sub_feature_bynode colsample_bynode": _of_tree("max_features"),
    "extra_trees extra_tree": _of_tree("random_thresholds"),
    "bagging_fraction sub_row subsample bagging": "the estimator's row_sampling",
    "bagging_freq subsample_freq": "not needed: the estimator's row_sampling draws every round",
    "data_sample_strategy": "the estimator's sampler, where 'gradient' is the nearest to GOSS",
    "top_rate": "the estimator's row_sampling, with sampler='gradient'",
    "other_rate": "the estimator's row_sampling, with sampler='gradient'",
    "feature_fraction sub_feature colsample_bytree": "the estimator's col_sampling",
    "interaction_constraints":
        "the estimator's interactions, as in interactions=[['age', 'region']]",
    "monotone_constraints mc monotone_constraint monotonic_cst":
        "the estimator's monotone, as in monotone={'age': 1}",
    "early_stopping_round early_stopping_rounds early_stopping n_iter_no_change":
        "the estimator's early_stopping_rounds",
    "metric metrics metric_types": "the estimator's eval_metric",
    "first_metric_only": "not needed: early stopping follows the first eval_metric",
    "eval_at ndcg_eval_at ndcg_at map_eval_at map_at": "k, as in eval_metric='ndcg(k=5)'",
    "seed random_seed random_state": "the estimator's random_state",
    "bagging_seed bagging_fraction_seed": "the estimator's random_state",
    "feature_fraction_seed": "the estimator's random_state",
    "extra_seed": "the estimator's random_state",
    "num_threads num_thread nthread nthreads n_jobs": "the estimator's n_jobs",
    "verbosity verbose": "the estimator's verbose",
    "num_class num_classes": "not needed: a classifier counts the classes of y",
    "is_unbalance unbalance unbalanced_sets": "a classifier's class_weight='minority'",
    "class_weight": "a classifier's class_weight",
    "scale_pos_weight": "a classifier's class_weight, as in class_weight=[1, 10]",
    "alpha": "a keyword of the loss: loss='quantile(alpha=...)', or loss='huber(delta=...)'",
    "tweedie_variance_power": "power, as in loss='tweedie(power=1.5)'",
    "poisson_max_delta_step": "not needed: it divides the learning rate by its exponential",
    "lambdarank_truncation_level": "k, as in loss='lambdarank(k=30)'",
    "label_gain": "gain, as in loss='lambdarank(gain=\"linear\")'",
    "boost_from_average": "always on, unless the estimator has an init_estimator",
    "categorical_feature cat_feature categorical_column cat_column categorical_features":
        "the column's type: text and categorical columns are categories",
    "group_column group group_id query_column query query_id": "the estimator's group",
    "weight_column weight": "the sample_weight of fit",
    "linear_tree linear_trees": "nearest to a mix, base_estimator=['tree', 'linear']",
}  # fmt: skip
_OTHERS = """
    config config_file, task task_type, boosting boosting_type boost,
    data train train_data train_data_file data_filename,
    valid test valid_data valid_data_file test_data test_data_file valid_filenames,
    tree_learner tree tree_type tree_learner_type, device_type device, deterministic,
    force_col_wise, force_row_wise, histogram_pool_size hist_pool_size,
    pos_bagging_fraction pos_sub_row pos_subsample pos_bagging,
    neg_bagging_fraction neg_sub_row neg_subsample neg_bagging, bagging_by_query,
    early_stopping_min_delta, linear_lambda, drop_rate rate_drop, max_drop, skip_drop,
    xgboost_dart_mode, uniform_drop, drop_seed, min_data_per_group, max_cat_threshold, cat_l2,
    cat_smooth, max_cat_to_onehot, top_k topk,
    monotone_constraints_method monotone_constraining_method mc_method,
    monotone_penalty monotone_splits_penalty ms_penalty mc_penalty,
    feature_contri feature_contrib fc fp feature_penalty,
    forcedsplits_filename fs forced_splits_filename forced_splits_file forced_splits,
    refit_decay_rate, cegb_tradeoff, cegb_penalty_split, cegb_penalty_feature_lazy,
    cegb_penalty_feature_coupled, path_smooth,
    input_model model_input model_in, output_model model_output model_out,
    saved_feature_importance_type, snapshot_freq save_period, use_quantized_grad,
    num_grad_quant_bins, quant_train_renew_leaf, stochastic_rounding, max_bin_by_feature,
    min_data_in_bin, bin_construct_sample_cnt subsample_for_bin, data_random_seed data_seed,
    is_enable_sparse is_sparse enable_sparse sparse, enable_bundle is_enable_bundle bundle,
    use_missing, zero_as_missing, feature_pre_filter, pre_partition is_pre_partition,
    two_round two_round_loading use_two_round_loading, header has_header, label_column label,
    ignore_column ignore_feature blacklist, forcedbins_filename,
    save_binary is_save_binary is_save_binary_file, precise_float_parser, parser_config_file,
    start_iteration_predict, num_iteration_predict,
    predict_raw_score is_predict_raw_score predict_rawscore raw_score,
    predict_leaf_index is_predict_leaf_index leaf_index, predict_contrib is_predict_contrib contrib,
    predict_disable_shape_check, pred_early_stop, pred_early_stop_freq, pred_early_stop_margin,
    output_result predict_result prediction_result predict_name prediction_name pred_name name_pred,
    convert_model_language, convert_model convert_model_file, objective_seed, sigmoid, reg_sqrt,
    fair_c, lambdarank_norm, lambdarank_position_bias_regularization, metric_freq output_freq,
    is_provide_training_metric training_metric is_training_metric train_metric, multi_error_top_k,
    auc_mu_weights, num_machines num_machine, local_listen_port local_port port, time_out,
    machine_list_filename machine_list_file machine_list mlist, machines workers nodes,
    gpu_platform_id, gpu_device_id, gpu_device_id_list, gpu_use_dp, num_gpu, importance_type
"""

# Every name that LightGBM takes, with its main name there.
LIGHTGBM_NAMES = MappingProxyType(
    {
        name: names.split()[0]
        for names in [*_TRANSLATED, *_OTHERS.split(",")]
        for name in names.split()
    }
)
_BY_MAIN_NAME = {names.split()[0]: here for names, here in _TRANSLATED.items()}


def translation(name: str) -> str:
    """A sentence on what stands here for one of the `LIGHTGBM_NAMES`."""
    here = _BY_MAIN_NAME.get(LIGHTGBM_NAMES[name])
    return f"LightGBM's {name} is {here}." if here else f"LightGBM's {name} has no equivalent."
