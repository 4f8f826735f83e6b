"""Choose the reader for each file, by its extension or, for text, by its content."""

import hashlib
from collections.abc import Iterator
from pathlib import Path

from cuewise._core.errors import OptionError, named
from cuewise.trials import _json, _matlab, _tables, _text, _workbook
from cuewise.trials._batches import Batch, TextFile
from cuewise.trials._files import refuse_large_total, shown_names, without_compression
from cuewise.trials._sheet import Options, Sheet

_WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods")
_R_FILES = (".rda", ".rdata", ".rds")
_PARQUET = (".parquet", ".pq")
_JSON = (".json", ".jsonl", ".ndjson")
_NOT_TEXT = (".mat", *_WORKBOOKS, *_R_FILES, *_PARQUET)
_UNSUPPORTED = {
    "a Stata file": (".dta",),
    "an SPSS file": (".sav", ".zsav"),
    "a SAS file": (".sas7bdat", ".xpt"),
    "a Numbers document": (".numbers",),
    "a binary Excel workbook": (".xlsb",),
    "PsychoPy's pickle": (".psydat",),
    "E-Prime's data file": (".edat", ".edat2", ".edat3", ".emrg", ".emrg2", ".emrg3"),
    "a Python pickle": (".pkl", ".pickle"),
    "a NumPy file": (".npy", ".npz"),
    "an HDF5 file": (".h5", ".hdf5", ".nwb"),
    "an Arrow file": (".feather", ".arrow"),
    "a database": (".sqlite", ".sqlite3", ".db"),
    "an eye tracker's or an amplifier's recording": (".edf",),
    "a document": (".pdf", ".doc", ".docx", ".rtf"),
}
_ARCHIVES = (".zip", ".7z", ".rar", ".tar", ".tgz", ".zst")


def read(paths: list[Path], options: Options) -> Iterator[Sheet]:
    """Yield the files' cells, in order. A file with an unknown extension is taken for text."""
    batch = Batch()
    n_characters = 0
    path_of_text: dict[bytes, Path] = {}
    for path, shown_as in zip(paths, shown_names(paths), strict=True):
        own_options = options._replace(shown_as=shown_as)
        suffix = _checked_suffix(path)
        if suffix in _NOT_TEXT:
            yield from batch.emptied()
            yield from _read_binary(path, suffix, own_options)
            continue

        content = _text.decode(path, options.encoding)
        # This also finds a copy that is compressed, or has other line ends.
        original = path_of_text.setdefault(hashlib.sha256(content.encode(errors="replace")).digest(), path)
        if original != path:
            raise ValueError(f"{path} is a copy of {original}, and their trials would count twice. Leave it out.")
        n_characters += len(content)
        refuse_large_total(n_characters)  # which compression hid until now
        if suffix in _JSON or _json.looks_like_json(content):
            _refuse_given_names(path, options)
            yield from batch.emptied()
            yield _json.read(path, content, own_options)
        else:
            file = TextFile(path, content, own_options)
            if not batch.has_room_for(file):
                yield from batch.emptied()
            batch.add(file)
    yield from batch.emptied()


def _checked_suffix(path: Path) -> str:
    suffix = without_compression(path).suffix.lower()
    is_compressed = suffix != path.suffix.lower()
    if suffix in _ARCHIVES or (is_compressed and suffix in _NOT_TEXT):
        raise ValueError(f"{path} is an archive, which cannot be read. Unpack it, and name the files in it.")
    for kind, suffixes in _UNSUPPORTED.items():
        if suffix in suffixes:
            raise ValueError(f"{path} is {kind}, which cannot be read. Save the trials as .csv, .tsv, .xlsx or .mat.")
    return suffix


def _read_binary(path: Path, suffix: str, options: Options) -> list[Sheet]:
    if suffix == ".mat":
        return _matlab.read(path, options)
    if suffix in _WORKBOOKS:
        return _workbook.read(path, options)
    _refuse_given_names(path, options)
    return _tables.read_r(path, options) if suffix in _R_FILES else [_tables.read_parquet(path, options)]


def _refuse_given_names(path: Path, options: Options) -> None:
    if options.names is not None:
        raise OptionError(f"{path} names its own columns. Leave out ", named("names"), ".")
