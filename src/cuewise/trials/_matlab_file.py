"""Load a MATLAB file, once it is known to be small enough. Compression hides the size of a struct until then."""

import math
import operator
import struct
import zlib
from pathlib import Path
from typing import Any

import numpy as np
from scipy.io import matlab

from cuewise._core.extras import require
from cuewise.trials._files import refuse_unreadable
from cuewise.trials._sheet import MAX_CELLS

LIMITS = {"bytes, uncompressed": 8 * MAX_CELLS, "values": MAX_CELLS, "arrays": 500_000, "levels of nesting": 32}
_MATRIX, _DIMENSIONS, _COMPRESSED = 14, 5, 15  # types of element, in MathWorks' "MAT-File Format"
_KIND = "MATLAB file"


def load(path: Path) -> dict[str, Any]:
    """SciPy reads arrays and structs. Tables, strings and version 7.3 need mat-io."""
    with refuse_unreadable(path, _KIND):
        version, data = matlab.matfile_version(path)[0], path.read_bytes()
        has_objects = version > 1 or (version and data[116:124].strip(b"\0 "))  # the header's offset to them
        matio = require("matio", "This MATLAB file", package="mat-io") if has_objects else None
        sizes = _hdf5_sizes(path) if version > 1 else _sizes(data) if version else []
    for (what, limit), size in zip(LIMITS.items(), sizes, strict=False):
        if size > limit:
            raise ValueError(f"{path} holds more than {limit:,} {what}, which is the limit. Save the trials alone.")
    with refuse_unreadable(path, _KIND):
        contents = matio.load_from_mat(str(path)) if matio else matlab.loadmat(path)
    return {name: value for name, value in contents.items() if not name.startswith("__")}


def _sizes(data: bytes) -> list[float]:
    """Measure what `LIMITS` lists, and stop at the first limit that is passed."""
    tag, sizes, limits = struct.Struct("<II" if data[126:128] == b"IM" else ">II"), [0.0] * 4, list(LIMITS.values())
    start = 128
    while start + 8 <= len(data):
        kind, length = tag.unpack_from(data, start)
        variable, start = data[start : start + 8 + length], start + 8 + length
        if kind == _COMPRESSED:
            variable = zlib.decompressobj().decompress(variable[8:], limits[0] + 1)
        sizes[0] += len(variable)
        position, ends = 0, list[int]()
        while position + 8 <= len(variable):
            kind, length = tag.unpack_from(variable, position)
            if kind != _MATRIX:
                position += 8 if kind >> 16 else 8 + length + -length % 8  # a small element shares its tag's 8 bytes
                continue
            ends = [end for end in ends if end > position] + [position + 8 + length]
            if length and (found := tag.unpack_from(variable, position + 24))[0] == _DIMENSIONS:
                shape = np.frombuffer(variable, f"{tag.format[0]}i4", found[1] // 4, position + 32)
                sizes[1] += math.prod(shape.tolist())
            position, sizes[2], sizes[3] = position + 8, sizes[2] + 1, max(sizes[3], len(ends))
            if any(map(operator.gt, sizes, limits)):
                return sizes
    return sizes


def _hdf5_sizes(path: Path) -> list[float]:
    sizes = [0.0] * 4

    def count(name: str, item: Any) -> bool | None:
        sizes[0] += getattr(item, "nbytes", 0)
        sizes[1] += getattr(item, "size", 0) or 0
        sizes[2] += 25  # each takes about that many times as long to read as in the older format
        sizes[3] = max(sizes[3], name.count("/") + 1)
        return any(map(operator.gt, sizes, LIMITS.values())) or None

    with require("h5py", "This MATLAB file", package="mat-io").File(path) as file:
        file.visititems(count)
    return sizes
