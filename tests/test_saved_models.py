"""Files and pickles that earlier releases wrote still open, and predict what they did."""

import gzip
import json
import pickle
import re
import warnings

import numpy as np
import pytest
from write_saved_models import FOLDER, MODELS, TRUSTED, read_rows
from write_saved_pickles import training_rows

import plugboost as pb

PICKLES = pickle.loads(gzip.decompress((FOLDER / "1-pickles.pickle.gz").read_bytes()))
PICKLED_SCORES = json.loads((FOLDER / "1-pickles.json").read_text())

HOLDS_ROWS = "training rows.*Refit"

pytestmark = pytest.mark.filterwarnings(
    "ignore::sklearn.exceptions.InconsistentVersionWarning", f"ignore:.*{HOLDS_ROWS}"
)


@pytest.mark.parametrize("name", MODELS)
def test_predictions_are_the_stored_ones(name):
    model = pb.load(FOLDER / f"{name}.plugboost", trusted=TRUSTED)
    expected, rows = json.loads((FOLDER / f"{name}.json").read_text()), read_rows()
    # Matrix products and exponentials round differently from one processor to another.
    np.testing.assert_allclose(model.predict_raw(rows), expected["raw"], 1e-10, 1e-12)
    if hasattr(model, "classes_"):
        assert model.predict(rows).tolist() == expected["predict"]
    else:
        np.testing.assert_allclose(model.predict(rows), expected["predict"], 1e-10, 1e-12)
    if "interval" in expected:
        np.testing.assert_allclose(model.predict_interval(rows, 0.8), expected["interval"], 1e-9)


@pytest.mark.parametrize("name", MODELS)
def test_only_a_kernel_of_the_first_release_is_warned_of(name):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        pb.load(FOLDER / f"{name}.plugboost", trusted=TRUSTED)
    found = [each.filename for each in caught if re.search(HOLDS_ROWS, str(each.message))]
    assert found == ([__file__] if name.startswith("1-") and "landmarks" in name else [])


@pytest.mark.parametrize("pickled", [False, True])
def test_the_warning_outlasts_saving_and_a_warm_start_but_not_a_refit(pickled, tmp_path):
    path, (X, y) = FOLDER / "1-gaussian-landmarks.plugboost", training_rows({})
    model = pickle.loads(PICKLES["learner-gaussian"]) if pickled else pb.load(path)
    for n_rounds in (3, 5):
        model.set_params(warm_start=True, n_estimators=n_rounds)
        (model.fit(X, y) if n_rounds > 3 else model).save(tmp_path / "model")
        with pytest.warns(UserWarning, match=HOLDS_ROWS):
            model = pb.load(tmp_path / "model")
    model.set_params(warm_start=False).fit(X, y).save(tmp_path / "model")
    with warnings.catch_warnings(action="error"):
        pb.load(tmp_path / "model")


def test_every_bundled_kind_of_step_has_a_saved_model():
    content = b"".join(path.read_bytes() for path in FOLDER.glob("*.plugboost"))
    saved = {kind.decode() for kind in re.findall(rb'"kind":"([\w:]+)"', content)}
    bundled = {e.full_name for e in pb.registry.entries("step") if e.package == "plugboost"}
    assert saved >= bundled | {"estimators", "estimator_leaves", "guess", "object", "placed"}
    assert saved >= {"lines", "curves", "landmarks"}


@pytest.mark.parametrize("name", PICKLED_SCORES)
def test_a_pickled_model_predicts_the_stored_scores_and_can_be_saved(name, tmp_path):
    model, rows = pickle.loads(PICKLES[name]), read_rows()
    np.testing.assert_allclose(model.predict_raw(rows), PICKLED_SCORES[name], 1e-10, 1e-12)
    assert type(model).__name__ in repr(model)
    model.save(tmp_path / "model")
    loaded = pb.load(tmp_path / "model", trusted=TRUSTED)
    np.testing.assert_allclose(loaded.predict_raw(rows), PICKLED_SCORES[name], 1e-10, 1e-12)


@pytest.mark.parametrize("name", [name for name in PICKLED_SCORES if name != "loaded"])
def test_a_pickled_model_trains_on(name):
    model = pickle.loads(PICKLES[name])
    X, y = training_rows(model.get_params(deep=False) | {"cls": type(model)})
    model.set_params(n_estimators=6, **{"warm_start": True} if hasattr(model, "warm_start") else {})
    assert model.fit(X, y).history_["round"][-1] == 6


def test_pickles_find_every_public_class_and_registered_component():
    found = pickle.loads(PICKLES["components"])
    assert {pb.Step, pb.Line, pb.Team, pb.Model, pb.EstimatorLearner} <= set(
        filter(callable, found)
    )


@pytest.mark.parametrize(
    "name",
    [
        "line_searchers.blurred\nBlurred",
        "line_searchers.joint\nJoint",
        "table.dialect\nDialect",
        "table.dialect\nImportedSchema",
        "training.initial\nGuess",
        "training.levels\nAbridgedColumn",
        "training.prepare\nState",
    ],
)
def test_a_pickle_finds_a_class_that_has_moved(name):
    assert pickle.loads(f"cplugboost.{name}\n.".encode()).__name__ == name.split()[1]
