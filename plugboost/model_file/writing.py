"""Writing a file so that a full disk or a kill never leaves half of one."""

import os
import secrets
import shutil
from collections.abc import Iterable
from pathlib import Path


def write_whole(path: str | os.PathLike[str], chunks: Iterable[bytes]) -> None:
    """Write beside `path` and rename, so that it always holds a whole file, old or new."""
    path = os.fspath(path)
    target = Path(os.path.realpath(path))
    if target.exists() and not target.is_file():
        raise ValueError(f"Cannot write {path!r}: it exists, and is not a regular file.")
    draft = target.with_name(f".plugboost-{secrets.token_hex(8)}.tmp")
    try:
        with open(draft, "xb") as file:
            if target.exists():
                shutil.copymode(target, draft)
            file.writelines(chunks)
            file.flush()
            os.fsync(file.fileno())
        os.replace(draft, target)
    except OSError as error:
        if error.filename == str(draft):
            error.filename = path
        raise
    finally:
        draft.unlink(missing_ok=True)
