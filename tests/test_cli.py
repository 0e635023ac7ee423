"""The commands, their flags and their output."""

import csv
import io
import json
import os
import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import TimeSeriesSplit

import plugboost as pb
from plugboost.cli import main

rng = np.random.default_rng(0)
FRAME = pd.DataFrame(rng.normal(size=(300, 2)), columns=["a", "b"])
FRAME["y"] = FRAME["a"] + rng.normal(size=300) / 3
COST = """
import numpy as np

def cost(y, pred, price):
    return price * np.where(pred < y, 3, 1) * np.abs(y - pred)
"""
WRONG = """
import plugboost as pb

class Wrong(pb.Loss):
    def value(self, y, raw):
        return (raw - y) ** 2

    def derivatives(self, y, raw):
        return 2 * (y - raw), 2.0
"""


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    """Runs a command in a folder that has data.csv, with any further or changed columns."""
    monkeypatch.chdir(tmp_path)
    FRAME.to_csv("data.csv", index=False)

    def run(command, status=0, **columns):
        if columns:
            FRAME.assign(**columns).to_csv("data.csv", index=False)
        found = main(shlex.split(command))
        output = capsys.readouterr()
        assert found == status, output.err
        return output

    return run


def table(output):
    return pd.read_csv(io.StringIO(output.out))


def test_the_summary_of_a_fit_accounts_for_every_round(run):
    output = run("fit data.csv --target y --out m --learner 'tree(l2=1)' --learner 'tree(l2=2)'")
    kept = len(pb.load("m").learners_)
    assert f"100 rounds ({kept} tree, {100 - kept} dropped)" in output.out


def test_check_offers_to_take_a_function_as_a_metric(run):
    Path("own.py").write_text("def error(y, pred):\n    return abs(y - pred).mean()\n")
    assert "--kind metric" in run("check own.py:error", status=1).err
    assert "passes" in run("check own.py:error --kind metric").out


def test_fit_gives_columns_their_roles_and_takes_a_loss_from_a_file(run):
    columns = dict(zip(["price", "w", "base"], rng.uniform(1, 2, (3, 300)), strict=True))
    columns |= {"shop": np.arange(300) // 10, "id": FRAME["y"]}
    Path("losses.py").write_text(COST)
    output = run(
        "fit data.csv --target y --out m --loss losses.py:cost --extra price --weight w --offset "
        "base --group shop --drop id --learner tree --learner linear --metric mae --rounds 15 "
        "--learning-rate 0.3 --set row_sampling=0.8 --seed 3 --json",
        **columns,
    )
    namespace = {}
    exec(COST, namespace)
    frame = FRAME.assign(**columns)
    X = frame[["a", "b", "price", "base", "shop"]]
    model = pb.BoostingRegressor(
        namespace["cost"], ["tree", "linear"], n_estimators=15, learning_rate=0.3, row_sampling=0.8,
        random_state=3, extra="price", offset="base", group="shop",
    ).fit(X, frame["y"], sample_weight=frame["w"])  # fmt: skip
    summary = json.loads(output.out)
    assert summary["features"] == ["a", "b"] and "validation_mae" in summary["scores"]
    frame[["base", "b", "a"]].to_csv("new.csv", index=False)
    np.testing.assert_allclose(table(run("predict m new.csv"))["prediction"], model.predict(X))


def test_fits_are_seeded(run):
    def predictions(flags):
        run(f"fit data.csv --target y --out m --rounds 5 --set row_sampling=0.5 {flags}")
        return run("predict m data.csv").out

    assert predictions("") == predictions("") != predictions("--seed 1")


COUNTS = np.digitize(FRAME["y"], [-1, 0, 1])


@pytest.mark.parametrize(
    ("y", "flags", "task"),
    [
        (FRAME["y"], "", "regression"),
        ((FRAME["y"] * 100).round(), "", "regression"),
        (np.where(FRAME["y"] > 0, "yes", "no"), "", "classification"),
        (FRAME["y"] > 0, "", "classification"),
        (COUNTS, "", "classification"),
        (np.append(COUNTS[1:], 4), "", "regression"),
        (COUNTS, "--task regression", "regression"),
        (COUNTS, "--loss poisson", "regression"),
        (COUNTS, "--offset b", "regression"),
        (COUNTS > 1, "--loss focal", "classification"),
        (COUNTS, "--loss lambdarank --group g", "ranking"),
    ],
)
def test_the_task_follows_the_target_and_is_printed(run, y, flags, task):
    command = f"fit data.csv --target y --out m --rounds 2 {flags}"
    assert f"Task: {task} of 'y'" in run(command, y=y, g=np.arange(300) // 10).err
    kind = {"regression": "Regressor", "classification": "Classifier", "ranking": "Ranker"}[task]
    assert type(pb.load("m")).__name__ == f"Boosting{kind}"


def test_auto_and_several_targets(run):
    run("fit data.csv --target y --out m --auto --rounds 3 --learner tree")
    assert isinstance(pb.load("m"), pb.BoostingRegressorCV)
    run("fit data.csv --target y,b --out m --rounds 3")
    assert list(table(run("predict m data.csv"))) == ["prediction_0", "prediction_1"]
    run("fit data.csv --target y --out m --rounds 3 --loss normal")
    expected = pb.load("m").predict_dist(FRAME).std()
    np.testing.assert_allclose(table(run("predict m data.csv"))["std"], expected)


def test_predict_carries_ids_and_writes_no_formula(run):
    ids = ["007", "-5", "1e3", " a,\nb", "=1+1", "@x", "-2+3", " +x", "\tx", "NA"] * 30
    y = np.where(FRAME["y"] > 0, "=up", "down")
    FRAME.assign(**{"=id": ids, "y": y}).to_csv("data.csv", index=False, quoting=csv.QUOTE_ALL)
    run("fit data.csv --target y --id =id --out m --rounds 5")
    header, *rows = csv.reader(io.StringIO(run("predict m data.csv --id =id").out, newline=""))
    assert header == ["'=id", "prediction", "probability_=up", "probability_down"]
    assert [row[0] for row in rows[:10]] == [*ids[:4], *("'" + id for id in ids[4:9]), "NA"]
    assert {row[1] for row in rows} == {"'=up", "down"}
    expected = pb.load("m").predict_proba(FRAME)
    np.testing.assert_allclose(np.array(rows)[:, 2:].astype(float), expected)
    records = json.loads(run("predict m data.csv --id =id --json").out)
    assert [record["=id"] for record in records] == ids


def test_a_row_of_gaps_keeps_its_place(run):
    run("fit data.csv --target y --out m --rounds 5")
    Path("new.csv").write_text("a,b\n1,2\n,\n-1,2\n")
    expected = pb.load("m").predict([[1, 2], [np.nan, np.nan], [-1, 2]])
    np.testing.assert_allclose(table(run("predict m new.csv"))["prediction"], expected)
    Path("new.csv").write_text("a,b\n")
    assert run("predict m new.csv").out == "prediction\n"


def test_a_model_fitted_on_an_array_takes_columns_in_order(run):
    model = pb.BoostingRegressor(n_estimators=5).fit(FRAME[["a", "b"]].to_numpy(), FRAME["y"])
    model.save("m")
    assert "takes 2 columns in order" in run("predict m data.csv", 1).err
    found = table(run("predict m data.csv --id y"))["prediction"]
    np.testing.assert_allclose(found, model.predict(FRAME[["a", "b"]].to_numpy()))
    Path("bare.csv").write_text("1,2\n3,4\n")
    assert "header" in run("predict m bare.csv", 1).err


@pytest.mark.parametrize(
    ("command", "status", "cause"),
    [
        ("fit nowhere.csv --target y --out old", 1, "nowhere.csv: No such file"),
        ("fit data.csv --target z --out old", 1, "--target: 'z'"),
        ("fit data.csv --target y --out old --loss hubr", 1, "Did you mean 'huber'"),
        ("fit data.csv --target y --out old --loss poisson", 1, "poisson"),
        ("fit data.csv --target y --out old --loss none.py:f", 1, "none.py"),
        ("fit data.csv --target y --out old --set depth=3", 1, "'depth'"),
        ("fit data.csv --target y --out old --weight y", 1, "both"),
        ("fit data.csv --target y --out data.csv", 1, "is an input"),
        ("fit data.csv --target y --out no/m", 1, "folder"),
        ("fit data.csv --out old", 2, "--target"),
        ("predict data.csv data.csv --out old", 1, "data.csv"),
        ("compare data.csv", 1, "--target"),
        ("compare --against lightgmb --html old", 1, "Did you mean 'lightgbm'"),
        ("check hubr", 1, "Did you mean 'huber'"),
        ("new loss ../up", 1, "cannot name a loss"),
        ("new loss huber", 1, "taken"),
        ("new loss mine --out .", 1, "already exists"),
    ],
)
def test_an_error_is_one_line_and_overwrites_nothing(run, command, status, cause):
    Path("old").write_text("earlier")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    output = run(command, status)
    *_, line = output.err.splitlines()
    assert line.startswith("plugboost: error: ") and cause in line and not output.out
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_compare_without_a_file_uses_a_formula_a_mix_and_a_linear_rival(run):
    output = run("compare --cv 2 --rounds 10 --threads 1")
    assert "simulated" in output.err and "def cost(" in output.err and "\r" not in output.err
    for text in ["cost", "3,200 rows", "lightgbm", "xgboost", "linear quantile", "kernel"]:
        assert text in output.out


def test_compare_gives_the_librarys_figures_in_order_of_time(run):
    when = rng.permutation(300)
    command = "compare data.csv --target y --against lightgbm --cv 2 --rounds 5 --metric mae"
    output = run(f"{command} --time t --drop t --json --html report.html", t=when)
    frame = FRAME.iloc[np.argsort(when)]
    model = pb.BoostingRegressor(n_estimators=5, random_state=0)
    expected = pb.compare(model, frame[["a", "b"]], frame["y"], ["lightgbm"], TimeSeriesSplit(2))
    for name, found in json.loads(output.out).items():
        assert found["loss"] == pytest.approx(expected.to_dict()[name]["loss"])
        assert "mae" in found["metrics"]
    assert "lightgbm" in Path("report.html").read_text(encoding="utf-8")


def test_plugins_lists_components_and_failures(run, monkeypatch):
    entries, _ = pb.registry.discover()
    rival = pb.registry.Entry("loss", "huber", object, "rival", "2.0")
    failure = pb.registry.Failure("broken", "some-package", "1.0", "ImportError: no such thing")
    monkeypatch.setattr(pb.registry, "discover", lambda: ((*entries, rival), (failure,)))
    out = run("plugins").out
    assert "write rival:huber" in out and "broken (some-package 1.0)\n  ImportError" in out
    found = json.loads(run("plugins --json").out)
    assert {"kind": "loss", "name": "huber", "package": "rival", "version": "2.0"} in found[
        "components"
    ]
    assert found["failures"][0]["reason"] == failure.reason


def test_check_passes_a_sound_component_and_explains_a_wrong_one(run):
    assert "The loss huber(delta=2) passes" in run("check huber(delta=2)").out
    assert json.loads(run("check rmse --json").out)[0]["kind"] == "metric"
    assert "The sampler gradient passes" in run("check gradient --kind sampler").out
    assert "The sampler uniform passes" in run("check uniform").out
    Path("mine.py").write_text(WRONG)
    explanation = run("check mine.py:Wrong", 1).out.lower()
    assert all(word in explanation for word in ["gradient", "row", "expected", "found"])


def test_a_new_package_installs_and_passes_its_own_tests(run, tmp_path):
    def python(*arguments):
        environment = os.environ | {"PYTHONPATH": str(tmp_path / "site")}
        return subprocess.run(
            [sys.executable, "-m", *arguments], env=environment, capture_output=True, text=True
        )

    run("new loss stock-out")
    options = ["--no-deps", "--no-build-isolation", "--no-index", "--target", "site"]
    installed = python("pip", "install", *options, "./plugboost-stock-out")
    assert installed.returncode == 0, installed.stderr
    tested = python("pytest", "-q", "plugboost-stock-out")
    assert "4 passed" in tested.stdout, tested.stdout
    listed = python("plugboost", "plugins").stdout.splitlines()
    assert ["loss", "stock-out", "plugboost-stock-out", "0.1.0"] in map(str.split, listed)


def test_code_from_a_file_takes_keywords_and_learners_take_commas(run):
    Path("own.py").write_text(
        "def cost(y, pred, under=1):\n    return abs(y - pred) * (1 + (under - 1) * (pred < y))\n"
    )
    run("fit data.csv --target y --out m --loss 'own.py:cost(under=9)' --learner stump,linear")
    model = pb.load("m")
    assert model.base_estimator == ["stump", "linear"]
    assert np.mean(model.predict(FRAME[["a", "b"]]) > FRAME["y"]) > 0.8


def test_fit_says_what_an_offset_means_and_writes_no_false_onnx_file(run):
    columns = {"y": rng.poisson(2, 300), "years": rng.uniform(size=300)}
    command = "fit data.csv --target y --loss poisson --offset years --rounds 2 --out m"
    assert "exp(years)" in run(command, **columns).err
    assert "to_onnx" in run(f"{command}.onnx", status=1).err and not Path("m.onnx").exists()
