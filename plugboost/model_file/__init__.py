"""Model files: one file that holds a whole prediction, and that runs no code when it is read."""

import os
import warnings
from collections.abc import Iterable
from typing import Any

from plugboost.model_file import container, layout, packing
from plugboost.model_file.container import ModelFileError
from plugboost.model_file.values import Reader, Writer

__all__ = ["ModelFileError", "load", "save"]


def save(model: Any, path: str | os.PathLike[str]) -> None:
    """Write a fitted model. If that fails, whatever was at `path` is still there."""
    path = os.fspath(path)
    manifest, data = packing.pack(*Writer().finish(layout.describe(model)))
    # A file that cannot be loaded is a lost model, and now is the time to find that out.
    try:
        layout.rebuild(Reader(*packing.unpack(manifest, data), trusted=None))
    except Exception as error:
        raise ValueError(f"The model was not saved, as it would not load: {error}") from error
    container.write(path, manifest, data)


def load(path: str | os.PathLike[str], trusted: Iterable[str | type] = ()) -> Any:
    """Read a model that `Model.save` wrote.

    Args:
        path: The file.
        trusted: Types, or their full names, that may be rebuilt beyond those that skops trusts.
            Only steps that are not plain data ever need this, and the error lists their types.

    Warns:
        UserWarning: The file holds training rows, in a kernel that release 0.1.0 fitted.

    Raises:
        ModelFileError: The file is cut short, altered, invalid or of a later format, or it needs
            a plugin or trust that is missing. This is a ValueError.
    """
    if isinstance(trusted, str | type):
        trusted = [trusted]
    if not isinstance(trusted, Iterable):
        raise TypeError(f"trusted takes a list of types or their names, not {trusted!r}.")
    names = [f"{t.__module__}.{t.__name__}" if callable(t) else t for t in trusted]
    path = os.fspath(path)
    manifest, data = container.read(path)
    try:
        reader = Reader(*packing.unpack(manifest, data), names)
        model = layout.rebuild(reader)
    except (ModelFileError, ImportError):
        raise
    except Exception as error:  # A manifest can be wrong in any place, and in any way.
        reason = error if isinstance(error, ValueError) else f"{type(error).__name__}: {error}"
        raise ModelFileError(f"{path!r} is not a valid model: {str(reason)[:500]}") from error
    for problem in sorted(reader.problems):
        warnings.warn(f"{path!r} {problem}", stacklevel=2)
    return model
