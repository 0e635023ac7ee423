"""The ``plugboost`` command. It is built on the core, which never imports it."""

import functools
import importlib
import io
import os
import sys
import warnings
from collections.abc import Sequence

from plugboost.cli.output import tell
from plugboost.cli.parser import make_parser


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command, and return its exit status."""
    try:
        args = make_parser().parse_args(argv)
    except SystemExit as stop:
        return int(stop.code or 0)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")
    try:
        with warnings.catch_warnings():
            tell_once = functools.cache(tell)
            warnings.showwarning = lambda message, *_, **__: tell_once(f"warning: {message}")
            status = importlib.import_module(f"plugboost.cli.{args.command}").run(args)
        sys.stdout.flush()
        return status or 0
    except BrokenPipeError:
        # The reader, such as `head`, has had enough. Python would complain again on exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except KeyboardInterrupt:
        tell("plugboost: interrupted")
        return 130
    except Exception as error:
        if args.traceback:
            raise
        tell(f"plugboost: error: {_describe(error)}")
        return 1


def _describe(error: Exception) -> str:
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}."
    if isinstance(error, ValueError | TypeError | ImportError | OSError):
        return str(error)
    return f"{type(error).__name__}: {error} (--traceback shows where)"
