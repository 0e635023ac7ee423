"""Discovery of plugins, the layers between packages, and the text that names a component."""

import ast
import json
import os
import random
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

import plugboost as pb
from plugboost.base.component import parse

ROOT = Path(__file__).parent.parent
LOSS = """
import plugboost as pb

class Shifted(pb.Loss):
    def value(self, y, raw):
        return (raw - y - {shift}) ** 2

@pb.hookimpl
def plugboost_losses():
    return {{name: Shifted for name in {names}}}
"""
HOOK = "import plugboost as pb\n@pb.hookimpl\ndef "
# Each broken plugin, with what the reason for its failure must say.
BROKEN = {
    "raises": ("raise RuntimeError('no GPU here')", "no GPU here"),
    "exits": ("raise SystemExit('goodbye')", "goodbye"),
    "syntax": ("def (", "SyntaxError"),
    "absent": (None, "No module named"),
    "misspelt": (HOOK + "plugboost_loses(): return {}", "'plugboost_losses'"),
    "foreign_name": (HOOK + "losses(): return {}", "losses"),
    "arguments": (HOOK + "plugboost_losses(config): return {}", "config"),
    "undecorated": ("def plugboost_losses(): return {}", "hookimpl"),
    "hook_raises": (HOOK + "plugboost_losses(): return 1 / 0", "ZeroDivisionError"),
    "a_list": (HOOK + "plugboost_losses(): return [pb.Loss]", "dict of name to class"),
    "half_good": (HOOK + "plugboost_losses(): return {'half': pb.Loss, 'n': 3}", "to 3"),
    "bad_name": (HOOK + "plugboost_losses(): return {'my loss': pb.Loss}", "'my loss'"),
    "no_claims": (HOOK + "plugboost_executors(): return {'e': object}", "claims"),
}
WORKING = {
    "first_claim": LOSS.format(shift=1, names=["shifted", "l2", "own"]),
    "second_claim": LOSS.format(shift=2, names=["shifted"]),
}
PROBE = """
import json, sys
import numpy as np
import plugboost as pb

def start(loss):
    try:
        model = pb.BoostingRegressor(loss, "linear", n_estimators=0)
        return round(model.fit(np.eye(4), [-1, -1, 1, 1]).predict(np.eye(4))[0], 3)
    except ValueError as error:
        return str(error)

found = {"on import": sorted(sys.modules)}
failures = pb.registry.discover()[1]
found["on look-up"] = sorted(sys.modules)
found["failures"] = {failure.plugin: failure.reason for failure in failures}
found["starts"] = {str(loss): start(loss) for loss in [None, *sys.argv[1:]]}
print(json.dumps(found))
"""


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """Runs Python with all those plugins installed, as distributions on its path."""
    folder = tmp_path_factory.mktemp("site")
    for name, code in ({name: code for name, (code, _) in BROKEN.items()} | WORKING).items():
        if code is not None:
            (folder / f"pb_{name}.py").write_text(textwrap.dedent(code))
        info = folder / f"{name}-1.0.dist-info"
        info.mkdir()
        (info / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {name}\nVersion: 1.0\n")
        (info / "entry_points.txt").write_text(f"[plugboost]\n{name} = pb_{name}\n")

    def run(*arguments):
        env = os.environ | {"PYTHONPATH": str(folder)}
        return subprocess.run([sys.executable, *arguments], env=env, capture_output=True, text=True)

    return run


@pytest.fixture(scope="module")
def found(site):
    names = ["own", "shifted", "first_claim:shifted", "Second-Claim:shifted", "l2", "plugboost:l2"]
    done = site("-c", PROBE, *names, "half", "first_claim:huber")
    assert (done.returncode, done.stderr) == (0, "")
    return json.loads(done.stdout)


@pytest.mark.parametrize("plugin", BROKEN)
def test_a_broken_plugin_is_recorded_with_its_reason(found, plugin):
    assert BROKEN[plugin][1] in found["failures"][plugin]


def test_the_rest_works_and_a_missing_name_mentions_the_failures(found):
    assert set(found["failures"]) == set(BROKEN)
    assert found["starts"]["own"] == 1
    assert "Unknown loss: 'half'" in found["starts"]["half"]
    assert "'raises'" in found["starts"]["half"] and "no GPU here" in found["starts"]["half"]


def test_the_command_line_shows_why(site):
    done = site("-c", "from plugboost.cli import main; main()", "plugins")
    assert "no GPU here" in done.stdout + done.stderr and "huber" in done.stdout


def test_a_name_claimed_twice_is_for_the_user_to_choose(found):
    starts = found["starts"]
    assert "'first_claim:shifted'" in starts["shifted"]
    assert "'second_claim:shifted'" in starts["shifted"]
    assert (starts["first_claim:shifted"], starts["Second-Claim:shifted"]) == (1, 2)
    assert "Unknown loss" in starts["first_claim:huber"]


def test_a_plugin_cannot_take_over_a_bundled_name_or_a_default(found):
    assert "'plugboost:l2'" in found["starts"]["l2"]
    assert found["starts"]["plugboost:l2"] == found["starts"]["None"] == 0


# Layers


def test_plugins_load_on_first_use_and_their_libraries_later_still(found):
    assert not [name for name in found["on import"] if name.startswith(("plugboost_", "pb_"))]
    on_top = {"plugboost.cli", "plugboost.comparison", "plugboost.testing"}
    assert not on_top & set(found["on import"])
    assert "plugboost_trees" in found["on look-up"]
    heavy = {"numba", "lightgbm", "xgboost", "dask", "onnx", "matplotlib"}
    assert not heavy & set(found["on look-up"])


def imports(path):
    """The dotted names that a file imports, or reaches as attributes of ``pb``."""
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)
        elif isinstance(node, ast.Attribute) and getattr(node.value, "id", "") == "pb":
            yield f"plugboost.{node.attr}"


def test_the_core_imports_no_plugin():
    used = [(path.name, name) for path in ROOT.glob("plugboost/**/*.py") for name in imports(path)]
    assert len(used) > 100
    assert not [(file, name) for file, name in used if name.startswith("plugboost_")]


@pytest.mark.parametrize("folder", sorted(ROOT.glob("plugins/*/")), ids=lambda path: path.name)
def test_a_bundled_plugin_uses_only_what_an_outsider_could(folder):
    wrappers = "lightgbm", "xgboost", "sklearn", "derived", "symmetric", "tables"
    wraps_trees = folder.name in {f"plugboost_{name}" for name in wrappers}
    allowed = {folder.name, *["plugboost_trees"] * wraps_trees}
    allowed |= {path.parent.name for path in folder.rglob("__init__.py")}
    allowed |= {path.stem for path in folder.rglob("plugboost_*.py")}
    public = set(pb.__all__)
    used = {name for path in folder.rglob("*.py") for name in imports(path)}
    assert "plugboost" in used
    for name in used:
        package, *inside = name.split(".")
        if package == "plugboost" and inside:
            assert inside[0] in public and not inside[-1].startswith("_"), name
        elif package.startswith("plugboost_"):
            assert package in allowed, name


# The text of a component


def literal(rng, depth=0):
    if depth < 3 and rng.random() < 0.3:
        items = [literal(rng, depth + 1) for _ in range(rng.randrange(3))]
        return rng.choice([items, tuple(items), dict(enumerate(items))])
    text = "".join(rng.choices("a'\"\\(),=:#\n é", k=rng.randrange(6)))
    return rng.choice([None, True, rng.randrange(-9, 9), rng.gauss(0, 1e-9), text])


def spec_of(keywords):
    return f"my-package:name({', '.join(f'{key}={value!r}' for key, value in keywords.items())})"


def test_any_literal_keywords_are_read_back():
    rng = random.Random(0)
    for _ in range(500):
        keywords = {f"k{i}": literal(rng) for i in range(rng.randrange(4))}
        assert parse(f" {spec_of(keywords)}\n") == ("my-package:name", keywords)


@pytest.mark.filterwarnings("error")
def test_mangled_text_is_read_as_literals_or_refused():
    rng, outcomes = random.Random(0), set()
    pieces = [*"()[]{},=*:.'\"\\#\n\0 -+1ej\ud800", "**", "lambda", "f(", " if ", "9" * 400]
    for _ in range(5000):
        text = list(spec_of({"a": literal(rng), "b": literal(rng)}))
        for _ in range(rng.randint(1, 3)):
            place = rng.randrange(len(text))
            text[place : place + rng.randrange(2)] = [rng.choice(pieces)]
        try:
            name, keywords = parse("".join(text))
        except ValueError as error:
            assert str(error).startswith("Cannot read")
            outcomes.add("refused")
        else:
            assert "".join(text).strip().startswith(name)
            assert all(key.isidentifier() and not callable(v) for key, v in keywords.items())
            outcomes.add("read")
    assert outcomes == {"read", "refused"}


@pytest.mark.parametrize(
    "text",
    [
        "",
        "tree(3)",
        "tree(l2=1, l2=2)",
        "tree(**{'l2': 1})",
        "tree(l2=1)(l2=2)",
        "tree(l2=1) + tree(l2=2)",
        "tree(l2=9**9**9)",
        "tree(l2=open('made', 'w'))",
        "tree(l2={[]: 1})",
        f"tree(l2={'9' * 400}+1j)",
        f"tree(l2={'9' * 5000})",
        f"tree(l2={'[' * 4000}{']' * 4000})",
        f"tree(l2={'-' * 9000}1)",
        "tree" + " " * 9000 + "x",
        "tree(l2=1" + " " * 10**6 + ")",
    ],
    ids=lambda text: text[:25],
)
def test_text_is_never_evaluated(text, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(ValueError, match=r"Cannot read|limited to"):
        pb.registry.resolve("learner", text)
    assert not list(tmp_path.iterdir())
