"""What plugins can change in a round: its rows, its rate, its outputs, and a learner's state."""

import pickle
from dataclasses import dataclass

import numpy as np
import onnxruntime
import pytest
from sklearn.callback import FitCallback
from sklearn.linear_model import Ridge
from sklearn.neighbors import KNeighborsRegressor
from sklearn.tree import DecisionTreeRegressor

import plugboost as pb

rng = np.random.default_rng(0)
X = rng.normal(size=(600, 4))
y = X[:, 0] + np.sin(2 * X[:, 1]) + 0.3 * rng.normal(size=600)
counts = rng.poisson(np.exp(y / 2))
Y = np.c_[y, X[:, 2] - X[:, 0], np.abs(X[:, 3])]


def regressor(*args, **params):
    defaults = {"n_estimators": 8, "random_state": 0, "n_jobs": 1}
    return pb.BoostingRegressor(*args, **defaults | params)


# Samplers

ROWS = np.flatnonzero(rng.random(600) < 0.6)
WEIGHTS = rng.integers(1, 5, len(ROWS)) * 1.0


class Fixed(pb.Sampler):
    def sample(self, gradient, hessian, share, round, seed):
        return ROWS, WEIGHTS


class ByLoss(pb.LineSearcher):
    def search(self, line):
        return min(np.linspace(0, 3, 31), key=line.loss)


def weighted_objective(y, raw, weight):
    return (raw - y) * weight, weight


@pytest.mark.parametrize(
    ("loss", "searcher"),
    [
        ("l2", None),
        ("l2", ByLoss()),
        ("poisson", None),
        ("poisson", "leaf"),
        ("expectile(alpha=0.8)", "scalar"),
        (weighted_objective, "scalar"),
    ],
)
def test_a_samplers_weights_count_as_sample_weights_do(loss, searcher):
    start = pb.init.QuantileEstimator(1.0)  # The same, whichever of the rows it sees.
    tree = DecisionTreeRegressor(max_depth=2, random_state=0)
    target, weight = np.minimum(counts, 3), np.bincount(ROWS, WEIGHTS, len(X))
    same = {"line_searcher": searcher, "init_estimator": start, "n_estimators": 4}
    sampled = regressor(loss, tree, sampler=Fixed(), **same).fit(X, target)
    weighted = regressor(loss, tree, **same).fit(X, target, sample_weight=weight)
    # Under a log link each model ends by mending its level, on the rows as the user weighed them.
    moves = [model.predict_raw(X) - model.ensemble_.start for model in (sampled, weighted)]
    np.testing.assert_allclose(*moves, atol=2e-3)


def test_a_leaf_gets_the_weighted_median_of_its_sampled_rows():
    model = regressor("l1", "stump", sampler=Fixed(), n_estimators=1, learning_rate=1.0)
    predicted = model.set_params(line_searcher="leaf").fit(X, y).predict(X)[ROWS]
    for value in np.unique(predicted):
        own = predicted == value
        below = np.average(y[ROWS][own] < value, weights=WEIGHTS[own])
        assert below == pytest.approx(0.5, abs=WEIGHTS.max() / WEIGHTS[own].sum())


@pytest.mark.parametrize("share", [0.02, 0.3, 0.95])
@pytest.mark.parametrize("scale", [1e-150, 1, 1e150])
def test_the_gradient_sampler_is_unbiased_and_beats_uniform(share, scale):
    rng = np.random.default_rng(1)
    gradient = rng.standard_t(2, (3000, 2)) * (rng.random((3000, 1)) < 0.5) * [scale, 1]
    hessian = rng.uniform(0.1, 1, (3000, 2))
    values = np.c_[np.abs(gradient) / [scale, 1], hessian]
    found = {}
    for name in "uniform", "gradient":
        sampler = pb.registry.resolve("sampler", name)
        draws = [sampler.sample(gradient, hessian, share, i, i) for i in range(200)]
        assert np.mean([len(rows) for rows, _ in draws]) == pytest.approx(3000 * share, rel=0.03)
        sums = [
            np.ones(len(r)) / share @ values[r] if w is None else w @ values[r] for r, w in draws
        ]
        found[name] = np.std(sums, axis=0)
        assert (np.abs(np.mean(sums, axis=0) - values.sum(axis=0)) < 0.3 * found[name]).all()
    assert (found["gradient"][:2] < 0.6 * found["uniform"][:2]).all()


@pytest.mark.parametrize("name", ["uniform", "gradient"])
def test_bundled_samplers_pass_the_battery(name):
    assert len(pb.testing.check_sampler(name)) == 4 + (name == "gradient")


def test_the_battery_finds_biased_weights():
    class Biased(pb.samplers.Gradient):
        def sample(self, *arguments):
            rows, weights = super().sample(*arguments)
            return rows, np.sqrt(weights)

    with pytest.raises(pb.testing.CheckFailure, match="count alike"):
        pb.testing.check_sampler(Biased)


@pytest.mark.parametrize("learner", ["tree", "lightgbm", "xgboost", "spline", "kernel", Ridge()])
def test_every_learner_does_about_as_well_on_a_third_of_the_rows_by_gradient(learner):
    whole = regressor(base_estimator=learner, n_estimators=15).fit(X, y).score(X, y)
    model = regressor(
        base_estimator=learner, n_estimators=15, sampler="gradient", row_sampling=0.33
    )
    assert model.fit(X, y).score(X, y) > whole - 0.12


def test_a_learner_without_weights_is_refused_a_samplers():
    model = regressor(base_estimator=KNeighborsRegressor(), sampler="gradient", row_sampling=0.5)
    with pytest.raises(ValueError, match=r"KNeighborsRegressor.*does not take weights"):
        model.fit(X, y)


def test_a_sampler_is_searched_saved_and_named_in_a_comparison(tmp_path):
    model = regressor(sampler=pb.samplers.Gradient(), row_sampling=0.5).fit(X, y)
    model.save(tmp_path / "model")
    again = pb.load(tmp_path / "model").set_params(warm_start=True, n_estimators=12).fit(X, y)
    np.testing.assert_allclose(
        again.predict(X), model.set_params(n_estimators=12).fit(X, y).predict(X)
    )
    model.set_params(learning_rate=lambda round: 0.1 + 0.1 * (round % 2))
    rival = pb.compare(model, X, y, "lightgbm", cv=2).to_dict()["lightgbm"]
    assert "sampler" in rival["unmatched"][0] and "mean, 0.15" in rival["unmatched"][1]


# Schedules


def decay(round):
    return 0.5 / (1 + round)


def test_a_schedule_gives_the_closed_form():
    """Each round takes its share of what is left of the least-squares fit."""
    model = regressor(base_estimator="linear(l2=0)", learning_rate=decay).fit(X, y)
    best = Ridge(alpha=1e-9).fit(X, y).predict(X)
    left = np.prod([1 - decay(round) for round in range(8)])
    np.testing.assert_allclose(model.predict(X), best - left * (best - y.mean()), atol=1e-6)


@pytest.mark.parametrize("learners", ["tree", ["tree", "linear"]])
def test_a_schedule_counts_rounds_across_a_warm_start_and_a_refit(learners):
    settings = {"base_estimator": learners, "learning_rate": decay, "line_searcher": "none"}
    model = regressor(warm_start=True, **settings).fit(X, y).set_params(n_estimators=14).fit(X, y)
    kept = [i for i, name in enumerate(model.history_["learner"][1:]) if name]
    scales = [term.scale[0] for term in model.ensemble_.terms]
    np.testing.assert_allclose(scales, [decay(round) for round in kept])


@pytest.mark.parametrize("loss", ["poisson", lambda y, raw: np.exp(raw) - y * raw])
def test_the_safeguards_hold_when_the_rate_leaps(loss):
    """Tiny steps prove nothing of a Newton step that overshoots by far."""
    spiky = np.where(X[:, 0] > 1.8, 3000.0, 0.01)
    model = regressor(loss, learning_rate=lambda round: 1e-9 if round < 6 else 1.0)
    curve = model.fit(X, spiky).history_["train_loss"]
    assert curve[-1] < curve[-2] < curve[0]


def test_a_loss_with_a_domain_stays_inside_it_under_a_rising_rate():
    model = regressor(lambda y, p: p - y * np.log(p), learning_rate=lambda round: round / 4)
    assert model.fit(X, counts).predict(X).min() > 0


@pytest.mark.parametrize("answer", [-0.1, np.nan, np.inf, None, "0.1", [0.1, 0.2]])
def test_a_schedules_bad_answer_is_refused(answer):
    with pytest.raises((ValueError, TypeError), match=r"learning_rate\(3\) must be a number"):
        regressor(learning_rate=lambda round: answer if round == 3 else 0.1).fit(X, y)


class Setting(FitCallback):
    def __init__(self, name):
        self.name, self.rounds = name, 0

    def setup(self, estimator, context): ...
    def teardown(self, estimator, context): ...
    def on_fit_task_begin(self, estimator, context): ...

    def on_fit_task_end(self, estimator, context):
        self.rounds += 1
        estimator.set_params(**{self.name: decay(self.rounds)})


@pytest.mark.parametrize("learners", ["tree", ["tree", "linear"]])
def test_a_callback_may_set_the_learning_rate_and_nothing_else(learners):
    model = regressor(base_estimator=learners, learning_rate=decay(0))
    model.set_callbacks(Setting("learning_rate")).fit(X, y)
    expected = regressor(base_estimator=learners, learning_rate=decay).fit(X, y)
    assert (model.predict(X) == expected.predict(X)).all()
    with pytest.raises(ValueError, match="callback changed row_sampling"):
        regressor().set_callbacks(Setting("row_sampling")).fit(X, y)


def test_a_fit_without_callbacks_does_not_touch_their_api(monkeypatch):
    monkeypatch.setattr(pb.BoostingRegressor, "_init_callback_context", None)
    assert regressor().fit(X, y).n_rounds_ == 8


# State between rounds


@dataclass(eq=False, repr=False)
class PenalisedLine(pb.Learner):
    """Ridge regression whose penalty is on the running sum of its steps."""

    alpha: float = 300.0

    def prepare(self, data):
        return PenalisedProposer(data.X, self.alpha, len(data.unit))


@dataclass
class Slopes(pb.Step):
    coef: np.ndarray

    def predict(self, X):
        return X @ self.coef


class PenalisedProposer(pb.Proposer):
    def __init__(self, X, alpha, n_outputs):
        self.X, self.alpha, self.total = X, alpha, np.zeros((X.shape[1], n_outputs))

    def propose(self, gradient, hessian, sample):
        rows = slice(None) if sample.rows is None else sample.rows
        X = self.X[rows]
        system = X.T @ (X * hessian[rows, :1]) + self.alpha * np.eye(X.shape[1])
        step = Slopes(-np.linalg.solve(system, X.T @ gradient[rows] + self.alpha * self.total))
        return pb.Proposal(step, step.predict(self.X), newton=True)

    def accepted(self, proposal):
        self.total += proposal.step.coef * proposal.scale


@pytest.mark.parametrize("outputs", [None, [1]])
def test_a_learner_can_penalise_its_running_sum_also_across_a_warm_start(outputs):
    centred = X - X.mean(axis=0)
    model = regressor(
        base_estimator=PenalisedLine(outputs=outputs), learning_rate=0.5, warm_start=True
    )
    model.fit(centred, Y).set_params(n_estimators=40).fit(centred, Y)
    expected = Ridge(alpha=300).fit(centred, Y).predict(centred)
    np.testing.assert_allclose(model.predict(centred)[:, 1], expected[:, 1], atol=1e-6)


@pytest.mark.parametrize("cls", [pb.BoostingRegressor, pb.BoostingRegressorCV])
def test_a_learner_hears_of_exactly_the_steps_that_are_kept(cls):
    heard, prepared = [], []

    class Listening(PenalisedProposer):
        def accepted(self, proposal):
            if self in prepared[:2]:  # Later ones only replay the rounds, for oof_prediction_.
                heard.append((proposal.step, proposal.scale))

    class Listener(pb.Learner):
        def prepare(self, data):
            prepared.append(Listening(data.X, 1.0, 1))
            return prepared[-1]

    params = {"refit": False} if cls is pb.BoostingRegressor else {"cv": 2}
    model = cls(base_estimator=["stump", Listener()], n_estimators=25, random_state=0, **params)
    model.set_params(learning_rate=0.4).fit(X, y)
    n_folds, names = getattr(model, "n_folds_", 1), model.history_["learner"]
    assert 0 < len(heard) == n_folds * names.count("Listener") < 25 * n_folds
    own = [term for term in model.ensemble_.terms if isinstance(term.step, Slopes)]
    for term, (step, scale) in zip(own, heard, strict=False):
        assert term.step is step and term.scale * n_folds == pytest.approx(scale)


def test_the_battery_finds_state_that_a_warm_start_loses():
    class Forgetful(PenalisedProposer):
        latest = None

        def propose(self, *arguments):
            self.latest = super().propose(*arguments)
            return self.latest

        def accepted(self, proposal):
            if proposal is self.latest:
                super().accepted(proposal)

    class Learner(pb.Learner):
        def prepare(self, data):
            return Forgetful(data.X, 300.0, len(data.unit))

    assert "a warm start goes on as one long fit" in pb.testing.check_learner(PenalisedLine)
    with pytest.raises(pb.testing.CheckFailure, match="warm start"):
        pb.testing.check_learner(Learner)


class Fading(pb.LineSearcher):
    length = 2.0

    def search(self, line):
        self.length *= 0.8
        return self.length


class Sliding(pb.Sampler):
    calls = 0

    def sample(self, gradient, hessian, share, round, seed):
        self.calls += 1
        return np.arange(self.calls, len(gradient), 2), None


@pytest.mark.parametrize("learners", ["tree", ["tree", "linear"]])
@pytest.mark.parametrize("stateful", [{"line_searcher": Fading()}, {"sampler": Sliding()}])
def test_searchers_and_samplers_keep_their_state_across_a_warm_start(learners, stateful):
    model = regressor(base_estimator=learners, warm_start=True, **stateful).fit(X, y)
    model = pickle.loads(pickle.dumps(model)).set_params(n_estimators=14).fit(X, y)
    whole = regressor(base_estimator=learners, n_estimators=14, **stateful).fit(X, y)
    np.testing.assert_allclose(model.predict(X), whole.predict(X))


class Hoarder(pb.LineSearcher):
    def search(self, line):
        self.line = line
        return 1.0


def test_what_a_searcher_hoards_stays_out_of_a_pickle():
    assert y.tobytes()[:64] not in pickle.dumps(regressor(line_searcher=Hoarder()).fit(X, y))


# Outputs


@pytest.mark.parametrize("loss", ["l2", "l1"])
@pytest.mark.parametrize(
    "learner", ["tree", "linear", "spline", "lightgbm", "xgboost", Ridge(), KNeighborsRegressor()]
)
def test_a_learner_held_to_outputs_fits_them_as_if_alone(learner, loss):
    settings = {"line_searcher": "leaf(tolerance=1e-10)" if loss == "l1" else None}
    model = regressor(loss, learner, **settings).set_params(base_estimator__outputs=[2, 0])
    predicted = model.fit(X, Y).predict(X)
    alone = regressor(loss, learner, **settings).fit(X, Y[:, [0, 2]]).predict(X)
    np.testing.assert_allclose(predicted[:, [0, 2]], alone, atol=1e-4)
    assert np.ptp(predicted[:, 1]) == 0


@pytest.mark.parametrize("searcher", [None, "none", "scalar", "leaf", ByLoss()])
def test_a_mix_by_outputs_stops_early_saves_explains_and_exports(searcher, tmp_path):
    mix = ["linear(outputs=[0], columns=[0])", "tree(outputs=[-1], columns=[1], max_leaves=3)"]
    target = X[:, 0] + np.exp(X[:, 1]) * np.random.default_rng(2).normal(size=len(X)) / 4
    model = regressor(
        "normal", mix, n_estimators=20, early_stopping_rounds=5, line_searcher=searcher
    )
    model.fit(X, target).save(tmp_path / "model")
    loaded, raw = pb.load(tmp_path / "model"), model.predict_raw(X)
    assert (loaded.predict_raw(X) == raw).all()
    np.testing.assert_allclose([*loaded.iter_predict(X)][-1], raw[:, 0])
    found = loaded.explain(X[:20])
    np.testing.assert_allclose(found.values.sum(axis=1) + found.base_values, raw[:20])
    assert found.exact and (found.values.any(axis=0) == np.eye(4, 2)).all()
    assert (loaded.feature_importances_ > 0).tolist() == [True, True, False, False]
    session = onnxruntime.InferenceSession(model.to_onnx().SerializeToString())
    np.testing.assert_allclose(session.run(["raw"], {"X": X})[0], raw, atol=1e-12)


@pytest.mark.parametrize("outputs", [[3], [-4], [], ["mean"], [0.5], [True]])
def test_outputs_that_do_not_exist_are_refused(outputs):
    with pytest.raises(
        (ValueError, TypeError), match=r"output.* learner tree|learner tree.*output"
    ):
        regressor().set_params(base_estimator__outputs=outputs).fit(X, Y)
