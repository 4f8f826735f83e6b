"""Read each file's cells, and add what its path says."""

from itertools import count
from pathlib import Path
from typing import NamedTuple

from cuewise._core.errors import OptionError, named
from cuewise.trials import _formats, _paths
from cuewise.trials._sheet import Options, Sheet, name_key, repeated
from cuewise.trials._stack import Stack


class Gathered(NamedTuple):
    sheets: list[Sheet]  # in which each column is spelt in one way
    file_column: str
    path_columns: list[str]


def gather(paths: list[Path], options: Options, fields: str | None, stack: Stack | None) -> Gathered:
    asked_fields = {} if fields is None else _paths.fields_of(paths, fields)
    spellings: dict[str, str] = {}
    sheets = []
    for sheet in _formats.read(paths, options):
        if stack is not None:
            sheet = stack.stacked(sheet.respelt([], {}))
        sheets.append(sheet.respelt(options.asked, spellings))

    for name in asked_fields:
        if name_key(name) in spellings:
            raise OptionError(named("fields"), f" would replace the files' own column {name!r}. Choose another name.")
    # Where a path's key is a column of the files too, their own is kept.
    taken = {"file", *spellings, *map(name_key, asked_fields)}
    by_file = asked_fields | {name: own for name, own in _paths.keys_and_folders(paths).items() if name not in taken}
    as_asked = {name_key(name): name for name in options.asked}
    by_file = {as_asked.get(name_key(name), name): values for name, values in by_file.items()}

    in_use = {*spellings, *map(name_key, by_file)}
    file_column = next(name for depth in count() if (name := "source_" * depth + "file") not in in_use)
    path_columns = list(by_file)
    by_file[file_column] = _paths.short_names(paths)

    place_of = {path: place for place, path in enumerate(paths)}
    for index, sheet in enumerate(sheets):
        places, file_of_rows = [place_of[path] for path in sheet.paths], sheet.file_of_rows()
        added = {name: repeated([values[place] for place in places], file_of_rows) for name, values in by_file.items()}
        sheets[index] = sheet.with_columns(added)
    return Gathered(sheets, file_column, path_columns)
