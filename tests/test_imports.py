"""`import plugboost` loads nothing until it is asked for, and then everything is there."""

import ast
import importlib
import subprocess
import sys
from pathlib import Path

import pytest

import plugboost as pb

HELP = """
import sys
before = set(sys.modules)
from plugboost.cli import main
for command in "", "compare", "fit", "predict", "plugins", "check", "new":
    assert main([*command.split(), "--help"]) == 0
loaded = {name.partition(".")[0] for name in set(sys.modules) - before}
assert loaded - set(sys.stdlib_module_names) == {"plugboost"}, loaded - set(sys.stdlib_module_names)
"""


def test_help_imports_only_the_standard_library():
    done = subprocess.run([sys.executable, "-c", HELP], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert done.stdout.count("usage: plugboost") == 7


def test_python_finds_the_names_that_type_checkers_do():
    (block,) = (n for n in ast.parse(Path(pb.__file__).read_text()).body if isinstance(n, ast.If))
    homes = {alias.name: line.module for line in block.body for alias in line.names}
    starred = {}
    exec("from plugboost import *", starred)
    assert sorted(homes) == sorted(pb.__all__) == dir(pb)
    for name, home in homes.items():
        assert starred[name] is getattr(importlib.import_module(home), name)


@pytest.mark.parametrize("name", ["Boostin", "__main__x", "base.team", ""])
def test_an_unknown_name_is_an_attribute_error(name):
    with pytest.raises(AttributeError, match="has no attribute"):
        getattr(pb, name)
