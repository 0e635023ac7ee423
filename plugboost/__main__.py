"""``python -m plugboost``."""

import sys

from plugboost.cli import main

if __name__ == "__main__":
    sys.exit(main())
