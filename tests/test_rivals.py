"""A rival's objective, its second chance and its tuning; and the answer that a result gives."""

import json
import re
from types import SimpleNamespace

import catboost
import lightgbm
import numpy as np
import pytest
import xgboost
from scipy import special
from sklearn.dummy import DummyRegressor
from sklearn.linear_model import Ridge
from sklearn.model_selection import KFold, TimeSeriesSplit, cross_val_score
from test_compare import Spy

import plugboost as pb

N = 600
RNG = np.random.default_rng(0)
X = RNG.normal(size=(N, 3))
Y = 2 * X[:, 0] + np.sin(2 * X[:, 1]) + RNG.normal(0, 0.3, N)
COUNTS, AMOUNTS = RNG.poisson(np.exp(Y / 4)), RNG.gamma(3, np.exp(Y / 4) / 10)
ONE_FOLD, FOLDS = [(np.arange(0, N, 2), np.arange(1, N, 2))], KFold(4, shuffle=True, random_state=0)
CLASSIFIER = pb.BoostingClassifier(base_estimator="tree(max_leaves=6)", n_estimators=20, n_jobs=1)


def small(loss="l2", learner="tree(max_leaves=6)", **params):
    return pb.BoostingRegressor(loss, learner, **{"n_estimators": 20, "n_jobs": 1} | params)


def rival(model, y, against="lightgbm", cv=ONE_FOLD, **options):
    result = pb.compare(model, X, y, {"rival": against}, cv, **options)
    assert not result.errors
    return result.to_dict()["rival"]


@pytest.mark.parametrize(
    ("formula", "y", "bundled", "factor"),
    [
        (lambda y, p: 7 * (y - p) ** 2, Y, "l2", 14),
        (lambda y, p: abs(y - p) / 1000, 1e6 * Y, "l1", 1e-3),
        (lambda y, p: np.where(p < y, 3, 1) * abs(y - p), 1e-8 * Y, "quantile(alpha=0.75)", 4),
        (lambda y, p: abs(y.astype("f4") - p.astype("f4")), Y, "l1", 1),
        (lambda y, p: abs(1 - p / y), 1 + 100 * AMOUNTS, "mape", 1),
        (lambda y, p: 2 * special.kl_div(y, np.exp(p)), COUNTS, "poisson", 2),
        (lambda y, p: special.kl_div(y, p), COUNTS, "poisson", 1),
        (lambda y, p: y * np.exp(-p) + p - np.log(y) - 1, AMOUNTS, "gamma", 1),
    ],
)
def test_a_formula_that_is_a_built_in_gets_it(formula, y, bundled, factor):
    found, expected = rival(small(formula), y), rival(small(bundled), y)
    assert found["objective"] == expected["objective"] != "custom" and found["same_loss"]
    assert found["loss"] == pytest.approx(factor * expected["loss"], rel=1e-4)


@pytest.mark.parametrize("seed", range(5))
def test_the_level_of_any_pinball_objective_is_found(seed):
    over, under = np.random.default_rng(seed).uniform(0.1, 30, 2)
    found = rival(small(lambda y, p: (np.where(p < y, -under, over), None), n_estimators=1), Y)
    assert found["params"]["alpha"] == pytest.approx(under / (under + over), abs=1e-5)


def test_a_factor_for_each_row_becomes_its_weight():
    (train, test), found = ONE_FOLD[0], rival(small("mape"), AMOUNTS)
    theirs = lightgbm.LGBMRegressor(objective="l1", n_estimators=20, num_leaves=6, verbose=-1)
    theirs.fit(X[train], AMOUNTS[train], sample_weight=1 / AMOUNTS[train])
    expected = np.abs(1 - theirs.predict(X[test]) / AMOUNTS[test]).mean()
    assert found["objective"] == "l1" and found["loss"] == pytest.approx(expected, rel=0.02)


@pytest.mark.parametrize(
    "formula",
    [
        lambda y, p: abs(y - p) + (p < y) / 2,
        lambda y, p: abs(y - p) ** 1.05,
        lambda y, p: np.maximum(abs(y - p) - 0.02, 0),
        lambda y, p: (y - p) ** 2 + (y == Y[122]) * abs(y - p),
    ],
)
def test_what_only_resembles_a_built_in_is_tried_against_it(formula):
    found = rival(small(formula, n_estimators=3), Y)
    assert "the best of a custom objective, l2, l1, quantile" in " ".join(found["unmatched"])


@pytest.mark.parametrize("name", ["lightgbm", "xgboost", "sklearn", "catboost"])
def test_a_narrow_huber_loss_does_not_hold_a_rival_to_short_steps(name):
    found = rival(small("huber(delta=10)"), 250 * Y, name)
    assert found["loss"] - found["difference"] == pytest.approx(found["loss"], rel=0.25)
    assert found["loss"] < found["constant_loss"] / 2


@pytest.mark.parametrize(
    ("against", "weight"),
    [
        ("lightgbm(learning_rate=0.001)", None),
        ("xgboost(learning_rate=1.9)", None),
        (lightgbm.LGBMRegressor(n_estimators=20, learning_rate=0.01), None),
        (catboost.CatBoostRegressor(iterations=20, eta=0.01, depth=3), None),
        (xgboost.XGBRegressor(n_estimators=20, max_depth=3), np.full(N, 1 / N)),
    ],
)
def test_a_rival_with_the_wrong_steps_gets_a_second_chance(against, weight):
    result = pb.compare(small(), X, Y, {"rival": against}, FOLDS, sample_weight=weight)
    row = result.to_dict()["rival"]
    assert row["interval"][0] > 0 and row["verdict"] == "no clear difference"
    assert row["second_chance"]["loss"] < row["loss"] / 1.5 and result.winner is None
    assert result.headline.startswith("No clear winner, as a second chance closes the gap")
    assert "rival (second chance)" in str(result) and "closes the gap" in result._repr_html_()
    assert json.loads(result.to_json()) == result.to_dict()


def test_a_second_chance_on_one_training_group():
    halves, slow = np.arange(N) % 2, "lightgbm(learning_rate=0.001)"
    row = rival(small(), Y, slow, 2, groups=halves)
    assert row["second_chance"]["loss"] < row["loss"] / 5
    # The model's own groups cannot be cut. A rival without its second chance is not beaten.
    result = pb.compare(small(group=3), np.c_[X, halves], Y, {"rival": slow}, 2)
    row = result.to_dict()["rival"]
    assert row["interval"][0] > 0 and row["verdict"] == "no clear difference"
    assert result.winner is None and "rival (second chance) failed" in result.headline
    assert "too few to hold any out" in row["second_chance"]["error"]


@pytest.mark.parametrize(
    ("name", "table"),
    [
        ("xgboost", X + 1.7e9),
        ("catboost", X + 1.7e9),
        ("lightgbm", X * 1e-40),
        ("xgboost", X * 1e40),
    ],
    ids=["xgboost far", "catboost far", "lightgbm tiny", "xgboost huge"],
)
def test_columns_that_a_library_would_round_away_cost_it_nothing(name, table):
    found = pb.compare(small(), table, Y, name, ONE_FOLD).to_dict()[name]
    assert found["loss"] == pytest.approx(rival(small(), Y, name)["loss"], rel=0.1)


@pytest.mark.parametrize(
    ("model", "y", "against"),
    [
        (small("l1", monotone={0: 1}), 1000 * Y, "catboost"),
        (small(), 5000 + 100 * Y, "catboost(loss_function='Poisson')"),
        (small(), 5000 + Y, "catboost(loss_function='Huber:delta=2')"),
        (small(), Y, "catboost(loss_function='RMSEWithUncertainty')"),
        (small(), Y, "catboost(learning_rate=1.1)"),
        (small(lambda y, p: np.hypot(y - p, 1) - 1), Y, "catboost"),
        (CLASSIFIER, Y > 0, "catboost(loss_function='RMSE')"),
        (CLASSIFIER, Y > 0, "catboost(loss_function='MultiClass')"),
        (CLASSIFIER, Y > 0, "xgboost(objective='binary:logitraw')"),
    ],
)
def test_rivals_learn_in_silence_under_any_objective(model, y, against, capfd, recwarn):
    found = rival(model, y, against)
    assert found["loss"] < found["constant_loss"] / 2
    assert capfd.readouterr() == ("", "") and not recwarn


def test_catboost_does_not_diverge_under_coxs_loss():
    rng = np.random.default_rng(0)
    times = np.c_[rng.exponential(np.exp(-Y / 2)), rng.random(N) < 0.3]
    found = rival(small("cox", "tree", n_estimators=40), times, "catboost")
    assert found["loss"] < found["constant_loss"] and "diverge" in " ".join(found["unmatched"])


def test_a_model_of_no_rounds_does_not_win():
    result = pb.compare(small(n_estimators=0), X, 100 + Y, ["lightgbm", "xgboost"], FOLDS)
    assert not result.errors and result.winner != "plugboost"


@pytest.fixture(scope="module")
def earned():
    y = X @ [3, 2, 1] + np.random.default_rng(1).normal(0, 0.1, N)
    models = {"my <line>": small(learner="linear", learning_rate=0.5)}
    return pb.compare(models, X, y, {"trees": "lightgbm", "mean": DummyRegressor()}, FOLDS), y


def test_an_earned_win_stands_and_is_told_against_the_rivals_better_run(earned):
    result, _ = earned
    own, row, _ = result.to_dict().values()
    assert result.winner == "plugboost" and row["verdict"] == "my <line> is better"
    best = min(row, row["second_chance"], key=lambda run: run["loss"])
    shares = [best["loss"] - own["loss"], *best["interval"]]
    told = [float(number) for number in re.findall(r"([\d.]+)%(?! interval)", result.headline)]
    np.testing.assert_allclose(told, 100 * np.divide(shares, best["loss"]), atol=0.51)
    assert str(result).startswith("my <line> wins") and "my <line> (winner)" in str(result)
    assert result.to_frame()["name"].tolist() == ["my <line>", "trees", "mean"]
    page = result.to_html()
    assert "my &lt;line&gt;</strong> <mark>winner" in page and "<line>" not in page
    assert "num_leaves=31" in page and "learning_rate=0.5" in page and "strategy=" in page


def test_the_best_constant_is_shown(earned):
    result, y = earned
    scores = cross_val_score(DummyRegressor(), X, y, cv=FOLDS, scoring="neg_mean_squared_error")
    assert result.to_dict()["trees"]["constant_loss"] == pytest.approx(-scores.mean() / 2)
    assert "best constant" in str(result)


def test_a_rival_can_win_and_nobody_wins_below_the_constant():
    result = pb.compare(small(n_estimators=2), X, Y, [Ridge()], FOLDS)
    assert result.winner == "Ridge" and result.headline.startswith("Ridge wins")
    noise = np.random.default_rng(2).normal(size=N)
    wild = lightgbm.LGBMRegressor(learning_rate=0.5, n_estimators=20, min_child_samples=2)
    result = pb.compare(small(learning_rate=1), X, noise, [wild], FOLDS)
    assert result.winner is None and result.headline.startswith("Nobody beats the best constant")


def test_the_headline_names_a_rival_with_a_lower_loss_than_the_winner():
    rows = pb.compare(small(n_estimators=2), X, Y, {"a": Ridge(), "b": Ridge(100)}, FOLDS).to_dict()
    rows["a"]["interval"][1] = 1.0  # The lowest loss, but no steady lead.
    headline = pb.comparison.verdicts.headline(rows)
    assert headline.startswith("b wins") and "a has a lower loss still" in headline


def test_trials_keep_to_the_training_rows_their_order_and_their_groups(ticking):
    table, spy = np.c_[np.arange(N), np.arange(N) % 30] * 1.0, Spy()
    pb.compare(small(), table, Y, spy, list(TimeSeriesSplit(2).split(table))[1:], tune=1.5)
    held = [task for task in spy.tasks if task.held is not None]
    assert held and all(t.train.X[:, 0].max() < t.held.X[:, 0].min() for t in held)
    assert max(task.held.X[:, 0].max() for task in held) < 400
    spy = Spy()
    pb.compare(small(), table, Y, spy, 2, groups=table[:, 1], tune=1.5)
    held = [task for task in spy.tasks if task.held is not None]
    assert held and not any(set(t.train.X[:, 1]) & set(t.held.X[:, 1]) for t in held)


@pytest.fixture
def ticking(monkeypatch):
    """A tuner's clock that gains a second at each look, so that no test depends on real time."""

    class Clock:
        now = 1e9

        def perf_counter(self):
            self.now += 1
            return self.now

    monkeypatch.setattr("plugboost.comparison.tuning.time", Clock())


@pytest.mark.parametrize(
    "against", ["lightgbm", "xgboost", "sklearn", "catboost", Ridge(alpha=1e4)], ids=str
)
def test_tuning_mends_settings_that_do_not_suit(against, ticking):
    model = small(n_estimators=3)
    plain, tuned = (rival(model, Y, against, tune=tune) for tune in (None, 1.5))
    assert tuned["loss"] < plain["loss"] / 3
    assert "tuned itself" in " ".join(tuned["unmatched"])


def test_tuning_leaves_what_the_user_set(ticking):
    params = rival(small(), Y, "lightgbm(num_leaves=5, n_estimators=30)", tune=3.5)["params"]
    assert params["num_leaves"] == 5 and params["learning_rate"] != 0.1
    params = rival(small(n_estimators=3), Y, "catboost(l2=7, iterations=30)", tune=1.5)["params"]
    assert params["l2_leaf_reg"] == 7 and "random_strength" in params


def test_tuning_an_estimator_that_was_set_under_other_names(ticking):
    theirs = catboost.CatBoostRegressor(iterations=20, eta=0.001, max_depth=2, reg_lambda=1)
    found = rival(small(), Y, theirs, tune=1.5)
    assert found["settings_tried"] == 1 and found["params"]["eta"] > 0.01


def test_a_rival_that_fails_at_other_rates_is_not_beaten():
    class Fixed(Spy):
        def fit(self, task):
            if task.settings.learning_rate != 0.1:
                raise ValueError("Only 0.1 will do.")
            return super().fit(task)

    result = pb.compare(small(), X, Y, {"rival": Fixed()}, FOLDS)
    assert result.winner is None and "Only 0.1 will do" in str(result)


def test_a_time_too_short_to_tune_is_reported():
    found = rival(small(), Y, tune=1e-9)
    assert (
        "too short" in " ".join(found["unmatched"]) and found["loss"] == rival(small(), Y)["loss"]
    )
    headline = pb.compare(small(), X, Y, "lightgbm", ONE_FOLD, tune=1e-9).headline
    assert found["settings_tried"] == 0 and headline.endswith("could not be tuned.")


def test_a_trial_that_runs_out_of_time_counts_with_the_rounds_that_it_reached(monkeypatch):
    rounds = iter(range(10**6))
    clock = SimpleNamespace(perf_counter=lambda: next(rounds))
    for module in "tuning", "trials", "task":
        monkeypatch.setattr(f"plugboost.comparison.{module}.time", clock)
    plain, tuned = (rival(small(n_estimators=3), Y, tune=tune) for tune in (None, 120))
    assert tuned["settings_tried"] >= 1 and 20 < tuned["n_rounds"] < 45
    assert tuned["loss"] < plain["loss"] / 3


@pytest.mark.parametrize("tune", [0, -1, "10", True, np.inf])
def test_a_bad_time_is_refused(tune):
    with pytest.raises((ValueError, TypeError), match="tune"):
        pb.compare(small(), X, Y, tune=tune)


def test_targets_that_overflow_a_library_give_no_verdict():
    result = pb.compare(small(), X, 1e19 * Y, "xgboost", FOLDS)
    assert "Rescale the target" in result.errors["xgboost"] and result.winner is None
