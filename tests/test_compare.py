"""`compare`: its folds, its contenders, its statistics and its forms of output."""

import json
from html.parser import HTMLParser

import joblib
import lightgbm
import numpy as np
import pandas as pd
import polars as pl
import pytest
import xgboost
from scipy import stats
from sklearn import model_selection
from sklearn.compose import make_column_transformer
from sklearn.dummy import DummyRegressor
from sklearn.linear_model import LogisticRegression, PoissonRegressor, Ridge
from sklearn.metrics import log_loss, mean_poisson_deviance
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import plugboost as pb

RNG = np.random.default_rng(0)
X = RNG.normal(size=(400, 3))
Y = X[:, 0] + np.sin(2 * X[:, 1]) + RNG.normal(0, 0.3, 400)
FRAME = pd.DataFrame({"a": X[:, 0], "b": X[:, 1], "text": np.where(X[:, 2] > 0, "up", "down")})
FOLDS = model_selection.KFold(3, shuffle=True, random_state=0)


def small(**params):
    return pb.BoostingRegressor(**{"n_estimators": 15, "n_jobs": 1} | params)


class Spy(pb.Backend):
    """Predicts the start value, and keeps the tasks that it was given."""

    def __init__(self):
        super().__init__()
        self.tasks = []

    def __deepcopy__(self, memo):
        return self

    def fit(self, task):
        self.tasks.append(task)
        return pb.comparison.Fitted(
            None, lambda X, _: np.tile(task.start, (X.shape[0], 1)), 1, "constant"
        )


@pytest.fixture(scope="module")
def result():
    against = {"lightgbm": "lightgbm", "mean": DummyRegressor(), "broken": Ridge(alpha=-1)}
    return pb.compare(small(), X, Y, against, cv=FOLDS, metrics=["mae", "r2"])


def test_scores_are_those_of_cross_validation(result):
    scoring = {"loss": pb.neg_loss, "r2": "r2"}
    expected = model_selection.cross_validate(small(), X, Y, cv=FOLDS, scoring=scoring)
    own = result.to_dict()["plugboost"]
    np.testing.assert_allclose(own["fold_losses"], -expected["test_loss"])
    assert own["metrics"]["r2"] == pytest.approx(expected["test_r2"].mean())
    for row in own, result.to_dict()["lightgbm"]:
        assert min(row["fit_seconds"], row["predict_seconds"], row["model_bytes"]) > 0
        assert row["curve"]["loss"][-1] == pytest.approx(row["fold_losses"][0])
        assert row["curve"]["round"][-1] == 15


def test_the_interval_is_nadeau_and_bengios(result):
    rows = result.to_dict()
    gaps = np.subtract(rows["mean"]["fold_losses"], rows["plugboost"]["fold_losses"])
    plain = stats.ttest_1samp(gaps, 0).confidence_interval()
    widened = gaps.mean() + np.subtract(plain, gaps.mean()) * np.sqrt(1 + 3 * 1 / 2)
    np.testing.assert_allclose(rows["mean"]["interval"], widened)
    assert rows["mean"]["verdict"] == "plugboost is better"


def test_verdicts():
    rows = pb.compare(small(base_estimator="lightgbm", n_estimators=2), X, Y, ["lightgbm", Ridge()])
    assert rows.to_dict()["lightgbm"]["verdict"] == "no clear difference"
    assert rows.to_dict()["Ridge"]["verdict"] == "Ridge is better"


def test_a_failure_loses_nothing_else(result):
    assert list(result.errors) == ["broken"] and "alpha" in result.errors["broken"]
    assert result.to_dict()["broken"]["loss"] is None
    assert "broken: InvalidParameterError" in str(result)


def test_an_error_that_cannot_be_pickled_crosses_processes():
    class Failing(DummyRegressor):
        def fit(self, X, y):
            raise KeyError("no luck", (row for row in X))

    result = pb.compare(small(n_estimators=0), X, Y, Failing(), cv=2, n_jobs=2)
    assert "no luck" in result.errors["Failing"] and "Several fits ran at once" in str(result)


def test_forms(result):
    assert json.loads(result.to_json()) == result.to_dict()
    frame = result.to_frame()
    assert list(frame.index) == ["plugboost", "lightgbm", "mean", "broken"]
    assert frame.loc["lightgbm", "mae"] == result.to_dict()["lightgbm"]["metrics"]["mae"]
    assert "<table>" in result._repr_html_()


def test_the_report_is_self_contained_and_keeps_text_as_text(tmp_path):
    name = '<script>alert("é")</script> $\\nonsense$ {0}'
    mix = small(base_estimator=["tree", "linear"])
    pb.compare({"first": mix, name: small()}, X, Y, "lightgbm", cv=2).to_html(tmp_path / "r.html")
    tags, texts, parser = [], [], HTMLParser()
    parser.handle_starttag = lambda tag, attributes: tags.append((tag, dict(attributes)))
    parser.handle_data = texts.append
    parser.feed((tmp_path / "r.html").read_text(encoding="utf-8"))
    assert name in texts and not {"script", "link"} & {tag for tag, _ in tags}
    assert [found["src"][:5] for tag, found in tags if tag == "img"] == ["data:"] * 4


def test_seeded_silent_and_harmless(capfd):
    model = small(row_sampling=0.5)

    def losses(**options):
        rows = pb.compare(model, X, Y, cv=2, **options).to_dict()
        return [row["loss"] for row in rows.values()]

    first = losses()
    with joblib.parallel_config("threading", n_jobs=2):
        assert losses() == first
    assert losses(random_state=1) != first
    assert model.random_state is None and not hasattr(model, "ensemble_")
    assert capfd.readouterr() == ("", "")


def test_groups_and_time_order_reach_every_fit():
    ids, spy = np.arange(400) % 25, Spy()
    table = np.column_stack([ids, ids])
    pb.compare(small(group=1, early_stopping_rounds=2, refit=False), table, Y, spy, cv=3)
    pb.compare(small(), table, Y, spy, cv=3, groups=[f"g{i}" for i in ids])
    for task in spy.tasks:
        assert set(np.bincount(task.train.X[:, 0].astype(int))) <= {0, 16}
    pb.compare(small(), np.arange(400.0)[:, None], Y, spy, model_selection.TimeSeriesSplit(3))
    assert [task.train.X.max() for task in spy.tasks[-3:]] == [99, 199, 299]
    with pytest.raises(ValueError, match="group among both"):
        pb.compare(small(group=1), table, Y, cv=FOLDS)


def test_a_cv_estimator_meets_early_stopping_and_a_refit():
    model, spy = pb.BoostingRegressorCV(base_estimator="stump", n_estimators=3, n_jobs=1), Spy()
    pb.compare(model, X, Y, spy, cv=2)
    stopping, refit = spy.tasks[-2:]
    assert stopping.settings.patience and len(stopping.train.y) + len(stopping.held.y) == 200
    assert (len(refit.train.y), refit.held, refit.settings.n_estimators) == (200, None, 1)


def test_rows_of_weight_zero_are_absent():
    weight = np.where(np.arange(400) % 4, 1.0, 0.0)
    with_zeros = pb.compare(small(), X, np.where(weight, Y, 1e9), "lightgbm", sample_weight=weight)
    without = pb.compare(small(), X[weight > 0], Y[weight > 0], "lightgbm")
    np.testing.assert_allclose(with_zeros.to_frame()["loss"], without.to_frame()["loss"], 1e-3)


def test_each_row_keeps_its_extra_column():
    def cost(y, pred, price):
        return price * (y - pred) ** 2

    price = np.exp(X[:, 2])
    priced = pb.compare(small(loss=cost, extra="price"), FRAME.assign(price=price), Y, [], FOLDS)
    expected = model_selection.cross_val_score(
        small(loss=cost, extra="price"), FRAME.assign(price=price), Y, cv=FOLDS, scoring=pb.neg_loss
    )
    assert priced.to_dict()["plugboost"]["loss"] == pytest.approx(-expected.mean())


@pytest.mark.parametrize("table", [FRAME, pl.from_pandas(FRAME)])
def test_estimators_get_a_table_that_they_can_use(table, capfd):
    trees = lightgbm.LGBMRegressor(n_estimators=15)
    encoder = make_column_transformer((OneHotEncoder(), ["text"]), remainder="passthrough")
    against = {
        "backend": "lightgbm",
        "object": trees,
        "search": model_selection.RandomizedSearchCV(trees, {"num_leaves": [31]}, n_iter=1, cv=2),
        "xgboost": xgboost.XGBRegressor(n_estimators=5),
        "ridge": Ridge(),
        "pipeline": make_pipeline(encoder, Ridge()),
        "unweighted": KNeighborsRegressor(),
        "own search": model_selection.GridSearchCV(small(), {"learning_rate": [0.1]}, cv=2),
    }
    if table is not FRAME:
        del against["own search"]
    weight = np.abs(X[:, 2]) + 0.5
    result = pb.compare(small(), table, Y, against, cv=2, sample_weight=weight)
    assert not result.errors and capfd.readouterr().out == ""
    loss = result.to_frame()["loss"]
    for one, other in ("backend", "object"), ("backend", "search"), ("ridge", "pipeline"):
        assert loss[one] == pytest.approx(loss[other])
    assert loss.get("own search", loss["plugboost"]) == loss["plugboost"]
    assert "no sample weights" in " ".join(result.to_dict()["unweighted"]["unmatched"])


def test_estimators_are_scored_through_the_link():
    train, test = next(FOLDS.split(X))
    labels = np.array(["c", "a", "b"])[np.digitize(Y, [-1, 1])]
    model = pb.BoostingClassifier(n_estimators=2)
    found = pb.compare(model, X, labels, LogisticRegression(), [(train, test)]).to_frame()["loss"]
    guess = LogisticRegression().fit(X[train], labels[train]).predict_proba(X[test])
    assert found["LogisticRegression"] == pytest.approx(log_loss(labels[test], guess))

    exposure, counts = np.exp(X[:, 2]), np.random.default_rng(0).poisson(np.exp(Y + X[:, 2]))
    model = small(loss="poisson", offset=2)
    found = pb.compare(model, X, counts, PoissonRegressor(), [(train, test)]).to_frame()["loss"]
    rates = PoissonRegressor().fit(X[train, :2], (counts / exposure)[train], exposure[train])
    expected = mean_poisson_deviance(counts[test], rates.predict(X[test, :2]) * exposure[test])
    assert found["PoissonRegressor"] == pytest.approx(expected / 2)


def test_a_ranker_object_gets_its_groups():
    table, grades = FRAME.assign(query=np.arange(400) % 20), np.digitize(Y, [-1, 0, 1])
    model = pb.BoostingRanker(group="query", n_estimators=10, n_jobs=1)
    against = ["lightgbm", lightgbm.LGBMRanker(n_estimators=10), xgboost.XGBRanker(n_estimators=10)]
    loss = pb.compare(model, table, grades, against, cv=2).to_frame()["loss"]
    assert loss["LGBMRanker"] == pytest.approx(loss["lightgbm"]) and loss["XGBRanker"] < 0.2


def test_several_models_are_scored_on_the_first_ones_loss():
    rows = pb.compare([small(loss="l1"), small()], X, Y, [], FOLDS).to_dict()
    scores = model_selection.cross_val_score(
        small(), X, Y, cv=FOLDS, scoring="neg_mean_absolute_error"
    )
    assert rows["plugboost #2"]["loss"] == pytest.approx(-scores.mean())
    assert not rows["plugboost #2"]["same_loss"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"against": "lightgmb"}, "lightgbm"),
        ({"against": "lightgbm(num_leafs=3)"}, "num_leaves"),
        ({"against": "xgboost(max_dept=3)"}, "max_depth"),
        ({"against": "sklearn(max_leaves=1)"}, "max_leaves"),
        ({"against": [Ridge]}, "contender"),
        ({"cv": 1}, "cv"),
        ({"cv": [([0, 1, 2], [2, 3])]}, "row among both"),
        ({"metrics": "rsme"}, "rmse"),
        ({"y": Y[1:]}, "inconsistent"),
        ({"model": Ridge()}, "plugboost estimator first"),
        ({"model": small(learning_rate=-1)}, "learning_rate"),
    ],
)
def test_bad_input(options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        pb.compare(**{"model": small(), "X": X, "y": Y} | options)
