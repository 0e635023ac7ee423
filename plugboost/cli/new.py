"""``plugboost new``."""

import keyword
import re
from argparse import Namespace
from importlib import resources
from pathlib import Path
from string import Template

from plugboost import registry
from plugboost.cli.output import show_json

# Where each template goes.
FILES = {
    "pyproject.toml.in": "pyproject.toml",
    "README.md.in": "README.md",
    "$stem.py.in": "src/$module/__init__.py",
    "test_$stem.py.in": "tests/test_$word.py",
}
# For each kind: the estimator's parameter, a keyword of the template's, and the command's flag.
USAGE = {
    "loss": ("loss", "under=5", "--loss "),
    "learner": ("base_estimator", "l2=10", "--learner "),
    "line searcher": ("line_searcher", "longest=8", "--set line_searcher="),
    "metric": ("eval_metric", "tolerance=2", "--metric "),
}
# The import packages that plugboost itself installs, as plugboost_NAME.
BUNDLED = (
    "trees",
    "smooth",
    "derived",
    "symmetric",
    "tables",
    "losses",
    "lightgbm",
    "xgboost",
    "catboost",
    "sklearn",
    "dask",
)


def run(args: Namespace) -> None:
    names = _names(args.kind.replace("-", " "), args.name)
    folder = args.out or Path(names["package"])
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise ValueError(f"{folder} already exists; choose another folder with --out.")
    written = []
    for template, place in FILES.items():
        template = Template(template).substitute(names)
        text = resources.files(__package__).joinpath("templates", template).read_text("utf-8")
        path = folder / Template(place).substitute(names)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(Template(text).substitute(names), encoding="utf-8")
        written.append(str(path))
    if args.json:
        show_json({"folder": str(folder), "files": written})
        return
    print(f"Wrote {folder}. Put your code in {written[2]}; then, in that folder:\n")
    print(f'  pip install -e ".[test]"\n  pytest\n  plugboost check {args.name}')


def _names(kind: str, name: str) -> dict[str, str]:
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9]*([-_][A-Za-z0-9]+)*", name) or len(name) > 60:
        raise ValueError(
            f"{name!r} cannot name a {kind}: use up to 60 letters and digits, starting with a "
            "letter, with single underscores or hyphens between words."
        )
    words = re.split("[-_]", name.lower())
    word, cls = "_".join(words), "".join(map(str.capitalize, words))
    package = "-".join(["plugboost", *words])
    taken = [e.package for e in registry.entries(kind) if e.name == name and e.package != package]
    if taken or word in BUNDLED:
        raise ValueError(f"The name {name!r} is taken by {(taken or ['plugboost'])[0]}.")
    return dict(zip(("parameter", "keyword", "flag"), USAGE[kind], strict=True)) | {
        "kind": kind,
        "stem": kind.replace(" ", "_"),
        "name": name,
        "word": word,
        "cls": cls + kind.split()[-1].capitalize() if keyword.iskeyword(cls) else cls,
        "package": package,
        "module": f"plugboost_{word}",
    }
