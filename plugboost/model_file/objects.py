"""Objects that are not plain data, in one skops archive."""

import io
import zipfile
from typing import Any

from plugboost.base.checks import require
from plugboost.model_file.container import ModelFileError
from plugboost.model_file.first_release import migrated

# Sparse matrices are the only compressed members: at most this many bytes, plus 64 times theirs.
FREE_BYTES = 2**26
PLAIN_TYPES = {"numpy.dtype"}  # They run no code. A fitted SimpleImputer holds one.


def dump(named: list[tuple[str, Any]]) -> bytes:
    """An archive of the objects that is known to load. An error names the first that does not."""
    skops = require("skops.io", "skops")

    def attempt(values: list[Any]) -> bytes:
        archive = skops.dumps(values)
        load(archive, None)
        return archive

    try:
        return attempt([value for _, value in named])
    except Exception:
        for name, value in named:
            try:
                attempt([value])
            except Exception as error:
                raise TypeError(
                    f"Cannot save {name}: it is not plain data, and skops cannot restore it "
                    f"({type(error).__name__}: {error}). Nothing was written."
                ) from error
        raise


def load(archive: bytes, trusted: list[str] | None) -> list[Any]:
    """The objects, if skops or `trusted` vouch for all of their types. None trusts every type."""
    skops = require("skops.io", "skops")
    if _unpacked_size(archive) > FREE_BYTES + 64 * len(archive):
        raise ValueError("its skops archive would unpack to an absurd size.")
    needed = [name for name in skops.get_untrusted_types(data=archive) if name not in PLAIN_TYPES]
    if trusted is not None and (unknown := [name for name in needed if name not in trusted]):
        raise ModelFileError(
            f"The model holds types that are not trusted by default: {unknown}. Loading them may "
            f"run their code. If you trust the file and these types, pass trusted={needed}."
        )
    archive = migrated(archive)
    return skops.loads(archive, trusted=skops.get_untrusted_types(data=archive))


def _unpacked_size(archive: bytes) -> int:
    with zipfile.ZipFile(io.BytesIO(archive)) as outer:
        members = outer.infolist()
        size = sum(member.file_size for member in members)
        if size > len(archive) or any(m.compress_type != zipfile.ZIP_STORED for m in members):
            raise ValueError("its skops archive is compressed, which plugboost never does.")
        for member in members:
            content = io.BytesIO(outer.read(member))
            if content.read(2) == b"PK":
                with zipfile.ZipFile(content) as inner:
                    size += sum(each.file_size for each in inner.infolist())
    return size
