import itertools
import math
import subprocess
import sys

import lightgbm
import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from shipping import MIX, PLAIN_LEARNERS, BareWave, Waves, fit, table
from sklearn.ensemble import GradientBoostingRegressor
from sklearn.linear_model import PoissonRegressor
from sklearn.neighbors import KNeighborsRegressor
from sklearn.svm import SVR
from sklearn.tree import DecisionTreeRegressor

import plugboost as pb
from plugboost.explaining.sampling import estimate, own_estimate


def shapley(worth, n_players):
    """By the definition, from a function of the set of players present."""
    sets = [s for k in range(n_players + 1) for s in itertools.combinations(range(n_players), k)]
    known = {frozenset(s): worth(frozenset(s)) for s in sets}
    values = [
        sum(
            (known[s | {i}] - known[s]) / (n_players * math.comb(n_players - 1, len(s)))
            for s in known
            if i not in s
        )
        for i in range(n_players)
    ]
    return np.stack(values, axis=1)


def expectation(term, X, present):
    """A one-tree term's mean output when absent features split rows as in training."""
    tree, seen = term.step, term.view(X)
    levels = np.split(tree.levels, np.cumsum(tree.splits["n_levels"]))

    def under(node):
        if node < 0:
            return np.full(len(X), tree.values[~node]), tree.weights[~node]
        split = tree.splits[node]
        (left, a), (right, b), x = (
            under(split["left"]),
            under(split["right"]),
            seen[:, split["feature"]],
        )
        goes = np.isin(x, levels[node]) if split["n_levels"] else x > split["threshold"]
        goes = np.where(np.isnan(x), split["missing_right"], goes)
        share = goes if term.view.source[split["feature"]] in present else b / (a + b)
        return left * (1 - share) + right * share, a + b

    return under(0 if len(tree.splits) else -1)[0] * term.scale[0]


def against(model, X, background, output=0):
    """Shapley values by brute force, with absent features from each background row in turn."""

    def worth(present):
        mask = np.isin(np.arange(X.shape[1]), list(present))
        mixed = np.where(mask, X[:, None], background).reshape(-1, X.shape[1])
        return model.ensemble_.predict(mixed)[:, output].reshape(len(X), -1).mean(axis=1)

    return shapley(worth, X.shape[1])


def assert_adds_up(model, X, found):
    total = found.values.sum(axis=1) + found.base_values + found.offset
    np.testing.assert_allclose(total, model.predict_raw(X), atol=1e-9, strict=True)


@pytest.mark.parametrize(
    "learner",
    [
        "tree(max_leaves=40, min_samples_leaf=2)",
        "stump",
        PLAIN_LEARNERS["lightgbm"],
        PLAIN_LEARNERS["xgboost"],
        DecisionTreeRegressor(max_depth=7),  # Sees one-hot columns, which must play as one.
    ],
    ids=str,
)
def test_trees_match_brute_force(learner):
    X, y = table()
    model = fit(learner, X, y, n_estimators=4)
    matrix = model.read(X)[0]
    terms = model.ensemble_.terms
    expected = shapley(lambda s: sum(expectation(t, matrix, s) for t in terms), 5)
    found = model.explain(X)
    np.testing.assert_allclose(found.values, expected, atol=1e-10)
    assert found.exact and found.feature_names == list(X.columns)
    assert_adds_up(model, X, found)


@pytest.mark.parametrize("n_leaves", [15, 200])
def test_the_wrapper_matches_lightgbms_contributions_and_gains(n_leaves):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(4000, 20)).round(1)
    y = np.prod(X[:, :3], axis=1) + np.abs(X).sum(axis=1)
    X[::7, 0] = np.nan
    params = {"num_leaves": n_leaves, "min_data_in_leaf": 15, "verbose": -1, "num_threads": 1}
    theirs = lightgbm.train(params, lightgbm.Dataset(X, y), 3)
    learner = f"lightgbm(max_leaves={n_leaves}, min_samples_leaf=15, l2=0)"
    ours = fit(learner, X, y, n_estimators=3, learning_rate=0.1)
    np.testing.assert_allclose(ours.predict(X), theirs.predict(X), atol=1e-6)
    found, expected = ours.explain(X[:300]), theirs.predict(X[:300], pred_contrib=True)
    np.testing.assert_allclose(found.values, expected[:, :-1], atol=1e-6)
    np.testing.assert_allclose(found.base_values, expected[:, -1], atol=1e-6)
    gain = theirs.feature_importance("gain")
    np.testing.assert_allclose(ours.feature_importances_, gain / gain.sum(), atol=1e-5)


@pytest.mark.parametrize("name", ["linear", "spline", "ridge"])
def test_additive_steps_match_brute_force_against_the_training_rows(name):
    X, y = table(120)
    model = fit(PLAIN_LEARNERS[name], X, y)
    matrix, found = model.read(X)[0], model.explain(X[:10])
    np.testing.assert_allclose(found.values, against(model, matrix[:10], matrix), atol=1e-5)
    assert found.exact


@pytest.mark.parametrize("learner", ["kernel(n_landmarks=60)", SVR(epsilon=1)], ids=str)
def test_other_steps_are_estimated_closely_and_marked(learner):
    X, y = table()
    model = fit(learner, X, y, n_estimators=3)
    matrix, found = model.read(X)[0], model.explain(X[:10])
    expected = against(model, matrix[:10], matrix)
    assert not found.exact and found.estimated == model.learners_[:1]
    assert np.abs(found.values - expected).mean() < 0.2 * np.abs(expected).mean()
    closer = model.explain(X[:10], background=X)
    assert np.abs(closer.values - expected).mean() < 0.05 * np.abs(expected).mean()
    assert_adds_up(model, X[:10], found)


@pytest.mark.parametrize(
    "learner", ["kernel(n_landmarks=43)", "kernel(shape='laplace')", "network(width=9)"]
)
def test_a_steps_own_chains_are_those_of_its_predictions(learner):
    X, y = table()
    model = fit(learner, X, y, loss="normal", n_estimators=3)
    ((_, (step,)),), matrix = model.ensemble_.packed, model.read(X)[0]
    given = matrix[:12], matrix[12:40], np.arange(5), 3
    pairs = zip(own_estimate(step, *given), estimate(step.predict, *given), strict=True)
    for found, expected in pairs:
        np.testing.assert_allclose(found, expected, atol=1e-4)


def test_the_default_background_follows_columns_that_go_together():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(2000, 1)) + 0.4 * rng.normal(size=(2000, 4))
    X[:, 3] = X[:, 3] ** 2
    y = X[:, 0] * X[:, 1] + np.sin(X[:, 2]) * X[:, 3]
    model = fit("kernel(n_landmarks=64)", X, y)
    expected = against(model, X[:8], X)
    apart = model.explain(X[:8], background=rng.permuted(X[:200], axis=0)).values
    assert np.abs(model.explain(X[:8]).values - expected).mean() < 0.07 * np.abs(expected).mean()
    assert np.abs(apart - expected).mean() > 0.25 * np.abs(expected).mean()


def test_the_background_is_no_nearer_to_training_rows_than_to_others():
    X = np.random.default_rng(0).normal(size=(800, 10))
    background = fit("kernel(n_landmarks=9)", X[:400], X[:400, 0], n_estimators=1).background_
    nearest = np.linalg.norm(X[:, None] - background, axis=2).min(axis=1)
    assert np.median(nearest[:400]) > 0.9 * np.median(nearest[400:]) and nearest.min() > 0.5


def test_the_estimate_is_exact_for_pairs_and_joins_columns_of_one_source():
    rng = np.random.default_rng(0)
    X, background, sources = (
        rng.normal(size=(6, 4)),
        rng.normal(size=(3, 4)),
        np.array([0, 1, 1, 2]),
    )

    def predict(Z):
        return (Z[:, 0] * Z[:, 1] * Z[:, 2] + np.sin(Z[:, 0] + Z[:, 3]))[:, None]

    def worth(present):
        mask = np.isin(sources, list(present))
        return np.mean([predict(np.where(mask, X, row)) for row in background], axis=0)

    values, _ = estimate(predict, X, background, sources, 0)
    np.testing.assert_allclose(values[:, [0, 1, 3]], shapley(worth, 3), atol=1e-12)


def test_the_estimate_follows_the_seed_alone():
    X, y = table(600)
    model = fit(PLAIN_LEARNERS["gaussian"], X, y, n_jobs=1)
    first = model.explain(X).values
    np.testing.assert_array_equal(model.set_params(n_jobs=2).explain(X).values, first)
    np.testing.assert_allclose(model.explain(X[7:8]).values, first[7:8], atol=1e-10)
    assert not np.array_equal(model.explain(X[:9], random_state=1).values, first[:9])


@pytest.mark.parametrize(
    ("cls", "params"),
    [
        (pb.BoostingRegressor, {"loss": lambda y, raw, noise: abs(y - raw), "extra": ["noise"]}),
        (pb.BoostingRegressor, {"loss": "poisson", "init_estimator": PoissonRegressor()}),
        (pb.BoostingRegressor, {"loss": "normal", "offset": "noise"}),
        (pb.BoostingRegressor, {"loss": "poisson", "offset": "noise", "n_estimators": 0}),
        (pb.BoostingClassifier, {}),
        (pb.BoostingRegressorCV, {"cv": 2, "offset": "noise"}),
        (pb.BoostingClassifierCV, {"cv": 2}),
    ],
)
def test_a_mix_adds_up_to_the_raw_score(cls, params):
    X, y = table()
    model = fit(MIX, X, np.digitize(y, [-1, 1]), cls, **params)
    found = model.explain(X[:20])
    assert_adds_up(model, X[:20], found)
    assert ("noise" in found.feature_names) == (not params.keys() & {"offset", "extra"})


def test_sparse_input_is_explained_as_dense_is():
    X = sparse.random_array((400, 30), density=0.3, rng=0, format="csr")
    y = X[:, [0, 1]].toarray().sum(axis=1)
    model = fit(["tree", "linear", KNeighborsRegressor()], X, y, n_estimators=3)
    found = model.explain(X[:3])
    np.testing.assert_allclose(found.values, model.explain(X[:3].toarray()).values, atol=1e-12)
    assert_adds_up(model, X[:3], found)
    assert set(np.argsort(model.feature_importances_)[-2:]) == {0, 1}


@pytest.mark.parametrize(("learner", "exact"), [(Waves(), True), (Waves(BareWave), False)])
def test_a_third_partys_step_may_explain_itself(learner, exact):
    X, y = table()
    model = fit(learner, X, y)
    found = model.explain(X[:5])
    assert found.exact is exact and not found.values[:, 1:].any()
    assert_adds_up(model, X[:5], found)
    np.testing.assert_array_equal(model.feature_importances_, [1, 0, 0, 0, 0])


def test_the_background_holds_no_training_value_and_ignores_weightless_rows():
    X = np.random.default_rng(0).normal(size=(400, 3))
    X[200:] += 100
    model = pb.BoostingRegressor(base_estimator="kernel(n_landmarks=9)", n_estimators=1)
    background = model.fit(X, X[:, 0], sample_weight=np.repeat([1, 0], 200)).background_
    assert np.abs(background[:, None] - X).min() > 1e-9
    np.testing.assert_allclose(background.mean(axis=0), X[:200].mean(axis=0), atol=0.02)
    assert fit("tree", X, X[:, 0]).background_ is None


def test_a_sparse_table_has_the_background_of_its_dense_form():
    X = sparse.random_array((400, 9), density=0.3, rng=0, format="csr")
    X.data -= 0.3
    first, second = (fit("linear", each, X.sum(axis=1)).background_ for each in (X, X.toarray()))
    np.testing.assert_allclose(first, second, atol=1e-12)


def test_a_kernel_on_a_very_wide_table_is_explained_by_the_columns_that_it_reads():
    X = np.random.default_rng(0).normal(size=(100, 2100))
    model = fit("kernel(n_landmarks=20, metric_passes=0)", X, X[:, 7], n_estimators=2)
    found = model.explain(X[:1], background=X[1:2])
    assert np.count_nonzero(np.abs(found.values) > 1e-12) <= 256
    assert_adds_up(model, X[:1], found)


def test_explaining_needs_no_shap():
    code = """
import sys; sys.modules["shap"] = None
import numpy as np, plugboost as pb
X = np.arange(80.0).reshape(40, 2)
model = pb.BoostingRegressor(base_estimator="linear", n_estimators=2).fit(X, X[:, 0])
found = model.explain(X)
assert np.allclose(found.values.sum(axis=1) + found.base_values, model.predict(X))
"""
    subprocess.run([sys.executable, "-c", code], check=True)


def test_requests_that_cannot_be_met_are_refused():
    X = sparse.random_array((60, 1000), density=1e-3, rng=0, format="csr")
    model = fit("tree", X, np.arange(60.0), n_estimators=0)
    with pytest.raises(ValueError, match="fewer rows"):
        model.explain(sparse.csr_array((10**6, 1000)))
    with pytest.raises(ValueError, match="at least one row"):
        model.explain(X[:0])


def test_importances_match_scikit_learns():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(400, 4))
    y = X[:, 0] * X[:, 1] + 2 * X[:, 2]
    theirs = GradientBoostingRegressor(n_estimators=10, min_samples_leaf=10).fit(X, y)
    tree = DecisionTreeRegressor(max_depth=3, min_samples_leaf=10)
    ours = fit(tree, X, y, learning_rate=0.1)
    np.testing.assert_allclose(ours.feature_importances_, theirs.feature_importances_, atol=1e-6)


@pytest.mark.parametrize("scale", [1, 1e-12, 1e40])
@pytest.mark.parametrize("learner", ["tree", "linear", "spline", "kernel", MIX], ids=str)
def test_importances_are_the_shares_of_variance_whatever_the_learner(learner, scale):
    X = np.random.default_rng(0).normal(size=(1000, 4))
    y = scale * (2 * X[:, 0] + X[:, 2])
    model = fit(learner, X, y, n_estimators=20, extra={"unused": 1})
    np.testing.assert_allclose(model.feature_importances_, [0.8, 0, 0.2, 0], atol=0.06)
    assert model.feature_importances_.sum() == pytest.approx(1)


def test_importances_weigh_learners_by_what_they_gained():
    X = np.random.default_rng(0).normal(size=(1000, 2))
    learners = ["stump(columns=[0])", "linear(columns=[1])"]
    model = fit(learners, X, X[:, 0] + 3 * X[:, 1], n_estimators=20)
    np.testing.assert_allclose(model.feature_importances_, [0.1, 0.9], atol=0.04)
    assert not hasattr(pb.BoostingRegressor(), "feature_importances_")


@pytest.mark.parametrize("learner", ["combined", "encoded(min_levels=4)"])
@pytest.mark.parametrize("n_classes", [0, 3])
def test_derived_columns_are_explained_as_by_brute_force_on_their_parents(learner, n_classes):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(900, 1)) + rng.normal(size=(900, 3)), columns=[*"abc"])
    codes = rng.integers([12, 3], size=(900, 2))
    y = X.a * X.b + X.b - X.c + 2 * rng.normal(size=(12, 3))[*codes.T]
    X = X.mask(rng.random(X.shape) < 0.05).assign(
        d=codes[:, 0].astype(str), e=codes[:, 1].astype(str)
    )
    cls, y = (
        (pb.BoostingClassifier, pd.qcut(y, 3, False)) if n_classes else (pb.BoostingRegressor, y)
    )
    model = fit(learner, X, y, cls, n_estimators=8)
    matrix, found = model.read(X)[0], model.explain(X[:40], background=X[:150])
    expected = against(model, matrix[:40], matrix[:150], -1)
    assert found.estimated == model.learners_[:1]
    last = found.values[:, :, -1] if n_classes else found.values
    assert np.abs(last - expected).mean() < 0.03 * np.abs(expected).mean()
    assert_adds_up(model, X[:40], found)
    model.background_ = None  # As in a file from before such models had one.
    assert_adds_up(model, X[:40], model.explain(X[:40]))
