"""Files that earlier releases wrote still open, and predict what they did."""

import json
import re

import numpy as np
import pytest
from write_saved_models import FOLDER, MODELS, TRUSTED, read_rows

import plugboost as pb


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")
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


def test_every_bundled_kind_of_step_has_a_saved_model():
    content = b"".join(path.read_bytes() for path in FOLDER.glob("*.plugboost"))
    saved = {kind.decode() for kind in re.findall(rb'"kind":"([\w:]+)"', content)}
    bundled = {e.full_name for e in pb.registry.entries("step") if e.package == "plugboost"}
    assert saved >= bundled | {"estimators", "estimator_leaves", "guess", "object"}
    assert saved >= {"lines", "curves", "landmarks"}
