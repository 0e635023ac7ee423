"""The tree's penalties in LightGBM's units, against LightGBM and closed forms."""

import pickle

import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMClassifier, LGBMRegressor
from scipy import sparse
from test_cluster_trees import assert_same_trees

import plugboost as pb
from plugboost_trees import Tree

rng = np.random.default_rng(0)
# Few distinct values, so that all libraries have the same bins.
X = rng.integers(1, 13, (1500, 4)) * 1.0
signal = np.sin(X[:, 0]) + X[:, 1] / 6 + (X[:, 2] > 6) * X[:, 3] / 8
y = signal + rng.normal(size=len(X))
weight = rng.uniform(0.2, 3, len(X))
TARGETS = {
    "numbers": y,
    "rare": (signal + rng.logistic(size=len(X)) > 6.2) * 1,
    "three classes": np.digitize(y, [1, 2.5]),
}


def one_step(tree, X=X, y=y, sample_weight=None, **given):
    """A model of one whole step, and that step on the training rows."""
    model = pb.BoostingRegressor(
        base_estimator=tree, n_estimators=1, learning_rate=1, random_state=0, **given
    )
    start, end = model.fit(X, y, sample_weight=sample_weight).iter_predict(X, include_init=True)
    return start, end - start


def soft_threshold(value, by):
    return np.sign(value) * max(abs(value) - by, 0)


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(
    "given",
    [
        {"reg_lambda": 30},
        {"reg_lambda": 5, "reg_alpha": 1.5},
        {"reg_lambda": 5, "min_child_weight": 8},
        {"reg_lambda": 20, "max_delta_step": 0.6},
    ],
    ids=str,
)
def test_rounds_equal_lightgbms(target, weighted, given):
    y, w, is_number = TARGETS[target], weight if weighted else None, target == "numbers"
    theirs = (LGBMRegressor if is_number else LGBMClassifier)(
        n_estimators=4, num_leaves=4, min_child_samples=1, n_jobs=1, verbose=-1, **given
    )
    ours = (pb.BoostingRegressor if is_number else pb.BoostingClassifier)(
        base_estimator=Tree(max_leaves=4, min_samples_leaf=1, **given), n_estimators=4
    )
    theirs.fit(X, y, sample_weight=w)
    ours.fit(X, y, sample_weight=w)
    stages = ours.iter_predict(X) if is_number else ours.iter_predict_proba(X)
    for rounds, stage in enumerate(stages, 1):
        predict = theirs.predict if is_number else theirs.predict_proba
        np.testing.assert_allclose(stage, predict(X, num_iteration=rounds), rtol=2e-4, atol=1e-6)
    assert rounds == 4


@pytest.mark.parametrize("scale", [1e-6, 1, 1e6])
def test_least_gain_is_in_lightgbms_units_whatever_the_scale(scale):
    stump = LGBMRegressor(n_estimators=1, num_leaves=2, reg_lambda=9, n_jobs=1, verbose=-1)
    gain = stump.fit(X, y, sample_weight=weight).booster_.feature_importance("gain").sum()
    for share, n_values in (0.999, 2), (1.001, 1):
        tree = Tree(max_leaves=2, reg_lambda=9, min_split_gain=share * gain * scale**2)
        assert len(np.unique(one_step(tree, X, y * scale, weight)[1])) == n_values


@pytest.mark.parametrize("form", ["dense", "sparse", "categories", "many leaves"])
@pytest.mark.parametrize("sampler", ["all", "uniform", "gradient"])
def test_final_leaves_have_the_closed_form(form, sampler):
    drawn = []

    class Noting(pb.Sampler):
        def sample(self, *args):
            inner = pb.registry.resolve("sampler", "uniform" if sampler == "all" else sampler)
            drawn.append(inner.sample(*args))
            return drawn[-1]

    table = {
        "sparse": sparse.csr_array(X * (X > 4)),
        "categories": pd.DataFrame(X.astype(int)).astype("category"),
    }.get(form, X)
    tree = Tree(
        max_leaves=300 if form == "many leaves" else 12,
        min_samples_leaf=1,
        reg_alpha=0.5,
        reg_lambda=0.25,
        min_child_weight=1,
        max_delta_step=1.2,
    )
    model = pb.BoostingRegressor(
        base_estimator=tree,
        n_estimators=1,
        learning_rate=1,
        sampler=Noting(),
        row_sampling=1 if sampler == "all" else 0.7,
        random_state=0,
    ).fit(table, y, sample_weight=weight)
    ((term,),), start = model.ensemble_.rounds, model.ensemble_.start[0]
    leaves = term.step.leaves(term.view(model.read(table)[0]))[:, 0]
    ((rows, boost),), counted = drawn, np.zeros(len(y))
    counted[slice(None) if rows is None else rows] = 1 if boost is None else boost
    G, H = (np.bincount(leaves, counted * weight * part) for part in (start - y, 1))
    expected = np.clip([-soft_threshold(g, 0.5) for g in G] / (H + 0.25), -1.2, 1.2)
    np.testing.assert_allclose(model.predict(table) - start, expected[leaves], atol=1e-6)
    assert H.min() > 0.999
    assert np.abs(expected).max() == 1.2


@pytest.mark.parametrize("scale", [1e-4, 1e5])
@pytest.mark.parametrize("outputs", [None, [1]])
def test_a_leaf_search_keeps_the_shrinkage(scale, outputs):
    """Under l1 a row's hessian counts as 1, whatever the target's scale."""
    group = np.repeat([0.0, 1.0], [41, 161])
    target = np.column_stack([np.random.default_rng(1).normal(3 * group)] * 2) * scale
    tree = Tree(max_leaves=2, reg_alpha=4, reg_lambda=50, outputs=outputs)
    start, step = (part[:, 1] for part in one_step(tree, group[:, None], target, loss="l1"))
    for rows in group == 0, group == 1:
        errors = (target[:, 1] - start)[rows]
        G, H = np.sign(errors).sum(), rows.sum()
        expected = np.median(errors) * soft_threshold(G, 4) / G * H / (H + 50)
        np.testing.assert_allclose(step[rows], expected, rtol=1e-6)
    plain = one_step(tree, group[:, None], target, loss="l1", line_searcher="leaf(penalised=False)")
    assert plain[1][-1, 1] == pytest.approx(np.median(errors))


@pytest.mark.parametrize("loss", ["l2", "l1", "huber", "quantile(alpha=0.8)"])
@pytest.mark.parametrize("monotone", [None, {1: 1, 0: -1}])
def test_the_cap_holds_after_a_search(loss, monotone):
    tree = Tree(max_delta_step=0.3, reg_alpha=1, reg_lambda=2)
    _, step = one_step(tree, sample_weight=weight, loss=loss, monotone=monotone)
    assert np.abs(step).max() == pytest.approx(0.3)


def test_penalised_trees_stay_monotone():
    tree = Tree(reg_alpha=3, reg_lambda=20, max_delta_step=0.5)
    for loss in "l2", "l1":
        model = pb.BoostingRegressor(loss, tree, n_estimators=15, monotone={0: 1}).fit(X, y)
        curves = np.array([model.predict(np.c_[np.full(200, x), X[:200, 1:]]) for x in range(14)])
        assert (np.diff(curves, axis=0) >= 0).all()
        assert np.ptp(curves, axis=0).max() > 0.05


def test_a_cluster_grows_the_same_penalised_trees():
    tree = Tree(reg_alpha=2, reg_lambda=9, min_split_gain=1, min_child_weight=9, max_delta_step=1)
    model = pb.BoostingClassifier(base_estimator=tree, n_estimators=3)
    assert_same_trees(model, X, TARGETS["three classes"], 2, weight)


def test_a_penalty_takes_the_place_of_the_guard_for_rare_events():
    def scores(**given):
        model = pb.BoostingClassifier(base_estimator=Tree(**given), n_estimators=4)
        return model.fit(X, TARGETS["rare"]).predict_raw(X)

    guarded, plain = scores(), scores(rare_events=False)
    assert guarded.std() < plain.std() / 2
    for name in "reg_alpha", "reg_lambda", "min_split_gain":
        np.testing.assert_array_equal(scores(**{name: 0}), plain)
    np.testing.assert_array_equal(scores(min_child_weight=1e-9), guarded)
    assert scores(reg_lambda=5, rare_events=True).std() < guarded.std()


@pytest.mark.parametrize(
    "name", ["reg_alpha", "reg_lambda", "min_split_gain", "min_child_weight", "max_delta_step"]
)
def test_values_are_checked_before_they_reach_a_kernel(name):
    for bad in -1, np.nan, np.inf, "1", True:
        tree = Tree()
        setattr(tree, name, bad)
        with pytest.raises((ValueError, TypeError), match=f"{name} must be"):
            one_step(tree)
    for loss in "l2", "l1":
        _, step = one_step(Tree(**{name: 1e308}), loss=loss)
        assert np.isfinite(step).all()
        assert (np.ptp(step) > 0) == (name == "max_delta_step")


def test_a_tree_pickled_without_the_penalties_has_their_defaults():
    old = Tree(max_leaves=5)
    for name in "reg_alpha", "reg_lambda", "min_split_gain", "min_child_weight", "max_delta_step":
        del vars(old)[name]
    loaded = pickle.loads(pickle.dumps(old))
    np.testing.assert_array_equal(one_step(loaded)[1], one_step(Tree(max_leaves=5))[1])
