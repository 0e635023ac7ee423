"""At equal settings a rival takes the model's steps, so the training curves agree."""

import numpy as np
import pytest
from scipy.special import expit

import plugboost as pb

N = 1500
RNG = np.random.default_rng(0)
X = RNG.integers(0, 12, (N, 4)) / 4 - 1.4  # Few values, so that all libraries have the same bins.
SIGNAL = X[:, 0] + np.sin(2 * X[:, 1]) + X[:, 2] ** 2 / 2
Y, COUNTS = SIGNAL + RNG.normal(size=N), RNG.poisson(np.exp(SIGNAL / 2))
WEIGHT = RNG.uniform(0.5, 2, N)
BACKENDS = ["lightgbm", "xgboost", "sklearn", "catboost"]
R, C = pb.BoostingRegressor, pb.BoostingClassifier
CASES = {
    "l2": (R, "l2", Y),
    "l2 of tiny targets": (R, "l2", 1e-6 * Y),
    "l2 far from zero": (R, "l2", 1e9 + Y),
    "poisson": (R, "poisson", COUNTS),
    "poisson of tiny rates": (R, "poisson", 1e-6 * COUNTS),
    "gamma": (R, "gamma", RNG.gamma(2, np.exp(SIGNAL / 3))),
    "tweedie": (R, "tweedie", COUNTS * RNG.gamma(2, 1, N)),
    "two classes": (C, "log_loss", Y > 0.5),
    "three classes": (C, "log_loss", np.digitize(Y, [0, 1.2])),
    "probabilities": (R, "log_loss", expit(Y)),
}


def on_training_rows(model, y, against, weight=None):
    """The test rows are copies of the training rows."""
    twice = None if weight is None else np.tile(weight, 2)
    split = [(np.arange(N), np.arange(N, 2 * N))]
    model.set_params(n_estimators=25, n_jobs=1)
    result = pb.compare(model, np.r_[X, X], np.r_[y, y], against, split, sample_weight=twice)
    assert not result.errors
    return result.to_dict()


def gap(rows, name):
    """The largest, but for the last point: there plugboost may rescale to meet the total."""
    ratios = np.divide(rows[name]["curve"]["loss"], rows["plugboost"]["curve"]["loss"])
    return np.abs(ratios[:-1] - 1).max()


@pytest.mark.parametrize("scale", [None, 1e-7, 1e5])
@pytest.mark.parametrize("case", CASES)
def test_training_curves_agree(case, scale):
    estimator, loss, y = CASES[case]
    lacking = ["sklearn"] * (case in ("tweedie", "probabilities")) + ["catboost"] * (
        case == "gamma"
    )
    against = [name for name in BACKENDS if name not in lacking]
    model = estimator(loss, "tree(max_leaves=6, min_samples_leaf=10, l2=3)")
    rows = on_training_rows(model, y, against, scale and scale * WEIGHT)
    for name in against:
        assert rows[name]["objective"] != "custom" and rows[name]["same_loss"]
        if (name, case) == ("catboost", "three classes"):
            assert "It grows one tree for all classes." in rows[name]["unmatched"]
        else:
            assert gap(rows, name) < 0.02, name


@pytest.mark.parametrize("scale", [1e-3, 50])
@pytest.mark.parametrize("case", ["l2", "poisson", "three classes"])
def test_penalties_in_lightgbms_units_reach_the_rivals(case, scale):
    estimator, loss, y = CASES[case]
    tree = f"tree(max_leaves=6, reg_lambda={300 * scale}, reg_alpha={20 * scale})"
    rows = on_training_rows(estimator(loss, tree), y, BACKENDS[:2], scale * WEIGHT)
    free = on_training_rows(estimator(loss, "tree(max_leaves=6, l2=0)"), y, [], scale * WEIGHT)
    assert rows["plugboost"]["loss"] > 1.05 * free["plugboost"]["loss"]
    assert max(gap(rows, name) for name in BACKENDS[:2]) < 0.005


def test_a_scaled_formula_has_scaled_penalties():
    model = R(lambda y, pred: 5 * (y - pred) ** 2, "tree(max_leaves=6, reg_lambda=3000)")
    assert gap(on_training_rows(model, Y, ["lightgbm"]), "lightgbm") < 0.005


def test_the_users_own_penalty_keeps_the_users_units():
    rivals = {"own": "lightgbm(reg_lambda=0.3)", "other": "xgboost(reg_lambda=0.3)"}
    rows = on_training_rows(R(base_estimator="tree(max_leaves=6)"), Y, rivals, 1e-3 * WEIGHT)
    same = on_training_rows(R("l2", "tree(max_leaves=6, reg_lambda=0.3)"), Y, [], 1e-3 * WEIGHT)
    for name in rivals:
        assert rows[name]["loss"] == pytest.approx(same["plugboost"]["loss"], rel=0.002)


@pytest.mark.parametrize("name", ["lightgbm", "xgboost", "catboost"])
def test_a_custom_objective_has_the_derivatives_of_our_learners(name):
    def linex(y, pred):
        return np.exp((pred - y) / 3) - (pred - y) / 3 - 1

    class OnlyCustom(type(pb.registry.resolve("backend", name))):
        def built_in(self, task):
            return None

    model = R(linex, "tree(max_leaves=6, min_samples_leaf=10, l2=3)")
    rows = on_training_rows(model, Y, {name: OnlyCustom()}, 1e-4 * WEIGHT)
    assert rows[name]["objective"] == "custom" and gap(rows, name) < 0.02


def test_class_weights_reach_the_rivals_and_the_score():
    y, tree = Y > 2, "tree(max_leaves=6, l2=1)"
    rows = on_training_rows(C(base_estimator=tree, class_weight={True: 5}), y, ["lightgbm"], WEIGHT)
    by_hand = on_training_rows(C(base_estimator=tree), y, ["lightgbm"], WEIGHT * (1 + 4 * y))
    for name in rows:
        assert rows[name]["loss"] == pytest.approx(by_hand[name]["loss"])
