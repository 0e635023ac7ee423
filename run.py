"""Set up plugboost in .venv, then run its comparison or its tests.

python3 run.py compare [ARGUMENTS OF plugboost compare]
python3 run.py test [ARGUMENTS OF pytest]
"""

import os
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
}


def main(command: str = "", *arguments: str) -> int:
    if command not in COMMANDS:
        sys.exit(__doc__)
    extra, module = COMMANDS[command]
    if not PYTHON.exists():
        venv.create(ROOT / ".venv", with_pip=True)
    print(f"Installing plugboost[{extra}] in .venv ...", file=sys.stderr)
    install = [PYTHON, "-m", "pip", "install", "--quiet", "--editable", f".[{extra}]"]
    folder = ROOT if command == "test" else None
    return subprocess.call(install, cwd=ROOT) or subprocess.call(
        [PYTHON, "-m", *module, *arguments], cwd=folder
    )


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
