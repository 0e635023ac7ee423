"""What a model file and an ONNX graph give away of the training table."""

import warnings

import numpy as np
import pandas as pd
import pytest
from onnx import numpy_helper
from scipy.spatial.distance import cdist
from shipping import MIX, PLAIN_LEARNERS, BareWave, Waves, fit, table
from sklearn.linear_model import Lasso, Ridge
from test_onnx import assert_matches
from threadpoolctl import threadpool_limits

import plugboost as pb
from plugboost.model_file import container, packing
from plugboost_smooth import kernel, placing
from plugboost_smooth.landmarks import Landmarks

KERNELS = ["kernel", "kernel(shape='laplace')"]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.plugboost"


def reloaded(model, path):
    model.save(path)
    with warnings.catch_warnings(action="error"):
        return pb.load(path)


def content(path):
    """All that a file holds, compressed or not."""
    return b"".join(packing.unpack(*container.read(path)))


def kernels(model):
    bases = {term.step.basis: None for term in model.ensemble_.terms}
    return [basis for basis in bases if isinstance(basis, Landmarks)]


def placed(basis, X):
    return basis.inputs.features(X) @ basis.embedding


def cv_of_kernels(X, weight=None, seed=0):
    model = pb.BoostingRegressorCV(None, KERNELS, n_estimators=2, selection="cycle", n_jobs=1)
    y = 10 * np.tanh(X).sum(axis=1)
    return model.set_params(random_state=seed).fit(X, y, sample_weight=weight)


def troubled(kind, n_rows):
    """Six columns, and sample weights."""
    rng = np.random.default_rng(0)
    X, weight = rng.normal(size=(n_rows, 6)), None
    if kind == "copies":
        X = X[np.arange(n_rows) // 4]
    elif kind == "near copies":
        X = X[np.arange(n_rows) // 40] + 1e-9 * X
    elif kind == "discrete":
        X = np.sign(X) * (np.abs(X) > 0.3)
    elif kind == "outlier":
        X[0] += 1000
    elif kind == "heavy":
        weight = np.append(1e12, np.ones(n_rows - 1))
    return X, weight


@pytest.mark.parametrize(
    ("kind", "n_rows"),
    [("plain", n) for n in (4, 9, 45, 200)]
    + [(kind, 200) for kind in ("copies", "near copies", "discrete", "outlier", "heavy")],
)
def test_no_landmark_of_a_file_or_graph_is_near_a_row(kind, n_rows, path):
    X, weight = troubled(kind, n_rows)
    model = reloaded(cv_of_kernels(X, weight), path)
    constants = [numpy_helper.to_array(each) for each in model.to_onnx().graph.initializer]
    assert len(kernels(model)) >= 4
    for basis in kernels(model):
        assert any(np.array_equal(each, -2 * basis.points.T) for each in constants)
        # The release's landmarks were at 1e-16, where two rows are typically 1.4 apart.
        assert cdist(basis.points, placed(basis, X)).min() > 0.01


def test_landmarks_are_no_nearer_to_training_rows_than_to_others():
    X = np.random.default_rng(0).normal(size=(800, 10))
    (basis,) = kernels(fit("kernel", X[:400], np.tanh(X[:400]).sum(axis=1), n_estimators=1))
    nearest = cdist(placed(basis, X), basis.points).min(axis=1)
    assert np.median(nearest[:400]) > 0.9 * np.median(nearest[400:])


@pytest.mark.parametrize("kind", ["plain", "discrete"])
def test_all_folds_landmarks_cannot_be_solved_for_rows_with_their_groups_known(kind, monkeypatch):
    """Each landmark is read as an equation: it is the mean of its group."""
    X, _ = troubled(kind, 150)
    X = np.unique(X, axis=0)
    made, halve, draw = [], placing._halve, placing.make_up

    def make_up(Z, metric, limit, rng):
        groups = []
        monkeypatch.setattr(placing, "_halve", lambda *a: groups.append(halve(*a)) or groups[0])
        points = draw(Z, metric, limit, rng)
        made.append((Z, points, groups[0]))
        return points

    def unbent(rows, evidence):  # With coordinates that are the columns, equations are linear.
        inputs, _ = inputs_of(rows, evidence)
        return inputs, np.nan_to_num(inputs.knots)[:, None] * (inputs.source[:, None] == range(6))

    inputs_of = kernel.coordinates_for
    monkeypatch.setattr(kernel, "coordinates_for", unbent)
    monkeypatch.setattr(placing, "make_up", make_up)
    cv_of_kernels(X)
    equations, sides = [], []
    for Z, points, groups in made:
        members = cdist(Z, X).argmin(axis=1)[groups]
        nearest = cdist(points, X[members].mean(axis=1)).argmin(axis=1)
        for point, own in zip(points, nearest, strict=True):
            equations.append(np.bincount(members[own], minlength=len(X)) / members.shape[1])
            sides.append(point)
    assert len(equations) > 4 * len(X) > 8 * np.linalg.matrix_rank(equations)
    for cutoff in (1e-9, 0.03, 0.1, 0.3):
        with threadpool_limits(1):
            solved = np.linalg.lstsq(equations, sides, rcond=cutoff)[0]
        errors = np.linalg.norm(solved - X, axis=1)
        assert errors.min() > 0.2 and np.median(errors) > 0.5 * np.linalg.norm(X.std(axis=0))


@pytest.mark.parametrize("kind", [str, float])
def test_no_landmark_rounds_to_a_rare_row_of_discrete_columns(kind, path):
    codes = np.random.default_rng(0).integers(0, 4, (600, 8))
    X = pd.DataFrame(codes.astype(kind))
    (basis,) = kernels(reloaded(fit("kernel", X, (codes == 1).sum(axis=1), n_estimators=1), path))
    # The metric is undone from what the file has: where each level and knot is placed.
    blocks = np.split(basis.embedding, basis.inputs.starts[1:-1])
    origin = sum(own[-1 if kind is str else 0] for own in blocks)
    axes = [own[:4] - own[-1] if kind is str else own[3:4] - own[0] for own in blocks]
    found = np.linalg.solve(np.vstack(axes).T, (basis.points - origin).T).T
    if kind is str:
        rounded = found.reshape(-1, 8, 4).argmax(axis=2)
    else:
        marks = [(b[:4] - b[0]) @ a[0] / (a[0] @ a[0]) for b, a in zip(blocks, axes, strict=True)]
        rounded = np.abs(found[:, :, None] - marks).argmin(axis=2)
    assert 8 * cdist(rounded, codes, "hamming").min() == 1


def test_the_seed_alone_does_not_repeat_the_draws():
    def draws(cells):
        return placing.secret_generator(7, np.array(cells)).random(3)

    assert np.array_equal(draws([1, 2, 3]), draws([1, 2, 3]))
    assert not np.isin(draws([1, 2, 3]), draws([1, 2, 4])).any()


def test_landmarks_do_not_point_at_an_outlier():
    Z = np.random.default_rng(0).normal(size=(20, 30))
    Z[0] += 8
    points = placing.make_up(Z, np.eye(30), 40, np.random.default_rng(0))
    along = (points - points.mean(axis=0)).sum(axis=1) / np.sqrt(30)
    assert along.std() < 2.5  # With the outlier's full say it is 9.


def stored_vectors(model):
    """Whatever has a number for each column."""
    yield from () if model.background_ is None else model.background_
    for term in model.ensemble_.terms:
        basis = getattr(term.step, "basis", None)
        if basis is None:
            yield term.step.mean
        elif basis.kind == "lines":
            yield from (basis.centre, basis.low, basis.high)
            yield basis.centre + basis.scale * term.step.mean
        elif basis.kind == "curves":
            yield np.bincount(basis.source, np.nan_to_num(basis.knots) * term.step.mean)
            yield basis.knots[basis.starts[1:] - 2]


@pytest.mark.parametrize(
    ("kind", "n_rows"),
    [("plain", n) for n in (1, 2, 4, 9)]
    + [("copies", 4), ("heavy", 12), ("heavy", 300), ("outlier", 300)],
)
def test_no_mean_range_or_background_is_a_row(kind, n_rows, path):
    X, weight = troubled(kind, n_rows)
    learners = ["linear(reach=0, fence=1)", "spline", "kernel", Ridge()]
    model = pb.BoostingRegressor(None, learners, n_estimators=4, selection="cycle")
    model.set_params(init_estimator=Ridge()).fit(X, np.tanh(X[:, 0]), sample_weight=weight)
    vectors = np.array(list(stored_vectors(reloaded(model, path)))).clip(-1e9, 1e9)
    assert cdist(vectors, X, "chebyshev").min() > 0.1


def test_folds_of_one_row_do_not_give_it_away_by_what_they_lack(path):
    X, _ = troubled("plain", 5)
    model = fit(["linear(reach=0)", "spline", "kernel"], X, X[:, 0], pb.BoostingRegressorCV)
    vectors = np.array(list(stored_vectors(reloaded(model, path))))
    lacking = X.sum(axis=0) - 4 * vectors  # The row left out, if the vector is a fold's mean.
    assert cdist(lacking, X, "chebyshev").min() > 0.1
    assert not any(value.tobytes() in content(path) for value in X.ravel())


def with_addresses(n_copies):
    X, y = table(600)
    return X.assign(mail=[f"patient{i // n_copies}@x.org" for i in range(len(X))]), y


def spelt_out(model, path, word):
    model.save(path)
    in_file = content(path).count(word)
    assert model.to_onnx().SerializeToString().count(word) == in_file
    return in_file


@pytest.mark.parametrize(
    ("learner", "n_copies"),
    [(name, 2) for name in PLAIN_LEARNERS]
    + [(name, 3) for name in ("tree", "linear", "spline", "gaussian", "lasso")],
)
def test_the_levels_of_an_unused_column_are_left_out(learner, n_copies, path):
    X, y = with_addresses(n_copies)
    model = fit(PLAIN_LEARNERS.get(learner, Lasso(0.05)), X, y, n_estimators=4)
    assert spelt_out(model, path, b"patient") == 0
    loaded = reloaded(reloaded(model, path), path)
    with warnings.catch_warnings(action="error"):
        np.testing.assert_array_equal(loaded.predict(X), model.predict(X))
    np.testing.assert_array_equal(loaded.explain(X[:2]).values, model.explain(X[:2]).values)
    assert [each.name for each in loaded.to_onnx().graph.input] == list(X)
    assert_matches(loaded, X)


@pytest.mark.parametrize("n_copies", [2, 3])
def test_the_default_mix_does_not_use_addresses(n_copies, path):
    X, y = with_addresses(n_copies)
    model = pb.BoostingRegressorCV(n_estimators=14, selection="cycle", cv=3, random_state=0)
    assert spelt_out(model.fit(X, y), path, b"patient") == 0


def test_a_step_held_to_some_outputs_hides_unused_levels_too(path):
    X, y = with_addresses(2)
    model = fit(["tree(outputs=[0])", "linear(outputs=[1])"], X, y, loss="normal")
    assert spelt_out(model, path, b"patient") == 0
    np.testing.assert_array_equal(pb.load(path).predict_raw(X), model.predict_raw(X))


def test_rare_levels_that_do_matter_are_kept(path):
    X, y = with_addresses(3)
    y = y + 3 * np.random.default_rng(0).normal(size=200).repeat(3)
    model = fit("linear", X, y)
    assert spelt_out(model, path, b"patient") == 200
    np.testing.assert_array_equal(pb.load(path).predict(X), model.predict(X))


@pytest.mark.parametrize("learner", ["tree", "linear", "spline", "gaussian", "ridge"])
def test_a_used_column_keeps_only_the_levels_that_steps_name(learner, path):
    X, y = with_addresses(2)
    X.loc[:199, "mail"] = np.tile(["staff", "guest"], 100)
    model = fit(PLAIN_LEARNERS[learner], X, y + 9 * (X["mail"] == "staff"), n_estimators=3)
    assert spelt_out(model, path, b"patient") == 0 < spelt_out(model, path, b"staff")
    with warnings.catch_warnings(action="error"):
        np.testing.assert_array_equal(pb.load(path).predict(X), model.predict(X))
    assert_matches(model, X)


@pytest.mark.parametrize("learner", PLAIN_LEARNERS)
def test_levels_stay_where_a_step_tells_them_from_a_missing_value(learner, path):
    X, y = with_addresses(2)
    X.loc[:149, "mail"] = None
    model = fit(PLAIN_LEARNERS[learner], X, y + 9 * X["mail"].isna(), n_estimators=3)
    np.testing.assert_array_equal(reloaded(model, path).predict(X), model.predict(X))
    assert_matches(model, X)


def test_a_step_that_does_not_say_what_it_reads_keeps_its_levels(path):
    X, y = table()
    fit(Waves(BareWave), X, y).save(path)
    assert b"Derry" in content(path)


def test_a_loaded_model_still_warns_of_a_new_level_among_a_few(path):
    X, y = table()
    with pytest.warns(UserWarning, match="unseen.*Fife"):
        reloaded(fit(MIX, X, y), path).predict(X.assign(town="Fife"))
