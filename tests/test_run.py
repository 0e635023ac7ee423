"""What run.py asks pip for."""

import runpy
import subprocess
import sys
from pathlib import Path

import pytest

RUN = runpy.run_path(str(Path(__file__).parents[1] / "run.py"))


@pytest.mark.parametrize("command", RUN["COMMANDS"])
@pytest.mark.parametrize(
    ("platform", "has_large", "build"),
    [("linux", False, "xgboost-cpu"), ("linux", True, "xgboost"), ("darwin", False, "xgboost")],
)
def test_one_build_of_xgboost_is_installed(monkeypatch, command, platform, has_large, build):
    shown = subprocess.CompletedProcess([], 0 if has_large else 1)
    monkeypatch.setattr(subprocess, "run", lambda *_, **__: shown)
    monkeypatch.setattr(sys, "platform", platform)
    needed = RUN["with_small_xgboost"](RUN["requirements"](RUN["COMMANDS"][command][0]))
    assert [text.partition(">")[0] for text in needed if "xgboost" in text] == [build]
    assert any(text.startswith("matplotlib") for text in needed)
