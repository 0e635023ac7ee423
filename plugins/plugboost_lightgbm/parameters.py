"""LightGBM's parameters as an unfitted estimator that learns alike."""

import sys
import warnings
import zlib
from collections.abc import Mapping
from itertools import chain
from typing import Any

import plugboost as pb
from plugboost_lightgbm import keywords
from plugboost_lightgbm.objectives import damping
from plugboost_trees.borrowed import Objective, Parameters, constant_start, read_source

# Other names of objectives and metrics.
SYNONYMS = {
    alias: names.split()[0]
    for names in (
        "l2 regression regression_l2 mean_squared_error mse l2_root root_mean_squared_error rmse",
        "l1 regression_l1 mean_absolute_error mae",
        "mape mean_absolute_percentage_error",
        "binary binary_logloss",
        "multiclass softmax multi_logloss",
        "multiclassova multiclass_ova ova ovr",
        "cross_entropy xentropy",
        "none null custom na",
    )
    for alias in names.split()
}
METRICS = {
    "l2": "rmse",
    "l1": "mae",
    "gamma_deviance": "gamma",
    "binary_error": "accuracy",
    "multi_error": "accuracy",
} | {name: name for name in ("auc", "average_precision", "r2")}
# What changes a model and has no equivalent, unless it has this value, LightGBM's default. Any
# other parameter that is not read below changes no model, or acts only along with one of these.
FIXED: dict[str, Any] = {
    "data_sample_strategy": "bagging", "linear_tree": False, "use_quantized_grad": False,
    "path_smooth": 0, "monotone_penalty": 0, "cegb_penalty_split": 0, "min_data_in_bin": 3,
    "bin_construct_sample_cnt": 200_000, "min_data_per_group": 100, "max_cat_threshold": 32,
    "cat_l2": 10, "cat_smooth": 10, "max_cat_to_onehot": 4, "use_missing": True,
    "zero_as_missing": False, "reg_sqrt": False, "sigmoid": 1,
    "lambdarank_norm": True, "lambdarank_position_bias_regularization": 0,
    "start_iteration_predict": 0, "num_iteration_predict": -1, "pred_early_stop": False,
    "predict_raw_score": False, "predict_leaf_index": False, "predict_contrib": False,
    "feature_contri": [], "max_bin_by_feature": [],
    "cegb_penalty_feature_lazy": [], "cegb_penalty_feature_coupled": [], "input_model": [],
    "forcedsplits_filename": [], "forcedbins_filename": [], "categorical_feature": [],
    "ignore_column": [], "weight_column": [], "group_column": [], "config": [],
}  # fmt: skip
ADVICE = {
    "data_sample_strategy": "sampler='gradient' with row_sampling is the nearest",
    "linear_tree": "base_estimator=['tree', 'linear'] is the nearest",
    "categorical_feature": "leave it out, and give those columns a categorical type",
    "weight_column": "give fit a sample_weight",
    "group_column": "give the estimator a group",
}
OWN_TREES = "leave it out, or give it to the learner 'lightgbm'"
LAXER = "leave it out: the constraints hold all the same"
OF_CLASSES = {"binary", "binary_error", "auc", "average_precision"}  # Metrics, by their main names.
SEEDS = {"bagging_seed": 3, "feature_fraction_seed": 2, "extra_seed": 6}  # With their defaults.


def to_estimator(source: Any, *, strict: bool = True) -> pb.Model:
    """An unfitted estimator that learns as LightGBM would.

    Args:
        source: A dict of parameters, under any of their names, or an ``LGBMModel``.
        strict: Refuse parameters that are unknown or have no equivalent. Otherwise they are left
            out; for an objective, that leaves the estimator's default loss.
    """
    given, task = read_source(source, "LightGBM", "LGBM")
    given = given if isinstance(source, Mapping) else keywords.of_estimator(given)
    # Only the scikit-learn interface has importance_type, and calls objectives with (y, raw).
    is_native = "importance_type" not in given
    class_weight = given.pop("class_weight", None)
    given.pop("silent", None)  # Its estimators took this before version 4, and it is now ignored.
    if "tree_info" in given:
        raise ValueError("This is a dump of a model, not parameters. Give the Booster itself.")
    if strict:
        pb.check_names(given, pb.LIGHTGBM_NAMES, "parameter of LightGBM")
    named, overruled = keywords.main_names(given)
    if strict:
        _warn_of(overruled, given, source)
    if str(named.get("categorical_feature")) == "auto":  # By their type, as here.
        del named["categorical_feature"]
    p = Parameters("LightGBM", named, strict)
    p.refuse_changed(FIXED, dict.fromkeys(keywords.KEYWORDS, OWN_TREES) | ADVICE)
    if p.get("boosting", "gbdt") not in ("gbdt", "gbrt"):
        p.refuse("boosting", ADVICE["data_sample_strategy"] if p.get("boosting") == "goss" else "")
    objective, monotone = _objective(p, task, is_native), p.monotone()
    if monotone:
        p.refuse_changed(
            {"monotone_constraints_method": "basic"}, {"monotone_constraints_method": LAXER}
        )
    interactions = p.interactions()
    # LightGBM never splits on a column that is in none of the lists.
    columns = interactions and list(dict.fromkeys(chain(*interactions)))
    patience = max(p.number("early_stopping_round", 0, -sys.maxsize), 0) or None
    return p.estimator(
        objective,
        _tree(p) | {"columns": columns},
        p.number("learning_rate", 0.1, above=True),
        n_estimators=p.number("num_iterations", 100),
        init_estimator=_start(p, objective),
        row_sampling=_row_sampling(p),
        col_sampling=p.share("feature_fraction"),
        monotone=monotone,
        interactions=interactions,
        class_weight=_class_weight(p, class_weight, objective),
        early_stopping_rounds=patience,
        eval_metric=_metrics(p, objective.task, stops=patience is not None),
        random_state=_seed(p),
        n_jobs=p.get("num_threads", 0) or None,
    )


def _warn_of(overruled: dict[str, str], given: dict[str, Any], source: Any) -> None:
    """Say where one name of a parameter overrules another that the user has set."""
    defaults = (
        {} if isinstance(source, Mapping) else sys.modules["lightgbm"].LGBMModel().get_params()
    )
    for loser, winner in overruled.items():
        if repr(given[loser]) not in (repr(given[winner]), repr(defaults.get(loser))):
            warnings.warn(
                f"As in LightGBM, {winner}={given[winner]!r} overrules {loser}={given[loser]!r}.",
                stacklevel=3,
            )


def _main_name(name: Any) -> Any:
    return SYNONYMS.get(name.lower(), name.lower()) if isinstance(name, str) else name


def _objective(p: Parameters, task: str | None, is_native: bool) -> Objective:
    usual = {"classifier": "binary", "ranker": "lambdarank"}.get(task or "", "l2")
    name, n_classes = _main_name(p.get("objective", usual)), p.number("num_class", 1)
    if callable(name):
        wrap = pb.losses.from_native if is_native else pb.losses.from_function
        has_classes = n_classes > 1 or OF_CLASSES & {*map(_main_name, p.listed("metric"))}
        task = task or ("classifier" if has_classes else "regressor")
        return Objective(task, wrap(name, trust_hessian=True))
    own = "regressor"
    if name in ("binary", "multiclass", "multiclassova"):
        own = "classifier"
    elif name in ("lambdarank", "rank_xendcg"):
        own = "ranker"
    # The log loss serves a regressor of probabilities too.
    suits = task in (None, own) or (name == "cross_entropy" and task == "classifier")
    suits |= name == "binary" and task == "regressor"
    loss = _loss(p, name) if suits else None
    if loss is None:
        p.refuse("objective", "give loss a formula" if suits else f"in a {task}")
    poisson = {"poisson_max_delta_step": p.number("poisson_max_delta_step", 0.7, 0, 100)}
    return Objective(
        task or own,
        loss,
        damping({"objective": name} | poisson),
        n_trees=2 if name == "multiclass" and n_classes == 2 else 1,
        refits_leaves=name in ("l1", "quantile", "mape"),
    )


def _loss(p: Parameters, name: str) -> str | None:
    """Our loss for an objective's main name."""
    if name in ("l2", "l1", "poisson", "gamma"):
        return name
    if name == "mape":
        return "mape(floor=1)"
    if name in ("binary", "multiclass", "cross_entropy"):
        return "log_loss"
    if name == "quantile":
        return f"quantile(alpha={p.number('alpha', 0.9, 0, 1, above=True)})"
    if name == "huber":
        return f"huber(delta={p.number('alpha', 0.9, above=True)}, search=False)"
    if name == "tweedie":
        return f"tweedie(power={p.number('tweedie_variance_power', 1.5, 1, 2)})"
    if name == "lambdarank":
        return f"lambdarank(k={p.number('lambdarank_truncation_level', 30, 1)}, gain={_gain(p)!r})"
    return None


def _gain(p: Parameters) -> str:
    gains = p.listed("label_gain")
    if gains == [2**grade - 1 for grade in range(len(gains))]:
        return "exponential"
    if gains != list(range(len(gains))):
        p.refuse("label_gain", "gains are 2**grade - 1, or the grades themselves")
    return "linear"


def _tree(p: Parameters) -> dict[str, Any]:
    return {
        "max_leaves": p.number("num_leaves", 31, 2, 131_072),
        "max_depth": max(p.number("max_depth", -1, -sys.maxsize), 0) or None,
        "min_samples_leaf": max(p.number("min_data_in_leaf", 20), 1),
        "max_bins": p.max_bins(255),
        "max_features": p.share("feature_fraction_bynode"),
        "random_thresholds": p.flag("extra_trees", False),
        "reg_alpha": p.number("lambda_l1", 0.0),
        "reg_lambda": p.number("lambda_l2", 0.0),
        "min_split_gain": p.number("min_gain_to_split", 0.0),
        "min_child_weight": p.number("min_sum_hessian_in_leaf", 1e-3),
        "max_delta_step": max(p.number("max_delta_step", 0.0, -sys.maxsize), 0),
    }


def _start(p: Parameters, objective: Objective) -> Any:
    """Without boost_from_average, raw scores start at zero."""
    if p.flag("boost_from_average", True) or objective.task == "ranker":
        # Huber's starts from the mean, and with its short steps the start shows for long.
        return pb.init.MeanEstimator() if _main_name(p.get("objective")) == "huber" else None
    loss = pb.registry.resolve("loss", objective.loss)
    at_zero = {"log": 1.0, "softmax": 0.5}.get(getattr(loss, "link", ""), 0.0)
    return constant_start(objective.task, 0.5 if objective.task == "classifier" else at_zero)


def _row_sampling(p: Parameters) -> float:
    if p.number("bagging_freq", 0, -sys.maxsize) <= 0:
        return 1.0
    by_class = {"pos_bagging_fraction": 1, "neg_bagging_fraction": 1}
    p.refuse_changed(by_class | {"bagging_by_query": False}, {})
    return p.share("bagging_fraction")


def _class_weight(p: Parameters, given: Any, objective: Objective) -> Any:
    """Of the three ways to weigh classes, the one that is used."""
    ways = {} if given is None else {"class_weight": given}
    # Only the binary objective reads these two. LGBMClassifier has it by default, for two classes.
    name = _main_name(p.get("objective", "binary" if objective.task == "classifier" else None))
    if name == "binary" and p.flag("is_unbalance", False):
        ways["is_unbalance"] = "minority"
    if name == "binary" and (weight := p.number("scale_pos_weight", 1.0, above=True)) != 1:
        ways["scale_pos_weight"] = [1, weight]
    if objective.task != "classifier":
        for way in ways:
            p.refuse(way, f"in a {objective.task}; give fit a sample_weight")
        return None
    for way in list(ways)[1:]:
        p.refuse(way, f"along with {next(iter(ways))}; put all weights in class_weight")
    return next(iter(ways.values()), None)


def _metrics(p: Parameters, task: str, stops: bool) -> list[Any] | None:
    names = [name for name in dict.fromkeys(map(_main_name, p.listed("metric"))) if name != "none"]
    if stops:
        p.refuse_changed({"early_stopping_min_delta": 0, "multi_error_top_k": 1}, {})
        if len(names) > 1 and not p.flag("first_metric_only", False):
            p.refuse("metric", "early stopping follows one metric; set first_metric_only")
    return p.metrics("metric", names, [_metric(p, name) for name in names], task, stops)


def _metric(p: Parameters, name: str) -> str | None:
    if name in ("ndcg", "lambdarank"):
        return f"ndcg(k={min(p.listed('eval_at'), default=1)}, gain={_gain(p)!r})"
    return METRICS.get(name) or _loss(p, name)


def _seed(p: Parameters) -> Any:
    """One seed, which differs wherever one of LightGBM's does."""
    seed, others = p.seed(), {name: p.get(name, usual) for name, usual in SEEDS.items()}
    if others == SEEDS or not isinstance(seed, int):
        return seed
    return zlib.crc32(repr([seed, *others.values()]).encode())
