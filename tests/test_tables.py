"""Real tables: every container and kind of column, through every kind of learner."""

import datetime as dt
import decimal
import pickle
import tracemalloc
import uuid
import warnings

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.linear_model import Ridge
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeRegressor

import plugboost as pb

pytestmark = pytest.mark.filterwarnings("error", "ignore:The fit (kept no round|is no better)")

LEARNERS = {
    **{name: name for name in ["tree", "stump", "linear", "spline", "kernel"]},
    **{name: name for name in ["lightgbm", "xgboost"]},
    "Ridge": Ridge(),
    "sklearn tree": DecisionTreeRegressor(max_depth=4, min_samples_leaf=10),
    "mix": ["tree", "linear", Ridge()],
}
every_learner = pytest.mark.parametrize("learner", LEARNERS.values(), ids=list(LEARNERS))
N = 300


@pytest.fixture
def may_keep_no_round():
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The fit (kept no round|is no better)")
        yield


def make_frame(seed, n_rows=N):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "size": rng.normal(size=n_rows),
            "town": rng.choice(["Oslo", "Lima", "Pune", "Åre"], n_rows),
            "new": rng.random(n_rows) < 0.5,
            "sold": np.datetime64("2020", "us") + rng.integers(1000, size=n_rows).astype("m8[D]"),
            "wait": rng.integers(100, size=n_rows).astype("m8[h]").astype("m8[us]"),
            "rooms": pd.array(rng.integers(6, size=n_rows), "Int64"),
        }
    )
    y = frame["size"] + 2 * frame.town.isin(["Oslo", "Pune"]) + frame.new + frame.rooms / 2
    y += frame.wait.dt.days / 2 + (frame.sold - pd.Timestamp("2020")).dt.days / 300
    for name in "size", "town", "sold", "wait", "rooms":
        frame[name] = frame[name].mask(rng.random(n_rows) < 0.03)
    return frame, y.to_numpy(float)


FRAME, Y = make_frame(0)
NEW, Y_NEW = make_frame(1)
NUMBERS = np.random.default_rng(0).integers(4, size=(N, 4)).astype(float)


def fit(X, y=Y, learner="tree", weight=None, **given):
    given = {"n_estimators": 8, "learning_rate": 0.5, "random_state": 0} | given
    return pb.BoostingRegressor(base_estimator=learner, **given).fit(X, y, sample_weight=weight)


def matrix(X, fitted_on=None):
    """What learners are given for X, checked against what each row gives alone."""
    fitted_on = X if fitted_on is None else fitted_on
    model = fit(fitted_on, np.arange(len(fitted_on)), n_estimators=0)
    whole = model.read(X)[0]
    assert_array_equal([model.read(X[i : i + 1])[0][0] for i in range(3)], whole[:3])
    return whole


def as_objects(frame):
    return frame.astype(object).where(frame.notna(), None)


def arrow(frame):
    return pa.Table.from_pandas(frame, preserve_index=False)


def in_chunks(frame):
    parts = [arrow(part.astype({"town": "category"})) for part in (frame[:2], frame[2:])]
    return pa.concat_tables(parts)


TOWNS = ["Pune", "unused", "Åre", "Oslo", "Lima"]
CONTAINERS = {
    "objects": lambda f: f.astype(object),
    "nullable": lambda f: f.convert_dtypes(),
    "python strings": lambda f: f.astype({"town": "string[python]"}),
    "Arrow-backed": lambda f: arrow(f).to_pandas(types_mapper=pd.ArrowDtype),
    "Arrow-backed dictionary": lambda f: in_chunks(f).to_pandas(types_mapper=pd.ArrowDtype),
    "categorical": lambda f: f.astype({"town": pd.CategoricalDtype(TOWNS, ordered=True)}),
    "other units": lambda f: f.astype({"sold": "M8[ns]", "wait": "m8[s]", "rooms": "float32"}),
    "periods": lambda f: f.assign(sold=f.sold.dt.to_period("D")),
    "dates": lambda f: f.assign(sold=f.sold.dt.date),
    "odd index": lambda f: f.set_axis(np.arange(len(f))[::-1] // 2),
    "polars": pl.from_pandas,
    "polars enum and date": lambda f: pl.from_pandas(f).cast(
        {"town": pl.Enum(TOWNS), "sold": pl.Date, "rooms": pl.UInt8}
    ),
    "polars categorical": lambda f: pl.from_pandas(f).cast({"town": pl.Categorical}),
    "Arrow": arrow,
    "Arrow from polars": lambda f: pl.from_pandas(f).cast({"sold": pl.Date}).to_arrow(),
    "Arrow dictionary chunks": in_chunks,
    "Arrow views": lambda f: arrow(f).set_column(1, "town", pa.array(f.town).cast("string_view")),
    "Arrow dictionary of views": lambda f: (
        pl.from_pandas(f)
        .cast({"town": pl.Categorical})
        .to_arrow(compat_level=pl.CompatLevel.newest())
    ),
    "Arrow batch": lambda f: arrow(f).to_batches()[0],
    "object array": lambda f: f.to_numpy(object),
    "lists": lambda f: as_objects(f).to_numpy().tolist(),
}


@pytest.mark.parametrize("convert", CONTAINERS.values(), ids=list(CONTAINERS))
def test_the_same_table_in_any_container(convert):
    expected = np.column_stack(
        [
            NEW["size"],
            NEW.town.map({"Lima": 0, "Oslo": 1, "Pune": 2, "Åre": 3}),
            NEW.new,
            (NEW.sold - FRAME.sold.min()).dt.total_seconds() / 86400,
            NEW.wait.dt.total_seconds() / 86400,
            NEW.rooms.astype(float),
        ]
    )
    assert_array_equal(matrix(convert(NEW), fitted_on=FRAME), expected)
    assert_array_equal(matrix(NEW, fitted_on=convert(FRAME)), expected)
    weight = np.arange(N) % 3
    assert_array_equal(
        fit(convert(FRAME), weight=weight).predict(NEW), fit(FRAME, weight=weight).predict(NEW)
    )


def read_only(X):
    X = X.copy()
    X.flags.writeable = False
    return X


def with_duplicates(X):
    half = sparse.csr_array(X / 2)
    return sparse.csr_array((half.data.repeat(2), half.indices.repeat(2), 2 * half.indptr), X.shape)


MATRICES = [
    *[
        lambda X, dtype=dtype: X.astype(dtype)
        for dtype in ("f2", "f4", ">f8", "g", "u1", "i8", "O")
    ],
    np.asfortranarray,
    lambda X: np.repeat(X[::-1], 2, axis=1)[::-1, ::2],
    read_only,
    np.ma.masked_array,
    sparse.csr_matrix,
    lambda X: sparse.csc_array(X.astype(np.float32)),
    lambda X: sparse.coo_array(X.astype(np.int64)),
    with_duplicates,
    pd.DataFrame,
    lambda X: pd.DataFrame(X, dtype="Float64"),
    lambda X: pd.DataFrame(X).astype(pd.SparseDtype(float, 0)),
    lambda X: pl.DataFrame(X.astype(np.float32)),
]


@every_learner
def test_the_same_numbers_in_any_matrix(learner):
    y = NUMBERS[:, 0] * NUMBERS[:, 1] + Y
    expected = fit(NUMBERS, y, learner, n_estimators=2).predict(NUMBERS)
    for number, convert in enumerate(MATRICES):
        X = convert(NUMBERS)
        before = pickle.dumps(X)
        predicted = fit(X, y, learner, n_estimators=2).predict(X)
        assert_allclose(predicted, expected, rtol=1e-4, err_msg=f"container {number}")
        assert pickle.dumps(X) == before


@pytest.mark.parametrize("learner", ["tree", "linear", Ridge(solver="lsqr", tol=1e-12)], ids=str)
def test_missing_values_and_infinities_in_sparse_and_masked_input(learner):
    X = np.where(NUMBERS == 3, [np.nan, np.inf, -np.inf, 3], NUMBERS)
    model = fit(X, learner=learner)
    for other in sparse.csr_array(X), np.ma.masked_array(np.where(X == X, X, 7), X != X):
        assert_allclose(fit(other, learner=learner).predict(other), model.predict(X), rtol=1e-6)


@every_learner
def test_text_booleans_dates_and_missing_values_just_work(learner):
    frame = FRAME.copy()
    model = fit(frame, learner=learner, n_estimators=30)
    assert model.score(NEW, Y_NEW) > 0.7
    pd.testing.assert_frame_equal(frame, FRAME)
    expected = model.predict(NEW)
    shuffled = NEW[NEW.columns[::-1]].assign(more=1).astype({"town": pd.CategoricalDtype(TOWNS)})
    assert_array_equal(model.predict(shuffled), expected)
    assert_allclose(model.predict(shuffled[:1]), expected[:1], rtol=1e-5)
    assert model.predict(NEW[:0]).shape == (0,)

    strange = NEW.assign(town=NEW.town.replace({"Oslo": "Bern", "Lima": "Graz"}))
    with pytest.warns(UserWarning, match="'town'") as caught:
        predicted = model.predict(strange)
    assert len(caught) == 1
    assert_array_equal(
        predicted, model.predict(NEW.assign(town=NEW.town.mask(strange.town != NEW.town)))
    )


def test_the_default_mix_on_folds_takes_a_real_table():
    model = pb.BoostingRegressorCV(cv=2, n_estimators=15, learning_rate=0.5, random_state=0)
    with pytest.warns(UserWarning, match="ignored: 'id'"):
        model.fit(FRAME.assign(id=[f"row {i}" for i in range(N)]), Y)
    expected = model.predict(NEW.assign(id=""))
    assert np.corrcoef(expected, Y_NEW)[0, 1] > 0.9
    model.fit(pl.from_pandas(FRAME.assign(id=None)), pl.Series(Y))
    assert_array_equal(model.predict(arrow(NEW.assign(id=0))), expected)


@pytest.mark.parametrize("n_rows", [1, 20_000])
def test_one_warning_for_each_column_with_unseen_categories(n_rows):
    model = fit(FRAME.assign(other=FRAME.town, known=FRAME.town), learner=LEARNERS["mix"])
    strange = make_frame(2, n_rows)[0].assign(town="Bern", other="Graz", known="Oslo")
    with pytest.warns(UserWarning) as caught:
        model.predict(strange)
    assert sorted(str(each.message).split("'")[1] for each in caught) == ["other", "town"]


def test_columns_are_matched_by_name():
    frame = pd.DataFrame(NUMBERS, columns=[3, 2, 1, 0])
    model = fit(frame, Y + 9 * frame[3], monotone={3: 1})
    assert_array_equal(model.predict(frame[[0, 1, 2, 3]]), model.predict(NUMBERS))
    assert model.score(frame, Y + 9 * frame[3]) > 0.9
    with pytest.raises(ValueError, match=r"\['2'\]"):
        model.predict(frame.rename(columns={2: "two"}))
    with pytest.raises(ValueError, match=r"same name.*'1'"):
        model.predict(frame[[0, 1, 1, 2, 3]])


@pytest.mark.parametrize("n_rows", [1, N])
@pytest.mark.parametrize(
    "change",
    [
        {"size": "large"},
        {"sold": 2020},
        {"rooms": pd.Timestamp("2020")},
        {"town": [[1]] * N},
        {"sold": NEW.sold.dt.tz_localize("UTC")},
    ],
    ids=lambda change: next(iter(change)),
)
def test_a_column_that_changed_its_kind_is_named(change, n_rows):
    with pytest.raises(TypeError, match=next(iter(change))):
        fit(FRAME).predict(NEW.assign(**change)[:n_rows])


def test_a_zoned_time_is_an_instant():
    utc = FRAME[["sold"]].assign(sold=FRAME.sold.dt.tz_localize("UTC"))
    tokyo = utc.assign(sold=utc.sold.dt.tz_convert("Asia/Tokyo"))
    for other in tokyo, tokyo.astype(object), pl.from_pandas(tokyo), arrow(tokyo):
        assert_array_equal(matrix(other, fitted_on=utc), matrix(FRAME[["sold"]]))


@pytest.mark.parametrize("levels", [[1, 2, 10], [1.0, 2.0, 2.5], [True, False]], ids=str)
def test_a_category_of_numbers_is_matched_as_numbers_or_as_text(levels):
    plain = pd.DataFrame({"c": levels * 10})
    declared = plain.astype("category")
    expected = matrix(declared)
    for other in plain, plain.astype(str), plain.astype(float), pl.from_pandas(plain):
        assert_array_equal(matrix(other, fitted_on=declared), expected)
    assert_array_equal(matrix(arrow(declared)), expected)
    assert_array_equal(matrix(declared, fitted_on=plain)[:, 0], plain.c)


STEPS = np.arange(3)
CLOSE_VALUES = {
    "large integers": 2**62 + STEPS,
    "unsigned": np.uint64(2**64 - 3) + STEPS.astype(np.uint64),
    "a sentinel": np.array([-(2**63), 1, 2]),
    "nullable": pd.array([2**62, 2**62 + 1, None], "Int64"),
    "masked": np.ma.masked_array(2**62 + STEPS, [0, 0, 1]),
    "masked text": np.ma.masked_array(["nan", "--", "a"], [0, 0, 1]),
    "Python integers": [2**62, 2**62 + 1, np.nan],
    "beyond float32": 2**24 + STEPS,
    "doubles": 1 + STEPS * 1e-15,
    "nanoseconds": np.datetime64("2024", "ns") + STEPS,
    "Timestamps": [pd.Timestamp(10**18 + step) for step in range(3)],
    "far dates": [dt.date(1, 1, 1), dt.date(1, 1, 2), dt.date(9999, 1, 1)],
    "times of day": [dt.time(9), dt.time(9, 0, 1), None],
    "picoseconds": STEPS.astype("m8[ps]"),
    "decimals": [decimal.Decimal("0.1"), decimal.Decimal("0.11"), None],
    "numbers as text": np.array(["1", "01", "1.0"]),
    "text like a missing value": ["nan", "", None],
    "case and spaces": ["a", "A", "a "],
    "NUL": ["a\0b", "a\0c", "a"],
    "bytes": np.array([b"\xff", b"\xfe", b"a"]),
    "UUIDs": [uuid.UUID(int=step) for step in range(3)],
}


@pytest.mark.parametrize("values", CLOSE_VALUES.values(), ids=list(CLOSE_VALUES))
def test_close_values_are_not_merged(values):
    rows = np.arange(90) % 3
    if isinstance(values, np.ndarray):
        tables = [values[rows, None]]
    else:
        tables = [[[values[row]] for row in rows]]
    if not isinstance(values, np.ma.MaskedArray):
        column = pd.Series(values, dtype=object if isinstance(values, list) else None)
        if getattr(values, "dtype", None) != "m8[ps]":  # pandas has none
            tables.append(pd.DataFrame({"v": column[rows], "narrow": np.float32(0)}))
    for X in tables:
        model = fit(X, rows, n_estimators=1, learning_rate=1)
        assert_allclose(model.predict(X), rows, atol=1e-6)
        assert_allclose(model.predict(X[:3]), rows[:3], atol=1e-6)


@every_learner
def test_no_learner_loses_small_steps_on_a_large_number(learner):
    steps = np.arange(N) % 6
    for level in 1_700_000_000, 2**62:
        assert (
            fit(level + steps[:, None], steps, learner).score(level + steps[:, None], steps) > 0.9
        )


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ([0, 2**62, 2**62 + 1], "merge"),
        ([0, 10**30, 10**30 + 1], "tell them apart"),
        ([1.5, "?", 2.5], "mixes"),
        ([1j, 2j, 3j], "Complex"),
        ([{"a": 1}] * 3, "dict"),
        (pd.Categorical([1, "1", 2]), "read the same"),
        ([str(value) for value in Y], "measurements as text"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_column_that_cannot_be_read_faithfully_is_refused(values, message):
    with pytest.raises((ValueError, TypeError), match=message) as error:
        fit(pd.DataFrame({"odd": values}), Y[: len(values)])
    assert "'odd'" in str(error.value)


def test_estimators_and_losses_that_work_in_place_cannot_change_the_callers_data():
    def objective(y, raw):
        y -= raw
        return -y, np.ones(len(y))

    X, y, weight = NUMBERS.copy(), Y.copy(), Y**2
    learners = [Ridge(copy_X=False), make_pipeline(StandardScaler(copy=False), Ridge())]
    model = fit(X, y, learners, weight, loss=objective, selection="cycle")
    assert_array_equal(model.predict(X), model.predict(X))
    for after, before in (X, NUMBERS), (y, Y), (weight, Y**2):
        assert_array_equal(after, before)


def test_a_loss_gets_extra_columns_as_they_were():
    def loss(y, raw, new, town, code):
        assert (new.dtype, town.dtype, code.dtype) == (bool, object, np.int64)
        assert_array_equal(Y[code - 2**60], y)
        assert_array_equal(towns[code - 2**60], town)
        return (raw - y) ** 2

    towns = FRAME.town.fillna("").to_numpy()
    frame = FRAME.assign(town=towns, code=2**60 + np.arange(N))
    model = fit(frame, loss=loss, extra=["new", "town", "code"], early_stopping_rounds=2)
    assert model.score(NEW.drop(columns=["new", "town"]), Y_NEW) > 0.3


def test_the_matrix_is_no_wider_than_its_values_need():
    narrow = pd.DataFrame(NUMBERS.astype(np.float32))
    assert np.shares_memory(matrix(narrow), narrow.to_numpy())
    mixed = narrow.rename(columns=str).assign(town=FRAME.town, new=FRAME.new, count=np.arange(N))
    assert matrix(mixed).dtype == matrix(pl.from_pandas(mixed)).dtype == np.float32


# Ids


@every_learner
def test_a_column_of_ids_changes_nothing(learner):
    for n_rows in 100, N:
        frame, y = FRAME[:n_rows], Y[:n_rows]
        with pytest.warns(UserWarning, match="ignored: 'id'"):
            model = fit(frame.assign(id=[f"row {i}" for i in range(n_rows)]), y, learner)
        predicted = model.predict(NEW.assign(id="another"))
        assert_allclose(predicted, fit(frame, y, learner).predict(NEW), atol=0.01)
        assert b"row 17" not in pickle.dumps(model)


@every_learner
@pytest.mark.usefixtures("may_keep_no_round")
def test_levels_with_two_rows_each_are_not_memorised(learner):
    if learner == "xgboost":
        pytest.skip("The wrapper grows XGBoost's own trees, and version 3.4 fits such levels.")
    noise = np.random.default_rng(0).normal(size=2000)
    frame = pd.DataFrame({"id": [f"row {i // 2}" for i in range(2000)]})
    assert fit(frame, noise, learner).score(frame, noise) < 0.1


def test_rare_levels_beside_common_ones_are_known():
    frame = pd.DataFrame({"c": [f"level {i}" for i in range(N)] + ["common"] * N})
    assert len(np.unique(matrix(frame))) == N + 1


# Targets and weights


@pytest.mark.parametrize("bad", [np.nan, np.inf, None, pd.NA], ids=str)
@pytest.mark.parametrize("estimator", [pb.BoostingRegressor, pb.BoostingClassifier])
def test_a_bad_target_names_its_rows(estimator, bad):
    y = [bad if row in (7, 250) else row % 2 for row in range(N)]
    forms = [y, pd.Series(y), np.ma.masked_array(np.arange(N) % 2, np.isin(np.arange(N), [7, 250]))]
    for given in forms + ([pl.Series(y), pa.array(y)] if bad is None else []):
        with pytest.raises(ValueError, match="rows 7, 250"):
            estimator().fit(FRAME, given, sample_weight=np.arange(N) > 3)


def test_other_bad_rows_are_named():
    bad = np.where(np.arange(N) == 12, -1.0, 1.0)
    with pytest.raises(ValueError, match="sample_weight is negative: row 12"):
        fit(FRAME, weight=bad)
    with pytest.raises(ValueError, match=r"poisson.*row 12"):
        fit(FRAME, bad, loss="poisson")
    with pytest.raises(ValueError, match=r"offset 'o'.*row 12"):
        fit(FRAME.assign(o=np.where(bad < 0, -np.inf, 0)), offset="o")
    with pytest.raises(ValueError, match=r"group 'g'.*row 12"):
        fit(FRAME.assign(g=np.where(bad < 0, None, "a")), group="g")
    with pytest.raises(ValueError, match="missing labels: row 12"):
        pb.BoostingClassifier().fit(FRAME, [np.nan if b < 0 else "a" for b in bad])


def test_targets_and_weights_in_any_container():
    y, weight = Y.round().astype(int), np.arange(N) % 3
    expected = fit(FRAME, y, weight=weight).predict(NEW)
    categorical = lambda values: pd.Series(values, dtype="category")  # noqa: E731
    for convert in list, pd.Series, pl.Series, pa.array, pd.array, pd.Index, categorical:
        assert_array_equal(fit(FRAME, convert(y), weight=convert(weight)).predict(NEW), expected)


@every_learner
def test_the_scale_and_level_of_the_target_do_not_matter(learner):
    expected = fit(FRAME, Y, learner).score(NEW, Y_NEW)
    for times, plus in (1e-12, 0), (1e40, 0), (1, 1e9):
        model = fit(FRAME, Y * times + plus, learner)
        assert model.score(NEW, Y_NEW * times + plus) == pytest.approx(expected, abs=0.01)


@every_learner
@pytest.mark.usefixtures("may_keep_no_round")
def test_tables_with_little_in_them(learner):
    assert_allclose(fit(FRAME, np.full(N, 3.0), learner).predict(NEW), 3)
    useless = {"same": 1.0, "word": "a", "nan": np.nan, "none": None}
    assert_allclose(
        fit(FRAME.assign(**useless)[list(useless)], Y, learner).predict(NEW.assign(**useless)),
        Y.mean(),
        rtol=0.02,
    )
    filled = NEW.assign(**useless | {"none": "text now"})
    assert fit(FRAME.assign(**useless), Y, learner, n_estimators=30).score(filled, Y_NEW) > 0.7
    assert_allclose(fit(FRAME[:1], Y[:1], learner, selection="cycle").predict(FRAME[:1]), Y[0])
    labels = np.r_[2, Y[1:] > Y.mean()]
    model = pb.BoostingClassifier(base_estimator=learner, n_estimators=20).fit(FRAME, labels)
    assert_allclose(model.predict_proba(NEW).sum(axis=1), 1)
    assert model.score(NEW, Y.mean() < Y_NEW) > 0.7


def test_what_cannot_be_fitted_names_the_cause():
    with pytest.raises(ValueError, match="n_samples=1"):
        fit(FRAME[:1], Y[:1], ["tree", "linear"])
    with pytest.raises(ValueError, match="0 sample"):
        fit(FRAME[:0], Y[:0])
    with pytest.raises(ValueError, match="0 feature"):
        fit(FRAME[[]])
    with pytest.raises(ValueError, match="one class"):
        pb.BoostingClassifier().fit(FRAME, ["a"] * N)
    with pytest.raises(TypeError, match="lazy"):
        fit(pl.from_pandas(FRAME).lazy())
    with pytest.raises(ValueError, match="'town', a category"):
        fit(FRAME, monotone={"town": 1})
    with pytest.raises(ValueError, match=r"'sise'. Did you mean 'size'"):
        fit(FRAME, monotone={"sise": 1})


# Views and limits


def test_what_a_plain_regressor_sees():
    X = np.array([[1, 0], [np.nan, 1], [np.inf, np.nan], [-np.inf, 1], [5, 0]])
    view = pb.View.learn(X, np.array([0, 2]), np.arange(2), {"weights"}, "it")
    value, flag, level_0, level_1, no_level = (
        [1, 3, 5, 1, 5],
        X[:, 0] != X[:, 0],
        X[:, 1] == 0,
        X[:, 1] == 1,
        np.isnan(X[:, 1]),
    )
    assert_array_equal(view(X).T, [value, flag, no_level, level_0, level_1])


@pytest.mark.parametrize("learner", ["tree", "linear", "lightgbm", "xgboost", Ridge()], ids=str)
def test_a_large_sparse_table_is_never_made_dense(learner):
    X = sparse.random_array((10_000, 10_000), density=2e-4, format="csr", rng=0)
    y = X.sum(axis=1)
    fit(X[:100, :100], y[:100], learner, n_estimators=1)
    tracemalloc.start()
    try:
        fit(X, y, learner, n_estimators=1).predict(X)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 80e6  # One byte a cell would be 100e6.


def test_a_learner_that_needs_dense_input_refuses_a_large_sparse_table():
    class Dense(pb.Learner):
        pass

    with pytest.raises(ValueError, match="Dense does not take sparse"):
        fit(sparse.eye_array(10_000), np.arange(10_000), ["tree", Dense()])


@pytest.mark.parametrize(
    "y",
    [
        np.linspace(0, 1, 5000),
        np.arange(5000) // 2,
        np.arange(500).astype(str),
        np.random.default_rng(0).normal(150, 75, 442).round(),
    ],
    ids=["fractions", "too many", "ids", "whole amounts"],
)
def test_a_classifier_refuses_a_continuous_target(y):
    with pytest.raises(ValueError, match="continuous"):
        pb.BoostingClassifier(n_estimators=10**9).fit(np.ones((len(y), 1)), y)


def test_a_thousand_classes_are_within_the_limit():
    y = np.r_[np.arange(2000) % 1000, 1000:1050]
    model = pb.BoostingClassifier(base_estimator="stump", n_estimators=1).fit(y[:, None], y)
    assert model.predict_proba(y[:2, None]).shape == (2, 1050)


def test_limits_on_outputs_and_leaves():
    with pytest.raises(ValueError, match=r"outputs.*2,000"):
        fit(NUMBERS[:5], np.zeros((5, 2001)), n_estimators=10**9)
    for name in "tree", "lightgbm", "xgboost":
        with pytest.raises(ValueError, match=r"max_leaves.*131,072"):
            fit(NUMBERS, learner=f"{name}(max_leaves=1_000_000_000)")
    assert fit(FRAME, learner="tree(max_leaves=131072)").score(FRAME, Y) > 0.7


# Combinations

LOSSES = ["l2", "l1", "huber", "quantile(alpha=[0.2, 0.8])", "poisson", "gamma", "normal"]
LOSSES += [lambda y, raw: np.sqrt(1 + (raw - y) ** 2), lambda y, raw: (raw - y, np.ones(len(y)))]
OPTIONS = [
    {"row_sampling": 0.7},
    {"col_sampling": 0.6},
    {"early_stopping_rounds": 3},
    {"monotone": {0: 1}},
    {"offset": 6},
    {"group": 7},
    {"init_estimator": Ridge()},
    {"line_searcher": "scalar"},
    {"selection": "train"},
    {"refit": False},
    {"weight": np.arange(N) % 3},
]


@pytest.mark.parametrize("seed", range(60))
def test_a_random_combination_learns_or_is_refused_by_name(seed):
    rng = np.random.default_rng(seed)

    def draw(items, most=1):
        return [items[i] for i in rng.choice(len(items), rng.integers(most) + 1, replace=False)]

    pool = [*list(LEARNERS.values())[:-1], KNeighborsRegressor(20)]
    learners, (loss,), (convert,) = draw(pool, 2), draw(LOSSES), draw(list(CONTAINERS.values()))
    given = {key: value for option in draw(OPTIONS, 4) for key, value in option.items()}
    given |= {"loss": loss, "learning_rate": 0.3, "n_estimators": 5}
    frame, y = FRAME.assign(shift=np.sin(np.arange(N)) / 10, shop=np.arange(N) % 17), Y + 3
    refusal = None
    if "weight" in given and pool[-1] in learners:
        refusal = "KNeighborsRegressor does not take sample_weight"
    if refusal:
        with pytest.raises(ValueError, match=refusal):
            fit(convert(frame), y, learners, **given | {"n_estimators": 0})
        return
    model = fit(convert(frame), y, learners, n_jobs=2, **given)
    predicted = model.predict(convert(frame))
    assert_array_equal(predicted, fit(frame, y, learners, n_jobs=1, **given).predict(frame))
    assert_allclose(list(model.iter_predict(frame, include_init=True))[-1], predicted, rtol=1e-5)
    start = fit(frame, y, learners, **given | {"n_estimators": 0, "init_estimator": None})
    assert model.evaluate(frame, y) < start.evaluate(frame, y)
    if "monotone" in given:
        assert (model.predict(frame.assign(size=frame["size"] + 1)) >= predicted - 1e-9).all()
