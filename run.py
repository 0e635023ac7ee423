"""Set up plugboost in .venv, then run its comparison or its tests.

python3 run.py compare [ARGUMENTS OF plugboost compare]
python3 run.py test [ARGUMENTS OF pytest]
python3 run.py dev    (only installs the tools for development)
"""

import os
import re
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
PYTHON = ROOT / ".venv" / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
# Each command's extra, and what it runs.
COMMANDS = {
    "compare": ("xgboost,plot", ["plugboost", "compare"]),
    "test": ("test", ["pytest", "--numprocesses=auto", "--maxprocesses=4", "--dist=loadfile"]),
    "dev": ("dev", []),
}


def requirements(extras: str) -> list[str]:
    """What these extras need, with the extras that they name spelt out."""
    import tomllib  # Here, so that an older Python gets as far as the message in main.

    project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
    found = []
    for extra in extras.split(","):
        for text in project["optional-dependencies"][extra]:
            own = re.fullmatch(r"plugboost\[(.+)\]", text)
            found += requirements(own[1]) if own else [text]
    return list(dict.fromkeys(found))


def with_small_xgboost(needed: list[str]) -> list[str]:
    """Ask for xgboost-cpu, which spares a download of NVIDIA's libraries.

    pip takes the two builds for unrelated packages and lets one overwrite the other, so an
    xgboost that is already there stays. macOS has no small build.
    """
    shown = subprocess.run([PYTHON, "-m", "pip", "show", "xgboost"], capture_output=True)
    if sys.platform == "darwin" or shown.returncode == 0:
        return needed
    return [re.sub(r"^xgboost(?![-\w])", "xgboost-cpu", text) for text in needed]


def main(command: str = "", *arguments: str) -> int:
    if command not in COMMANDS:
        sys.exit(__doc__)
    if sys.version_info < (3, 11):  # noqa: UP036
        sys.exit("plugboost needs Python 3.11 or later.")
    extra, module = COMMANDS[command]
    if not PYTHON.exists():
        venv.create(ROOT / ".venv", with_pip=True)
    print(f"Installing plugboost[{extra}] in .venv ...", file=sys.stderr)
    needed = with_small_xgboost(requirements(extra))
    install = [PYTHON, "-m", "pip", "install", "--quiet", "--editable", ".", *needed]
    if (status := subprocess.call(install, cwd=ROOT)) or not module:
        return status
    folder = ROOT if command == "test" else None
    return subprocess.call([PYTHON, "-m", *module, *arguments], cwd=folder)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
