"""Threads, forks, interrupts and read-only installs."""

import _thread
import multiprocessing
import os
import pickle
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.callback import FitCallback
from sklearn.datasets import make_friedman1
from sklearn.tree import ExtraTreeRegressor

import plugboost as pb

X, y = make_friedman1(600, n_features=6, noise=1, random_state=0)
NAMES = ["tree", "linear", "spline", "kernel", "lightgbm", "xgboost"]
LEARNERS = [*NAMES, ExtraTreeRegressor(max_depth=4)]
every_learner = pytest.mark.parametrize(
    "learner", [*LEARNERS, LEARNERS], ids=[*NAMES, "sklearn", "mix"]
)


def model(learner, **given):
    settings = {"n_estimators": 7, "row_sampling": 0.8, "col_sampling": 0.7, "random_state": 0}
    return pb.BoostingRegressor(base_estimator=learner, **settings | given)


@pytest.fixture(scope="module")
def long_frame():
    """Long enough for reading, sums and predictions to be shared among threads."""
    rows, target = make_friedman1(70_000, n_features=5, noise=1, random_state=1)
    frame = pd.DataFrame(rows).mask(rows > 0.98)
    return frame.assign(town=(rows[:, 3] * 9).astype(int).astype(str)), target


@pytest.mark.parametrize("learner", LEARNERS, ids=[*NAMES, "sklearn"])
def test_one_thread_or_three_give_identical_predictions(learner, long_frame):
    frame, target = long_frame
    one, three = (
        model(learner, n_estimators=2, n_jobs=n_jobs).fit(frame, target).predict(frame[:17_000])
        for n_jobs in (1, 3)
    )
    assert_array_equal(one, three)


@every_learner
def test_the_seed_decides_and_global_state_is_untouched(learner):
    before, threads = pickle.dumps(np.random.get_state()), threading.active_count()  # noqa: NPY002
    first, again, other = (model(learner, random_state=s).fit(X, y).predict(X) for s in (0, 0, 1))
    assert_array_equal(first, again)
    assert not np.array_equal(first, other)
    assert pickle.dumps(np.random.get_state()) == before  # noqa: NPY002
    assert threading.active_count() == threads


def test_four_threads_fit_and_predict_with_the_same_components():
    learners = [pb.registry.resolve("learner", learner) for learner in LEARNERS]
    shared = {
        "loss": pb.registry.resolve("loss", "huber"),
        "selection": pb.registry.resolve("selector", "cycle"),
    }
    before = pickle.dumps((learners, shared))

    def fit(scale):
        return model(learners, **shared, n_jobs=2).fit(X, y * scale)

    expected = [fit(scale).predict(X) for scale in (1, 100)]
    with ThreadPoolExecutor(4) as pool:
        fitted = list(pool.map(fit, [1, 100, 1, 100]))
        predicted = list(pool.map(lambda i: fitted[i // 4].predict(X), range(16)))
    assert_array_equal(predicted, np.repeat(expected * 2, 4, axis=0))
    assert pickle.dumps((learners, shared)) == before


@pytest.mark.skipif(sys.platform != "linux", reason="Only Linux forks safely.")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_fit_then_fork_then_fit(long_frame):
    frame, target = long_frame
    mix = ["tree", "linear", "lightgbm", "xgboost"]
    fitted = model(mix, n_estimators=4, selection="cycle", n_jobs=2).fit(frame, target)
    smooth = model(["spline", "kernel"], selection="cycle", n_jobs=2).fit(X, y)
    expected = fitted.predict(frame), smooth.predict(X)

    def child():
        assert_array_equal(fitted.predict(frame), expected[0])
        assert_array_equal(clone(fitted).fit(frame, target).predict(frame), expected[0])
        assert_array_equal(clone(smooth).fit(X, y).predict(X), expected[1])

    process = multiprocessing.get_context("fork").Process(target=child)
    process.start()
    process.join(300)
    process.kill()
    assert process.exitcode == 0


class Interrupt(FitCallback):
    """A callback that presses Ctrl-C, as a signal, after a round."""

    def __init__(self, round):
        self.round = round

    def setup(self, estimator, context): ...
    def teardown(self, estimator, context): ...
    def on_fit_task_begin(self, estimator, context): ...

    def on_fit_task_end(self, estimator, context):
        if context.task_name == "round" and context.task_id + 1 == self.round:
            _thread.interrupt_main()


@every_learner
def test_ctrl_c_propagates_and_the_rounds_so_far_predict(learner):
    interrupted = model(learner, n_estimators=10**9).set_callbacks(Interrupt(7))
    with pytest.raises(KeyboardInterrupt):
        interrupted.fit(X, y)
    assert_array_equal(interrupted.predict(X), model(learner, refit=False).fit(X, y).predict(X))


def test_ctrl_c_in_the_middle_of_a_round_and_a_warm_start_after_it():
    class Impatient(pb.losses.L2):
        calls = 0

        def derivatives(self, y, raw):
            Impatient.calls += 1
            if Impatient.calls == 60:
                raise KeyboardInterrupt
            return super().derivatives(y, raw)

    interrupted = model("tree", loss=Impatient(), n_estimators=70, warm_start=True)
    with pytest.raises(KeyboardInterrupt):
        interrupted.fit(X, y)
    assert 0 < len(interrupted.learners_) < 60
    assert_allclose(interrupted.fit(X, y).predict(X), clone(interrupted).fit(X, y).predict(X))


def test_ctrl_c_leaves_a_cv_estimator_that_predicts():
    interrupted = pb.BoostingRegressorCV(base_estimator=["tree", "linear"], cv=2, random_state=0)
    with pytest.raises(KeyboardInterrupt):
        interrupted.set_callbacks(Interrupt(10)).fit(X, y)
    assert interrupted.n_rounds_ <= 10 and interrupted.score(X, y) > 0.4


def test_an_error_in_a_late_round_leaves_the_earlier_model():
    def breaks(y, raw):
        return np.where(np.ptp(raw) > 9 and len(raw) == len(X), np.nan, raw - y), np.ones(len(y))

    fitted = model("tree").fit(X[:, :3], y)
    before = fitted.predict(X[:, :3])
    with pytest.raises(ValueError, match="NaN"):
        fitted.set_params(loss=breaks, n_estimators=50).fit(X, y)
    assert_array_equal(fitted.predict(X[:, :3]), before)


# Permissions do not bind root, so the child makes every write fail as a read-only disk does.
READ_ONLY = """
import errno, os, sys

def refuse(event, args):
    writes = event == "open" and args[2] & (os.O_WRONLY | os.O_RDWR) and args[0] != os.devnull
    if writes or event == "os.mkdir":
        raise OSError(errno.EROFS, "Read-only file system")

sys.addaudithook(refuse)
import numpy as np
import plugboost as pb

X = np.arange(200.0).reshape(-1, 2)
print(pb.BoostingRegressor(base_estimator=["tree", "linear"]).fit(X, X[:, 0]).score(X, X[:, 0]))
"""


def test_a_read_only_install_with_no_home_folder(tmp_path):
    env = {k: v for k, v in os.environ.items() if not k.startswith(("XDG_", "NUMBA_CACHE"))}
    env |= {"HOME": str(tmp_path / "nobody"), "NUMBA_OPT": "0"}
    done = subprocess.run(
        [sys.executable, "-c", READ_ONLY], env=env, cwd=tmp_path, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    assert float(done.stdout) > 0.99 and not list(tmp_path.iterdir())


def test_other_threads_treat_floating_point_errors_as_the_caller_does():
    with pb.Team(2) as team, np.errstate(divide="raise"), pytest.raises(FloatingPointError):
        team.submit(np.log, np.zeros(1)).result()
