"""Components named on the command line: by a registered name, or as ``FILE.py:NAME``."""

import re
import runpy
import sys
from functools import partial
from pathlib import Path
from typing import Any

from plugboost import check_names
from plugboost.toolkit import parse

_IN_FILE = re.compile(r"(.+?\.py):(\w+(?:\(.*\))?)", re.DOTALL)


def component(spec: str) -> Any:
    """The object that ``FILE.py:NAME`` names, with a class instantiated; other text as it is.

    Literal keywords may follow the name, as they may a registered one.
    """
    match = _IN_FILE.fullmatch(spec)
    if match is None:
        if spec.endswith(".py"):
            raise ValueError(f"Name what to use from {spec}, as {spec}:NAME.")
        return spec
    path, (name, keywords) = Path(match[1]), parse(match[2])
    sys.path.append(str(path.parent.absolute()))  # It may import the files beside it.
    found = runpy.run_path(str(path))
    public = [key for key, value in found.items() if callable(value) and not key.startswith("__")]
    check_names([name], found if name in found else public, f"name in {path}")
    if isinstance(found[name], type):
        return found[name](**keywords)
    return partial(found[name], **keywords) if keywords else found[name]
