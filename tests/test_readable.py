"""``interactions``, and the tables that such a model is."""

import itertools
import pickle
import warnings
from dataclasses import dataclass

import numpy as np
import onnxruntime
import pandas as pd
import pytest
from scipy import sparse
from sklearn.linear_model import LinearRegression, Ridge
from sklearn.neighbors import KNeighborsRegressor
from sklearn.tree import DecisionTreeRegressor

import plugboost as pb


def table(n=500, seed=0):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(n, 3)), columns=[*"abc"])
    X["b"] += X["a"] / 2
    X["kind"] = rng.choice([*"pqrs"], n)
    y = np.sin(2 * X["a"]) + X["a"] * X["b"] + 2 * X["c"] * (X["kind"] == "p") + X["b"] * X["c"] / 4
    X.loc[::17, "a"], X.loc[::23, "kind"] = np.nan, None
    return X, y.to_numpy() + rng.normal(0, 0.2, n)


def strange(X):
    """Rows with what training had none of."""
    X = X[:120].copy()
    X.loc[:30, ["a", "b"]] *= 50
    X.loc[40:45, "b"], X.loc[46:50, "c"], X.loc[51:55, "c"] = np.nan, np.inf, -np.inf
    X.loc[44:70:2, "kind"] = "new"
    return X


def fit(X, y, kind=pb.BoostingRegressor, **params):
    return kind(**{"n_estimators": 12, "random_state": 0, "n_jobs": 1} | params).fit(X, y)


def matches(frame, prefix, x):
    """By row and line of a frame, as a reader would decide it."""
    if f"{prefix}level" in frame:
        levels = frame[f"{prefix}level"]
        is_listed = x.isin(levels.dropna()).to_numpy()[:, None]
        return np.where(
            is_listed, x.to_numpy(object)[:, None] == levels.to_numpy(object), levels.isna()
        )
    x, lower, upper = (
        x.to_numpy()[:, None],
        *frame[[f"{prefix}lower", f"{prefix}upper"]].to_numpy().T,
    )
    own = (lower == x) & (upper == x)
    inside = ((lower < x) | (lower == -np.inf)) & (x <= upper)
    return np.where(own.any(axis=1, keepdims=True), own, inside | (np.isnan(x) & np.isnan(lower)))


def look_up(frame, key, X):
    if isinstance(key, str):
        found = matches(frame, "", X[key])
    else:
        found = np.logical_and(*(matches(frame, f"{name}_", X[name]) for name in key))
    assert (found.sum(axis=1) == 1).all()
    lines = frame.iloc[found.argmax(axis=1)]
    if "slope" not in frame:
        return lines["value"].to_numpy()
    way = np.where(np.isfinite(X[key]), X[key].to_numpy() - lines["at"].to_numpy(), 0)
    return (lines["value"] + lines["slope"] * way).to_numpy()


def check_sum(model, X, offset=0):
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*unseen")
        tables, raw = model.tables(), model.predict_raw(X)
        np.testing.assert_allclose(
            tables.base + tables.entries(X).sum(axis=1) + offset, raw, 0, 1e-9
        )
    if raw.ndim == 1:
        total = tables.base + sum(look_up(frame, key, X) for key, frame in tables.items())
        np.testing.assert_allclose(total + offset, raw, 0, 1e-9)
    return tables


def meeting(model, X, a, b):
    """The largest change in one column's effect that the other makes."""
    other = X.sample(frac=1, random_state=0).reset_index(drop=True)
    swapped = [X.assign(**other[names]) for names in ([], [a], [b], [a, b])]
    none, first, second, both = map(model.predict_raw, swapped)
    return np.abs(none - first - second + both).max()


@dataclass(eq=False)
class Product(pb.Step):
    factor: float

    def predict(self, X):
        return self.factor * np.tanh(X).prod(axis=1)


class Outsider(pb.Learner, pb.Proposer):
    """It multiplies all columns that it is shown, whatever the sample says."""

    def prepare(self, data):
        own = Outsider()
        own.X = data.X
        return own

    def propose(self, gradient, hessian, sample):
        step = Product(-np.sign(Product(1).predict(self.X) @ gradient[:, 0]))
        return pb.Proposal(step, step.predict(self.X))


LEARNERS = [
    None, "tree", "stump", "linear", "spline", "kernel", "encoded", "combined", "symmetric",
    "lightgbm", "xgboost", Ridge(), DecisionTreeRegressor(max_depth=3), KNeighborsRegressor(),
    Outsider(), ["tree(max_leaves=4)", "spline", "linear(reach=0.5)"],
]  # fmt: skip


@pytest.mark.parametrize("learner", LEARNERS, ids=str)
def test_a_model_with_pairs_is_its_tables(learner, tmp_path):
    X, y = table()
    model = fit(X, y, base_estimator=learner, interactions=2, n_estimators=6)
    assert set(model.interactions_) == {("a", "b"), ("c", "kind")}
    model.save(tmp_path / "model")
    tables, loaded = (check_sum(m, strange(X)) for m in (model, pb.load(tmp_path / "model")))
    assert list(tables) == [*X, *model.interactions_]
    for key in tables:
        pd.testing.assert_frame_equal(tables[key], loaded[key])


@pytest.mark.parametrize("learner", ["tree", "kernel", "combined", "cyclic", Outsider()], ids=str)
def test_only_listed_columns_meet(learner):
    X, y = table()
    model = fit(X, y, base_estimator=learner, interactions=[["a", "b", "kind"], ["b", "c"]])
    assert max(meeting(model, X, "a", "c"), meeting(model, X, "c", "kind")) < 1e-12
    if not isinstance(learner, Outsider):
        assert meeting(model, X, "a", "b") > 0.01
        with pytest.raises(ValueError, match="no tables"):
            fit(X, y, base_estimator=learner.replace("cyclic", "tree")).tables()


def test_main_effects_are_centred_and_pairs_hold_none():
    X, y = table()
    weight = np.random.default_rng(0).uniform(0.1, 3, len(y))
    model = pb.BoostingRegressorCV(interactions=2, n_estimators=15, cv=2, random_state=0, n_jobs=1)
    tables = check_sum(
        pickle.loads(pickle.dumps(model.fit(X, y, sample_weight=weight))), strange(X)
    )
    assert tables.base == pytest.approx(np.average(model.predict(X), weights=weight))
    for key, frame in tables.items():
        entries = look_up(frame, key, X) * weight
        assert abs(entries.sum()) < 1e-9
        for name in () if isinstance(key, str) else key:
            assert entries.std() > 0.05
            assert np.abs(entries @ matches(frame, f"{name}_", X[name])).max() < 1e-8
    shares = tables["kind"].set_index("level")["weight"]
    assert shares["p"] == pytest.approx(weight[X["kind"] == "p"].sum() / weight.sum())
    assert np.abs(model.tables(X[:99]).entries(X[:99]).mean(axis=0)).max() < 1e-12


def test_factors_multiply_to_the_rate():
    X, y = table()
    X["log_years"] = np.linspace(-2, 0, len(X))
    claims = np.random.default_rng(0).poisson(np.exp(y.clip(-2, 2) + X["log_years"]))
    model = fit(X, claims, loss="poisson", offset="log_years", interactions=1)
    tables = check_sum(model, X, X["log_years"].to_numpy())
    factors = [look_up(f.assign(value=f["factor"]), key, X) for key, f in tables.items()]
    rate = tables.base_factor * np.prod(factors, axis=0)
    np.testing.assert_allclose(rate * np.exp(X["log_years"]), model.predict(X))


@pytest.mark.parametrize("learner", [None, "tree", "kernel", "spline(outputs=[0])"])
def test_several_outputs(learner):
    X, y = table()
    classes = np.array(["low", "mid", "high"])[np.digitize(y, [-0.5, 1])]
    model = fit(
        X, classes, pb.BoostingClassifier, base_estimator=learner, interactions=1, n_estimators=4
    )
    tables, frame = check_sum(model, strange(X)), model.tables()["c"]
    own = look_up(frame[frame["output"] == "high"], "c", X)
    np.testing.assert_allclose(own, tables.entries(X)[:, 2, 0], atol=1e-12)


@pytest.mark.parametrize("loss", ["l1", "normal", lambda y, p: np.abs(y - p) + 3 * (p < y)])
def test_any_loss(loss):
    X, y = table()
    model = fit(X, y, loss=loss, interactions=2, n_estimators=30)
    check_sum(model, X)
    assert model.evaluate(X, y) < 0.8 * fit(X, y, loss=loss, n_estimators=0).evaluate(X, y)


@pytest.mark.parametrize("settings", [{}, {"row_sampling": 0.5}, {"monotone": {0: 1, 4: -1}}])
def test_a_sparse_table_gives_the_tables_of_a_dense_one(settings):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1500, 5)) * (rng.random((1500, 5)) < [0.3, 0.05, 1, 0.6, 0.9])
    y = X[:, 0] + np.abs(X[:, 1]) + X[:, 2] * X[:, 3] + (X[:, 4] == 0) + rng.normal(0, 0.2, 1500)
    X[::9, 0], weight = np.nan, rng.uniform(0.5, 2, 1500)
    dense, stored = (
        pb.BoostingRegressor(interactions=1, n_estimators=20, random_state=0, **settings).fit(
            own, y, sample_weight=weight
        )
        for own in (X, sparse.csr_array(X))
    )
    np.testing.assert_allclose(stored.predict(X), dense.predict(X), atol=1e-6)
    assert list(stored.tables()) == list(dense.tables())
    for name, frame in dense.tables().items():
        pd.testing.assert_frame_equal(stored.tables()[name], frame, atol=1e-6)


def test_a_wide_sparse_table_moves_all_its_terms_and_finds_its_pair(monkeypatch):
    monkeypatch.setattr("plugboost.interactions.pairs.MAX_COLUMNS", 20)
    monkeypatch.setattr("plugboost.table.view.MAX_DENSE_CELLS", 1000)
    rng = np.random.default_rng(0)
    X = 1.0 * (rng.random((4000, 300)) < np.repeat([0.02, 0, 0.3], [200, 98, 2]))
    y = X @ rng.normal(size=300) + 3 * X[:, 298] * X[:, 299]
    model = pb.BoostingRegressor(interactions=1, n_estimators=60, random_state=0)
    model.fit(sparse.csr_array(X[:3000]), y[:3000])
    assert model.interactions_ == [("x298", "x299")]
    assert model.score(sparse.csr_array(X[3000:]), y[3000:]) > 0.9


def test_ranker_and_sparse_input():
    X, y = table()
    X = X.assign(query=np.arange(len(X)) // 10)
    check_sum(fit(X, (y > 1) * 1, pb.BoostingRanker, group="query", interactions=1), X)
    matrix = sparse.csr_array(X[["b", "c"]].clip(0).to_numpy())
    model = fit(matrix, y, base_estimator="tree", interactions=0)
    tables = model.tables()
    np.testing.assert_allclose(tables.base + tables.entries(matrix).sum(1), model.predict(matrix))


def test_a_linear_model_shows_its_coefficients():
    X, y = table()
    X = X[["b", "c"]].assign(day=pd.Timestamp("2020") + pd.to_timedelta(np.arange(len(y)), "D"))
    model = fit(X, y, base_estimator="linear(l2=0)", learning_rate=1, n_estimators=2)
    exact = LinearRegression().fit(X.assign(day=np.arange(len(y))), y)
    slopes = [frame["slope"][0] for frame in model.tables().values()]
    np.testing.assert_allclose(slopes, exact.coef_, 1e-6)
    assert model.tables().base == pytest.approx(y.mean())
    edges = fit(X, np.arange(len(y)) > 99, interactions=0).tables()["day"]["upper"]
    assert min(abs(edge - X["day"][99]) for edge in edges[:-2]) < pd.Timedelta(3, "D")


@pytest.mark.parametrize("learner", [None, "tree"])
def test_a_warm_start_goes_on_as_one_fit(learner):
    X, y = table()
    model = fit(X, y, base_estimator=learner, interactions=1, n_estimators=5, warm_start=True)
    whole = fit(X, y, base_estimator=learner, interactions=1)
    np.testing.assert_allclose(
        model.set_params(n_estimators=12).fit(X, y).predict(X), whole.predict(X)
    )
    model.set_params(n_estimators=15, interactions=2).fit(X, y)
    assert model.interactions_[0] == whole.interactions_[0] and len(check_sum(model, X)) == 6
    with pytest.raises(ValueError, match="interactions must allow"):
        model.set_params(n_estimators=20, interactions=0).fit(X, y)


def test_refusals():
    X, y = table(60)
    for bad, message in [
        (-1, "interactions"), (1.5, "interactions"), (True, "interactions"), ("a", "lists"),
        (["a", "b"], "lists"), ([["a", "z"]], "'z'"),
    ]:  # fmt: skip
        with pytest.raises((ValueError, TypeError), match=message):
            fit(X, y, interactions=bad)
    with pytest.raises(ValueError, match="KNeighborsRegressor cannot honour interactions"):
        fit(X, y, interactions=0, init_estimator=KNeighborsRegressor())
    check_sum(fit(X, y, interactions=0, init_estimator=Ridge()), strange(X))
    with pytest.raises(ValueError, match="interactions cannot be used on a cluster"):
        pb.BoostingRegressor(interactions=0).check_cluster()


@pytest.mark.parametrize("learner", ["linear", "spline", "cyclic", ["linear", "kernel"]], ids=str)
@pytest.mark.parametrize("share", [1, 0.7])
def test_smooth_and_cyclic_learners_keep_a_constraint(learner, share):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(600, 3))
    y = 3 * X[:, 0] + np.sin(5 * X[:, 0]) + X[:, 1] / 2 - X[:, 2] + rng.normal(0, 0.3, 600)
    model = fit(
        X, y, base_estimator=learner, monotone={0: 1, 1: -1}, interactions=[[0, 1], [0, 2]],
        col_sampling=share, n_estimators=30, learning_rate=0.3,
    )  # fmt: skip
    assert model.score(X, y) > 0.85
    for (column, way), row in itertools.product([(0, 1), (1, -1)], X[:5]):
        path = np.tile(row, (400, 1))
        path[:, column] = [-np.inf, *np.linspace(-6, 6, 398), np.inf]
        assert (way * np.diff(model.predict(path)) >= 0).all()


@pytest.mark.parametrize("as_table", [np.asarray, sparse.csr_array])
def test_a_constrained_line_puts_infinities_in_order(as_table, tmp_path):
    X, y = table()
    X = X[["a", "c"]].to_numpy().copy()
    y, X[1, 0] = y + np.nan_to_num(X).sum(axis=1), np.inf
    fit(as_table(X), y, base_estimator="linear", monotone={0: 1, 1: 1}).save(tmp_path / "model")
    model, path = pb.load(tmp_path / "model"), np.array([-np.inf, -1, 1, np.inf])
    rows = np.vstack([np.outer(path, [1, 1]), [np.nan, 0]])
    raw, tables = model.predict(as_table(rows)), model.tables()
    assert (np.diff(raw[:4]) > 0).all() and np.isfinite(raw).all()
    np.testing.assert_allclose(tables.base + tables.entries(rows).sum(axis=1), raw)
    session = onnxruntime.InferenceSession(model.to_onnx().SerializeToString())
    np.testing.assert_allclose(session.run(None, {"X": rows})[0].ravel(), raw)


def test_constrained_lines_are_least_squares():
    rng = np.random.default_rng(1)
    X = rng.normal(size=(300, 4)) @ rng.normal(size=(4, 4))
    y, ways = X @ [1, -1, 2, -0.5] + rng.normal(size=300), dict.fromkeys(range(4), 1)
    model = fit(X, y, base_estimator="linear(l2=0)", monotone=ways, learning_rate=1, n_estimators=1)
    exact = LinearRegression(positive=True).fit(X, y)
    np.testing.assert_allclose(model.predict(X), exact.predict(X), atol=1e-6)


@pytest.mark.parametrize("learner", ["tree", "cyclic", "symmetric", "combined", "lightgbm"])
def test_leaves_add_up_to_the_raw_score(learner):
    X, y = table()
    model = fit(
        X, np.digitize(y, [-0.5, 1]), pb.BoostingClassifier, base_estimator=learner, n_estimators=3
    )
    nodes, leaves, raw = (
        model.trees_frame(),
        model.apply(X),
        np.tile(model.ensemble_.start, (len(X), 1)),
    )
    for tree, own in nodes.groupby("tree"):
        values = own.dropna(subset="leaf").set_index("leaf")["value"]
        raw[:, int(own["output"].iloc[0])] += values[leaves[:, tree]].to_numpy()
    np.testing.assert_allclose(raw, model.predict_raw(X), atol=1e-12)


def test_the_frame_of_trees_leads_each_row_to_its_leaf():
    X, y = table()
    model = fit(X, y, n_estimators=2)
    nodes, leaves = model.trees_frame().set_index(["tree", "node"]), model.apply(X)
    for row, tree in itertools.product(range(0, 120, 1), range(2)):
        node = nodes.loc[tree, 0]
        while pd.isna(node["leaf"]):
            x = X.at[row, node["column"]]
            if pd.isna(x):
                right = node["missing_right"]
            else:
                right = x in node["levels"] if node["levels"] else x > node["threshold"]
            node = nodes.loc[tree, node["right" if right else "left"]]
        assert node["leaf"] == leaves[row, tree]
    with pytest.raises(ValueError, match="no trees"):
        fit(X, y, base_estimator="linear").apply(X)


@pytest.mark.filterwarnings("ignore:The fit kept no round")
@pytest.mark.parametrize("effort", ["normal", "high"])
def test_pairs_chosen_among_noise_do_not_flatter_the_folds(effort):
    rng = np.random.default_rng(0)
    X, y = rng.choice([-1.0, 1.0], size=(120, 60)), rng.normal(size=120)
    mix = ["cyclic(min_gain=1)", "tree(min_samples_leaf=5)"]
    options = {"base_estimator": mix, "effort": effort, "cv": 3, "learning_rate": 0.5}
    model = fit(X, y, pb.BoostingRegressorCV, interactions=40, **options)
    assert len(model.interactions_) == 40
    assert np.mean((model.oof_prediction_ - y) ** 2) > 0.95 * y.var()
    assert model.predict(rng.choice([-1.0, 1.0], size=(500, 60))).var() < 0.05 * y.var()
