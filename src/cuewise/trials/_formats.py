"""Choose the reader for a file, by its extension or, for text, by its content."""

from pathlib import Path

from cuewise._core.errors import OptionError, named
from cuewise.trials import _matlab, _records, _text, _workbook
from cuewise.trials._sheet import Options, Sheet

_WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods")
_R_FILES = (".rda", ".rdata", ".rds")
_PARQUET = (".parquet", ".pq")
_JSON = (".json", ".jsonl", ".ndjson")
_UNSUPPORTED = (".numbers", ".psydat", ".edat", ".edat2", ".edat3", ".sav", ".zip", ".gz")


def read(path: Path, options: Options) -> Sheet:
    """Read one file's cells. A file with an unknown extension is taken for text."""
    suffix = path.suffix.lower()
    if suffix in _UNSUPPORTED:
        raise ValueError(f"{path}: {suffix} files cannot be read. Save the trials as .csv, .tsv, .xlsx or .mat.")
    if suffix == ".mat":
        return _matlab.read(path, options)
    if suffix in _WORKBOOKS:
        return _workbook.read(path, options)
    if suffix in _R_FILES:
        _refuse_given_names(path, options)
        return _records.read_r(path, options)
    if suffix in _PARQUET:
        _refuse_given_names(path, options)
        return _records.read_parquet(path, options)

    content = _text.decode(path, options.encoding)
    if suffix in _JSON or _records.looks_like_json(content):
        _refuse_given_names(path, options)
        return _records.read_json(path, content, options)
    return _text.read(path, content, options)


def _refuse_given_names(path: Path, options: Options) -> None:
    if options.names is not None:
        raise OptionError(f"{path} names its own columns. Leave out ", named("names"), ".")
