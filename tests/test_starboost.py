"""Programs written for StarBoost, and objectives written for LightGBM, run unchanged."""

import inspect

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, special
from sklearn.datasets import load_breast_cancer, load_diabetes, load_iris, make_friedman1
from sklearn.ensemble import GradientBoostingRegressor
from sklearn.linear_model import LinearRegression
from sklearn.metrics import log_loss, mean_absolute_error, roc_auc_score
from sklearn.neighbors import KNeighborsRegressor
from sklearn.tree import DecisionTreeRegressor

import plugboost as sb

X, Y = make_friedman1(400, noise=1.0, random_state=0)
X = X.astype(np.float32).astype(np.float64)


def tree(depth=3):
    return DecisionTreeRegressor(max_depth=depth, random_state=0)


@pytest.mark.parametrize("estimator", [sb.BoostingRegressor, sb.BoostingClassifier])
def test_the_twelve_parameters_keep_their_order(estimator):
    assert " ".join(list(inspect.signature(estimator).parameters)[:12]) == (
        "loss base_estimator base_estimator_is_tree n_estimators init_estimator line_searcher "
        "learning_rate row_sampling col_sampling eval_metric early_stopping_rounds random_state"
    )


@pytest.mark.parametrize(
    ("function", "y_true", "y_pred", "expected"),
    [
        (sb.losses.L1Loss(), [0, 0, 1], [0.5, 0.5, 0.5], 0.5),
        (sb.losses.L1Loss().gradient, [0, 0, 1], [0.3, 0, 0.8], [1, 0, -1]),
        (sb.losses.L2Loss(), [10, 25, 0], [5, 30, 5], 25.0),
        (sb.losses.L2Loss().gradient, [10, 25, 0], [5, 30, 5], [-5, 5, 5]),
        (sb.losses.LogLoss(), [0, 0, 1], [0.5, 0.5, 0.5], 0.807410),
        (sb.losses.LogLoss().gradient, [0, 0, 1], [0.5, 0.5, 0.5], [0.5, 0.5, -0.5]),
    ],
)
def test_loss_values(function, y_true, y_pred, expected):
    assert_allclose(function(y_true, y_pred), expected, atol=1e-6)


def test_default_first_guesses():
    assert type(sb.losses.L2Loss().default_init_estimator) is sb.init.MeanEstimator
    assert type(sb.losses.LogLoss().default_init_estimator) is sb.init.PriorProbabilityEstimator
    median = sb.losses.L1Loss().default_init_estimator
    assert type(median) is sb.init.QuantileEstimator
    assert median.alpha == 0.5
    assert_allclose(median.fit(X, Y).predict(X[:3]), [np.median(Y)] * 3)


@pytest.mark.parametrize("stump", [tree(1), "stump(min_samples_leaf=1)"])
def test_parr_and_howards_rents(stump):
    sizes, rents = [[750], [800], [850], [900], [950]], [1160, 1200, 1280, 1450, 2000]
    model = sb.BoostingRegressor(sb.losses.L2Loss(), stump, n_estimators=3, learning_rate=1)
    stages = list(model.fit(sizes, rents).iter_predict(sizes, include_init=True))
    expected = [
        [1418] * 5,
        [1272.5] * 4 + [2000],
        [1180, 1180, 1334.2, 1334.2, 2061.7],
        [1195.4, 1195.4, 1349.6, 1349.6, 2000],
    ]
    assert_allclose(stages, expected, atol=0.051)


@pytest.mark.parametrize("is_tree", [False, True])
def test_l2_equals_scikit_learn_stage_by_stage(is_tree):
    ours = sb.BoostingRegressor(sb.losses.L2Loss(), tree(), is_tree, 20).fit(X, Y)
    theirs = GradientBoostingRegressor(n_estimators=20, random_state=0).fit(X, Y)
    assert_allclose(list(ours.iter_predict(X)), list(theirs.staged_predict(X)), rtol=1e-9)


@pytest.mark.parametrize("as_table", [np.asarray, sparse.csr_matrix])
@pytest.mark.parametrize(
    ("loss", "statistic"), [(sb.losses.L1Loss(), np.median), (sb.losses.L2Loss(), np.mean)]
)
def test_a_fit_starts_from_the_default_first_guess(loss, statistic, as_table):
    features, y = make_friedman1(2000, random_state=1)
    model = sb.BoostingRegressor(loss, tree(), n_estimators=1).fit(as_table(features), y)
    start = next(model.iter_predict(as_table(features), include_init=True))
    assert_allclose(start, statistic(y), rtol=1e-12)
    assert_allclose(model.history_["train_loss"][0], loss(y, start))


def test_l1_nearly_equals_scikit_learn():
    ours = sb.BoostingRegressor(sb.losses.L1Loss(), tree(), True, 40).fit(X, Y)
    theirs = GradientBoostingRegressor(loss="absolute_error", n_estimators=40, random_state=0)
    for own, other in zip(ours.iter_predict(X), theirs.fit(X, Y).staged_predict(X), strict=True):
        assert_allclose(mean_absolute_error(Y, own), mean_absolute_error(Y, other), rtol=0.04)


@pytest.mark.parametrize("load", [load_breast_cancer, load_iris])
def test_classifier_with_text_labels_starts_from_the_prior(load):
    data = load()
    features, labels = data.data[20:], data.target_names[data.target[20:]]
    model = sb.BoostingClassifier(
        sb.losses.LogLoss(), tree(), True, 15, sb.init.PriorProbabilityEstimator()
    ).fit(features, labels)
    stages = list(model.iter_predict_proba(features, include_init=True))
    assert_allclose(stages[0][0], np.unique(labels, return_counts=True)[1] / len(labels))
    assert (np.diff([log_loss(labels, stage) for stage in stages]) < 0).all()
    assert_allclose(stages[-1], model.predict_proba(features))
    assert (model.predict(features) == labels).mean() > 0.97


def test_sparse_input_equals_dense():
    thin = np.where(X > 0.5, X, 0)
    model = sb.BoostingRegressor(base_estimator=tree(), n_estimators=5)
    dense = model.fit(thin, Y).predict(thin)
    assert_allclose(model.fit(sparse.csr_matrix(thin), Y).predict(sparse.csr_matrix(thin)), dense)


def test_any_regressor_can_classify():
    model = sb.BoostingClassifier(base_estimator=KNeighborsRegressor(), n_estimators=10)
    assert model.fit(X, Y > 14).score(X, Y > 14) > 0.85


def test_a_linear_first_guess_extrapolates():
    x = np.linspace(0, 10, 200)[:, None]
    model = sb.BoostingRegressor(None, tree(), n_estimators=10, init_estimator=LinearRegression())
    model.fit(x, 3 * x[:, 0] + np.sin(5 * x[:, 0]))
    assert_allclose(model.predict([[100.0]]), 300, rtol=0.02)


class OwnLogLoss:
    """As a StarBoost user writes it: raw scores in the call, probabilities in the gradient."""

    def __call__(self, y_true, y_pred):
        if y_pred.ndim == 1:
            return np.mean(np.logaddexp(0, y_pred) - y_true * y_pred)
        return np.mean(special.logsumexp(y_pred, axis=1) - (y_true * y_pred).sum(axis=1))

    def gradient(self, y_true, y_pred):
        assert ((y_pred >= 0) & (y_pred <= 1)).all()
        return y_pred - y_true


@pytest.mark.parametrize("cuts", [[14], [12, 17]])
def test_own_classifier_loss_gets_probabilities_in_its_gradient(cuts):
    labels = np.digitize(Y, cuts)
    model = sb.BoostingClassifier(OwnLogLoss(), tree(), n_estimators=10).fit(X, labels)
    built_in = sb.BoostingClassifier(None, tree(), n_estimators=10).fit(X, labels)
    found = log_loss(labels, model.predict_proba(X))
    assert found < 1.02 * log_loss(labels, built_in.predict_proba(X))
    assert_allclose(model.history_["train_loss"][-1], found)


def test_own_loss_brings_its_first_guess_and_leaf_searcher():
    class Upper(sb.losses.Loss):
        default_init_estimator = sb.init.QuantileEstimator(alpha=0.8)

        @property
        def tree_line_searcher(self):
            return sb.line_searchers.LeafLineSearcher(
                update_leaf=lambda y_true, y_pred, gradient: np.quantile(y_true - y_pred, 0.8)
            )

        def __call__(self, y_true, y_pred):
            return np.mean(np.maximum(0.8 * (y_true - y_pred), 0.2 * (y_pred - y_true)))

        def gradient(self, y_true, y_pred):
            return np.where(y_true > y_pred, -0.8, 0.2)

    model = sb.BoostingRegressor(Upper(), tree(1), True, 1, learning_rate=1).fit(X, Y)
    start, end = model.iter_predict(X, include_init=True)
    assert_allclose(start, np.quantile(Y, 0.8))
    assert len(np.unique(end)) == 2
    for value in np.unique(end):
        assert_allclose(value, np.quantile(Y[end == value], 0.8))


@pytest.mark.parametrize("learner", [tree(), LinearRegression()])
def test_line_searcher_with_fit_and_update(learner):
    class Half(sb.line_searchers.LineSearcher):
        def fit(self, y_true, y_pred, gradient, direction):
            assert_allclose(gradient, y_pred - y_true)
            return self

        def update(self, direction):
            direction *= 0.5
            return direction

    halved = sb.BoostingRegressor(None, learner, n_estimators=5, line_searcher=Half())
    slower = sb.BoostingRegressor(None, learner, n_estimators=5, learning_rate=0.05)
    assert_allclose(halved.fit(X, Y).predict(X), slower.fit(X, Y).predict(X))


def test_leaves_with_one_predicted_value_do_not_merge():
    # Both outer leaves hold only gradients of -1, but their medians differ.
    x, y = np.arange(50.0)[:, None], np.repeat([10.0, 0, 0, 0, 50], 10)
    model = sb.BoostingRegressor(sb.losses.L1Loss(), tree(2), True, 1, learning_rate=1)
    assert_allclose(model.fit(x, y).predict(x), y, atol=0.05)


def test_a_linear_learner_does_not_memorise_rows():
    model = sb.BoostingRegressor(sb.losses.L1Loss(), LinearRegression(), True, 20).fit(X, Y)
    predicted = model.predict(X)
    assert_allclose(LinearRegression().fit(X, predicted).predict(X), predicted)


def test_early_stopping_keeps_the_best_round():
    features, y = load_diabetes(return_X_y=True)
    model = sb.BoostingRegressor(
        None, tree(4), eval_metric=mean_absolute_error, early_stopping_rounds=5, learning_rate=0.5
    ).fit(features[:300], y[:300], eval_set=(features[300:], y[300:]))
    curve = model.history_["eval_mean_absolute_error"]
    assert len(model.learners_) == np.argmin(curve) == len(curve) - 6
    assert_allclose(mean_absolute_error(y[300:], model.predict(features[300:])), min(curve))


def test_the_classifier_of_starboosts_readme():
    def micro_auc(y_true, y_pred):
        return roc_auc_score(y_true, y_pred, average="micro")

    features, y = load_breast_cancer(return_X_y=True)
    model = sb.BoostingClassifier(
        loss=sb.losses.LogLoss(),
        base_estimator=tree(),
        base_estimator_is_tree=True,
        n_estimators=30,
        row_sampling=0.8,
        col_sampling=0.8,
        eval_metric=micro_auc,
        early_stopping_rounds=5,
        random_state=42,
    ).fit(features[::2], y[::2], eval_set=(features[1::2], y[1::2]))
    assert micro_auc(y[1::2], model.predict_proba(features[1::2])[:, 1]) > 0.96


def test_lightgbms_reference_case():
    def asymmetric(y_true, y_pred):
        weight = np.where(y_pred < y_true, 3.0, 1.0)
        return 2 * weight * (y_pred - y_true), 2 * weight

    rng = np.random.default_rng(5)
    x = rng.uniform(0, 10, (5000, 1))
    y = 2 * x[:, 0] + rng.normal(0, 3, 5000)
    for loss, share in (("l2", 0.50), (asymmetric, 0.34)):
        model = sb.BoostingRegressor(loss, n_estimators=200).fit(x, y)
        assert (model.predict(x) < y).mean() == pytest.approx(share, abs=0.01)


def plain(y, pred):
    return pred - y, np.ones_like(y)


def with_weight(y, pred, weight):
    return weight * (pred - y), weight


def with_group(y, pred, weight, group):
    return with_weight(y, pred, np.ones_like(y) if weight is None else weight)


def native(preds, train_data):
    return with_group(
        train_data.get_label(), preds, train_data.get_weight(), train_data.get_group()
    )


@pytest.mark.parametrize("weight", [None, np.linspace(0.1, 5, len(Y))])
@pytest.mark.parametrize(
    "objective", [plain, with_weight, with_group, sb.losses.from_native(native)]
)
def test_lightgbm_objectives_have_weights_applied_once(objective, weight):
    found, expected = (
        sb.BoostingRegressor(loss, tree(), n_estimators=5, random_state=0)
        .fit(X, Y, sample_weight=weight)
        .predict(X)
        for loss in (objective, "l2")
    )
    assert_allclose(found, expected, rtol=1e-6)


def test_an_objective_gets_group_sizes_with_each_groups_rows_together():
    query = np.random.default_rng(0).integers(20, size=len(Y))

    def within(y, pred, weight, group):
        assert_array_equal(group.sum(), len(y))
        residuals = np.split(pred - y, np.cumsum(group)[:-1])
        return np.concatenate([own - own.mean() for own in residuals]), np.ones_like(y)

    table = np.column_stack([X, query])
    model = sb.BoostingRegressor(within, tree(), n_estimators=60, group=10)
    assert np.corrcoef(model.fit(table, Y + 100 * query).predict(table), Y)[0, 1] > 0.9
