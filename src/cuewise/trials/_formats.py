"""One file's cells, through the reader for its format."""

from pathlib import Path

from cuewise._core.errors import OptionError, named
from cuewise.trials import _matlab, _records, _text, _workbook
from cuewise.trials._sheet import Options, Sheet

_WITH_NAMES = {".mat": _matlab.read, **dict.fromkeys([".xlsx", ".xlsm", ".xls", ".ods"], _workbook.read)}
_SELF_NAMED = {
    **dict.fromkeys([".rda", ".rdata", ".rds"], _records.read_r),
    **dict.fromkeys([".parquet", ".pq"], _records.read_parquet),
}
_UNREAD = (".numbers", ".psydat", ".edat", ".edat2", ".edat3", ".sav", ".zip", ".gz")


def read(path: Path, options: Options) -> Sheet:
    suffix = path.suffix.lower()
    if suffix in _UNREAD:
        raise ValueError(f"{path}: {suffix} files cannot be read. Save the trials as .csv, .tsv, .xlsx or .mat.")
    if suffix in _WITH_NAMES:
        return _WITH_NAMES[suffix](path, options)
    content = "" if suffix in _SELF_NAMED else _text.decode(path, options.encoding)
    is_json = suffix in (".json", ".jsonl", ".ndjson") or _records.looks_like_json(content)
    if not (is_json or suffix in _SELF_NAMED):
        return _text.read(path, content, options)
    if options.names is not None:
        raise OptionError(f"{path} names its own columns. Leave out ", named("names"), ".")
    return _records.read_json(path, content, options) if is_json else _SELF_NAMED[suffix](path, options)
