"""Each kind of component gives seeded wrong answers. Each gets an error that names it."""

import copy
from dataclasses import dataclass, replace

import numpy as np
import pytest

import plugboost as pb
from plugboost_trees import Tree

X = np.random.default_rng(0).normal(size=(300, 3))
TARGETS = [X[:, 0] + X[:, 1] ** 2, X[:, :2] + X[:, 1:] ** 2]
SEEDS = range(60)


def spoil(array, rng):
    """An array that no contract takes in place of this one."""
    array = np.asarray(array)
    poisoned = array.astype(float)
    poisoned.flat[rng.integers(array.size)] = rng.choice([np.nan, np.inf, -np.inf])
    ways = [
        poisoned,
        np.concatenate([np.ravel(array)] * 5)[:, None],
        array[..., None, None, None],
        np.concatenate([np.atleast_1d(array)] * 3),
        np.zeros(0),
        array + 1j,
        array.astype(str),
        "text",
        {},
        [[1.0], [1.0, 2.0]],
    ]
    return ways[rng.integers(len(ways))]


@dataclass(eq=False, repr=False)
class Faulty:
    """It errs in one way, which follows from the seed, from some round on."""

    seed: int = 0

    def errs(self, round):
        self.rng = np.random.default_rng(self.seed)
        return round >= self.rng.integers(3)


def assert_named(name, seed, **params):
    rng = np.random.default_rng(seed + 1000)
    y = TARGETS[rng.integers(2)]
    defaults = {"n_estimators": 5, "n_jobs": 1, "row_sampling": rng.choice([0.5, 1.0])}
    model = pb.BoostingRegressor(random_state=0, **defaults | params)
    with pytest.raises((ValueError, TypeError, AttributeError), match=name):
        model.fit(X, y, eval_set=(X, y))
    assert not hasattr(model, "ensemble_")


class BadSearcher(Faulty, pb.LineSearcher):
    def search(self, line):
        if not self.errs(line.sample.round):
            return 1.0
        proposal, way = line.proposal, self.rng.integers(8)
        if way == 0:
            getattr(line, self.rng.choice(["raw", "gradient", "hessian", "direction"]))[:] = 0
        elif way == 1 and line.has_leaves:
            return [proposal.values[0], proposal.values[:, 1:], proposal.values.T][self.seed % 3]
        elif way == 2 and line.has_leaves:
            proposal.leaves[:] = 200
        elif way == 3 and line.has_leaves:
            proposal.values = proposal.values[:, :1]
        elif way == 4:
            proposal.scale = np.ones(7)
        else:
            return spoil(proposal.values if line.has_leaves else 1.0, self.rng)
        return 1.0


@pytest.mark.parametrize("learner", ["tree", "lightgbm", "linear"])
def test_a_line_searchers_mistake(learner):
    for seed in SEEDS:
        assert_named("BadSearcher", seed, base_estimator=learner, line_searcher=BadSearcher(seed))


class BadLearner(Faulty, pb.Learner, pb.Proposer):
    """It spoils what it hands to the bundled tree, or what it gets back."""

    def prepare(self, data):
        self.tree = Tree(max_leaves=8).prepare(data)
        return self

    def propose(self, gradient, hessian, sample):
        good = self.tree.propose(gradient, hessian, sample)
        if not self.errs(sample.round):
            return good
        rng, step, leaves, values = self.rng, good.step, good.leaves.astype(int), good.values
        stray = leaves.copy()
        stray.flat[rng.integers(stray.size)] = rng.choice([-1, values.shape[1], 255, 2**40])
        tangled = copy.deepcopy(step)
        tangled.splits[rng.choice(["left", "right", "feature"])][0] = 10**6
        ways = [
            lambda: None,
            lambda: (step, good.direction()),
            lambda: pb.Proposal(None, good.direction()),
            lambda: pb.Proposal(step, spoil(good.direction(), rng)),
            lambda: pb.Proposal(tangled, good.direction()),
            lambda: pb.Proposal(Constant(spoil(np.ones(3), rng)), good.direction()),
            lambda: pb.LeafProposal(step, stray, values),
            lambda: pb.LeafProposal(step, spoil(leaves, rng), values),
            lambda: pb.LeafProposal(step, leaves, spoil(values, rng)),
            lambda: pb.LeafProposal(step, leaves, values, totals=(values[:, 1:], values)),
            lambda: pb.LeafProposal(step, leaves, values, bounds=(np.zeros(99), np.ones(99))),
            lambda: pb.LeafProposal(Constant(1.0), leaves, values),
            lambda: self.tree.propose(spoil(gradient, rng), hessian, sample),
            lambda: self.tree.propose(gradient, spoil(hessian, rng), sample),
            lambda: self.tree.propose(
                gradient, hessian, replace(sample, rows=np.array([0, 10**9]))
            ),
            lambda: gradient.fill(0),
        ]
        return ways[self.seed % len(ways)]()


@dataclass
class Constant(pb.Step):
    answer: object

    def predict(self, X):
        return self.answer


@pytest.mark.parametrize("outputs", [None, [0]])
def test_a_learners_mistake(outputs):
    for seed in range(96):
        learner = BadLearner(seed)
        learner.outputs = outputs
        assert_named("BadLearner", seed, base_estimator=learner)


class BadSampler(Faulty, pb.Sampler):
    def sample(self, gradient, hessian, share, round, seed):
        rows, weights = np.arange(0, len(gradient), 2), np.ones(len(gradient) // 2)
        if not self.errs(round):
            return rows, weights
        ways = [
            rows,
            (rows[::-1], None),
            (np.repeat(rows, 2), None),
            (rows - 1, None),
            (rows.astype(np.uint64) + 2, None),
            (rows * 1.0, None),
            (np.ones(len(gradient), bool), None),
            (spoil(rows, self.rng), None),
            (rows, spoil(weights, self.rng)),
            (rows, -weights),
            (rows, 0 * weights),
            (None, weights),
        ]
        return ways[self.seed % len(ways)]


def test_a_samplers_mistake():
    for seed in SEEDS:
        assert_named("BadSampler", seed, sampler=BadSampler(seed))


class BadSelector(Faulty, pb.Selector):
    def choose(self, round):
        self.wrong = self.errs(round)
        ways = [[2], [-1], [0.0], ["tree"], 0, None, [[0]]]
        return ways[self.seed // 2 % len(ways)] if self.wrong and self.seed % 2 else [0]

    def keep(self, gains):
        return [1, -1, 0.0, "tree", [0]][self.seed // 2 % 5] if self.wrong else 0


def test_a_selectors_mistake():
    for seed in range(30):
        mix = ["stump", "linear"]
        assert_named("BadSelector", seed, base_estimator=mix, selection=BadSelector(seed))


class BadLoss(Faulty, pb.Loss):
    """It errs from the start, during the probes, or in the middle of the fit."""

    def derivatives(self, y, raw):
        gradient, hessian = raw - y, 1 + 0 * raw
        self.calls = getattr(self, "calls", 0) + 1
        rng = np.random.default_rng(self.seed)
        # A hessian that is useless from the start is replaced by a measured one, which is right.
        if self.calls < (42 if self.seed % 4 in (1, 2) else rng.choice([0, 10, 42])):
            return gradient, hessian
        ways = [
            (spoil(gradient, rng), hessian),
            (gradient, spoil(hessian, rng)),
            (gradient, np.nan),
        ]
        return [*ways, gradient[:5]][self.seed % 4]


def test_a_losss_mistake():
    for seed in SEEDS:
        assert_named("BadLoss", seed, loss=BadLoss(seed), n_estimators=30)


class BadMetric(Faulty, pb.Metric):
    def value(self, y, pred):
        return [pred, None, "text", 1j, (1.0, 2.0), {}][self.seed]


def test_a_metrics_mistake():
    for seed in range(6):
        assert_named("BadMetric", seed, eval_metric=BadMetric(seed))


def test_an_error_of_the_users_own_keeps_its_type_and_message():
    class Enough(Exception):
        pass

    class Quits(pb.LineSearcher):
        def search(self, line):
            raise Enough("no more")

    with pytest.raises(Enough) as caught:
        pb.BoostingRegressor(line_searcher=Quits()).fit(X, TARGETS[0])
    assert str(caught.value) == "no more" and "line searcher Quits" in caught.value.__notes__[0]


def test_leaf_values_may_be_worked_out_in_place():
    class Doubling(pb.LineSearcher):
        def search(self, line):
            line.proposal.values *= 2
            return line.proposal.values

    model = pb.BoostingRegressor(line_searcher=Doubling(), learning_rate=0.05, n_estimators=5)
    expected = pb.BoostingRegressor(n_estimators=5).fit(X, TARGETS[0]).predict(X)
    np.testing.assert_allclose(model.fit(X, TARGETS[0]).predict(X), expected)
