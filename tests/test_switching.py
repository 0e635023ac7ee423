"""Someone brings a library's model and parameters, and asks `compare` whether to switch."""

import catboost
import lightgbm
import numpy as np
import pandas as pd
import pytest
import xgboost
from scipy import special
from sklearn.dummy import DummyRegressor
from sklearn.linear_model import Ridge
from sklearn.metrics import log_loss

import plugboost as pb

N = 800
RNG = np.random.default_rng(0)
X = pd.DataFrame(RNG.normal(size=(N, 4)), columns=[*"abcd"])
Y = (X.a + 2 * X.a * X.b + X.c * X.d + X.d + RNG.normal(0, 0.3, N)).to_numpy()
LABELS = (X.a + RNG.logistic(size=N) > 2).to_numpy() * 1
TRAIN, TEST = np.arange(0, N, 2), np.arange(1, N, 2)
SMALL = {"base_estimator": "tree(max_leaves=6)", "n_estimators": 30, "n_jobs": 1, "random_state": 0}
QUIET = {"num_leaves": 6, "verbose": -1, "n_jobs": 1}


def rival(model, y, against, **options):
    result = pb.compare(model, X, y, {"rival": against}, [(TRAIN, TEST)], **options)
    assert not result.errors
    return result.rows["rival"]


def meet(model, first, second):
    """Whether the effect of one column depends on another."""
    moved = [X.assign(**{first: u, second: v}) for u in (-1.5, 1.5) for v in (-1.5, 1.5)]
    low_low, low_high, high_low, high_high = map(model.predict, moved)
    return not np.allclose(high_high - high_low, low_high - low_low, atol=1e-5)


@pytest.mark.parametrize("lists", [[[0, 1], [2]], "[0,1],[2]", [{0, 1}, (2,)]])
def test_lightgbms_lists_also_say_which_columns_are_used(lists):
    model = pb.from_lightgbm(QUIET | {"interaction_constraints": lists}).fit(X, Y)
    theirs = lightgbm.LGBMRegressor(**QUIET, interaction_constraints=[[0, 1], [2]]).fit(X, Y)
    assert model.feature_importances_[3] == theirs.feature_importances_[3] == 0
    assert meet(model, "a", "b") and not meet(model, "a", "c")
    assert model.score(X, Y) == pytest.approx(theirs.score(X, Y), abs=0.03)


@pytest.mark.parametrize("source", ["booster", "estimator", "xgboost"])
def test_training_goes_on_under_the_imported_interactions(source, tmp_path):
    if source == "xgboost":
        theirs = xgboost.XGBRegressor(
            n_estimators=5, max_depth=3, n_jobs=1, interaction_constraints=[["a", "b"]]
        )
        model = pb.from_xgboost(theirs.fit(X, Y))
    else:
        theirs = lightgbm.LGBMRegressor(
            n_estimators=5, **QUIET, interaction_constraints=[[0, 1], [3]]
        ).fit(X, Y)
        model = pb.from_lightgbm(theirs if source == "estimator" else theirs.booster_)
    model.save(tmp_path / "model")
    model = pb.load(tmp_path / "model")
    assert model.interactions_ == [("a", "b")]
    model.set_params(warm_start=True, n_estimators=40, extra=["note"])
    model.fit(X.assign(note=1.0)[["note", *X]], Y)
    assert meet(model, "a", "b") and not meet(model, "c", "d") and not meet(model, "a", "d")
    assert model.explain(X).values[:, 3].any()


def test_lists_that_the_first_trees_broke_are_not_claimed():
    free = lightgbm.train(QUIET, lightgbm.Dataset(X, Y), 5)
    params = QUIET | {"interaction_constraints": [[0], [1], [2], [3]]}
    model = pb.from_lightgbm(lightgbm.train(params, lightgbm.Dataset(X, Y), 5, init_model=free))
    assert model.interactions_ is None and model.interactions is None


def logistic(y, raw):
    return special.expit(raw) - y, special.expit(raw) * special.expit(-raw)


def test_a_metric_of_classes_makes_an_objective_function_a_classifiers():
    assert type(pb.from_lightgbm({"objective": logistic, "metric": "auc"})) is pb.BoostingClassifier
    converted = pb.from_xgboost({"objective": logistic, "eval_metric": "logloss"})
    assert type(converted) is pb.BoostingClassifier
    assert type(pb.from_lightgbm({"objective": logistic, "metric": "l2"})) is pb.BoostingRegressor


@pytest.mark.parametrize("backend", ["lightgbm", "xgboost", "sklearn"])
@pytest.mark.parametrize("interactions", [0, 1, [["c", "d"]]])
def test_backends_keep_to_the_models_interactions(backend, interactions):
    model = pb.BoostingRegressor(**SMALL, interactions=interactions)
    row = rival(model, Y, backend)
    lists = {0: [[0], [1], [2], [3]], 1: [[0, 1], [2], [3]]}.get(
        interactions if isinstance(interactions, int) else None, [[2, 3], [0], [1]]
    )
    assert str(lists) in map(str, row["params"].values())
    assert not any("may meet" in note for note in row["unmatched"])
    if interactions != 1:  # The product of a and b has a variance of 4.
        assert row["metrics"]["rmse"] ** 2 > 3


@pytest.mark.parametrize(
    "theirs",
    [
        lightgbm.LGBMClassifier(n_estimators=300, early_stopping_rounds=3, **QUIET),
        xgboost.XGBClassifier(n_estimators=300, early_stopping_rounds=3, max_depth=2),
        catboost.CatBoostClassifier(300, 0.3, 2, early_stopping_rounds=3),
    ],
)
def test_an_estimator_that_stops_early_gets_rows_for_it(theirs, recwarn, capfd):
    row = rival(pb.BoostingClassifier(**SMALL), LABELS, theirs, sample_weight=1 + (X.b > 0))
    assert 1 < row["n_rounds"] < 100 and row["loss"] < row["constant_loss"]
    assert not recwarn and capfd.readouterr() == ("", "")


def test_an_estimator_with_an_objective_function_is_read_as_raw_scores():
    theirs = lightgbm.LGBMClassifier(objective=logistic, **QUIET)
    raw = theirs.fit(X.iloc[TRAIN], LABELS[TRAIN]).predict(X.iloc[TEST], raw_score=True)
    row = rival(pb.BoostingClassifier(**SMALL), LABELS, theirs)
    assert row["loss"] == pytest.approx(log_loss(LABELS[TEST], special.expit(raw)))

    def poisson(y, raw):
        return np.exp(raw) - y, np.exp(raw)

    counts = RNG.poisson(np.exp(X.a / 2))
    model = pb.BoostingRegressor(pb.losses.from_function(poisson, link="log"), **SMALL)
    theirs = lightgbm.LGBMRegressor(objective=poisson, **QUIET).fit(X.iloc[TRAIN], counts[TRAIN])
    errors = np.exp(theirs.predict(X.iloc[TEST])) - counts[TEST]
    assert rival(model, counts, theirs)["metrics"]["rmse"] == pytest.approx(
        np.sqrt(np.mean(errors**2))
    )


def test_a_rivals_class_weights_do_not_hand_the_model_a_win():
    theirs = lightgbm.LGBMClassifier(n_estimators=30, class_weight="balanced", **QUIET)
    result = pb.compare(pb.BoostingClassifier(**SMALL), X, LABELS, {"rival": theirs}, cv=5)
    row = result.rows["rival"]
    assert row["interval"][0] > 0 and not row["same_loss"]
    assert result.winner is None and "class_weight" not in row["second_chance"]["params"]


def test_rivals_are_rounded_where_the_model_is():
    def fee(y, pred):
        return 0.1 * abs(y - pred) + (abs(y - pred) > 0.1)

    grades = np.clip(np.round(X.a), -2, 2).to_numpy()
    by_hand = np.round(Ridge().fit(X.iloc[TRAIN], grades[TRAIN]).predict(X.iloc[TEST]))
    row = rival(pb.BoostingRegressor(fee, **SMALL), grades, Ridge())
    assert row["loss"] == pytest.approx(fee(grades[TEST], by_hand).mean())


def test_a_cv_estimators_intervals_are_its_calibrated_ones():
    model = pb.BoostingRegressorCV(**SMALL, cv=2)
    metrics = ["coverage", "interval_score"]
    rows = pb.compare(model, X, Y, [DummyRegressor()], [(TRAIN, TEST)], metrics=metrics).rows
    low, high = model.fit(X.iloc[TRAIN], Y[TRAIN]).predict_interval(X.iloc[TEST]).T
    covered = np.mean((low <= Y[TEST]) & (Y[TEST] <= high))
    assert rows["plugboost"]["metrics"]["coverage"] == pytest.approx(covered)
    assert rows["DummyRegressor"]["metrics"] == dict.fromkeys(metrics)


@pytest.mark.parametrize("loss", ["aft", "aft(distribution='weibull', interval=True)"])
def test_xgboosts_own_aft_learns_as_the_model_does(loss, monkeypatch):
    monkeypatch.setattr("plugboost.comparison.trials.Trials.best", lambda _, rivals: rivals[-1])
    times, events = np.exp(X.a + RNG.normal(0, 0.5, N)), RNG.random(N) < 0.7
    y = np.c_[times, np.where(events, 1.2 * times, np.inf) if "interval" in loss else events]
    model = pb.BoostingRegressor(loss, **SMALL, early_stopping_rounds=10)
    row = rival(model, y, "xgboost", sample_weight=1 + (X.b > 0))
    assert row["objective"] == "survival:aft"
    assert abs(row["difference"]) < 0.3 * (row["constant_loss"] - row["loss"])


def test_a_booster_or_its_parameters_get_advice():
    booster, model = lightgbm.train(QUIET, lightgbm.Dataset(X, Y), 2), pb.BoostingRegressor()
    for first, against in (booster, ()), (model, [booster]), (model, QUIET), (model, [QUIET]):
        with pytest.raises(TypeError, match=r"compare\(from_lightgbm\(theirs\)"):
            pb.compare(first, X, Y, against)
    with pytest.raises(ValueError, match="dump of a model"):
        pb.from_lightgbm(booster.dump_model())


def test_the_rounds_and_trials_of_an_estimator_reach_the_aliases_that_win():
    theirs = lightgbm.LGBMClassifier(num_iterations=300, early_stopping_round=3, **QUIET)
    row = rival(pb.BoostingClassifier(**SMALL), LABELS, theirs)
    assert row["params"]["num_iterations"] == row["n_rounds"] < 100


def test_the_heading_owns_to_class_weights():
    model = pb.BoostingClassifier(**SMALL, class_weight="balanced")
    assert "class weights" in pb.compare(model, X, LABELS, [], [(TRAIN, TEST)]).heading


@pytest.mark.parametrize(
    "more",
    [{"extra_trees": True}, {"feature_fraction_bynode": 0.5}, {"objective": "huber", "alpha": 0.3}],
)
def test_the_backend_is_the_model_that_was_brought(more):
    skewed, params = np.exp(Y / 3), QUIET | more | {"seed": 0, "num_iterations": 20}
    theirs = lightgbm.train(params, lightgbm.Dataset(X.iloc[TRAIN], skewed[TRAIN]))
    model = pb.from_lightgbm(params)
    row = rival(model, skewed, "lightgbm")
    errors = theirs.predict(X.iloc[TEST]) - skewed[TEST]
    assert row["metrics"]["rmse"] == pytest.approx(np.sqrt(np.mean(errors**2)))
    if "alpha" in more:
        assert abs(row["difference"]) < 0.02 * row["loss"]
    else:
        notes = rival(model, skewed, "catboost")["unmatched"]
        assert any(note.startswith("The tree's") for note in notes)


def test_the_best_constant_of_an_expected_cost_gives_all_rows_one_class():
    def cost(y, raw):
        return 20 * y * special.expit(-raw) + special.expit(raw)

    assert rival(pb.BoostingClassifier(cost, **SMALL), LABELS, "lightgbm")["constant_loss"] == (
        pytest.approx(1)
    )
