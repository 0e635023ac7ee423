"""The kernels' short cuts change no tree: screening, bundles, lanes, and threads."""

import numpy as np
import pytest
from scipy import sparse

import plugboost as pb
from plugboost_trees import Tree
from plugboost_trees.binning import binned, bundles, coding


def propose(tree, X, gradient, hessian, levels=None, n_jobs=1, sample=None):
    gradient, hessian = (np.reshape(part, (len(X), -1)) for part in (gradient, hessian))
    free = np.zeros(X.shape[1], int)
    levels, unit = free if levels is None else levels, hessian.mean(axis=0)
    with pb.Team(n_jobs) as team:
        data = pb.Data(X, levels, free, None, unit, gradient, hessian, 0, team)
        return tree.prepare(data).propose(gradient, hessian, sample or pb.Sample())


def coarse(rng, n_rows, n_columns):
    """Columns of 1 to 40 values, some with gaps, of which every third is a category."""
    sizes = rng.choice([1, 2, 2, 3, 5, 8, 9, 16, 40], n_columns)
    X = rng.integers(sizes, size=(n_rows, n_columns)).astype(float)
    X[rng.random(X.shape) < 0.1 * (rng.random(n_columns) < 0.3)] = np.nan
    return X, sizes * (np.arange(n_columns) % 3 == 0)


@pytest.mark.parametrize("seed", range(20))
def test_the_screen_lets_the_best_split_through(seed):
    # Columns that differ in a row or two, on a large mean, gain alike beyond float32's precision.
    rng = np.random.default_rng(seed)
    n_rows, l2 = 3000, [0.0, 7.0, 1e4, 1e20][seed % 4]
    X = np.tile(rng.integers(60, size=(n_rows, 1)), 12).astype(float)
    X[rng.integers(n_rows, size=12), np.arange(12)] = rng.integers(60, size=12)
    gradient = (X[:, 0] > 20) + rng.normal(size=n_rows) + (0 if l2 else 10.0 ** (seed // 4))
    gradient -= gradient.mean() if l2 else 0
    tree = Tree(2, min_samples_leaf=1, reg_lambda=l2)
    (split,) = propose(tree, X, gradient, np.broadcast_to(1.0, n_rows)).step.splits

    def score(goes_left):
        sides = gradient[goes_left], gradient[~goes_left]
        if not l2:
            return sum(len(side) * (side.mean() - gradient.mean()) ** 2 for side in sides)
        return sum(side.sum() ** 2 / (len(side) + l2) for side in sides)

    best = max(score(column <= edge) for column in X.T for edge in range(59))
    assert score(X[:, split["feature"]] <= split["threshold"]) == pytest.approx(
        best, rel=1e-9, abs=0
    )


@pytest.mark.parametrize("seed", range(12))
def test_neither_bundles_nor_threads_change_a_tree(seed, monkeypatch):
    rng = np.random.default_rng(seed)
    n_rows, n_columns, n_outputs = rng.integers(6000, 12_000), [3, 40, 150][seed % 3], 1 + seed // 9
    X, levels = coarse(rng, n_rows, n_columns)
    gradient = np.sin(np.nan_to_num(X, nan=-1) @ rng.normal(size=(n_columns, n_outputs)) / 9)
    hessian = rng.uniform(0.5, 1, gradient.shape)
    rows, columns = np.flatnonzero(rng.random(n_rows) < 0.6), np.arange(0, n_columns, 3)
    sample = pb.Sample(rows if seed & 1 else None, columns if seed & 2 else None, seed)
    tree = Tree(min_samples_leaf=3, max_features=0.7, random_thresholds=bool(seed & 4))
    found = [propose(tree, X, gradient, hessian, levels, n, sample) for n in (1, 2, 5)]
    monkeypatch.setattr(bundles, "ROWS_A_COMBINATION", n_rows)
    plain = propose(tree, X, gradient, hessian, levels, 1, sample)
    np.testing.assert_array_equal(plain.leaves, plain.step.leaves(X))
    for other in found:
        assert other.step.splits.tobytes() == plain.step.splits.tobytes()
        np.testing.assert_array_equal(other.direction(), plain.direction())


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("sizes", [[24], [1000], [2, 3, 4], [24, 1000], [200] * 3, [2] * 9 + [90]])
def test_more_threads_than_columns_change_no_tree(sizes, form, monkeypatch):
    monkeypatch.setattr(binned, "THREAD_WORK", 1)  # All threads join, as on a long table.
    rng = np.random.default_rng(0)
    X = rng.integers(sizes, size=(9000, len(sizes))).astype(float)
    gradient = np.sin(X @ rng.normal(size=(len(sizes), 3)))  # A tree meets what the last one left.
    hessian = np.broadcast_to(1.0, (len(X), 1))

    def grow_in_turn(n_jobs):
        free = np.zeros(len(sizes), int)
        with pb.Team(n_jobs) as team:
            data = pb.Data(form(X), free, free, None, np.ones(1), gradient[:, :1], hessian, 0, team)
            proposer = Tree().prepare(data)
            steps = [proposer.propose(g[:, None], hessian, pb.Sample()).step for g in gradient.T]
        return [(step.splits.tobytes(), step.values.tobytes()) for step in steps]

    alone = grow_in_turn(1)
    assert not [n_jobs for n_jobs in (2, 3, 8) if grow_in_turn(n_jobs) != alone]


def test_of_equal_splits_the_first_column_wins_though_it_has_more_bins():
    fine = np.arange(4000.0) % 100
    X = np.column_stack([fine, fine >= 50, fine >= 50])
    for n_jobs in 1, 3:
        step = propose(Tree(2), X, X[:, 1] - 0.5, np.ones(4000), np.array([0, 0, 2]), n_jobs).step
        assert step.splits["feature"].tolist() == [0]


def test_random_thresholds_cover_just_the_splits_that_leave_enough_rows():
    X, tree = (
        np.arange(30.0)[:, None],
        Tree(2, min_samples_leaf=11, random_thresholds=True),
    )
    X = np.repeat(X, 3, axis=0)
    found = {
        propose(
            tree, X, X - 14.5, np.broadcast_to(1.0, 90), sample=pb.Sample(seed=seed)
        ).step.splits["threshold"][0]
        for seed in range(200)
    }
    assert found == set(np.arange(3.5, 26))


@pytest.mark.parametrize("size", [0, 1, 7, 8, 9, 63, 64, 65, 253, 254])
def test_bins_are_those_of_a_binary_search(size):
    table = np.arange(size) * 2.0 - 9
    x = np.r_[np.arange(-11.0, 2 * size), -np.inf, np.inf, np.nan]
    bins = np.empty((2, len(x)), np.uint8)
    coding.Coder([0, 0], [False, True], [table, table]).code(x[:, None], bins)
    below = np.searchsorted(table, x)
    expected = np.array([below, np.where(np.isin(x, table), below, size)]) + 1
    np.testing.assert_array_equal(bins, expected * ~np.isnan(x))


def test_the_gradient_sampler_draws_its_share_and_keeps_sums_unbiased():
    gradient = np.random.default_rng(0).standard_t(2, (100_000, 2))
    gradient[:, 1] = np.arange(100_000) == 2  # A glance at the rows misses this one.
    hessian, sampler = np.broadcast_to(1.0, gradient.shape), pb.samplers.Gradient()
    rows, weights = sampler.sample(gradient, hessian, 0.2, 0, 0)
    assert len(rows) == pytest.approx(20_000, rel=0.05)
    assert weights.sum() == pytest.approx(100_000, rel=0.02)
    assert weights @ np.abs(gradient[rows]) == pytest.approx(np.abs(gradient).sum(axis=0), rel=0.02)
