"""scikit-learn's trees and forests as weak learners, against scikit-learn itself."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.base import clone
from sklearn.ensemble import ExtraTreesRegressor, GradientBoostingRegressor, RandomForestRegressor
from sklearn.tree import DecisionTreeRegressor, ExtraTreeRegressor

import plugboost as pb
from plugboost_trees import Trees

RNG = np.random.default_rng(0)
X = RNG.normal(size=(600, 4))
Y = X[:, 0] + np.sin(2 * X[:, 1]) + X[:, 2] * X[:, 3] + RNG.normal(0, 0.3, 600)
TREE = DecisionTreeRegressor(max_depth=3, min_samples_leaf=5)


def one_step(estimator, X, y):
    options = {"n_estimators": 1, "learning_rate": 1, "line_searcher": "none", "n_jobs": 1}
    model = pb.BoostingRegressor(base_estimator=estimator, **options).fit(X, y)
    assert isinstance(model.ensemble_.terms[0].step, Trees)
    return model


@pytest.mark.parametrize("weight", [None, RNG.uniform(0.5, 2, 600)])
@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_equals_gradient_boosting_regressor_at_each_stage(weight, container):
    table = container(X * (np.abs(X) > 0.3))
    ours = pb.BoostingRegressor(base_estimator=TREE, n_estimators=25)
    theirs = GradientBoostingRegressor(n_estimators=25, min_samples_leaf=5)
    ours.fit(table, Y, sample_weight=weight), theirs.fit(table, Y, sample_weight=weight)
    stages = list(ours.iter_predict(table)), list(theirs.staged_predict(table))
    np.testing.assert_allclose(*stages, atol=1e-9)


@pytest.mark.parametrize(
    "estimator",
    [
        TREE,
        ExtraTreeRegressor(max_leaf_nodes=12),
        RandomForestRegressor(4, max_depth=3, min_samples_leaf=5),
        ExtraTreesRegressor(4, max_depth=3),
    ],
)
def test_a_step_equals_the_estimator_on_its_thresholds_and_gaps(estimator):
    estimator = clone(estimator).set_params(random_state=0)
    table = np.where(np.arange(X.size).reshape(X.shape) % 22 == 0, np.nan, X)
    model = one_step(estimator, table, Y)
    edges = model.ensemble_.terms[0].step.splits["threshold"]
    edges = edges[np.abs(edges) < 10]
    edges = [*edges, *np.nextafter(edges, 99), *np.nextafter(edges, -99), np.nan]
    new = np.random.default_rng(1).choice(edges, (3000, 4))
    expected = estimator.fit(table, Y - Y.mean()).predict(new) + Y.mean()
    np.testing.assert_allclose(model.predict(new), expected, atol=1e-9)


def test_categories_are_sets_on_the_original_column():
    level = RNG.choice(["a", "b", "c", "d", None], 600)
    table = pd.DataFrame({"level": level, "x": X[:, 0]})
    y = table["level"].map({"a": 0, "b": 5, "c": 1, "d": 9}).fillna(-6).to_numpy(float) + X[:, 0]
    tree = DecisionTreeRegressor(max_leaf_nodes=12)
    model = one_step(tree, table, y)
    step = model.ensemble_.terms[0].step
    assert set(step.splits["feature"]) == {0, 1} and len(step.levels) >= 2
    dummies = pd.get_dummies(table, dummy_na=True)
    np.testing.assert_allclose(model.predict(table), tree.fit(dummies, y).predict(dummies))


@pytest.mark.parametrize(
    "values",
    [
        [-np.inf, -1, 1, np.inf, np.nan],
        1e9 + np.arange(5),
        np.arange(5) * 1e-9,
        np.arange(5) * 1e99,
    ],
)
def test_no_values_are_merged(values):
    table, y = np.repeat(values, 10)[:, None], np.repeat([3.0, 0, 4, 1, 2], 10)
    np.testing.assert_allclose(one_step(DecisionTreeRegressor(), table, y).predict(table), y)


def test_leaves_are_searched_unasked():
    ours = pb.BoostingRegressor("l1", TREE, n_estimators=25).fit(X, Y)
    theirs = GradientBoostingRegressor(loss="absolute_error", n_estimators=25, min_samples_leaf=5)
    error = np.abs(theirs.fit(X, Y).predict(X) - Y).mean()
    assert ours.evaluate(X, Y) == pytest.approx(error, rel=0.04)


def test_classes_with_sampled_rows_and_columns():
    labels = np.digitize(X[:, 3], [-0.5, 0.5])
    options = {"row_sampling": 0.7, "col_sampling": 0.5, "random_state": 0, "n_estimators": 20}
    model = pb.BoostingClassifier(base_estimator=TREE, **options).fit(X, labels)
    assert model.score(X, labels) > 0.99
