"""The envelope of a model file: a header, a manifest and array data. No format may change it."""

import hashlib
import os
import struct
import zlib

from plugboost.model_file.writing import write_whole

MAGIC = b"\x89plugboost\r\n"
VERSION = 3
MAX_MANIFEST_BYTES = 2**28
MAX_DATA_BYTES = 2**33
OTHERS = {  # By how they begin.
    b"tree": " It looks like LightGBM's, which plugboost.from_lightgbm reads.",
    b"{": " If it is XGBoost's, plugboost.from_xgboost reads it.",
    b"\x80": " It looks like a pickle, which pickle or joblib reads.",
}

# The magic, the version, the two lengths, and the SHA-256 of what follows the header.
_FIELDS = struct.Struct("<12sIQQ32s")
# The header ends in a CRC of its own, so that a damaged length is not mistaken for a cut.
HEADER_BYTES = _FIELDS.size + 4


class ModelFileError(ValueError):
    """A file that cannot be loaded as a model."""


def header(manifest: bytes, data: bytes, version: int = VERSION) -> bytes:
    fields = _FIELDS.pack(MAGIC, version, len(manifest), len(data), _digest(manifest, data))
    return fields + _crc(fields)


def write(path: str, manifest: bytes, data: bytes) -> None:
    _check_sizes("The model", len(manifest), len(data))
    write_whole(path, [header(manifest, data), manifest, data])


def read(path: str) -> tuple[bytes, bytes]:
    """The manifest and the data, once they are known to be what was written."""
    name = repr(path)
    with open(path, "rb") as file:
        head = file.read(HEADER_BYTES)
        if not MAGIC.startswith(head[: len(MAGIC)]):
            advice = next((text for start, text in OTHERS.items() if head.startswith(start)), "")
            raise ModelFileError(
                f"{name} is not a plugboost model file, or its start was altered.{advice}"
            )
        if len(head) < HEADER_BYTES:
            raise ModelFileError(f"{name} is cut short (truncated): it has {len(head)} bytes.")
        fields = head[: _FIELDS.size]
        if head[_FIELDS.size :] != _crc(fields):
            raise ModelFileError(f"{name} was altered or corrupted: its header's checksum differs.")
        _, version, n_manifest, n_data, digest = _FIELDS.unpack(fields)
        if version > VERSION:
            raise ModelFileError(
                f"{name} is in a later format (version {version}) than this plugboost reads "
                f"(up to {VERSION}). Upgrade to a newer plugboost."
            )
        _check_sizes(name, n_manifest, n_data)
        size, expected = os.fstat(file.fileno()).st_size, HEADER_BYTES + n_manifest + n_data
        if size != expected:
            fault = "is cut short (truncated)" if size < expected else "was altered or corrupted"
            raise ModelFileError(f"{name} {fault}: it has {size:,} bytes, not {expected:,}.")
        manifest, data = file.read(n_manifest), file.read(n_data)
    if _digest(manifest, data) != digest:
        raise ModelFileError(f"{name} was altered or corrupted: its checksum differs.")
    return manifest, data


def _check_sizes(name: str, n_manifest: int, n_data: int) -> None:
    if n_manifest > MAX_MANIFEST_BYTES or n_data > MAX_DATA_BYTES:
        raise ModelFileError(
            f"{name} claims {n_manifest:,} bytes of manifest and {n_data:,} of arrays. A model "
            f"file holds up to {MAX_MANIFEST_BYTES:,} and {MAX_DATA_BYTES:,}."
        )


def _digest(manifest: bytes, data: bytes) -> bytes:
    digest = hashlib.sha256(manifest)
    digest.update(data)
    return digest.digest()


def _crc(fields: bytes) -> bytes:
    return zlib.crc32(fields).to_bytes(4, "little")
