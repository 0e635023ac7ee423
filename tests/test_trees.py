"""The histogram tree and the predictor, against brute force, LightGBM and scikit-learn."""

import itertools

import lightgbm
import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.tree import DecisionTreeRegressor

import plugboost as pb
from plugboost_trees import SPLIT, Tree, Trees, leaf_bounds
from plugboost_trees.growth import workspace
from plugboost_trees.predict import predictor


@pytest.fixture(autouse=True)
def masks_from_the_start(monkeypatch):
    monkeypatch.setattr(predictor, "WALKS_BEFORE_COMPILING", 0)


def wavy(n, width=6, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, width))
    return X, np.sin(2 * X[:, 0]) + X[:, 1] * X[:, 2] + rng.normal(0, 0.3, n)


def messy(n, seed, n_levels=12):
    """Numbers with gaps, ties and infinities, and a category with gaps."""
    rng = np.random.default_rng(seed)
    X, y = wavy(n, 5, seed)
    X[:, 3], X[:, 4] = np.round(X[:, 3]), rng.integers(n_levels, size=n)
    y += rng.normal(size=n_levels)[X[:, 4].astype(int)]
    X[rng.random(X.shape) < 0.1] = np.nan
    X[:5, 0], X[5:10, 0] = np.inf, -np.inf
    return X, y + np.isnan(X[:, 1]), np.array([0, 0, 0, 0, n_levels])


def prepare(tree, X, levels, gradient, hessian, team):
    free = np.zeros(len(levels), np.int8)
    return tree.prepare(
        pb.Data(X, levels, free, None, hessian.mean(axis=0), gradient, hessian, 0, team)
    )


def by_hand(trees, X):
    """The format's definition, row by row."""
    scores = np.zeros((len(X), trees.n_outputs))
    levels = np.split(trees.levels, np.cumsum(trees.splits["n_levels"]))
    first = 0
    for tree, size in enumerate(trees.sizes):
        for row, values in enumerate(X.astype(float)):
            node = 0 if size else -1
            while node >= 0:
                split = trees.splits[first + node]
                x = values[split["feature"]]
                right = x in levels[first + node] if split["n_levels"] else x > split["threshold"]
                node = split[
                    "right" if (split["missing_right"] if np.isnan(x) else right) else "left"
                ]
            scores[row, trees.outputs[tree]] += trees.values[first + tree + ~node]
        first += size
    return scores


@pytest.mark.parametrize("leaves", [2, 5, 9, 31, 50, 300])
def test_with_a_bin_for_each_value_it_is_an_exact_tree(leaves):
    X, y = wavy(3000)
    X = np.round(X, 1)
    ours = pb.BoostingRegressor(
        None, Tree(leaves, min_samples_leaf=1), n_estimators=1, learning_rate=1
    )
    exact = DecisionTreeRegressor(max_leaf_nodes=leaves)
    np.testing.assert_allclose(ours.fit(X, y).predict(X), exact.fit(X, y).predict(X), atol=1e-8)


@pytest.mark.parametrize("gaps", [0, 0.1])
def test_it_grows_lightgbms_trees(gaps):
    X, y = wavy(4000)
    X[:, 3] = np.round(X[:, 3], 1)
    X[np.random.default_rng(1).random(X.shape) < gaps] = np.nan
    theirs = lightgbm.LGBMRegressor(n_estimators=10, verbose=-1, n_jobs=1).fit(X, y).predict(X)
    np.testing.assert_allclose(
        pb.BoostingRegressor(n_estimators=10).fit(X, y).predict(X), theirs, atol=1e-5
    )


def test_a_stump_finds_the_best_of_all_thresholds_and_sides_for_gaps():
    X, y, _ = messy(200, 3)
    X = X[:, :4]
    errors = []
    for column, gaps_right in itertools.product(X.T, [False, True]):
        for threshold in np.unique(column):
            right = np.where(np.isnan(column), gaps_right, column > threshold)
            if 0 < right.sum() < len(y):
                errors.append(y[right].var() * right.sum() + y[~right].var() * (~right).sum())
    model = pb.BoostingRegressor(None, "stump", n_estimators=1, learning_rate=1).fit(X, y)
    assert np.square(model.predict(X) - y).sum() == pytest.approx(min(errors))


@pytest.mark.parametrize("seed", range(12))
def test_a_proposal_agrees_with_its_step_and_holds_newton_values(seed):
    rng = np.random.default_rng(seed)
    n, n_outputs = int(rng.choice([300, 5000, 40_000])), int(rng.choice([1, 2, 5]))
    X, y, levels = messy(n, seed, n_levels=int(rng.choice([3, 40, 600])))
    X = X.astype(rng.choice([np.float32, np.float64]), order=rng.choice(["C", "F"]))
    gradient = y[:, None] * rng.normal(size=n_outputs) * 10.0 ** rng.integers(-20, 20)
    hessian = (
        rng.uniform(0.1, 2, gradient.shape) if seed % 2 else np.broadcast_to(3.0, gradient.shape)
    )
    rows = np.flatnonzero(rng.random(n) < 0.5) if seed % 3 == 0 else None
    tree = Tree(int(rng.choice([2, 31, 400])), min_samples_leaf=5, random_thresholds=seed % 4 == 0)
    given = sparse.csr_array(X) if seed % 5 == 0 else X
    with pb.Team(3) as team:
        proposer = prepare(tree, given, levels, gradient, hessian, team)
        proposal = proposer.propose(gradient, hessian, pb.Sample(rows, np.array([0, 1, 4])))
        watched = proposer.watch(given)(proposal.step)
    np.testing.assert_array_equal(proposal.direction(), proposal.step.predict(given))
    np.testing.assert_array_equal(proposal.direction(), watched)
    np.testing.assert_array_equal(proposal.direction()[:60], by_hand(proposal.step, X[:60]))
    assert set(proposal.step.splits["feature"]) <= {0, 1, 4}
    rows = slice(None) if rows is None else rows
    for k in range(n_outputs):
        g, h = (
            np.bincount(proposal.leaves[rows, k], part[rows, k]) for part in (gradient, hessian)
        )
        np.testing.assert_allclose(proposal.values[k, : len(g)], -g / h, rtol=1e-6)


def test_size_limits_hold():
    X, y = wavy(2000)
    tree = "tree(max_leaves=1000, max_depth=5, min_samples_leaf=45)"
    model = pb.BoostingRegressor(None, tree, n_estimators=1).fit(X, y)
    counts = np.unique(model.predict(X), return_counts=True)[1]
    assert 8 < len(counts) <= 32
    assert counts.min() >= 45


def test_l2_shrinks_a_leaf_by_that_many_rows():
    X, y = np.repeat([[0.0], [1.0]], 30, axis=0), np.repeat([-1.0, 1.0], 30)
    model = pb.BoostingRegressor(None, "tree(l2=10)", n_estimators=1, learning_rate=1).fit(X, y)
    np.testing.assert_allclose(model.predict(X), y * 30 / 40)


@pytest.mark.parametrize("loss", ["l2", "l1"])
def test_any_number_of_threads_and_sparse_input_give_the_same_model(loss):
    X, y = wavy(70_000, 40)
    X[np.abs(X) < 0.8] = X[:, 7] = 0
    tree = "tree(max_features=0.7)"
    first, *others = (
        pb.BoostingRegressor(loss, tree, n_estimators=4, n_jobs=n, random_state=0)
        .fit(given, y)
        .predict(X)
        for n, given in [(1, X), (2, X), (7, X), (3, sparse.csr_array(X))]
    )
    for other in others:
        np.testing.assert_array_equal(other, first)


def test_running_out_of_histograms_changes_nothing(monkeypatch):
    X, y = wavy(3000)
    roomy = pb.BoostingRegressor(n_estimators=5).fit(X, y).predict(X)
    monkeypatch.setattr(workspace, "MAX_HISTOGRAM_BYTES", 0)
    np.testing.assert_array_equal(pb.BoostingRegressor(n_estimators=5).fit(X, y).predict(X), roomy)


@pytest.mark.parametrize("heavy", ["targets", "weights"])
def test_a_few_huge_rows_do_not_starve_the_rest_of_bits(heavy):
    X, y = wavy(30_000)
    huge = np.arange(len(y)) < 40
    X[:, 5] = huge
    weight = np.where(huge, 1e6 if heavy == "weights" else 1, np.linspace(0.5, 1.5, len(y)))
    y = np.where(huge & (heavy == "targets"), 1e6, y)
    ours = pb.BoostingRegressor(n_estimators=60, learning_rate=0.4)
    exact = HistGradientBoostingRegressor(max_iter=60, learning_rate=0.4, early_stopping=False)
    errors = [
        np.square(
            model.fit(X[:20_000], y[:20_000], sample_weight=weight[:20_000]).predict(X[20_000:])
            - y[20_000:]
        ).mean()
        for model in (ours, exact)
    ]
    assert errors[0] < 1.1 * errors[1]


def test_a_category_with_more_levels_than_bins_is_learned():
    rng = np.random.default_rng(0)
    codes, effects = rng.integers(700, size=30_000), rng.normal(size=700)
    X = pd.DataFrame({"shop": codes.astype(str)})
    model = pb.BoostingRegressor(n_estimators=40, learning_rate=0.3).fit(X, effects[codes])
    assert model.score(X, effects[codes]) > 0.99


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_masks_and_walk_agree_on_thresholds_and_beyond_a_byte_of_them(dtype):
    steps = []
    for seed in range(14):
        X, y, levels = messy(6000, seed, n_levels=400)
        gradient, hessian = y[:, None], np.ones((len(y), 1))
        proposer = prepare(Tree(200, min_samples_leaf=3), X, levels, gradient, hessian, pb.Team(1))
        steps.append(proposer.propose(gradient, hessian, pb.Sample()).step)
    (forest,) = Trees.pack(steps, [np.array([0.5])] * len(steps))
    thresholds = forest.splits["threshold"][forest.splits["feature"] == 0]
    assert len(set(thresholds)) > 255
    X[10 : 10 + len(thresholds), 0] = thresholds
    X = X[:2500].astype(dtype)
    together = forest.predict(X)
    np.testing.assert_array_equal(
        together, np.vstack([forest.predict(part) for part in np.split(X, 250)])
    )
    np.testing.assert_array_equal(together[:80], by_hand(forest, X[:80]))


@pytest.mark.parametrize("loss", ["l2", "l1"])
def test_a_monotone_model_never_turns_back(loss):
    X, y = wavy(3000)
    model = pb.BoostingRegressor(loss, n_estimators=30, monotone={0: 1, 1: -1}).fit(X, y)
    for column, direction in (0, 1), (1, -1):
        grid = np.repeat(X[:40], 200, axis=0)
        grid[:, column] = np.tile(np.linspace(-3, 3, 200), 40)
        changes = np.diff(model.predict(grid).reshape(40, 200)) * direction
        assert changes.min() >= 0
        assert changes.max() > 0


def test_leaves_out_of_order_are_pooled_at_their_weighted_mean():
    splits = np.array([(0.0, 1.0, 0, ~0, ~1, 0, False)], SPLIT)
    tree = Trees.single(splits, [4.0, 0.0], [1.0, 3.0])
    np.testing.assert_array_equal(np.clip(tree.values, *leaf_bounds(tree, np.array([1]))), [[1, 1]])


def test_leaf_values_may_come_in_any_memory_order():
    class Transposed(pb.LineSearcher):
        def search(self, line):
            return np.asfortranarray(line.leafy.values)

    X, y = wavy(500)
    Y = np.column_stack([y, X[:, 3]])
    plain, other = (
        pb.BoostingRegressor(n_estimators=5, line_searcher=searcher).fit(X, Y).predict(X)
        for searcher in ("none", Transposed())
    )
    np.testing.assert_array_equal(other, plain)


@pytest.mark.parametrize("n_leaves", [1, 2, 33, 256])
def test_masks_and_walk_agree_for_several_outputs_and_a_last_short_block(n_leaves):
    X, y, levels = messy(3000, 0, n_levels=60)
    rng, steps = np.random.default_rng(n_leaves), []
    for size in (2, n_leaves) * 8:
        gradient, hessian = y[:, None] + rng.normal(size=(len(y), 2)), np.ones((len(y), 2))
        tree = Tree(max(size, 2), min_samples_leaf=2 if size > 1 else len(y))
        proposer = prepare(tree, X, levels, gradient, hessian, pb.Team(1))
        steps.append(proposer.propose(gradient, hessian, pb.Sample()).step)
    (forest,) = Trees.pack(steps, [np.array([0.5, -2])] * len(steps))
    assert n_leaves - 1 in forest.sizes
    odd = rng.choice([np.nan, np.inf, -np.inf, -1, 0.5, 1e9], X.shape)
    X = np.where(rng.random(X.shape) < 0.1, odd, X)[:1100]
    walked = np.vstack([forest.predict(part) for part in np.split(X, 110)])
    np.testing.assert_array_equal(forest.predict(X), walked)
    np.testing.assert_array_equal(forest.predict(np.asfortranarray(X)[::-1]), walked[::-1])


@pytest.mark.parametrize("learner", ["tree", ["tree(columns=[0, 4])", "stump", "cyclic"]])
def test_many_rows_get_the_leaves_and_stages_that_few_do(learner):
    X, y, _ = messy(26_000, 0)
    settings = {"n_estimators": 4, "selection": "cycle", "random_state": 0}
    model = pb.BoostingClassifier(base_estimator=learner, **settings)
    model.fit(X[:2000], np.digitize(y[:2000], np.quantile(y, [0.3, 0.7])))
    few = np.arange(0, len(X), 900)
    np.testing.assert_array_equal(model.apply(X)[few], model.apply(X[few]))
    for many, own in zip(*map(model.iter_predict_proba, (X, X[few])), strict=True):
        np.testing.assert_allclose(many[few], own, rtol=1e-14)
