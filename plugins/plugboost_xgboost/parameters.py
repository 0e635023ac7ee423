"""XGBoost's parameters as an unfitted estimator that learns alike."""

import math
import re
import sys
from typing import Any

import plugboost as pb
from plugboost_trees.borrowed import Objective, Parameters, constant_start, read_source
from plugboost_xgboost.keywords import ALIASES
from plugboost_xgboost.objectives import damping, refits_leaves

# Here max_bin keeps its name, and the rounds have the one that `xgboost.train` gives them too.
NAMES = ALIASES | {"max_bin": "max_bin", "num_boost_round": "n_estimators"}
LOSSES = {
    "reg:squarederror": "l2",
    "reg:linear": "l2",
    "reg:absoluteerror": "l1",
    "reg:logistic": "log_loss",
    "binary:logistic": "log_loss",
    "count:poisson": "poisson",
    "reg:gamma": "gamma",
    "survival:cox": "cox",
}
# It doubles the hessian of more than two classes, whose number only the fit will know.
SOFTMAX = "log_loss(damping=2)"
METRICS = {
    "logloss": "log_loss",
    "mlogloss": "log_loss",
    "error": "accuracy",
    "merror": "accuracy",
    "aucpr": "average_precision",
    "poisson-nloglik": "poisson",
    "gamma-nloglik": "gamma",
    "gamma-deviance": "gamma",
    "cox-nloglik": "cox",
} | {name: name for name in ("rmse", "mae", "mape", "auc")}
READ = """
    objective num_class n_estimators learning_rate max_depth max_leaves grow_policy max_bin
    reg_alpha reg_lambda gamma min_child_weight max_delta_step subsample sampling_method
    colsample_bytree colsample_bynode monotone_constraints scale_pos_weight early_stopping_rounds
    eval_metric seed nthread tree_method missing quantile_alpha tweedie_variance_power ndcg_exp_gain
    lambdarank_num_pair_per_sample feature_types base_score expectile_alpha
    interaction_constraints
""".split()  # noqa: SIM905
# What changes a model and has no equivalent, unless it has this value, XGBoost's default.
FIXED: dict[str, Any] = {
    "booster": "gbtree", "colsample_bylevel": 1, "num_parallel_tree": 1, "max_cat_threshold": 64,
    "max_cat_to_onehot": 4, "multi_strategy": "one_output_per_tree", "process_type": "default",
    "boost_from_average": 1, "lambdarank_pair_method": "topk", "lambdarank_unbiased": 0,
    "lambdarank_normalization": 1, "lambdarank_score_normalization": 1,
    "feature_weights": [], "callbacks": [], "updater": [],
}  # fmt: skip
ADVICE = {
    "booster": "base_estimator names other learners, such as 'linear'",
    "colsample_bylevel": "colsample_bynode is the nearest",
}
# What changes no model, or acts only along with a setting that is refused.
INERT = """
    verbosity silent device gpu_id predictor validate_parameters importance_type enable_categorical
    use_label_encoder disable_default_eval_metric seed_per_iteration max_cached_hist_node use_rmm
    fail_on_invalid_gpu_id sparse_threshold debug_synchronize refresh_leaf num_feature num_target
    huber_slope aft_loss_distribution aft_loss_distribution_scale lambdarank_bias_norm sample_type
    normalize_type feature_selector top_k
""".split()  # noqa: SIM905
DROPOUT = {"rate_drop": 0, "one_drop": 0, "skip_drop": 0}
LEAST_GAIN = 1e-6  # It makes no split that gains less, whatever gamma and the target's scale.
MAX_DEPTH = 17  # A full tree of this depth has as many leaves as ours can.
PAIRED_PLACES = 32  # By default, a pair counts if it has a row in so many top places.


def to_estimator(source: Any, *, strict: bool = True) -> pb.Model:
    """An unfitted estimator that learns as XGBoost would.

    Args:
        source: A dict of parameters, under any of their names, or an ``XGBModel``.
        strict: Refuse parameters that are unknown or have no equivalent. Otherwise they are left
            out; for an objective, that leaves the estimator's default loss.
    """
    given, task = read_source(source, "XGBoost", "XGB")
    if task and _is_forest(source):
        given |= {"num_parallel_tree": given["n_estimators"] or 100}
    if strict:
        pb.check_names(given, [*READ, *NAMES, *FIXED, *DROPOUT, *INERT], "parameter of XGBoost")
    p = Parameters("XGBoost", _main_names(given, strict), strict)
    _refuse_others(p)
    objective = _objective(p, task)
    patience = p.number("early_stopping_rounds", 0) or None
    sampling = p.get("sampling_method", "uniform")
    pb.check_names([sampling], ["uniform", "gradient_based"], "sampling_method")
    return p.estimator(
        objective,
        _tree(p),
        p.number("learning_rate", 0.3, above=True),
        n_estimators=p.number("n_estimators", 100),
        init_estimator=_start(p, objective),
        row_sampling=p.share("subsample"),
        sampler="gradient" if sampling == "gradient_based" else None,
        col_sampling=p.share("colsample_bytree"),
        monotone=p.monotone(),
        interactions=p.interactions(),
        class_weight=_class_weight(p, objective),
        early_stopping_rounds=patience,
        eval_metric=_metrics(p, objective.task, stops=patience is not None),
        random_state=p.seed(),
        n_jobs=p.get("nthread", 0) or None,
    )


def _is_forest(source: Any) -> bool:
    xgboost = sys.modules["xgboost"]
    return isinstance(source, xgboost.XGBRFRegressor | xgboost.XGBRFClassifier)


def _main_names(given: dict[str, Any], strict: bool) -> dict[str, Any]:
    named: dict[str, Any] = {}
    for name, value in given.items():
        main = NAMES.get(name, name)
        if value is None:
            continue
        if strict and main in named and named[main] != value:
            raise ValueError(
                f"XGBoost's {main} is given under two names, as {named[main]!r} and {value!r}."
            )
        named[main] = value
    return named


def _refuse_others(p: Parameters) -> None:
    p.refuse_changed(FIXED | DROPOUT, ADVICE)
    if p.get("tree_method", "hist") not in ("hist", "auto", "gpu_hist"):
        p.refuse("tree_method", "trees grow on histograms, as with 'hist'")
    if not math.isnan(p.get("missing", math.nan)):
        p.refuse("missing", "replace that value with NaN")
    if "c" in p.listed("feature_types"):
        p.refuse("feature_types", "give those columns a categorical type")


def _objective(p: Parameters, task: str | None) -> Objective:
    usual = {"classifier": "binary:logistic", "ranker": "rank:ndcg"}.get(task or "", "reg:linear")
    name, n_classes = p.get("objective", usual), p.number("num_class", 0)
    if callable(name):
        metrics = {METRICS.get(metric) for metric in p.listed("eval_metric")}
        has_classes = n_classes > 1 or metrics & {
            "log_loss",
            "accuracy",
            "auc",
            "average_precision",
        }
        task = task or ("classifier" if has_classes else "regressor")
        return Objective(task, pb.losses.from_function(name, trust_hessian=True))
    family = str(name).partition(":")[0]
    own = {"binary": "classifier", "multi": "classifier", "rank": "ranker"}.get(family, "regressor")
    loss = _loss(p, name)
    # The log loss serves a regressor of probabilities too.
    suits = task in (None, own) or (loss == "log_loss" and task != "ranker")
    if loss is None or not suits:
        p.refuse("objective", "give loss a formula" if suits else f"in a {task}")
        return Objective(task or own, None)
    # An XGBClassifier turns to the softmax when it meets more than two classes.
    if family == "multi" or task == "classifier":
        n_trees = 2 if family == "multi" and n_classes == 2 else 1
        return Objective("classifier", SOFTMAX, n_trees=n_trees)
    return Objective(
        task or own,
        loss,
        damping({"objective": name, "max_delta_step": _max_delta_step(p)}),
        scale=0.5 if name == "reg:expectileerror" else 1.0,
        refits_leaves=name in ("reg:absoluteerror", "reg:quantileerror") and refits_leaves(),
    )


def _loss(p: Parameters, name: str) -> str | None:
    if name in ("multi:softprob", "multi:softmax"):
        return SOFTMAX
    if name == "reg:tweedie":
        return f"tweedie(power={p.number('tweedie_variance_power', 1.5, 1, 2)})"
    if name in ("reg:quantileerror", "reg:expectileerror"):
        loss = name.removeprefix("reg:").removesuffix("error")
        if not (levels := p.listed(f"{loss}_alpha")):
            raise ValueError(f"XGBoost's {name} needs {loss}_alpha.")
        return f"{loss}(alpha={levels if len(levels) > 1 else levels[0]})"
    if name == "rank:ndcg":
        k = p.number("lambdarank_num_pair_per_sample", PAIRED_PLACES, 1)
        k = PAIRED_PLACES if k == 2**32 - 1 else k  # So a booster's configuration says "not set".
        return f"lambdarank(k={k}, gain={_gain(p)!r})"
    return LOSSES.get(name)


def _gain(p: Parameters) -> str:
    return "exponential" if p.flag("ndcg_exp_gain", True) else "linear"


def _max_delta_step(p: Parameters) -> float:
    """It caps a leaf's value. Under Poisson's objective it damps the hessian too."""
    return float(p.number("max_delta_step", 0.7 if p.get("objective") == "count:poisson" else 0.0))


def _tree(p: Parameters) -> dict[str, Any]:
    depth, leaves = p.number("max_depth", 6), p.number("max_leaves", 0)
    policy, full = p.get("grow_policy", "depthwise"), 2 ** min(depth or MAX_DEPTH, MAX_DEPTH)
    pb.check_names([policy], ["depthwise", "lossguide"], "grow_policy")
    if policy == "depthwise" and 0 < leaves < full:
        p.refuse("max_leaves", "trees grow best leaf first, as with grow_policy='lossguide'")
    return {
        "max_leaves": min(leaves or full, full),
        "max_depth": depth or None,
        "min_samples_leaf": 1,
        "max_bins": p.max_bins(256),
        "max_features": p.share("colsample_bynode"),
        "reg_alpha": p.number("reg_alpha", 0.0),
        "reg_lambda": p.number("reg_lambda", 1.0),
        "min_split_gain": max(p.number("gamma", 0.0), LEAST_GAIN),
        "min_child_weight": p.number("min_child_weight", 1.0),
        "max_delta_step": _max_delta_step(p),
    }


def _start(p: Parameters, objective: Objective) -> Any:
    """What base_score asks for, in the units of the predictions."""
    scores = p.listed("base_score")
    # Among a trained model's parameters it is what XGBoost estimated, and no setting.
    if not scores or not p.strict:
        return None
    for score in scores:
        pb.check_number("XGBoost's base_score", score, -math.inf)
    is_softmax = str(p.get("objective")).startswith("multi:")
    # These losses do not change if all raw scores do.
    if objective.task == "ranker" or objective.loss == "cox":
        return None
    if is_softmax and len(set(scores)) > 1:
        p.refuse("base_score", "init_estimator sets the start")
    return constant_start(objective.task, 0.5 if is_softmax or scores == [0.5] else scores)


def _class_weight(p: Parameters, objective: Objective) -> list[float] | None:
    weight, name = p.number("scale_pos_weight", 1.0, above=True), p.get("objective", "")
    if weight == 1 or callable(name) or name.startswith("multi:"):  # Those do not read it.
        return None
    if objective.task == "classifier":
        return [1, weight]
    p.refuse("scale_pos_weight", f"in a {objective.task}; give fit a sample_weight")
    return None


def _metrics(p: Parameters, task: str, stops: bool) -> list[Any] | None:
    names = p.listed("eval_metric")[::-1]  # It stops on the last, and we on the first.
    return p.metrics("eval_metric", names, [_metric(p, name) for name in names], task, stops)


def _metric(p: Parameters, name: Any) -> Any:
    if callable(name):
        return name
    if match := re.fullmatch(r"ndcg(?:@(\d+))?", name):
        return f"ndcg(k={match[1]}, gain={_gain(p)!r})"
    if match := re.fullmatch(r"tweedie-nloglik@([\d.]+)", name):
        return f"tweedie(power={match[1]})"
    return _loss(p, "reg:quantileerror") if name == "quantile" else METRICS.get(name)
