"""Every Python example in the docs runs, and every link between pages leads somewhere."""

import importlib
import re
from pathlib import Path

import matplotlib
import pytest

import plugboost as pb

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").rglob("*.md"))]


def examples(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text("utf-8"), re.DOTALL | re.MULTILINE)


@pytest.mark.parametrize("page", list(filter(examples, PAGES)), ids=lambda page: page.stem)
def test_examples_run(page, tmp_path, monkeypatch):
    matplotlib.use("Agg")
    monkeypatch.chdir(tmp_path)
    namespace = {"__name__": "__main__"}
    for number, code in enumerate(examples(page), 1):
        exec(compile(code, f"{page.name}, example {number}", "exec"), namespace)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_lead_to_files(page):
    targets = re.findall(r"\]\((?!https?:|#)([^)#\s]+)", page.read_text("utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_api_page_has_every_public_name():
    page = (ROOT / "docs/api.md").read_text("utf-8")
    shown = set(re.findall(r"\w+", " ".join(re.findall(r"`(.+?)`", page))))
    assert {*pb.__all__, *pb.plots.__all__, *pb.comparison.__all__} - shown == set()


def test_the_api_page_puts_bundled_classes_in_their_modules():
    page = (ROOT / "docs/api.md").read_text("utf-8")
    rows = re.findall(r"^\| `(plugboost\S+)` \|(.+)", page, re.MULTILINE)
    assert rows
    for module, names in rows:
        assert set(re.findall(r"`(\w+)`", names)) <= set(dir(importlib.import_module(module)))
