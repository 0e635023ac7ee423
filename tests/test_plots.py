import matplotlib
import numpy as np
import pandas as pd
import pytest
import shap
from matplotlib import pyplot as plt
from shipping import MIX, fit, table

import plugboost as pb

matplotlib.use("Agg")
PRICE = r"cost in $ \frac per $"


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


@pytest.fixture(scope="module")
def priced():
    X, y = table()
    X = X.rename(columns={"a": PRICE}).assign(town=X["town"].fillna("") + "$^$")
    return fit(MIX, X, y, offset="noise"), X


def labels(ax):
    ax.figure.canvas.draw()
    return [label.get_text().replace(r"\$", "$") for label in ax.get_yticklabels()]


def curves(ax):
    return {line.get_label(): np.array(line.get_data(), float) for line in ax.lines}


def test_learning_curves_show_the_history_and_the_kept_round():
    X, y = table()
    model = pb.BoostingRegressor(learning_rate=1, eval_metric="mae", early_stopping_rounds=3)
    model.fit(X, y, eval_set=table(seed=1))
    ax = plt.subplots()[1]
    assert pb.plots.learning_curves(model, ax=ax) is ax
    np.testing.assert_array_equal(curves(ax)["train"][1], model.history_["train_loss"])
    assert curves(ax)[f"kept: {model.n_rounds_}"][0, 0] == model.n_rounds_
    drawn = curves(pb.plots.learning_curves(model, "mae"))
    np.testing.assert_array_equal(drawn["eval"][1], model.history_["eval_mae"])
    with pytest.raises(ValueError, match="'rmse'"):
        pb.plots.learning_curves(model, "rmse")


def test_importance_keeps_names_as_text_and_adds_up_the_rest(priced):
    ax = pb.plots.importance(priced[0], max_columns=1)
    assert labels(ax) == [PRICE, "3 other columns"]
    assert sum(bar.get_width() for bar in ax.patches) == pytest.approx(100)


def test_an_explanation_ends_at_the_raw_score(priced):
    model, X = priced
    ax = pb.plots.explanation(model, X, 9)
    assert {"offset", "b = missing", f"town = {X['town'][9]}"} < set(labels(ax))
    last = ax.patches[-1]
    assert last.get_x() + last.get_width() == pytest.approx(model.predict_raw(X)[9])
    assert "estimated" in ax.get_xlabel()


def test_an_explanation_writes_prices_and_dates_as_people_do():
    days = np.datetime64("2024-01-01") + np.arange(200)
    X = pd.DataFrame({"day": days, "id": [f"h{i}" for i in range(200)], "area": 12_345.6})
    model = pb.BoostingRegressor(n_estimators=1, learning_rate=1)
    ax = pb.plots.explanation(model.fit(X, np.repeat([50_000, 150_000], 100)), X)
    assert labels(ax) == ["day = 2024-01-01", "id (ignored)", "area = 12,346"]
    assert [text.get_text() for text in ax.texts] == ["-50,000", "+0", "+0"]
    assert ax.get_title() == "From the base value 100,000 to 50,000"


def test_learners_parts_are_drawn_for_the_class_that_is_named():
    X, y = table()
    model = fit("tree", X, np.array(list("uvw"))[np.digitize(y, [-1, 1])], pb.BoostingClassifier)
    bars = pb.plots.contributions(model, X[:1], output="w").patches
    assert sum(bar.get_width() for bar in bars) == pytest.approx(model.predict_raw(X)[0, 2])
    with pytest.raises(ValueError, match="u, v, w"):
        pb.plots.contributions(model, X[:1], output=7)


def test_a_loss_is_not_drawn_outside_its_domain():
    with pytest.raises(ValueError, match="positive, not y=-1"):
        pb.plots.loss("gamma", y=-1)


def test_an_explanation_is_of_the_predicted_class_unless_told():
    X, y = table()
    model = fit("tree", X, np.array(list("uvw"))[np.digitize(y, [-1, 1])], pb.BoostingClassifier)
    assert pb.plots.explanation(model, X, -1).get_xlabel().endswith(model.predict(X)[-1])
    last = pb.plots.explanation(model, X, 2, output="v").patches[-1]
    assert last.get_x() + last.get_width() == pytest.approx(model.predict_raw(X)[2, 1])


@pytest.mark.parametrize(
    "loss",
    [
        lambda y, raw, price: price * (np.exp(raw) - y * raw),
        lambda y, raw, price: (price * (np.exp(raw) - y), price * np.exp(raw)),
    ],
)
def test_a_loss_is_drawn_with_its_derivatives(loss):
    drawn = curves(pb.plots.loss(loss, y=2, raw=np.linspace(-1, 2, 30), price=3.0))
    raw, gradient = drawn["gradient"]
    np.testing.assert_allclose(gradient, 3 * (np.exp(raw) - 2), atol=1e-5)
    np.testing.assert_allclose(drawn["hessian"][1], 3 * np.exp(raw), rtol=1e-3)


@pytest.mark.parametrize("entry", pb.registry.entries("loss"), ids=lambda entry: entry.name)
def test_every_registered_loss_is_drawn_or_refused(entry):
    if entry.cls.scope != "row":
        with pytest.raises(ValueError, match=entry.name):
            pb.plots.loss(entry.name)
    elif entry.package == "plugboost":
        assert all(np.isfinite(curve).all() for curve in curves(pb.plots.loss(entry.name)).values())


@pytest.mark.parametrize("n_classes", [2, 3])
def test_shaps_plots_take_an_explanation(n_classes):
    X, y = table(60)
    model = fit(MIX, X, np.digitize(y, [0, 2][: n_classes - 1]), pb.BoostingClassifier)
    found = model.explain(X) if n_classes == 2 else model.explain(X)[:, :, 1]
    for plot, what in [("bar", found), ("beeswarm", found), ("waterfall", found[0])]:
        plt.figure()
        getattr(shap.plots, plot)(what, show=False)
        assert any("town" in label for label in labels(plt.gcf().axes[0]))


def test_shuffled_rows_are_sorted_and_thinned_to_show_each_learners_part():
    table = np.random.default_rng(0).normal(size=(1000, 2))
    model = pb.BoostingRegressor(base_estimator=["stump", "linear"], n_estimators=10)
    model.fit(table, table[:, 0] + (table[:, 1] > 0))
    total = sum(line.get_ydata() for line in pb.plots.contributions(model, table).lines)
    assert np.allclose(total, np.sort(model.predict(table)).reshape(100, 10).mean(axis=1))


def test_derivatives_stay_visible_on_large_targets():
    value, gradient, _ = pb.plots.loss("l2", y=180_000).lines[1:]
    assert gradient.get_label() == "gradient times 10,000"
    assert np.allclose(gradient.get_ydata(), 1e4 * (value.get_xdata() - 180_000))


def test_a_search_is_told_to_give_its_model():
    from sklearn.model_selection import GridSearchCV

    with pytest.raises(TypeError, match="best_estimator_"):
        pb.plots.importance(GridSearchCV(pb.BoostingRegressor(), {}))
