"""A large file's manifest and data, compressed without loss, as a smaller manifest and data.

The data is runs of arrays of one name and type. A run is stored byte plane by byte plane, since
the signs, exponents and spare digits of its items are much alike. If most of its items repeat, as
thresholds do, it is stored as the distinct ones and each item's position among them.
"""

import json
import zlib
from collections.abc import Iterator, Sequence

import numpy as np

MIN_BYTES = 2**19  # A smaller file is left readable.
MAX_RATIO = 64  # Of unpacked to packed bytes, so that a small file cannot grow into a huge model.
_OPENING = b'{"packed":'

Run = tuple[int, int]  # The bytes of an item, and the number of items.


def pack(manifest: bytes, data: bytes, runs: Sequence[Run]) -> tuple[bytes, bytes]:
    size = len(manifest) + len(data)
    if size < MIN_BYTES:
        return manifest, data
    # Planes have next to no repeated phrases, and looking for them is most of deflate's time.
    deflate = zlib.compressobj(strategy=zlib.Z_RLE)
    parts, described, start = [zlib.compress(manifest)], [], 0
    for width, count in runs:
        items = np.frombuffer(data, f"<u{width}", count, start)
        start += items.nbytes
        distinct, positions = np.unique(items, return_inverse=True)
        repeats = width > 1 and 0 < 2 * len(distinct) <= count
        described.append([width, count, len(distinct) if repeats else 0])
        positions = positions.astype(_position_type(len(distinct)))
        for array in [distinct, positions] if repeats else [items]:
            for plane in _planes(array):
                parts += [deflate.compress(plane), deflate.flush(zlib.Z_BLOCK)]
    parts.append(deflate.flush())
    about = {"manifest": len(manifest), "data_start": len(parts[0]), "runs": described}
    packed = b"".join(parts).ljust(-(-size // MAX_RATIO), b"\0")
    return json.dumps({"packed": about}, separators=(",", ":")).encode(), packed


def unpack(manifest: bytes, data: bytes) -> tuple[bytes, bytes]:
    """The reverse of `pack`. Sizes are checked before anything is inflated."""
    if not manifest.startswith(_OPENING):
        return manifest, data
    about = json.loads(manifest)["packed"]
    length, cut, runs = about["manifest"], about["data_start"], about["runs"]
    numbers = [length, cut, *(number for run in runs for number in run)]
    if {*map(type, numbers)} != {int} or min(numbers) < 0:
        raise ValueError("a packed size is no count.")
    if any(width not in (1, 2, 4, 8) or n_distinct > count for width, count, n_distinct in runs):
        raise ValueError("a packed run is malformed.")
    if length + sum(width * count for width, count, _ in runs) > MAX_RATIO * len(data):
        raise ValueError("the packed content claims more than the file holds.")
    stored = [
        [(width, n), (_position_type(n).itemsize, count)] if n else [(width, count)]
        for width, count, n in runs
    ]
    planes = _inflate(data[cut:], sum(width * n for arrays in stored for width, n in arrays))
    parts, start = [], 0
    for arrays in stored:
        found = []
        for width, count in arrays:
            own = np.frombuffer(planes, np.uint8, width * count, start).reshape(width, count)
            found.append(own.T.copy().view(f"<u{width}").ravel())
            start += own.size
        parts.append((found[0][found[1]] if len(found) == 2 else found[0]).tobytes())
    return _inflate(data[:cut], length), b"".join(parts)


def _position_type(n_distinct: int) -> np.dtype:
    return np.min_scalar_type(max(n_distinct - 1, 0)).newbyteorder("<")


def _planes(items: np.ndarray) -> Iterator[bytes]:
    return (plane.tobytes() for plane in items.view(np.uint8).reshape(-1, items.itemsize).T)


def _inflate(packed: bytes, length: int) -> bytes:
    content = zlib.decompressobj().decompress(packed, length + 1)
    if len(content) != length:
        raise ValueError("the packed content is not of the length that it claims.")
    return content
