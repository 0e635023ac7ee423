"""The example package, installed for real into a temporary folder and used from outside."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

EXAMPLE = Path(__file__).parents[1] / "plugins" / "example-inventory"
REPORT = """
import json, example_inventory
kinds = {e.kind: e.name for e in pb.registry.discover()[0] if e.package == "example-inventory"}
model.save("model.plugboost")
print(json.dumps({
    "reloads": bool(np.allclose(pb.load("model.plugboost").predict(X[560:]), orders)),
    "kinds": kinds,
    "file": example_inventory.__file__,
    "learners": sorted(set(model.learners_)),
    "covered": float(np.mean(orders >= demand[560:])),
    "weekend": float(orders[day[560:] % 7 >= 5].mean() - orders[day[560:] % 7 < 5].mean()),
    "fill_rate": model.evaluate(X[560:], demand[560:], "fill_rate"),
    "sold": float(np.minimum(orders, demand[560:]).sum() / demand[560:].sum()),
}))
"""


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    """A folder, and a function that runs Python there with the example installed."""
    folder = tmp_path_factory.mktemp("example")
    shutil.copytree(EXAMPLE, folder / "source")

    def run(*arguments):
        environment = os.environ | {"PYTHONPATH": str(folder / "site")}
        done = subprocess.run(
            [sys.executable, *arguments],
            cwd=folder,
            env=environment,
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    options = ["--no-deps", "--no-build-isolation", "--no-index", "--target", "site"]
    run("-m", "pip", "install", *options, "./source")
    return folder, run


def test_its_readme_uses_all_four_components_by_name(installed):
    folder, run = installed
    (script,) = re.findall(r"```python\n(.*?)```", (EXAMPLE / "README.md").read_text(), re.DOTALL)
    found = json.loads(run("-c", script + REPORT).splitlines()[-1])
    assert Path(found["file"]).is_relative_to(folder / "site")
    assert found["kinds"] == {
        "loss": "newsvendor",
        "learner": "seasonal",
        "step": "profile",
        "line searcher": "backtracking",
        "metric": "fill_rate",
    }
    assert any(name.startswith("seasonal") for name in found["learners"])
    assert found["reloads"]
    assert found["covered"] == pytest.approx(4 / (4 + 1), abs=0.1)
    assert found["weekend"] == pytest.approx(25, abs=7)
    assert found["fill_rate"] == pytest.approx(found["sold"])


def test_its_own_tests_pass(installed):
    _, run = installed
    assert "4 passed" in run("-m", "pytest", "-q", "source/tests")
