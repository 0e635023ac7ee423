"""What outside code hands to the compiled kernels: it is refused by name, or handled rightly."""

import ast
import copy
import importlib
import os
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from scipy import sparse
from sklearn.tree import DecisionTreeRegressor
from test_trees import by_hand, messy

import plugboost as pb
import plugboost_trees
from plugboost import jit
from plugboost_lightgbm import LightGBM
from plugboost_losses import NDCG, Concordance, Cox, LambdaRank
from plugboost_sklearn.adapter import TreeAdapter
from plugboost_symmetric import Symmetric
from plugboost_tables.cyclic import Cyclic
from plugboost_trees import Tree, Trees, borrowed
from plugboost_trees.borrowed import Sweeper
from plugboost_xgboost import XGBoost

N = 300
REFUSED = (ValueError, TypeError)
LEARNERS = [Tree(), LightGBM(), XGBoost(), TreeAdapter(DecisionTreeRegressor(max_depth=3))]
each_learner = pytest.mark.parametrize("learner", LEARNERS, ids=lambda one: type(one).__name__)


def table(n_outputs=1):
    X, y, levels = messy(N, 0)
    gradient = np.asfortranarray(y[:, None] * np.arange(1, n_outputs + 1))
    hessian = np.random.default_rng(0).uniform(0.5, 2, gradient.shape)
    free = np.zeros(5, np.int8)
    return pb.Data(X, levels, free, None, np.ones(n_outputs), gradient, hessian, 0, pb.Team(1))


def grow(data, learner=None):
    return (learner or Tree(8)).prepare(data).propose(data.gradient, data.hessian, pb.Sample())


def spoilt(array, where, value):
    array = np.array(array)
    array[where] = value
    return array


@pytest.mark.parametrize("kind", [Tree, LightGBM, XGBoost])
@pytest.mark.parametrize(
    ("name", "value"),
    [("max_bins", 10**7), ("max_leaves", 1), ("max_leaves", 2.5), ("max_depth", -5), ("l2", -1)],
)
def test_a_refused_parameter_changes_nothing_and_an_assigned_one_is_refused(kind, name, value):
    learner = kind(min_samples_leaf=3)
    before = copy.deepcopy(vars(learner))
    with pytest.raises(REFUSED, match=name):
        learner.set_params(min_samples_leaf=7, **{name: value})
    assert vars(learner) == before
    setattr(learner, name, value)
    with pytest.raises(REFUSED, match=name):
        learner.prepare(table())


@each_learner
def test_wrong_data_is_refused(learner):
    data = table()
    broken = sparse.csr_array(np.nan_to_num(data.X))
    broken.indices[3] = 99
    wrong = {
        "X": [data.X[:, 0], data.X[:, :3], data.X[:9], data.X.astype(str), data.X[:0], broken],
        "levels": [data.levels[:3], -data.levels, data.levels * 0.5, data.levels // 2, None],
        "monotone": [np.zeros(9), np.full(5, 2), np.ones(5), None],
        "weight": [np.ones(N - 1), np.zeros(N), np.full(N, np.nan), np.ones((N, 1))],
        "unit": [np.ones(2), np.zeros(1), np.array([np.inf]), 1.0, np.ones(0)],
        "gradient": [data.gradient[1:], None],
    }
    wrong["X"] += [spoilt(data.X, (20, 4), code) for code in (-1, 12, 0.5, 1e30, np.inf)]
    for name, values in wrong.items():
        for value in values:
            with pytest.raises(REFUSED, match=r"data\.|X "):
                learner.prepare(replace(data, **{name: value}))


@each_learner
def test_a_wrong_round_is_refused_and_spoils_no_later_one(learner):
    data = table()
    proposer, g, h = learner.prepare(data), data.gradient, data.hessian
    gradients = [g[1:], g[:, 0], np.tile(g, 2), g.astype(complex), None]
    gradients += [spoilt(g, 7, value) for value in (np.nan, np.inf, -np.inf)]
    for gradient in gradients:
        with pytest.raises(REFUSED, match="gradient"):
            proposer.propose(gradient, h, pb.Sample())
    hessians = [h[1:], h.T, 1.0, h * 0, -h] + [spoilt(h, 7, v) for v in (np.nan, np.inf, -1e-9)]
    hessians += [np.broadcast_to(value, h.shape) for value in (0.0, -1.0, np.nan, np.inf)]
    for hessian in hessians:
        with pytest.raises(REFUSED, match="hessian"):
            proposer.propose(g, hessian, pb.Sample())
    positions = [[2, 1], [1, 1], [-1, 2], [0, N], [0.0, 1.0], [[0, 1]], [True, False], []]
    wrong = {"seed": [-1, 0.5, None, 2**70], "round": [-1, "1"]}
    wrong |= {name: [*map(np.array, positions), np.arange(0)] for name in ("rows", "columns")}
    for name, values in wrong.items():
        for value in values:
            with pytest.raises(REFUSED, match=f"sample.{name}"):
                proposer.propose(g, h, pb.Sample(**{name: value}))
    after = proposer.propose(g, h, pb.Sample())
    np.testing.assert_array_equal(after.direction(), grow(data, learner).direction())


@pytest.mark.parametrize("kind", [Symmetric, Cyclic])
def test_other_trees_read_no_rows_or_outputs_that_they_were_not_prepared_for(kind):
    data = table()
    proposer, g, h = kind().prepare(data), data.gradient, data.hessian
    for wrong in np.vstack([g, g]), g[1:], np.tile(g, 2):
        with pytest.raises(ValueError, match="gradient"):
            proposer.propose(wrong, np.ones_like(wrong), pb.Sample())
    for rows in [0, N], [-1, 2]:
        with pytest.raises(ValueError, match=r"sample\.rows"):
            proposer.propose(g, h, pb.Sample(np.array(rows)))


@pytest.mark.parametrize("kind", [Tree, Symmetric, Cyclic])
@pytest.mark.parametrize(("size", "weight"), [(1e-200, 1), (1e200, 1), (1, 1e-295), (0, 1e295)])
def test_steps_follow_the_derivatives_to_the_ends_of_the_floats(kind, size, weight):
    data, hessian_size = table(), weight / (size or 1)
    g, h = data.gradient * weight * bool(size), data.hessian * hessian_size
    scaled = replace(data, gradient=g, hessian=h, unit=data.unit * hessian_size)
    expected = grow(data, kind()).direction()
    assert expected.std() > 0.1
    np.testing.assert_allclose(grow(scaled, kind()).direction(), expected * size, 1e-6)


@pytest.mark.parametrize("learner", ["tree", "symmetric", "cyclic"])
def test_every_hour_of_a_long_table_is_told_apart(learner):
    hour = np.arange(144_000)[:, None] % 24  # Every third row would show only every third hour.
    y = hour[:, 0] % 3 == 1
    model = pb.BoostingRegressor(base_estimator=learner, n_estimators=20, learning_rate=0.5)
    assert model.set_params(random_state=0).fit(hour, y).score(hour[:24], y[:24]) > 0.9


def test_weights_that_take_turns_are_not_taken_for_a_few_huge_ones():
    weight = np.tile([1.0, 1000.0], 5_500)
    data = replace(table(), weight=weight)
    assert plugboost_trees.typical_share(data) == 1


@pytest.mark.parametrize("kind", [LightGBM, XGBoost])
def test_interaction_constraints_must_name_columns_that_exist(kind):
    for groups in [[0, 5]], [[1], [-1]], [["a"]], "[[0,99999999]]", [[0.5]]:
        with pytest.raises(ValueError, match="interaction_constraints"):
            kind(interaction_constraints=groups).prepare(table())
    groups = [[0], [1, 2, 3, 4]] if kind is LightGBM else "[[0], [1, 2, 3, 4]]"
    features = set(grow(table(), kind(interaction_constraints=groups)).step.splits["feature"])
    assert features == {0} or (features and 0 not in features)


def test_other_types_and_layouts_grow_the_same_tree():
    data = table()
    data = replace(data, X=np.round(np.nan_to_num(data.X, posinf=9, neginf=-9)))
    entries = sparse.csr_array(data.X)
    halves = np.repeat(entries.data / 2, 2), np.repeat(entries.indices, 2), 2 * entries.indptr
    forms = [data.X.astype(np.int8), data.X.astype(">f8"), np.repeat(data.X, 2, axis=1)[:, ::2]]
    forms += [entries.tocoo(), sparse.csr_array(halves, shape=entries.shape)]
    expected = grow(data).direction()
    for X in forms:
        proposer = Tree(8).prepare(replace(data, X=X))
        step = proposer.propose(data.gradient, data.hessian, pb.Sample()).step
        np.testing.assert_array_equal(step.predict(X), expected)
        np.testing.assert_array_equal(proposer.watch(X)(step), expected)


def test_watching_checks_the_table_and_the_step():
    data = table()
    proposer = Tree().prepare(data)
    for X in data.X[:, :2], data.X[0], data.X.astype(str):
        with pytest.raises(ValueError, match="X "):
            proposer.watch(X)
    output = proposer.watch(data.X)
    step = proposer.propose(data.gradient, data.hessian, pb.Sample()).step
    with pytest.raises(ValueError, match="values"):
        output(replace(step, values=step.values[:2]))
    single = replace(step, values=step.values.astype(np.float32))
    np.testing.assert_array_equal(output(single), by_hand(single, data.X))


def damaged(trees, rng):
    """A copy with one seeded change, which may or may not leave it sound."""
    trees = copy.deepcopy(trees)
    name = rng.choice(["splits"] * 5 + ["sizes", "outputs", "values", "weights", "levels"])
    array, number = getattr(trees, name), rng.choice([-(2**31), -9, -1, 0, 1, 2, 7, 2**31 - 1])
    if rng.random() < 0.3:
        forms = [array[1:], array[:0], array[None], array.tolist(), np.tile(array, 2)]
        forms += [np.repeat(array, 2)[::2], np.zeros(len(array), rng.choice(["f4", "i8", "U1"]))]
        setattr(trees, name, forms[rng.integers(len(forms))])
    else:
        field = rng.choice(["left", "right", "feature", "n_levels"])
        (array[field] if name == "splits" else array)[rng.integers(len(array))] = number
    return trees


def test_trees_changed_by_hand_are_refused_or_mean_what_the_format_says():
    data, rng = table(2), np.random.default_rng(0)
    sound, X, refusals = grow(data).step, data.X[20:90], 0
    single = grow(table()).step
    assert len(sound.levels) and len(single.levels)
    uses = [
        lambda trees: trees.predict(X),
        lambda trees: trees.predict(sparse.csr_array(X)),
        lambda trees: Trees.pack([trees] * 4, [np.full(2, 0.25)] * 4)[0].predict(X),
        lambda trees: (lambda v, base: v.sum(1) + base)(*trees.contributions(X, np.arange(5))),
    ]
    for _ in range(300):
        trees, use = damaged(sound, rng), uses[rng.integers(len(uses))]
        try:
            found = use(trees)
        except REFUSED as error:
            assert "trees" in str(error).lower()
            refusals += 1
        else:
            np.testing.assert_allclose(found, by_hand(trees, X), atol=1e-4)
        tree = damaged(single, rng)
        try:
            leaves = Sweeper(X).leaves(tree)
        except REFUSED as error:
            assert "tree" in str(error).lower()
        else:
            np.testing.assert_array_equal(tree.values[leaves], by_hand(tree, X)[:, 0])
    assert 150 < refusals < 280


def test_trees_stay_sound_after_their_first_use():
    data = table()
    trees = grow(data).step
    alias, first = trees.splits, trees.predict(data.X)
    with pytest.raises(ValueError, match="read-only"):
        trees.splits["left"][0] = 99
    alias["left"][0] = 99
    trees.values = 2 * trees.values
    np.testing.assert_array_equal(trees.predict(data.X), 2 * first)
    trees.splits = alias
    with pytest.raises(ValueError, match="outside its arrays"):
        trees.leaves(data.X)


def test_values_and_scales_of_the_wrong_shape_are_refused():
    trees = grow(table(2)).step
    for shape in (8,), (1, 8), (2, 7), (3, 8), (2, 8, 1):
        with pytest.raises(ValueError, match=r"shape \(2, 8\)"):
            trees.with_values(np.zeros(shape))
    for scale in 1.0, np.ones(1), np.ones(3), np.ones((2, 1)):
        with pytest.raises(ValueError, match="scale"):
            Trees.pack([trees], [scale])


def test_a_changed_proposal_is_refused_or_added_as_it_now_stands():
    data = table(2)
    leaves, values = grow(data).leaves, grow(data).values
    wrong = {
        "values": [values[0], values[:, :3], np.tile(values, (2, 1))],
        "leaves": [leaves[1:], leaves + 100, leaves * 1.0, -1 - leaves.astype(int)],
        "scale": [1.0, np.ones(3), np.ones((2, 1))],
    }
    for name, options in wrong.items():
        for option in options:
            proposal = grow(data)
            setattr(proposal, name, option)
            with pytest.raises(ValueError, match="proposal's"):
                proposal.add_to(np.zeros((N, 2), order="F"), slice(None))
    fine = {"values": values.astype("f4"), "leaves": leaves[::-1], "scale": np.array([2, 3], "i1")}
    for name, option in fine.items():
        for rows in slice(5, 50), slice(None, None, 2):
            proposal, (raw, expected) = grow(data), np.zeros((2, 2, N)).transpose(0, 2, 1)
            setattr(proposal, name, option)
            proposal.add_to(raw, rows)
            expected[rows] = proposal.direction(rows)
            np.testing.assert_array_equal(raw, expected)


def test_ranking_and_survival_refuse_what_their_kernels_cannot_take():
    rng = np.random.default_rng(0)
    y, raw, group = rng.integers(4, size=40) * 1.0, rng.normal(size=40), np.arange(40) // 8
    wrong = [
        (y[1:], raw, group, None),
        (y, np.tile(raw, 2), group, None),
        (y[:, None], raw[:, None], group[:, None], None),
        (y[:0], raw[:0], group[:0], None),
        (y, raw, rng.permutation(group), None),
        (y, spoilt(raw, 3, np.nan), group, None),
        (spoilt(y, 3, np.inf), raw, group, None),
        (y, raw, group, np.ones(3)),
    ]
    for call in LambdaRank().derivatives, NDCG().value:
        for arguments in wrong:
            with pytest.raises(ValueError, match=r"Ranking needs|weights"):
                call(*arguments)
        call.__self__.k = -3
        with pytest.raises(ValueError, match="k must"):
            call(y, raw, group)
    outcome = np.column_stack([rng.random(40), y > 0])
    for call in Concordance().value, Cox().value, Cox().derivatives:
        for arguments in (y, raw), (outcome, np.arange(99.0)), (outcome, raw, np.ones(1)):
            with pytest.raises(ValueError, match=r"c_index|cox|weights"):
                call(*arguments)


def test_a_damaged_or_unwritable_cache_only_costs_a_compilation(tmp_path, monkeypatch):
    source = "from plugboost.jit import kernel\n\n@kernel\ndef twice(x):\n    return 2 * x\n"
    (tmp_path / "doubling.py").write_text(source)
    monkeypatch.syspath_prepend(tmp_path)

    def fresh():
        monkeypatch.delitem(sys.modules, "doubling", raising=False)
        return importlib.import_module("doubling").twice

    def is_cached():
        twice = fresh()
        was_compiled = jit.is_compiled(twice)
        assert twice(21) == 42
        assert was_compiled or not twice.stats.cache_hits
        return bool(twice.stats.cache_hits)

    assert not jit.is_compiled(fresh())
    assert [is_cached(), is_cached()] == [False, True]
    folder = Path(fresh().stats.cache_path)
    for pattern in "*.nbi", "*.nbc":
        for share in 0, 0.5:
            (path,) = folder.glob(pattern)
            os.truncate(path, int(share * path.stat().st_size))
            assert [is_cached(), is_cached()] == [False, True]
    twice = fresh()
    folder.rename(tmp_path / "moved")
    folder.write_text("A file in the folder's place: even root can write nothing under it.")
    assert twice(4) == 8


def test_other_plugins_import_only_the_declared_interface():
    declared = {module.__name__: module.__all__ for module in (plugboost_trees, borrowed)}
    home = Path(plugboost_trees.__file__).parent
    used = [
        (node.module, alias.name)
        for path in home.parent.glob("plugboost_*/**/*.py")
        if home not in path.parents
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8")))
        if isinstance(node, ast.ImportFrom) and node.module.startswith("plugboost_trees")
        for alias in node.names
    ]
    assert len(used) > 20
    assert not [(module, name) for module, name in used if name not in declared.get(module, ())]
