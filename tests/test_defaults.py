"""Tables as they really come: in time order, with copied rows, typos, and unlike units."""

import warnings

import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMRegressor
from scipy import sparse
from sklearn.datasets import make_friedman1
from sklearn.metrics import r2_score
from sklearn.model_selection import PredefinedSplit, ShuffleSplit, TimeSeriesSplit
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from test_cluster_agreement import fit_apart

import plugboost as pb
from plugboost.toolkit import Rows, Splitting, Targets

X, y = make_friedman1(1600, n_features=5, noise=1, random_state=0)
X_test, y_test, X, y = X[600:], y[600:], X[:600], y[:600]
MIX = ["tree(max_leaves=8, min_samples_leaf=5)", "spline"]


def cv(*args, **params):
    defaults = {"base_estimator": MIX, "n_estimators": 120, "random_state": 0, "n_jobs": 1}
    return pb.BoostingRegressorCV(*args, **defaults | params)


def plain(*args, **params):
    return pb.BoostingRegressor(*args, **{"random_state": 0, "n_jobs": 1} | params)


# The final model of a CV estimator


class ByDate:
    """It reads the user's table, which is in no order."""

    def split(self, X, y=None):
        order = np.argsort(X["day"].to_numpy())
        return [(order[train], order[test]) for train, test in TimeSeriesSplit(3).split(order)]


@pytest.mark.parametrize(
    "splitter", [TimeSeriesSplit(), TimeSeriesSplit(4, max_train_size=200, gap=5), ByDate()]
)
def test_after_ordered_splits_the_model_knows_the_latest_level(splitter):
    day = np.arange(600.0)
    day = np.random.default_rng(0).permutation(day) if isinstance(splitter, ByDate) else day
    table = pd.DataFrame({"day": day, "x": X[:, 0]})
    level = 5 * (day > 250) + 5 * (day > 550) + 10 * X[:, 0]
    model = cv(base_estimator=MIX[0], cv=splitter).fit(table, level)
    assert model.predict(pd.DataFrame({"day": [600.0], "x": 0.5}))[0] == pytest.approx(15, abs=1)
    assert model.n_folds_ == 1


@pytest.mark.parametrize(
    "splitter",
    [
        ShuffleSplit(2, test_size=0.5, random_state=0),
        PredefinedSplit(np.where(np.arange(600) < 400, -1, 0)),
        [(np.arange(100, 300), np.arange(300, 500))],
    ],
)
def test_it_learns_from_the_rows_that_the_splits_name_and_from_no_other(splitter):
    splits = splitter if isinstance(splitter, list) else list(splitter.split(X))
    named = np.unique(np.concatenate([np.concatenate(split) for split in splits]))
    model = cv(base_estimator="linear", cv=splitter).fit(X, y, eval_set=(X_test, y_test))
    same = plain(None, "linear", n_estimators=model.n_rounds_).fit(X[named], y[named])
    np.testing.assert_allclose(model.predict(X_test), same.predict(X_test))
    assert model.history_["eval_loss"][model.n_rounds_] == pytest.approx(
        same.evaluate(X_test, y_test)
    )


def test_a_table_so_large_that_one_fold_is_enough_is_learned_whole(monkeypatch):
    monkeypatch.setattr("plugboost.validation.splits.FOLDS", {np.inf: (12, 1)})
    model = cv(base_estimator="stump").fit(X, y)
    same = plain(None, "stump", n_estimators=model.n_rounds_).fit(X, y)
    np.testing.assert_allclose(model.predict(X_test), same.predict(X_test))


# Copied rows


@pytest.mark.parametrize("model", [cv(), plain(early_stopping_rounds=5), plain(None, MIX)])
@pytest.mark.parametrize("copy", [np.tile, np.repeat])
def test_each_row_three_times_gives_the_model_of_each_row_once(model, copy):
    rows = copy(np.arange(600), 3)
    thrice = model.fit(X[rows], y[rows]).predict(X_test)
    np.testing.assert_allclose(thrice, model.fit(X, y).predict(X_test))


def splitting(table, target, classes=None):
    rows = Rows(table, Targets(target * 1.0, range(len(target))))
    return Splitting(table, len(target), rows, classes, 0, pb.Team(1))


@pytest.mark.parametrize("container", [np.asarray, np.float32, sparse.csr_array])
@pytest.mark.parametrize("how", ["join", "oversampling"])
def test_no_row_has_a_copy_on_the_other_side(container, how):
    rng, labels = np.random.default_rng(0), y > 20
    table = np.where(X < 0.1, np.nan, np.where(X < 0.3, 0, X))
    extra = rng.choice(np.flatnonzero(labels) if how == "oversampling" else 600, 700)
    rows = rng.permutation(np.append(np.arange(600), extra))
    drawn = splitting(container(table[rows]), labels[rows], np.arange(2))
    for train, held in [drawn.hold_out(0.2), *drawn.folds(4)]:
        assert not set(rows[train]) & set(rows[held])
        assert labels[np.unique(rows[held])].mean() == pytest.approx(labels.mean(), abs=0.01)


@pytest.mark.parametrize(("n_columns", "n_levels"), [(1, 200), (3, 4), (4, 6), (10, 2)])
@pytest.mark.parametrize("kind", ["labels", "counts", "exact"])
def test_rows_that_repeat_by_chance_are_split_like_any(n_columns, n_levels, kind):
    rng = np.random.default_rng(0)
    table = rng.integers(0, n_levels, (2000, n_columns))
    effect = rng.normal(size=n_levels**n_columns)[table @ n_levels ** np.arange(n_columns)]
    target = {"labels": effect > rng.normal(size=2000), "counts": rng.poisson(np.exp(effect))}
    assert splitting(table * 1.0, target.get(kind, effect)).copies is None


def test_a_comparison_does_not_reward_remembering_copies():
    rows = np.random.default_rng(0).choice(300, 1200)
    noise = np.random.default_rng(1).normal(size=300)
    found = pb.compare(plain(), X[rows], noise[rows], "lightgbm", cv=3, metrics="r2").to_dict()
    assert max(row["metrics"]["r2"] for row in found.values()) < 0


def test_copies_on_other_workers_do_not_flatter_the_held_out_rows():
    rows, noise = np.tile(np.arange(600), 3), np.random.default_rng(1).normal(size=600)
    model = plain(early_stopping_rounds=5, refit=False)
    curve = fit_apart(model, pd.DataFrame(X[rows]), noise[rows])[0].history_["validation_loss"]
    assert min(curve) > 0.97 * curve[0]


# Stopping


def median_error(model):
    return np.median(np.abs(model.predict(X_test) - y_test))


@pytest.mark.parametrize(("factor", "n_typos"), [(10, 1), (100, 1), (-1e4, 1), (100, 3)])
@pytest.mark.parametrize("model", [cv(), plain(early_stopping_rounds=10), plain(None, MIX)])
@pytest.mark.filterwarnings("ignore:The target .* looks mistyped")
def test_mistyped_targets_do_not_end_the_fit_for_the_rest(model, factor, n_typos):
    typed = y.copy()
    typed[:n_typos] *= factor
    rival = LGBMRegressor(verbose=-1, n_jobs=1).fit(X, typed)
    assert median_error(model.fit(X, typed)) < 2 * median_error(rival)
    assert model.n_rounds_ > 10


def test_a_cv_estimator_names_the_mistyped_row_that_it_leaves_out():
    with pytest.warns(UserWarning, match="row 7 .* looks mistyped"):
        model = cv("poisson").fit(X, np.where(np.arange(600) == 7, 1e5, y))
    rest = cv("poisson").fit(np.delete(X, 7, 0), np.delete(y, 7))
    np.testing.assert_allclose(model.predict(X_test), rest.predict(X_test))


def test_a_mistyped_target_in_the_eval_set_does_not_stop_the_fit():
    for row in range(3):
        typed = np.where(np.arange(1000) == row, 1e6, y_test)
        model = plain(early_stopping_rounds=5).fit(X, y, eval_set=(X_test, typed))
        assert model.score(X_test, y_test) > 0.85


@pytest.mark.filterwarnings("error")
def test_a_few_huge_targets_with_a_cause_are_learned_and_a_large_exposure_is_no_typo():
    flag = np.arange(600) % 100 == 0
    model = cv(base_estimator=["tree(min_samples_leaf=2)", "linear"]).fit(
        np.c_[X, flag], y + 1e4 * flag
    )
    assert model.predict(np.c_[X, flag])[flag] == pytest.approx(1e4, rel=0.02)
    exposure = np.where(np.arange(600) == 7, 1e4, 1.0)
    cv("poisson", offset=5, n_estimators=5).fit(np.c_[X, np.log(exposure)], y * exposure)


@pytest.mark.parametrize("loss", ["l2", "l1", lambda y, raw: (raw - y, 1.0)])
@pytest.mark.parametrize("make", [cv, lambda loss: plain(loss, early_stopping_rounds=10)])
def test_the_unit_of_one_target_does_not_matter_to_another(make, loss):
    noise = np.random.default_rng(0).normal(size=600)
    small, large = (make(loss).fit(X, np.c_[unit * noise, y]) for unit in (2**-10, 2**20))
    assert r2_score(y_test, large.predict(X_test)[:, 1]) > 0.75
    scores = [r2_score(y_test, model.predict(X_test)[:, 1]) for model in (small, large)]
    assert scores[0] == pytest.approx(scores[1], abs=0.01)


@pytest.mark.parametrize("metric", ["f1", "accuracy"])
def test_stopping_waits_for_a_metric_that_is_flat_at_first(metric):
    settings = {"learning_rate": 0.02, "eval_metric": metric, "early_stopping_rounds": 8}
    model = pb.BoostingClassifier(**settings).fit(X, y > 21, eval_set=(X_test, y_test > 21))
    curve = model.history_[f"eval_{metric}"]
    assert len(set(curve[:12])) == 1 and model.n_rounds_ == np.argmax(curve) > 12
    assert len(curve) == model.n_rounds_ + 9


def test_a_metric_that_never_moves_leaves_the_choice_to_the_loss():
    model = pb.BoostingClassifier(learning_rate=0.001, eval_metric="f1", early_stopping_rounds=3)
    model.set_params(n_estimators=15).fit(X, y > 21, eval_set=(X_test, y_test > 21))
    assert model.n_rounds_ == 15


def test_a_fit_that_keeps_no_round_says_so_and_why():
    pipeline = make_pipeline(StandardScaler(), plain(early_stopping_rounds=5))
    with pytest.warns(UserWarning, match="kept no round.*Pipeline does not transform"):
        pipeline.fit(X, y, boostingregressor__eval_set=(X_test + 100, y_test))
    with pytest.warns(UserWarning, match="kept no round.*columns may say nothing"):
        cv().fit(np.ones((600, 1)), y)
    with warnings.catch_warnings(action="error"):
        plain(n_estimators=0).fit(X, y)


def test_no_metric_takes_the_name_of_another_or_of_the_loss():
    def loss(y, pred):
        return np.abs(y - pred).max()

    metrics = [loss, "mae", "mae"]
    model = plain(n_estimators=3, eval_metric=metrics).fit(X, y, eval_set=(X_test, y_test))
    assert model.history_["eval_loss"][-1] == pytest.approx(model.evaluate(X_test, y_test))
    assert model.history_["eval_loss #1"][-1] == pytest.approx(loss(y_test, model.predict(X_test)))
    found = pb.compare(model, X, y, [], cv=2).to_dict()["plugboost"]["metrics"]
    assert list(found) == ["loss #1", "mae", "mae #3"]


# Totals

rng = np.random.default_rng(0)
RISK = np.c_[rng.uniform(size=(3000, 4)), np.log(rng.uniform(0.1, 1, 3000))]
CLAIMS = rng.poisson(0.1 * np.exp(RISK[:, 0] + RISK[:, 4])) * rng.gamma(1, 3000, 3000)
WEIGHT = rng.uniform(0.5, 3, 3000)


def tweedie(y, raw):
    return 2 * y * np.exp(-raw / 2) + 2 * np.exp(raw / 2)


@pytest.mark.parametrize(
    ("model", "target"),
    [
        (plain("tweedie"), CLAIMS),
        (plain("tweedie(power=1.9)", early_stopping_rounds=90, refit=False), CLAIMS),
        (plain(pb.losses.from_function(tweedie, link="log")), CLAIMS),
        (plain("gamma"), CLAIMS + 1),
        (plain("negative_binomial"), CLAIMS // 300),
        (plain("tweedie"), np.c_[CLAIMS, CLAIMS[::-1] * 100]),
        (cv("tweedie"), CLAIMS),
    ],
)
def test_a_mean_under_a_log_link_adds_up_to_the_training_total(model, target):
    model.set_params(offset=4).fit(RISK, target, sample_weight=WEIGHT)
    assert WEIGHT @ model.predict(RISK) == pytest.approx(WEIGHT @ target, rel=0.05)


def test_a_median_under_a_log_link_is_left_a_median():
    loss = pb.losses.from_function(lambda y, raw: np.abs(np.log(y) - raw), link="log")
    target = np.exp(RISK[:, 0] + rng.normal(size=3000))
    assert np.mean(plain(loss).fit(RISK, target).predict(RISK) < target) == pytest.approx(
        0.5, abs=0.02
    )


def test_a_wrapper_still_equals_its_library():
    ours = plain("tweedie", "lightgbm", line_searcher="none", n_estimators=40).fit(RISK, CLAIMS)
    theirs = LGBMRegressor(objective="tweedie", n_estimators=40, verbose=-1).fit(RISK, CLAIMS)
    assert theirs.predict(RISK).sum() < 0.9 * CLAIMS.sum()
    assert ours.predict(RISK).sum() == pytest.approx(theirs.predict(RISK).sum(), rel=0.01)


@pytest.mark.parametrize(("learners", "saved"), [("tree", True), (["tree", "linear"], False)])
def test_a_warm_start_is_one_long_fit_though_the_level_was_mended(learners, saved, tmp_path):
    claims = CLAIMS * np.exp(6 * RISK[:, 1])  # A signal for which a mix keeps rounds.
    model = plain("tweedie", learners, n_estimators=40).fit(RISK, claims)
    assert model.ensemble_.start != pytest.approx(np.log(claims.mean()), abs=1e-3)
    if saved:  # A file has no selector's memory, so only a lone learner goes on exactly.
        model.save(tmp_path / "model")
        model = pb.load(tmp_path / "model")
    model.set_params(warm_start=True, n_estimators=50).fit(RISK, claims)
    whole = plain("tweedie", learners, n_estimators=50).fit(RISK, claims)
    np.testing.assert_allclose(model.predict(RISK), whole.predict(RISK), rtol=1e-6)


@pytest.mark.parametrize("scale", [1e-200, 1e-160, 1e160, 1e300])
@pytest.mark.parametrize("loss", ["l2", "huber", lambda y, raw: (y - raw) ** 2])
def test_targets_whose_squares_no_float_holds_are_refused(loss, scale):
    with pytest.raises(ValueError, match=r"Rescale the target|NaN or infinite value"):
        plain(loss).fit(X, scale * y)


@pytest.mark.parametrize("seed", range(5))
def test_one_heavy_row_makes_no_light_leaf_overshoot(seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(300, 3))
    y = rng.poisson(np.exp(X[:, 0] + np.sin(2 * X[:, 1])))
    weight = np.where(np.arange(300) == y.argmin(), 1e6, 1)
    model = pb.BoostingRegressor("poisson", n_estimators=40).fit(X, y, sample_weight=weight)
    assert max(raw.max() for raw in model.ensemble_.stages(X)) < np.log(1.2 * y.max())
