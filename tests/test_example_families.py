"""The example families and the scaffolds, installed for real and used from outside."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from families import FAMILIES

import plugboost as pb
from plugboost.cli import main

pytestmark = pytest.mark.xdist_group("example families")
EXAMPLE = Path(__file__).parents[1] / "plugins" / "example-families"
SCAFFOLDS = {"learner": "best-line", "line-searcher": "halving", "metric": "near"}
# A package that has its own link under a bundled one's name, and looks one up as it is imported.
NAMESAKE = """
import numpy as np, plugboost as pb
LOG = pb.links.get("log")
class Tripled(pb.Link):
    def __init__(self, factor=3): self.factor, self.hidden = factor, 0
    def predict(self, raw): return self.factor * raw + self.hidden
class Third(pb.Loss):
    link = "normal"
    def value(self, y, raw): return (y - 3 * raw) ** 2
plugboost_links = pb.hookimpl(lambda: {"normal": Tripled})
plugboost_losses = pb.hookimpl(lambda: {"third": Third})
"""
SCRIPT = """
import json, onnxruntime, pytest, namesake
from scipy import special
from sklearn.linear_model import Ridge

X = rng.normal(size=(600, 2))
mean, kept = 0.5 + X @ [0.6, -0.4], rng.random(600) < special.expit(1 + X[:, 1])
share = special.expit(mean)
targets = {
    "zi_poisson": rng.poisson(np.exp(mean + 1)) * kept,
    "zi_lognormal": rng.lognormal(mean + 6, 0.7) * kept,
    "beta": rng.beta(20 * share, 20 * (1 - share)),
}
found = {}
for name, y in targets.items():
    plane = pb.BoostingRegressor(name, "linear", n_estimators=40, learning_rate=0.5).fit(X, y)
    table = np.c_[X, X[:, 0] / 10]
    model = pb.BoostingRegressor(name, "stump", n_estimators=15, learning_rate=0.3, offset=2)
    model.fit(table, y).save(name)
    session = onnxruntime.InferenceSession(model.to_onnx().SerializeToString())
    for other in (pb.load(name).predict(table), model.predict_dist(table).mean()):
        np.testing.assert_allclose(other, session.run(["prediction"], {"X": table})[0])
    found[name] = {
        "y": y.tolist(), "plane": plane.predict(X).tolist(),
        "raw": model.predict_raw(table).tolist(),
        "score": model.score(table, y),
        "crps": plane.evaluate(X, y, "crps") / plane.evaluate(X, y, "mae"),
        "errors": pb.compare(model, table, y, "lightgbm", cv=2).errors,
    }
started = pb.BoostingRegressor("zi_poisson", n_estimators=2, init_estimator=Ridge())
started.fit(X, targets["zi_poisson"]).save("started")
found["started"] = started.predict_raw(X).tolist()

third = pb.BoostingRegressor("third", n_estimators=0).fit(X, np.full(600, 6.0))
third.link_.factor = 4
third.save("third")
assert pb.load("third").predict(X[:1]) == pytest.approx(8)
bundled = pb.BoostingRegressor("normal", n_estimators=0).fit(X, mean)
assert bundled.predict_dist(X).dist.name == "norm"
third.link_.hidden = 1
with pytest.raises(ValueError, match="state beyond its constructor"):
    third.save("third")

status = pytest.main(["-q", "-p", "no:cacheprovider", "source", *sys.argv[1:]])
print(json.dumps(found | {"X": X.tolist(), "status": int(status)}))
"""


@pytest.fixture(scope="module")
def outside(tmp_path_factory):
    """The folder, the output and the findings of one process that has the packages."""
    folder = tmp_path_factory.mktemp("families")
    shutil.copytree(EXAMPLE, folder / "source")
    for kind, name in SCAFFOLDS.items():
        assert main(["new", kind, name, "--out", str(folder / name)]) == 0

    def run(*arguments):
        environment = os.environ | {"PYTHONPATH": str(folder / "site")}
        command = [sys.executable, *arguments]
        done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    options = ["--no-deps", "--no-build-isolation", "--no-index", "--target", "site"]
    run("-m", "pip", "install", *options, *(f"./{n}" for n in ("source", *SCAFFOLDS.values())))
    (folder / "site" / "namesake.py").write_text(NAMESAKE)
    (info := folder / "site" / "namesake-1.dist-info").mkdir()
    (info / "METADATA").write_text("Name: namesake\nVersion: 1\n")
    (info / "entry_points.txt").write_text("[plugboost]\nnamesake = namesake\n")
    (readme,) = re.findall(r"```python\n(.*?)```", (EXAMPLE / "README.md").read_text(), re.DOTALL)
    output = run("-c", f"import sys, namesake\n{readme}{SCRIPT}", *SCAFFOLDS.values())
    return folder, output, json.loads(output.splitlines()[-1])


def test_the_packages_pass_their_own_tests(outside):
    _, output, found = outside
    assert found["status"] == 0 and "18 passed" in output, output


@pytest.mark.parametrize("name", ["zi_poisson", "zi_lognormal", "beta"])
def test_a_family_is_scored_and_compared_and_matches_statsmodels(outside, name):
    sm = pytest.importorskip("statsmodels.api")
    found = outside[2][name]
    X, y = sm.add_constant(np.array(outside[2]["X"])), np.array(found["y"])
    assert found["score"] > 0.1 and 0.6 < found["crps"] < 0.8 and not found["errors"]
    if name == "zi_poisson":
        theirs = sm.ZeroInflatedPoisson(y, X, exog_infl=X).fit(disp=0, maxiter=200)
        expected = theirs.predict(X, exog_infl=X)
    elif name == "beta":
        from statsmodels.othermod.betareg import BetaModel

        expected = BetaModel(y, X).fit(disp=0).predict()
    else:
        logs, kept = sm.OLS(np.log(y[y > 0]), X[y > 0]).fit(), sm.Logit(y > 0, X).fit(disp=0)
        expected = kept.predict(X) * np.exp(logs.predict(X) + logs.resid.var() / 2)
    np.testing.assert_allclose(found["plane"], expected, rtol=1e-3)


def test_without_the_package_a_file_gives_raw_scores_and_names_the_package(outside, tmp_path):
    folder, _, found = outside
    X = np.array(found["X"])
    table = np.c_[X, X[:, 0] / 10]
    np.testing.assert_allclose(pb.load(folder / "started").predict_raw(X), found["started"])
    for name in ("zi_poisson", "beta"):
        pb.load(folder / name).save(tmp_path / "again")
        assert f'"example-families:{name}"'.encode() in (tmp_path / "again").read_bytes()
        model = pb.load(tmp_path / "again")
        np.testing.assert_allclose(model.predict_raw(table), found[name]["raw"])
        for use in (model.predict, model.predict_dist, lambda _, m=model: m.to_onnx()):
            with pytest.raises(ImportError, match="Install example-families"):
                use(table)


@pytest.mark.parametrize(
    ("name", "flags", "columns"),
    [
        ("interval", ["--loss", "aft(interval=True)"], ["prediction", "std"]),
        ("ordinal", ["--loss", "ordinal"], ["prediction", *(f"probability_{k}" for k in range(5))]),
        (
            "multilabel",
            ["--task", "classification"],
            [f"{what}_{k}" for what in ("prediction", "probability") for k in range(3)],
        ),
    ],
)
def test_the_command_line_fits_and_predicts_a_family(name, flags, columns, tmp_path):
    X, y = FAMILIES[name].data()
    targets = pd.DataFrame(y).add_prefix("y")
    data, model, out = (str(tmp_path / file) for file in ("data.csv", "model", "out.csv"))
    X.join(targets).to_csv(data, index=False)
    assert not main(
        ["fit", data, "--target", ",".join(targets), "--rounds", "3", "--out", model, *flags]
    )
    assert not main(["predict", model, data, "--out", out])
    found, expected = pd.read_csv(out), pb.load(model).predict(X)
    assert list(found) == columns
    np.testing.assert_allclose(found.filter(like="prediction").squeeze(), expected)
