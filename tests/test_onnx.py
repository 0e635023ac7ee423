import numpy as np
import onnx
import onnxruntime
import pandas as pd
import pytest
from shipping import MIX, PLAIN_LEARNERS, BareWave, Waves, fit, table
from sklearn.exceptions import NotFittedError
from sklearn.neighbors import KNeighborsRegressor

import plugboost as pb

pytestmark = pytest.mark.filterwarnings("ignore:Column .* unseen")
TYPES = {"double": np.float64, "float": np.float32, "int64": np.int64, "uint64": np.uint64}


def run(model, X, **options):
    """The graph's outputs by name, fed as the manual says."""
    proto = model.to_onnx(**options)
    onnx.checker.check_model(proto, full_check=True)
    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(proto.SerializeToString(), settings)
    feed = {}
    for each in session.get_inputs():
        kind = each.type.removeprefix("tensor(").removesuffix(")")
        if isinstance(X, np.ndarray):
            feed[each.name] = X.astype(TYPES[kind])
        elif kind == "string":
            feed[each.name] = X[[each.name]].astype(object).fillna("").to_numpy(str)
        else:
            feed[each.name] = X[[each.name]].to_numpy(TYPES[kind])
    names = [each.name for each in session.get_outputs()]
    return dict(zip(names, session.run(None, feed), strict=True))


def assert_matches(model, X, fed=None, **options):
    found = run(model, X if fed is None else fed, **options)
    np.testing.assert_allclose(found["raw"], model.predict_raw(X), 1e-9, 1e-9, strict=True)
    if hasattr(model, "classes_"):
        assert found["label"].tolist() == model.predict(X).tolist()
        np.testing.assert_allclose(found["probabilities"], model.predict_proba(X), 1e-9, 1e-12)
    else:
        np.testing.assert_allclose(found["prediction"], model.predict(X), 1e-9, 1e-9, strict=True)


def new_rows():
    X = table(200, seed=1)[0]
    X.loc[:9, "town"], X.loc[10:14, "a"], X.loc[15:19, "a"] = "Fife", np.nan, 1e3
    X.loc[20, "a"], X.loc[21, "a"] = np.inf, -np.inf
    return X


@pytest.mark.parametrize("n_classes", [None, 3])
@pytest.mark.parametrize("name", PLAIN_LEARNERS)
def test_every_learner_with_gaps_infinities_and_unseen_categories(name, n_classes):
    X, y = table()
    if n_classes:
        model = fit(PLAIN_LEARNERS[name], X, np.digitize(y, [-1, 1]), pb.BoostingClassifier)
    else:
        model = fit(PLAIN_LEARNERS[name], X, y, col_sampling=0.8)
    assert_matches(model, new_rows())


@pytest.mark.parametrize("name", ["tree", "lightgbm", "xgboost", "sklearn_tree"])
def test_rows_on_and_beside_each_threshold(name):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(300, 2))
    model = fit(PLAIN_LEARNERS[name], X, X[:, 0] * X[:, 1] + X[:, 0])
    edges = np.concatenate([term.step.splits["threshold"] for term in model.ensemble_.terms])
    edges = np.concatenate([edges, np.nextafter(edges, np.inf), np.nextafter(edges, -np.inf)])
    rows = np.column_stack([edges, rng.permutation(edges)])
    assert_matches(model, np.vstack([rows, rows[:, ::-1]]))
    assert_matches(model, rows.astype(np.float32), dtype=np.float32)


LOSSES = {
    "identity": "l1",
    "log": "poisson",
    "sigmoid": pb.losses.from_function(lambda y, raw: (raw - y / 9) ** 2, link="sigmoid"),
    "softmax": pb.losses.from_function(
        lambda y, raw: (raw - np.outer(y, [1, -1])) ** 2, link="softmax", n_outputs=2
    ),
    "sort": "quantile(alpha=[0.45, 0.5, 0.55])",
    "signed_square": pb.losses.from_function(
        lambda y, raw: (raw - np.sqrt(y)) ** 2, link="signed_square"
    ),
    "rounded": lambda y, raw: abs(y - raw) + 3 * (raw < y),
    "normal": "normal",
    "lognormal": "lognormal",
    "student_t": "student_t",
    "negative_binomial": "negative_binomial",
}


BUNDLED = [entry.cls() for entry in pb.registry.entries("link") if entry.package == "plugboost"]


@pytest.mark.parametrize("link", [k.name for k in BUNDLED if not (k.ordered or k.predicts_time)])
def test_every_link_with_an_offset(link):
    X, y = table()
    offset = None if link == "softmax" else "noise"
    model = fit(MIX, X, np.ceil(np.abs(y)), loss=LOSSES[link], offset=offset)
    assert model.link_.name == link
    assert_matches(model, table(100, seed=1)[0])


@pytest.mark.parametrize("labels", [["no", "yes"], [False, True], [-3, 7], [1.0, 2.0], list("xyz")])
def test_labels_keep_their_type(labels):
    X, y = table()
    y = np.array(labels)[np.digitize(y, [0, 2][: len(labels) - 1])]
    assert_matches(fit("tree", X, y, pb.BoostingClassifier), X)


@pytest.mark.parametrize("cls", [pb.BoostingRegressorCV, pb.BoostingClassifierCV])
def test_cv_models(cls):
    X, y = table()
    assert_matches(fit(MIX, X, (y > 0) * 1, cls, cv=3), new_rows())


def test_an_array_is_one_input_with_all_training_columns():
    X = np.random.default_rng(0).normal(size=(200, 4))
    model = fit("tree", X, X[:, 0] + X[:, 3], offset=1, extra={"price": 2})
    assert [each.name for each in model.to_onnx().graph.input] == ["X"]
    assert_matches(model, X)


def test_deep_trees_on_many_levels_stay_small():
    rng = np.random.default_rng(0)
    codes = rng.integers(0, 300, (6000, 2))
    X = pd.DataFrame(codes.astype(str), columns=["u", "v"])
    y = rng.normal(size=300)[codes].prod(axis=1)
    model = fit("tree(max_leaves=127, min_samples_leaf=3)", X, y, n_estimators=8)
    assert_matches(model, X)


def test_times_huge_integers_empty_columns_and_awkward_names():
    rng = np.random.default_rng(0)
    steps = rng.integers(0, 50, (3, 200))
    X = pd.DataFrame(
        {
            "when": pd.Timestamp("2024-03-01") + pd.to_timedelta(steps[0], "s"),
            "constant_1": 2**62 + steps[1],
            "unsigned": 2**63 + 5 + steps[2].astype(np.uint64),
            "nothing": np.nan,
            "Add_2": pd.Categorical(steps[0] % 4),
        }
    )
    model = fit(["tree", "linear"], X, np.sin(steps).sum(axis=0) + steps[0] % 4)
    seconds = (X["when"] - pd.Timestamp(0)).dt.total_seconds()
    assert_matches(model, X, X.assign(when=seconds))


def test_a_column_may_have_an_outputs_name():
    X, y = table()
    X = X.rename(columns={"a": "prediction"})
    model = fit("tree", X, y)
    np.testing.assert_allclose(run(model, X)["prediction_"], model.predict(X), atol=1e-9)


@pytest.mark.parametrize("rounds", [0, 3])
def test_a_model_without_splits(rounds):
    X, y = table()
    assert_matches(fit("tree(min_samples_leaf=1000)", X, y, n_estimators=rounds), X)


def test_a_third_partys_step_exports_itself():
    X, y = table()
    assert_matches(fit(["tree", Waves()], X, y), X)


@pytest.mark.parametrize(
    ("learner", "name"), [(KNeighborsRegressor(), "KNeighborsRegressor"), (Waves(BareWave), "Wave")]
)
def test_other_steps_are_refused_by_name(learner, name):
    with pytest.raises(ValueError, match=f"{name}.* cannot be exported"):
        fit(["tree", learner], *table()).to_onnx()


def test_an_unfitted_model_is_refused():
    with pytest.raises(NotFittedError):
        pb.BoostingRegressor().to_onnx()
