import datetime as dt
import decimal
import errno
import os
import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from shipping import MIX, PLAIN_LEARNERS, BareWave, Wave, Waves, fit, table
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.impute import SimpleImputer
from sklearn.linear_model import PoissonRegressor, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.svm import SVR

import plugboost as pb


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.plugboost"


def reloaded(model, path, **options):
    assert model.save(path) is None
    return pb.load(path, **options)


def assert_same(loaded, model, X):
    assert type(loaded) is type(model)
    np.testing.assert_array_equal(loaded.predict_raw(X), model.predict_raw(X), strict=True)
    np.testing.assert_array_equal(loaded.predict(X), model.predict(X), strict=True)


@pytest.mark.parametrize("learner", [*PLAIN_LEARNERS.values(), SVR(epsilon=0.5)], ids=str)
def test_every_learner_comes_back_the_same(learner, path):
    X, y = table()
    y = np.digitize(y, [-1, 1])
    model = fit(learner, X, y, pb.BoostingClassifier, n_estimators=3, col_sampling=0.8)
    loaded = reloaded(model, path)
    assert_same(loaded, model, table(seed=1)[0])
    assert (loaded.learners_, loaded.history_) == (model.learners_, model.history_)
    np.testing.assert_array_equal(loaded.feature_importances_, model.feature_importances_)
    np.testing.assert_array_equal(loaded.explain(X[:2]).values, model.explain(X[:2]).values)
    assert loaded.evaluate(X, y) == model.evaluate(X, y)


@pytest.mark.parametrize(
    ("cls", "params"),
    [
        (pb.BoostingRegressor, {"loss": "poisson", "offset": "noise", "monotone": {"a": 1}}),
        (pb.BoostingRegressor, {"loss": "poisson", "init_estimator": PoissonRegressor()}),
        (pb.BoostingRegressor, {"loss": "huber", "init_estimator": Ridge(alpha=3)}),
        (pb.BoostingRegressor, {"loss": "quantile(alpha=[0.1, 0.9])", "extra": {"z": "noise"}}),
        (pb.BoostingRegressor, {"loss": "normal", "n_estimators": 0}),
        (pb.BoostingRanker, {"group": "flag"}),
        (pb.BoostingRegressorCV, {"cv": 2}),
        (pb.BoostingClassifierCV, {"cv": 2}),
    ],
)
def test_every_estimator_keeps_its_parameters_and_loss(cls, params, path):
    X, y = table()
    y = np.digitize(y, [-1, 1])
    model = fit(MIX, X, y, cls, **params)
    loaded = reloaded(model, path)
    assert_same(loaded, model, X)
    assert repr(loaded) == repr(model)
    assert {k for k in vars(model) if k.endswith("_")} - {"background_"} <= vars(loaded).keys()
    assert pb.neg_loss(loaded, X, y) == pb.neg_loss(model, X, y)
    assert_same(pickle.loads(pickle.dumps(loaded)), model, X)
    assert_same(clone(loaded).fit(X, y), model, X)
    assert_same(reloaded(loaded, path), model, X)


def test_arrays_sparse_matrices_times_and_huge_integers(path):
    X = sparse.random_array((200, 6), density=0.4, rng=0, format="csr")
    y = X.sum(axis=1)
    when = pd.date_range("2024", periods=200, freq="h", tz="Europe/Paris")
    frame = pd.DataFrame(
        {"when": when, "age": when - when[0], "id": 2**62 + np.arange(200), 3: None}
    )
    for each in (X, X.toarray().astype(np.float32), frame):
        model = fit(["tree", "linear"], each, y)
        assert_same(reloaded(model, path), model, each)


@pytest.mark.parametrize(
    "labels",
    [
        np.array([True, False]),
        np.array([3, -1], np.int8),
        np.array([2**63 + 1, 2**63 + 2], np.uint64),
        np.array([1, 2], np.float32),
        np.array(["né", '$ "x"\n']),
        np.array([b"\xff", b"a"]),
        np.array(["2024-01-01", "2025-01-01"], "M8[D]"),
        np.array([1, 2], "m8[ns]"),
        np.array([dt.date(2024, 1, 1), dt.date(2025, 1, 1)]),
        np.array([dt.timedelta(1), dt.timedelta(2, 3, 4)]),
        np.array([decimal.Decimal(1), decimal.Decimal(2)]),
        np.array(list(pd.date_range("2024", periods=2, tz="Europe/Paris"))),
    ],
    ids=lambda labels: type(labels[0]).__name__,
)
def test_labels_of_any_type(labels, path):
    X, y = table(100)
    model = fit("stump", X, labels[(y > 0) * 1], pb.BoostingClassifier)
    assert_same(reloaded(model, path), model, X)


def test_another_process_needs_neither_the_loss_nor_the_libraries(path):
    X = np.random.default_rng(0).normal(size=(200, 3))
    learners = [PLAIN_LEARNERS[name] for name in ("lightgbm", "xgboost", "ridge", "sklearn_tree")]
    model = fit(learners, X, X[:, 0], loss=lambda y, raw: abs(y - raw) ** 1.5)
    model.save(path)
    np.savez(path.parent / "rows.npz", X=X, expected=model.predict(X))
    code = """
import sys; sys.modules.update(dict.fromkeys(["lightgbm", "xgboost", "skops"]))
import numpy as np, plugboost as pb
rows = np.load("rows.npz")
assert np.array_equal(pb.load("model.plugboost").predict(rows["X"]), rows["expected"])
"""
    subprocess.run([sys.executable, "-c", code], check=True, cwd=path.parent)


@pytest.mark.parametrize("selection", ["cycle", "held_out"])
def test_training_goes_on_once_the_loss_is_given_again(selection, path):
    def cost(y, raw):
        return np.where(raw < y, 3, 1) * (y - raw) ** 2

    X, y = table()
    model = fit(["tree", Ridge(alpha=2)], X, y, loss=cost, warm_start=True, selection=selection)
    loaded = reloaded(model, path).set_params(n_estimators=16)
    for action in (loaded.fit, loaded.evaluate):
        with pytest.raises(TypeError, match=r"cost.*give it again"):
            action(X, y)
    loaded.set_params(loss=cost).fit(X, y)
    assert loaded.n_rounds_ == 16
    assert loaded.evaluate(X, y) < model.evaluate(X, y)
    if selection == "cycle":  # A selector's memory of gains is not saved.
        assert_same(loaded, model.set_params(n_estimators=16).fit(X, y), X)


def test_a_loaded_model_goes_on_stopping_early_as_the_original_would(path):
    X, y = table(1000)
    model = pb.BoostingRegressor(n_estimators=5, early_stopping_rounds=3).fit(X, y)
    more = {"warm_start": True, "n_estimators": 100}
    loaded = reloaded(model, path).set_params(**more).fit(X, y)
    assert loaded.n_rounds_ > 5
    assert_same(loaded, model.set_params(**more).fit(X, y), X)
    np.testing.assert_allclose(*(m.history_["validation_loss"] for m in (loaded, model)))


def test_components_given_as_objects_keep_their_parameters(path):
    X, y = table()
    model = pb.BoostingRegressor(loss=pb.losses.L1Loss(), n_estimators=3, random_state=0)
    model.set_params(base_estimator__max_leaves=np.int64(3), base_estimator__columns=["a"])
    loaded = reloaded(model.fit(X, y), path)
    assert loaded.get_params()["base_estimator__max_leaves"] == 3
    assert loaded.evaluate(X, y) == model.evaluate(X, y)
    assert_same(clone(loaded).fit(X, y), model, X)


def test_shared_arrays_are_stored_once_and_training_rows_never(path):
    X = np.random.default_rng(0).normal(size=(1000, 20))
    model = fit(["kernel(n_landmarks=50)", "tree", "linear"], X, X[:, 0] + X[:, 1] ** 2)
    loaded, content = reloaded(model, path), path.read_bytes()
    basis = model.ensemble_.terms[0].step.basis
    assert content.count(basis.points.tobytes()) == 1
    assert len({id(t.step.basis) for t in loaded.ensemble_.terms[::3]}) == 1
    # Knots and centres are single values of one column, so no row is there as a whole.
    assert max(sum(value.tobytes() in content for value in row) for row in X[:100]) < 10


def test_a_large_model_is_packed_and_rounding_makes_it_smaller_still(path):
    X = np.random.default_rng(0).normal(size=(2000, 40))
    learners = ["tree(max_leaves=200, min_samples_leaf=2)", "kernel(metric_passes=1)", "spline"]
    model = fit(learners, X, X[:, 0] * X[:, 1] + X[:, 2], n_estimators=120, learning_rate=0.02)
    assert_same(reloaded(model, path), model, X)
    exact, before, importances = path.stat().st_size, model.predict(X), model.feature_importances_
    assert exact < len(pickle.dumps(model)) / 2
    model.ensemble_ = model.ensemble_.rounded()
    assert_same(reloaded(model, path), model, X)
    assert path.stat().st_size < 0.7 * exact
    np.testing.assert_allclose(model.predict(X), before, atol=1e-6)
    np.testing.assert_allclose(model.feature_importances_, importances, rtol=4e-3)


def test_a_registered_step_is_plain_data_and_needs_its_plugin(path, monkeypatch):
    X, y = table()
    model, entries = fit(Waves(), X, y), pb.registry.entries
    entry = pb.registry.Entry("step", "wave", Wave, "surf", "1.0")
    with monkeypatch.context() as patch:
        patch.setattr(pb.registry, "entries", lambda k: (*entries(k), *[entry] * (k == "step")))
        assert_same(reloaded(model, path), model, X)
    with pytest.raises(pb.ModelFileError, match="'wave' from the package 'surf'"):
        pb.load(path)


def test_unknown_types_load_only_when_named(path):
    X, y = table()
    model = fit(Waves(BareWave), X, y)
    model.save(path)
    for trusted in ((), ["shipping.Wave"]):
        with pytest.raises(pb.ModelFileError, match=r"not trusted.*shipping\.BareWave"):
            pb.load(path, trusted=trusted)
    with pytest.raises(TypeError, match="list of types"):
        pb.load(path, trusted=True)
    for trusted in (["shipping.BareWave"], [BareWave]):
        assert_same(pb.load(path, trusted=trusted), model, X)


def test_what_cannot_be_saved_is_named_and_nothing_is_written(path):
    learner = make_pipeline(FunctionTransformer(lambda X: X**2), Ridge())
    model = fit(["tree", learner], *table(), n_estimators=2)
    with pytest.raises(TypeError, match=r"Cannot save .*Pipeline.*lambda"):
        model.save(path)
    with pytest.raises(NotFittedError):
        pb.BoostingRegressor().save(path)
    assert not os.listdir(path.parent)


@pytest.mark.parametrize("failure", [OSError(errno.ENOSPC, "No space left"), KeyboardInterrupt()])
def test_a_failure_while_saving_leaves_the_earlier_file(failure, path, monkeypatch):
    def fail(_):
        assert path.read_bytes() == b"earlier"  # So a kill at this point is harmless too.
        raise failure

    path.write_bytes(b"earlier")
    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(type(failure)):
        fit("stump", *table()).save(path)
    assert path.read_bytes() == b"earlier" and os.listdir(path.parent) == [path.name]


@pytest.mark.skipif(os.name != "posix", reason="links and modes")
def test_saving_over_a_file_keeps_its_mode_and_links_to_it(path):
    model, link = fit("stump", *table()), path.with_name("latest")
    path.touch(0o600)
    link.symlink_to(path)
    model.save(link)
    assert link.is_symlink() and path.stat().st_mode & 0o777 == 0o600
    assert pb.load(path).n_rounds_ == 10
    with pytest.raises(ValueError, match="not a regular file"):
        model.save(path.parent)
    with pytest.raises(FileNotFoundError, match="absent/model"):
        model.save(path.parent / "absent" / "model")


def test_a_pipeline_of_scikit_learns_needs_no_trust(tmp_path):
    X, y = table()
    model = fit(make_pipeline(SimpleImputer(), Ridge()), X, y, n_estimators=2)
    model.save(tmp_path / "model")
    np.testing.assert_array_equal(pb.load(tmp_path / "model").predict(X), model.predict(X))


@pytest.mark.parametrize(
    ("start", "advice"),
    [(b"tree\n", "from_lightgbm"), (b'{"learner"', "from_xgboost"), (b"\x80\x05", "pickle")],
)
def test_a_file_of_another_kind_gets_its_reader_named(start, advice, tmp_path):
    (tmp_path / "model").write_bytes(start)
    with pytest.raises(pb.ModelFileError, match=advice):
        pb.load(tmp_path / "model")
