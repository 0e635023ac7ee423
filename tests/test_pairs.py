"""Every two features work together, as invariants tell, or are refused by name."""

import io
import itertools
import pickle
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import redirect_stdout

import crossing
import numpy as np
import pandas as pd
import pytest
from crossing import AXES, FEW, NEW, ROUNDS, TABLE, TASKS, UNSEEN, Case, N, covering
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from test_cluster_agreement import Lockstep

import plugboost as pb
from plugboost.cli import main

pytestmark = pytest.mark.filterwarnings("ignore")

IMPORTED = ["from_lightgbm", "from_xgboost"]
INTERACTIONS = ["additive", "one pair", "groups"]
OUTSIDE = ["outside link", "outside classes"]  # Unregistered, and only the first has to_onnx.
OTHER_LINKS = ["quantiles", "normal", "aft", "cox", "ordinal", *OUTSIDE]
NO_TREES = ["network", "combined", "encoded", "mix", "outputs"]
LOCAL = ["network", "symmetric", "combined", "encoded", "cyclic", "cox", *INTERACTIONS]
REFUSED = [  # Each of these, with each of those, and what the error says.
    (["class_weight"], [name for name, task in TASKS.items() if not task[0]], "a classifier's"),
    (["class_weight"], ["multilabel"], "class_weight takes one column"),
    (["offset"], ["classes"], "offset must name a column for each"),
    (["monotone"], ["classes"], "monotone needs a loss with one output"),
    (IMPORTED, INTERACTIONS, "interactions must allow all that it did"),
    (IMPORTED, OTHER_LINKS, "the loss must keep the model's"),
    (IMPORTED, ["multilabel"], "y must have the columns that it had"),
    (["from_lightgbm"], ["two targets"], "the loss must keep the model's"),
    (["onnx"], ["outside classes"], "ProbitLink cannot be exported"),
    (["to_lightgbm"], NO_TREES, "A booster holds only trees"),
    (["intervals"], ["aft", "cox"], "survival model has no calibrated intervals"),
    (["warm_start"], ["cv", "high effort"], "warm_start"),
    (["cluster"], LOCAL, "cannot be used on a cluster"),
    (["command_line"], OUTSIDE, "was code, which a model file does not hold"),
]
ERRORS = {pair: text for *sides, text in REFUSED for pair in itertools.product(*sides)}
TRIPLES = [
    ("poisson", "cv", "mix", "offset", "cluster"),  # Tied targets, and no features to tell by.
    ("ordinal", "cv", "default learner", "cluster"),  # A line on so few rows needs an exchange.
    ("network", "one pair", "warm_start"),  # Its earlier steps are tables.
]


def clash(one, *others):
    return any((one, other) in ERRORS or (other, one) in ERRORS for other in others)


def check_copies(case, folder):
    model, X = case.model, case.X[UNSEEN]
    *_, last = (model.iter_predict_proba if case.classifies else model.iter_predict)(X, True)
    assert np.isfinite(last).all()
    assert_allclose(last, case.answer(model), atol=1e-9)
    for other in case.reloaded(model, folder), pickle.loads(pickle.dumps(model)):
        assert_array_equal(case.answer(other), case.answer(model))
        assert other.interactions_ == model.interactions_
    assert repr(clone(model)) == repr(model)


def check_constraints(case):
    model, X = case.model, case.X[UNSEEN][:50]
    if case.has("monotone"):
        raw = model.predict_raw(pd.concat([X.assign(b=b) for b in np.linspace(-3, 3, 9)]))
        assert np.diff(raw.reshape(9, len(X), -1)[..., 0], axis=0).min() >= -1e-12
    if not case.has(*INTERACTIONS):
        return
    assert len(model.interactions_) == (0 if case.has("additive") else 1)
    if case.has("groups"):  # The column b meets no other.
        other = X[::-1].assign(b=X.b.values)
        raw = model.predict_raw(pd.concat([X, other.assign(b=0.0), other, X.assign(b=0.0)]))
        assert_allclose(*raw.reshape(2, 2, -1).sum(axis=1), atol=1e-9)
    else:
        tables = model.tables()
        total = tables.base + np.asarray(tables.entries(X)).sum(axis=1)
        assert_allclose(total, model.predict_raw(without_offset(X)), atol=1e-8)


def without_offset(X):
    return X.assign(base=0.0) if "base" in X else X


def explain(case, folder):
    parts = case.model.explain(case.X[FEW])
    total = parts.values.sum(axis=1) + parts.base_values + parts.offset
    assert_allclose(total, case.model.predict_raw(case.X[FEW]), atol=1e-6)


def onnx(case, folder):
    runtime = pytest.importorskip("onnxruntime")
    session = runtime.InferenceSession(case.model.to_onnx().SerializeToString())
    X = case.X[UNSEEN].astype({"kind": object})
    feed = {given.name: X[[given.name]].to_numpy() for given in session.get_inputs()}
    (found,) = session.run(["probabilities" if case.classifies else "prediction"], feed)
    assert_allclose(found, case.answer(case.model), rtol=1e-7, atol=1e-7)


def to_lightgbm(case, folder):
    model = case.model
    if case.has("default learner") and hasattr(model, "cv"):  # That mix has more than trees.
        model = case.fit(case.unfitted().set_params(base_estimator="tree"))
    booster = model.to_lightgbm(without_offset=case.has("offset"))
    found = booster.predict(TABLE[UNSEEN], raw_score=True, num_threads=1)
    assert_allclose(found, model.predict_raw(without_offset(case.X[UNSEEN])), atol=1e-8)


def check_coverage(case, model, least):
    bounds, y = case.bounds(model), case.y[NEW]
    if not case.classifies:
        holds = (bounds[..., 0] <= y) & (y <= bounds[..., 1])
    elif case.has("multilabel"):
        holds = (bounds >= y).all(axis=1)
    else:
        holds = bounds[np.arange(len(y)), np.searchsorted(model.classes_, y)]
    assert least < holds.mean() < (0.92 if y.dtype.kind == "f" else 1)  # Ties cover more.


def intervals(case, folder):
    """Of 80%, within three standard errors."""
    model = case.model
    if hasattr(model, "cv"):
        check_coverage(case, model, 0.7)
    check_coverage(case, model.calibrate(case.X[UNSEEN], case.y[UNSEEN]), 0.74)
    assert_array_equal(case.bounds(case.reloaded(model, folder)), case.bounds(model))
    if not hasattr(model, "cv"):
        case.fit(model.set_params(n_estimators=model.n_rounds_ + 1, warm_start=True))
        with pytest.raises(ValueError, match="needs a calibration"):
            case.bounds(model)


def warm_start(case, folder):
    half = case.fit(case.unfitted(ROUNDS // 2).set_params(warm_start=True))
    matrix, n_kept = half.read(case.X[UNSEEN])[0], len(half.learners_)
    before = half.ensemble_.predict(matrix) - half.start_shift_
    loaded = case.reloaded(half, folder).set_params(interactions=None)
    for model in half, loaded:
        case.fit(model.set_params(n_estimators=case.model.n_estimators))
        then = list(model.ensemble_.stages(matrix))[n_kept] - model.start_shift_
        assert_allclose(then, before, atol=1e-9)
    # A table keeps nothing of a network's weights. Under Laplace's kink all gradients have one
    # size, so rounding decides between splits that gain the same.
    is_tabled = case.has("network") and case.has("additive", "one pair")
    if not (is_tabled or case.has("outside link", "stopping")):
        assert_allclose(half.predict_raw(case.X), case.model.predict_raw(case.X), atol=1e-6)


def cluster(case, folder):
    """Two threads stand in for workers."""
    board, barrier = [None, None], threading.Barrier(2, timeout=120)
    case.unfitted().check_cluster()

    def work(rank, model):
        rows = [slice(100), slice(100, N)][rank]
        weight = None if case.weight is None else case.weight[rows]
        try:
            with Lockstep(rank, board, barrier) as team:
                return model.fit_with(team, case.X[rows], case.y[rows], None, weight)
        except BaseException:
            barrier.abort()
            raise

    with ThreadPoolExecutor(2) as pool:
        first, second = pool.map(work, range(2), [case.unfitted(), case.unfitted()])
    assert_array_equal(case.answer(first), case.answer(second))
    found, alone = (m.evaluate(case.X[UNSEEN], case.y[UNSEEN]) for m in (first, case.model))
    is_same = case.equals_one_fit() and case.has("all rows")
    assert found == pytest.approx(alone, rel=0.02 if is_same else 0.25, abs=0.01)
    if hasattr(first, "cv") and not case.has("aft"):
        check_coverage(case, first, 0.7)


def compare(case, folder):
    """Its figure is that of the same fit by hand."""
    rows, model = slice(N + 100), clone(case.unfitted())
    weight = crossing.WEIGHT[rows] + 0.5 if case.has("weights") else np.ones(N + 100)
    X, y, split = case.X[rows], case.y[rows], (np.arange(N), np.arange(N, N + 100))
    given = weight if case.has("weights") else None
    result = pb.compare(model, X, y, against=[], cv=[split], sample_weight=given, n_jobs=1)
    model.fit(X[:N], y[:N], sample_weight=None if given is None else given[:N])
    if case.has("class_weight"):
        weight = model.row_weights(y)
    expected = model.evaluate(X[N:], y[N:], sample_weight=weight[N:])
    assert result.to_dict()["plugboost"]["loss"] == pytest.approx(expected)


def command_line(case, folder):
    case.model.save(folder / "model")
    case.X[UNSEEN].to_csv(folder / "new.csv", index=False)
    with redirect_stdout(io.StringIO()) as written:
        main(["predict", str(folder / "model"), str(folder / "new.csv"), "--traceback"])
    found = pd.read_csv(io.StringIO(written.getvalue())).to_numpy()
    expected = case.answer(case.model).reshape(len(found), -1)
    width = expected.shape[1]
    found = found[:, -width:] if case.classifies else found[:, :width]
    assert_allclose(found.astype(float), expected, atol=1e-6)


def use(case, folder):
    for name in AXES["use"].keys() & {*case.names}:
        globals()[name](case, folder)


@pytest.mark.parametrize("names", [*covering(clash), *TRIPLES], ids=", ".join)
def test_features_work_together(names, tmp_path):
    case = Case(names)
    check_copies(case, tmp_path)
    check_constraints(case)
    use(case, tmp_path)


@pytest.mark.parametrize("pair", ERRORS, ids=" with ".join)
def test_a_pair_that_cannot_work_is_refused_by_name(pair, tmp_path):
    case = Case(pair)
    with pytest.raises((ValueError, TypeError), match=ERRORS[pair]):
        use(case, tmp_path)
        case.fit(case.unfitted())
