"""The estimators as scikit-learn's tools, and their users, meet them."""

import pickle

import numpy as np
import pandas as pd
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import metrics, model_selection
from sklearn.base import clone
from sklearn.callback import FitCallback, ProgressBar, ScoringMonitor
from sklearn.datasets import make_friedman1
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import Ridge
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeRegressor
from sklearn.utils.estimator_checks import parametrize_with_checks

import plugboost as pb
from plugboost_trees import Tree

X, y = make_friedman1(400, n_features=5, noise=2, random_state=0)
X_new, y_new = make_friedman1(200, n_features=5, noise=2, random_state=1)
MIX = ["tree(max_leaves=4)", "linear"]
EAGER = {"base_estimator": "tree(min_samples_leaf=2)", "learning_rate": 0.5, "n_estimators": 200}


def regressor(**given):
    return pb.BoostingRegressor(**{"n_estimators": 10, "random_state": 0} | given)


def classifier(**given):
    return pb.BoostingClassifier(**{"n_estimators": 10, "random_state": 0} | given)


def spy():
    """A learner that notes the rows that it is given, and the list of them."""
    seen = []

    class Spy(Tree):
        def prepare(self, data):
            seen.append(data.X.copy())
            return super().prepare(data)

    return Spy(), seen


@parametrize_with_checks(
    [
        pb.BoostingRegressor(n_estimators=8, learning_rate=0.5),
        pb.BoostingClassifier(n_estimators=8, learning_rate=0.5),
        pb.BoostingRegressorCV(n_estimators=3, learning_rate=0.7, cv=2, base_estimator=MIX),
        pb.BoostingClassifierCV(n_estimators=3, learning_rate=0.7, cv=2, base_estimator=MIX),
    ]
)
def test_scikit_learn_checks(estimator, check):
    check(estimator)


# Parameters


@pytest.mark.parametrize(
    ("start", "key", "same_as"),
    [
        (None, "max_leaves", "tree(max_leaves=3)"),
        ("tree(l2=5)", "max_leaves", "tree(l2=5, max_leaves=3)"),
        (Tree(l2=5), "max_leaves", "tree(l2=5, max_leaves=3)"),
        (Ridge(), "alpha", Ridge(alpha=3)),
        (pb.EstimatorLearner(Ridge()), "estimator__alpha", Ridge(alpha=3)),
        ("lightgbm(reg_alpha=9)", "max_leaves", "lightgbm(reg_alpha=9, max_leaves=3)"),
        ("tree", "columns", "tree(columns=[3])"),
        (Ridge(), "columns", pb.EstimatorLearner(Ridge(), columns=[3])),
        (["tree", Ridge()], "0__max_leaves", ["tree(max_leaves=3)", Ridge()]),
        (["tree", Ridge()], "tree__max_leaves", ["tree(max_leaves=3)", Ridge()]),
        (["tree", Ridge()], "ridge__alpha", ["tree", Ridge(alpha=3)]),
        (["tree", "stump"], "max_leaves", ["tree(max_leaves=3)", "stump(max_leaves=3)"]),
    ],
)
def test_a_grid_search_reaches_inside_every_form(start, key, same_as):
    model = regressor(base_estimator=start, selection="cycle", n_estimators=4)
    before = repr(model)
    search = model_selection.GridSearchCV(model, {f"base_estimator__{key}": [3]}, cv=2).fit(X, y)
    expected = clone(model).set_params(base_estimator=same_as).fit(X, y).predict(X)
    assert_allclose(search.predict(X), expected)
    assert repr(model) == before
    assert not np.allclose(model.fit(X, y).predict(X), expected)


def test_a_grid_search_over_a_pipeline_tunes_the_loss_and_swaps_a_member():
    pipeline = make_pipeline(StandardScaler(), regressor(loss="quantile", base_estimator=MIX))
    grid = {"boostingregressor__loss__alpha": [0.1, 0.9]}
    grid["boostingregressor__base_estimator__1"] = [Ridge()]
    scoring = metrics.make_scorer(metrics.mean_pinball_loss, alpha=0.9, greater_is_better=False)
    best = model_selection.GridSearchCV(pipeline, grid, cv=2, scoring=scoring).fit(X, y)
    assert best.best_estimator_[-1].get_params()["loss__alpha"] == 0.9
    assert isinstance(best.best_estimator_[-1].base_estimator[1], Ridge)
    assert pb.neg_loss(best, X, y) == pytest.approx(scoring(best, X, y))


def test_every_nested_parameter_can_be_set_to_its_own_value():
    model = regressor(loss="huber", base_estimator=[*MIX, Ridge()], eval_metric="quantile")
    found = model.get_params()
    assert (found["base_estimator__0__max_leaves"], found["eval_metric__alpha"]) == (4, 0.5)
    assert_array_equal(
        clone(model).set_params(**found).fit(X, y).predict(X), model.fit(X, y).predict(X)
    )


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"n_estimator": 3}, "n_estimators"),
        ({"base_estimator__max_leafs": 3}, "max_leaves"),
        ({"base_estimator": MIX, "base_estimator__max_leafs": 3}, "max_leaves"),
        ({"base_estimator": "tree(max_leafs=3)"}, "max_leaves"),
        ({"base_estimator": "tre"}, "'tree'"),
        ({"base_estimator": []}, "empty"),
        ({"base_estimator": Ridge}, r"Ridge\(\)"),
        ({"loss": "hubber"}, "'huber'"),
        ({"selection": "cycel"}, "'cycle'"),
        ({"line_searcher": "newtn"}, "'newton'"),
        ({"eval_metric": "rsme"}, "'rmse'"),
        ({"learning_rate": 0}, "learning_rate"),
        ({"learning_rate": np.nan}, "learning_rate"),
        ({"learning_rate": 10**400}, "learning_rate"),
        ({"n_estimators": 2.5}, "n_estimators"),
        ({"row_sampling": 1.5}, "row_sampling"),
        ({"early_stopping_rounds": 0}, "early_stopping_rounds"),
        ({"validation": 20}, "validation"),
        ({"refit": "no"}, "refit"),
        ({"n_jobs": 0}, "n_jobs"),
        ({"offset": 9}, "offset"),
        ({"offset": y}, "put them in X"),
        ({"monotone": {0: 2}}, "monotone"),
    ],
)
def test_a_bad_parameter_is_named_and_the_model_stays_as_it_was(given, message):
    model = regressor(n_estimators=2).fit(X, y)
    before = model.ensemble_
    with pytest.raises((ValueError, TypeError), match=message):
        model.set_params(**given).fit(X, y)
    assert model.ensemble_ is before


def test_clone_forgets_and_pickle_remembers():
    model = regressor(base_estimator=[*MIX, Ridge(), KNeighborsRegressor()]).fit(X, y)
    assert_array_equal(pickle.loads(pickle.dumps(model)).predict(X_new), model.predict(X_new))
    with pytest.raises(NotFittedError):
        clone(model).predict(X)
    assert_array_equal(clone(model).fit(X, y).predict(X_new), model.predict(X_new))


# Labels


@pytest.mark.parametrize(
    "labels",
    [
        np.array([False, True]),
        np.array([-1, 1], dtype=np.int8),
        np.array([3.0, 7.0, 1e9]),
        np.array([2**63 + 1, 2**63 + 2, 2**63 + 3], dtype=np.uint64),
        np.array([0, 5, 9]),
        np.array(["", "1", "é"]),
        np.array([b"a", b"b"]),
        np.array(["no", "yes"], dtype=object),
        np.array(["2020-01-01", "2021-01-01", "2022-01-01"], dtype="M8[ns]"),
    ],
    ids=str,
)
def test_any_labels(labels):
    codes = np.digitize(y, [12, 16][: len(labels) - 1])
    expected = classifier(n_estimators=3).fit(X, codes)
    assert classifier(n_estimators=0).fit(X, labels[codes]).predict(X).dtype == labels.dtype
    for given in labels[codes], list(labels[codes]), pd.Series(labels[codes], dtype="category"):
        model = classifier(n_estimators=3).fit(X, given, (X, given))
        assert_array_equal(model.classes_, labels)
        assert_array_equal(model.predict_proba(X), expected.predict_proba(X))
        assert_array_equal(model.predict(X), labels[expected.predict(X)])


@pytest.mark.parametrize("labels", [np.array(["b", "a"]), np.array([1, 0], dtype=object)], ids=str)
def test_labels_work_with_scikit_learn_scorers(labels):
    target = pd.Categorical(labels[(y > 14) * 1], categories=labels)
    scores = model_selection.cross_validate(
        classifier(), X, pd.Series(target), cv=2, scoring=["accuracy", "roc_auc"]
    )
    assert scores["test_accuracy"].min() > 0.65 and scores["test_roc_auc"].min() > 0.75


def test_score_of_several_quantiles_and_of_survival():
    model = regressor(loss="quantile(alpha=[0.1, 0.5, 0.9])").fit(X, y)
    assert model.score(X, y) == metrics.r2_score(y, model.predict(X)[:, 1])
    survival = np.column_stack([np.exp(y / 5), np.arange(len(y)) % 4 > 0])
    assert regressor(loss="cox").fit(X, survival).score(X, survival) > 0.7


# Early stopping and evaluation sets


@pytest.mark.parametrize(
    ("metric", "curve", "function", "pick"),
    [
        (None, "eval_loss", lambda y, p: metrics.mean_squared_error(y, p) / 2, np.argmin),
        ("r2", "eval_r2", metrics.r2_score, np.argmax),
        (metrics.r2_score, "eval_r2_score", metrics.r2_score, np.argmax),
        (["mae", "r2"], "eval_mae", metrics.mean_absolute_error, np.argmin),
    ],
)
def test_early_stopping_keeps_the_best_round(metric, curve, function, pick):
    model = regressor(**EAGER, early_stopping_rounds=5, eval_metric=metric)
    model.fit(X, y, (X_new, y_new))
    n_run = model.history_["round"][-1]
    longer = regressor(**EAGER | {"n_estimators": n_run}).fit(X, y)
    stages = list(longer.iter_predict(X_new, include_init=True))
    truth = [function(y_new, stage) for stage in stages]
    assert_allclose(model.history_[curve], truth, atol=1e-9)
    assert len(model.learners_) == model.n_rounds_ == pick(truth) == n_run - 5
    assert_allclose(model.predict(X_new), stages[pick(truth)])


def test_metrics_of_one_name_keep_a_curve_each():
    both = [lambda y, p: metrics.r2_score(y, p), lambda y, p: metrics.mean_squared_error(y, p)]
    model = regressor(**EAGER, early_stopping_rounds=3, eval_metric=both).fit(X, y, (X_new, y_new))
    assert max(model.history_["eval_<lambda>"]) == pytest.approx(model.score(X_new, y_new))
    assert model.n_rounds_ == np.argmin(model.history_["eval_<lambda> #2"]) > 0


def test_eval_set_forms():
    pair, weight = (X_new, y_new), np.arange(len(y_new)) % 3
    nested = X_new.tolist(), y_new.tolist()
    forms = [pair, [pair], list(pair), [list(pair)], (pair,), nested, [nested], (*pair, None)]
    curves = [regressor().fit(X, y, form).history_["eval_loss"] for form in forms]
    assert all(curve == curves[0] for curve in curves)
    model = regressor().fit(X, y, [pair, (*pair, weight)])
    error = metrics.mean_squared_error(y_new, model.predict(X_new), sample_weight=weight)
    assert model.history_["eval_loss"] == curves[0]
    assert model.history_["eval2_loss"][-1] == pytest.approx(error / 2)


@pytest.mark.parametrize(
    "eval_set", [X_new, (X_new,), (X_new, y), (X_new[:, :3], y_new), (X_new, y_new * np.nan)]
)
def test_a_bad_eval_set_is_named(eval_set):
    with pytest.raises((ValueError, TypeError), match="eval_set"):
        regressor().fit(X, y, eval_set)


@pytest.mark.parametrize("refit", [True, False])
def test_an_eval_set_never_chooses_a_learner(refit):
    model = regressor(base_estimator=MIX, n_estimators=20, refit=refit)
    alone = clone(model).fit(X, y)
    model.fit(X, y, (X_new, X_new[:, 3]))
    assert model.learners_ == alone.learners_
    assert_array_equal(model.predict(X), alone.predict(X))
    assert model.history_["eval_loss"][-1] == pytest.approx(model.evaluate(X_new, X_new[:, 3]))


def test_a_refitted_mix_keeps_its_own_best_round():
    mix = ["tree(min_samples_leaf=2)", "linear"]
    model = regressor(**EAGER | {"base_estimator": mix}, early_stopping_rounds=4)
    model.fit(X, y, (X_new, y_new))
    assert np.nanmin(model.history_["eval_loss"]) == pytest.approx(model.evaluate(X_new, y_new))
    assert model.n_rounds_ == np.nanargmin(model.history_["eval_loss"])


# Held-out rows


@pytest.mark.parametrize(
    ("given", "sizes"),
    [
        ({}, [400]),
        ({"early_stopping_rounds": 3}, [320, 400]),
        ({"early_stopping_rounds": 3, "validation": 0.5, "refit": False}, [200]),
        ({"mix": True}, [320, 400]),
        ({"mix": True, "selection": "train"}, [400]),
    ],
)
def test_rows_are_held_out_only_when_needed(given, sizes):
    learner, seen = spy()
    given = dict(given)
    regressor(base_estimator=[learner] + ["linear"] * given.pop("mix", 0), **given).fit(X, y)
    assert [len(rows) for rows in seen] == sizes


def test_refit_replays_the_best_number_of_rounds_on_all_rows():
    model = regressor(**EAGER, early_stopping_rounds=5).fit(X, y)
    assert model.n_rounds_ == np.argmin(model.history_["validation_loss"])
    plain = regressor(**EAGER | {"n_estimators": model.n_rounds_}).fit(X, y)
    assert_allclose(model.predict(X_new), plain.predict(X_new))


@pytest.mark.parametrize(
    "splitter",
    [
        model_selection.TimeSeriesSplit(3),
        model_selection.KFold(3, shuffle=True, random_state=0),
        model_selection.PredefinedSplit(np.where(np.arange(400) % 3, -1, 0)),
    ],
    ids=lambda splitter: type(splitter).__name__,
)
def test_validation_is_a_splitters_last_split(splitter):
    train, held = list(splitter.split(X))[-1]
    weight = np.arange(len(y)) % 7 > 0
    model = regressor(**EAGER, early_stopping_rounds=3, validation=splitter, refit=False)
    model.fit(X, y, sample_weight=weight)
    expected = regressor(**EAGER, early_stopping_rounds=3)
    expected.fit(X[train], y[train], (X[held], y[held], weight[held]), sample_weight=weight[train])
    assert_allclose(model.history_["validation_loss"], expected.history_["eval_loss"])


@pytest.mark.parametrize("validation", [0.3, model_selection.GroupKFold(3)], ids=str)
def test_held_out_rows_never_split_a_group(validation):
    learner, seen = spy()
    group = np.random.default_rng(0).integers(30, size=len(y))
    frame = pd.DataFrame({"x": group, "customer": [f"c{g}" for g in group]})
    given = {"early_stopping_rounds": 2, "validation": validation, "group": "customer"}
    regressor(base_estimator=learner, **given).fit(frame, y)
    trained_on = seen[0][:, 0]
    assert len(trained_on) == np.isin(group, trained_on).sum() < 0.8 * len(y)
    with pytest.raises(ValueError, match="group on both sides"):
        regressor(**given | {"validation": model_selection.KFold(3)}).fit(frame, y)


def test_every_class_keeps_a_row_to_train_on():
    learner, seen = spy()
    labels = np.r_[2, 3, 3, np.arange(97) % 2]
    classifier(base_estimator=learner, early_stopping_rounds=2).fit(labels[:, None], labels)
    assert np.bincount(seen[0][:, 0].astype(int)).tolist() == [39, 38, 1, 1]


# Selection rules


def test_cycle_and_random():
    assert regressor(base_estimator=MIX, selection="cycle").fit(X, y).learners_ == MIX * 5
    drawn = [
        regressor(base_estimator=MIX, selection="random", random_state=seed).fit(X, y).learners_
        for seed in (0, 0, 1)
    ]
    assert drawn[0] == drawn[1] != drawn[2] and set(drawn[0]) == set(MIX)


def test_train_takes_the_closest_fit_and_held_out_the_one_that_generalises():
    mix, line = [DecisionTreeRegressor(), "linear"], X[:, 0] + np.sin(1e6 * X[:, 1]) / 4
    by_train = regressor(base_estimator=mix, selection="train").fit(X, line)
    assert set(by_train.learners_) == {"DecisionTreeRegressor"}
    by_held_out = regressor(base_estimator=mix, n_estimators=30).fit(X, line)
    assert by_held_out.learners_.count("linear") > len(by_held_out.learners_) / 2


def test_a_dropped_step_counts_as_a_round():
    model = regressor(base_estimator=["tree", "stump"], n_estimators=30, learning_rate=1)
    model.fit(X, np.sin(1e6 * y))
    history = model.history_
    assert history["round"] == list(range(31)) and len(model.learners_) < model.n_rounds_ == 30
    assert [name for name in history["learner"] if name] == model.learners_
    assert len(list(model.iter_predict(X))) == len(model.learners_)


# Warm start


@pytest.mark.parametrize(
    "given",
    [
        {},
        {"row_sampling": 0.6, "col_sampling": 0.6},
        {"row_sampling": 0.6, "random_state": np.random.RandomState(0)},
        {"loss": "huber"},
        {"loss": "normal"},
        {"offset": 4},
        {"init_estimator": Ridge()},
        {"base_estimator": "lightgbm"},
        {"base_estimator": "spline"},
        {"base_estimator": "kernel"},
        {"base_estimator": MIX},
        {"base_estimator": MIX, "refit": False},
        {"base_estimator": MIX, "selection": "random"},
    ],
    ids=",".join,
)
def test_a_warm_start_equals_one_long_fit(given):
    model = regressor(**given, n_estimators=7)
    long = clone(model).set_params(n_estimators=16).fit(X, y, (X_new, y_new))
    model = pickle.loads(pickle.dumps(clone(model).fit(X, y, (X_new, y_new))))
    model.set_params(warm_start=True, n_estimators=16).fit(X, y, (X_new, y_new))
    assert model.learners_ == long.learners_
    assert_allclose(model.predict(X_new), long.predict(X_new), rtol=1e-6)
    assert model.history_["round"] == long.history_["round"]
    assert_allclose(model.history_["eval_loss"], long.history_["eval_loss"], rtol=1e-6)


def test_a_warm_start_on_other_rows_keeps_the_classes_and_the_old_curves():
    labels = np.digitize(y, [12, 16])
    model = classifier(warm_start=True, n_estimators=3).fit(X, labels, (X, labels))
    model.set_params(n_estimators=5, eval_metric="accuracy").fit(X[labels > 0], labels[labels > 0])
    assert model.predict_proba(X).shape == (len(X), 3)
    assert {len(curve) for curve in model.history_.values()} == {6}
    assert np.isfinite(model.history_["eval_loss"][:4]).all()


def test_a_loaded_model_is_judged_on_new_rows_as_it_stands(tmp_path):
    regressor(early_stopping_rounds=3).fit(X, y).save(tmp_path / "model")
    model, split = pb.load(tmp_path / "model"), [(np.arange(150), np.arange(150, 200))]
    before = model.evaluate(X_new[150:], -y_new[150:])
    model.set_params(warm_start=True, n_estimators=11, validation=split).fit(X_new, -y_new)
    assert 0.7 * before < model.history_["validation_loss"][11] < before


@pytest.mark.parametrize("change", [{"n_estimators": 3}, {"loss": "normal"}, {"offset": 0}])
def test_a_warm_start_refuses_what_it_cannot_continue(change):
    with pytest.raises(ValueError, match="warm_start"):
        regressor(warm_start=True).fit(X, y).set_params(**change).fit(X, y)


# Offsets and weights


def test_an_offset_follows_its_rows_and_is_needed_to_predict():
    frame = pd.DataFrame(X).add_prefix("x").assign(base=100 * np.sin(1e3 * y))
    model = regressor(offset="base", early_stopping_rounds=3, row_sampling=0.8)
    plain = clone(model).set_params(offset=None).fit(X, y)
    assert_allclose(model.fit(frame, y + frame.base).predict(frame), plain.predict(X) + frame.base)
    assert model_selection.cross_val_score(model, frame, y + frame.base, cv=2).min() > 0.99
    for lacking in frame.drop(columns="base"), X:
        with pytest.raises(ValueError, match="base"):
            model.predict(lacking)


def test_an_array_may_leave_out_extra_columns_unless_one_could_pass_for_the_offset():
    model = regressor(offset=3, extra=[4]).fit(X, y)
    assert_array_equal(model.predict(X[:, :4]), model.predict(X))
    with pytest.raises(ValueError, match="offset"):
        regressor(offset=4, extra=[3]).fit(X, y).predict(X[:, :4])


@pytest.mark.parametrize("learner", ["stump", DecisionTreeRegressor(max_depth=1), "linear"])
def test_weights_are_repeats_and_a_row_of_weight_zero_is_absent(learner):
    rows, weight = X.round(1), np.arange(len(y)) % 4
    model = regressor(base_estimator=learner)
    repeated = clone(model).fit(rows.repeat(weight, axis=0), y.repeat(weight))
    model.fit(rows, np.where(weight, y, np.nan), sample_weight=weight)
    assert_allclose(model.predict(rows), repeated.predict(rows), rtol=1e-3)


def test_a_learner_that_takes_no_weights_is_refused_by_name():
    with pytest.raises(ValueError, match="KNeighborsRegressor does not take sample_weight"):
        regressor(base_estimator=["tree", KNeighborsRegressor()]).fit(X, y, sample_weight=y**2)


# What a fit tells


def test_history_has_the_start_and_every_round():
    model = regressor(eval_metric="mae").fit(X, y)
    stages = np.array(list(model.iter_predict(X, include_init=True)))
    assert_allclose(model.history_["train_loss"], ((stages - y) ** 2).mean(axis=1) / 2)
    assert_allclose(model.history_["train_mae"], abs(stages - y).mean(axis=1))
    assert pd.DataFrame(model.history_)["seconds"].is_monotonic_increasing


@pytest.mark.filterwarnings("error")
def test_silence_by_default_and_a_bar_on_request(capfd):
    model = regressor(base_estimator=["tree", "kernel", "lightgbm", "xgboost", Ridge()])
    model.fit(X, y, (X_new, y_new)).predict(X)
    assert capfd.readouterr() == ("", "")
    regressor(verbose=True, eval_metric="rmse").fit(X, y, (X_new, y_new))
    out, err = capfd.readouterr()
    assert not out and "10/10" in err and "eval_rmse=" in err


@pytest.mark.parametrize("weight", [None, np.arange(len(y)) % 3])
def test_scoring_monitor(weight):
    early = sklearn.__version__.startswith("1.9.")  # The monitor's names changed after that.
    monitor = ScoringMonitor(**{"scoring" if early else "scoring_train": "r2"})
    model = regressor(n_estimators=4).set_callbacks(monitor).fit(X, y, sample_weight=weight)
    log = getattr(monitor.get_logs(), "data" if early else "train_scores")
    logged = [row["r2"] for row in log if row["task_name"] == "round"]
    truth = [metrics.r2_score(y, stage, sample_weight=weight) for stage in model.iter_predict(X)]
    assert_allclose(logged, truth)


def test_progress_bar_through_a_grid_search(capsys):
    pytest.importorskip("rich")
    search = model_selection.GridSearchCV(regressor(base_estimator=MIX), {"refit": [True]}, cv=2)
    search.set_callbacks(ProgressBar(max_propagation_depth=None)).fit(X, y)
    shown = capsys.readouterr().out
    assert "BoostingRegress" in shown and "100%" in shown


class StopAfter(FitCallback):
    def __init__(self, n_rounds):
        self.n_rounds = n_rounds

    def setup(self, estimator, context): ...
    def teardown(self, estimator, context): ...
    def on_fit_task_begin(self, estimator, context): ...

    def on_fit_task_end(self, estimator, context):
        return context.task_name == "round" and context.task_id + 1 == self.n_rounds


@pytest.mark.parametrize("learner", ["tree", MIX], ids=str)
def test_a_callback_can_stop_the_fit(learner):
    stopped = regressor(base_estimator=learner).set_callbacks(StopAfter(4)).fit(X, y)
    short = regressor(base_estimator=learner, n_estimators=4).fit(X, y)
    assert_array_equal(stopped.predict(X), short.predict(X))
