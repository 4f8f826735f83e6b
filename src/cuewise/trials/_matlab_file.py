"""Load a MATLAB file, once it is known to be small enough.

Compression hides the size of a struct until it is loaded, so the file's arrays are first measured without being built.
The layout is that of MathWorks' "MAT-File Format": a header, and then an element for each variable. An element starts
with a tag, which gives its type and its length in bytes. A struct or a cell holds further elements.
"""

import math
import struct
import zlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from scipy.io import matlab

from cuewise._core.extras import require
from cuewise.trials._files import refuse_unreadable
from cuewise.trials._sheet import MAX_CELLS

_MAX_BYTES = 8 * MAX_CELLS
_MAX_ARRAYS = 500_000
_MAX_DEPTH = 32
_HDF5_ARRAY_COST = 25  # an array takes about this many times as long to read from version 7.3 as from the older format

_HEADER_BYTES = 128
_OFFSET_OF_OBJECTS = slice(116, 124)  # in the header
_BYTE_ORDER = slice(126, 128)
_TAG_BYTES = 8
_DIMENSIONS_OFFSET = 24  # in an array, after its own tag and its flags
_MATRIX, _DIMENSIONS, _COMPRESSED = 14, 5, 15  # types of element

_KIND = "MATLAB file"


@dataclass(slots=True)
class _Size:
    n_bytes: int = 0
    n_values: int = 0
    n_arrays: int = 0
    depth: int = 0

    def passed_limit(self) -> str | None:
        """Describe the first limit that is passed, if any is."""
        if self.n_bytes > _MAX_BYTES:
            return f"{_MAX_BYTES:,} bytes, uncompressed"
        if self.n_values > MAX_CELLS:
            return f"{MAX_CELLS:,} values"
        if self.n_arrays > _MAX_ARRAYS:
            return f"{_MAX_ARRAYS:,} arrays"
        if self.depth > _MAX_DEPTH:
            return f"{_MAX_DEPTH:,} levels of nesting"
        return None


def load(path: Path) -> dict[str, Any]:
    """Give a file's variables. SciPy reads arrays and structs, while tables, strings and version 7.3 need mat-io."""
    with refuse_unreadable(path, _KIND):
        major_version, _ = matlab.matfile_version(path)  # 0 for version 4, 1 for versions 5 to 7, and 2 for 7.3
        data = path.read_bytes()
        is_hdf5 = major_version > 1
        has_objects = major_version == 1 and data[_OFFSET_OF_OBJECTS].strip(b"\0 ")
        matio = require("matio", "This MATLAB file", package="mat-io") if is_hdf5 or has_objects else None
        if is_hdf5:
            size = _measure_hdf5(path)
        elif major_version == 1:
            size = _measure(data)
        else:
            size = _Size()  # version 4 is never compressed
    if limit := size.passed_limit():
        raise ValueError(f"{path} holds more than {limit}, which is the limit. Save the trials alone.")

    with refuse_unreadable(path, _KIND):
        contents = matio.load_from_mat(str(path)) if matio else matlab.loadmat(path)
    return {name: value for name, value in contents.items() if not name.startswith("__")}


def _measure(data: bytes) -> _Size:
    """Measure a file of versions 5 to 7, and stop at the first array that passes a limit."""
    byte_order = "<" if data[_BYTE_ORDER] == b"IM" else ">"
    tag = struct.Struct(f"{byte_order}II")
    size = _Size()
    start = _HEADER_BYTES
    while start + _TAG_BYTES <= len(data):
        element_type, length = tag.unpack_from(data, start)
        end = start + _TAG_BYTES + length
        variable = data[start:end]
        if element_type == _COMPRESSED:
            variable = zlib.decompressobj().decompress(variable[_TAG_BYTES:], _MAX_BYTES + 1)
        size.n_bytes += len(variable)
        if not _add_arrays(size, variable, tag):
            break
        start = end
    return size


def _add_arrays(size: _Size, variable: bytes, tag: struct.Struct) -> bool:
    """Add the arrays in one variable to `size`. Give False as soon as one passes a limit."""
    enclosing_ends: list[int] = []  # where the current array ends, and each of those that hold it
    position = 0
    while position + _TAG_BYTES <= len(variable):
        element_type, length = tag.unpack_from(variable, position)
        if element_type != _MATRIX:
            is_small = element_type >> 16  # such an element shares the 8 bytes of its tag
            position += _TAG_BYTES
            if not is_small:
                padding = -length % 8
                position += length + padding
            continue

        enclosing_ends = [end for end in enclosing_ends if end > position]
        enclosing_ends.append(position + _TAG_BYTES + length)
        size.depth = max(size.depth, len(enclosing_ends))
        size.n_arrays += 1
        if length:
            size.n_values += _count_values(variable, position + _DIMENSIONS_OFFSET, tag)
        if size.passed_limit():
            return False
        position += _TAG_BYTES  # into the array, which may hold others
    return True


def _count_values(variable: bytes, position: int, tag: struct.Struct) -> int:
    """Multiply the dimensions in the element at `position`, or give 0 if it is of another type."""
    element_type, length = tag.unpack_from(variable, position)
    if element_type != _DIMENSIONS:
        return 0
    byte_order = tag.format[0]
    shape = np.frombuffer(variable, f"{byte_order}i4", count=length // 4, offset=position + _TAG_BYTES)
    return math.prod(shape.tolist())


def _measure_hdf5(path: Path) -> _Size:
    """Measure a file of version 7.3, and stop at the first array that passes a limit."""
    size = _Size()

    def add_item(name: str, item: Any) -> str | None:
        size.n_bytes += getattr(item, "nbytes", 0)
        size.n_values += getattr(item, "size", 0) or 0
        size.n_arrays += _HDF5_ARRAY_COST
        size.depth = max(size.depth, name.count("/") + 1)
        return size.passed_limit()  # anything but None ends the visit

    h5py = require("h5py", "This MATLAB file", package="mat-io")
    with h5py.File(path) as file:
        file.visititems(add_item)
    return size
