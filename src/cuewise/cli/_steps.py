"""The steps that prepare trials, in their three forms: typed after a flag, as the library takes them, and as sentences.

A study's file gives them as tables already, in which a label may hold any character.
"""

from collections.abc import Iterable
from typing import Any

from cuewise._core.text import joined, label_text, plural
from cuewise.cli import _words
from cuewise.cli._command import Typed
from cuewise.trials._prepare import Prepared, Recipe
from cuewise.trials._sheet import name_key, name_keys

_AS_TYPED = ("decimal", "encoding", "variable", "names", "fields", "join")


def taken_from(options: Typed) -> Recipe:
    """Use up the flags that say how to read and prepare the files."""
    given = {name: options.pop(name) for name in _AS_TYPED if name in options}
    sheet = options.pop("sheet", None)
    given["sheet"] = sheet[0] if isinstance(sheet, list) and len(sheet) == 1 else sheet
    for name, read in (("where", _where), ("derive", _derive), ("recode", _recode), ("stack", _stack)):
        if typed := options.pop(name, None):
            given[name] = typed if isinstance(typed, dict) else read(typed)
    return Recipe(**given)


def _where(words: list[str]) -> dict[str, list[str]]:
    return {column: _words.items(values) for column, values in _words.pairs("where", words).items()}


def _derive(words: list[str]) -> dict[str, str]:
    return _words.pairs("derive", words)


def _recode(words: list[str]) -> dict[str, dict[str, str]]:
    recode: dict[str, dict[str, str]] = {}
    for word in words:
        column, colon, changes = word.partition(":")
        pairs = [change.rpartition("=") for change in changes.split(",")]
        codes = recode.setdefault(column.strip(), {})
        for old, equals, new in pairs:
            old = old.strip() or old  # the space bar is a key too
            if not (column and colon and equals) or old in codes:
                raise ValueError(f"--recode takes COLUMN:OLD=NEW,OLD=NEW, with each old value once; got {word!r}.")
            codes[old] = new.strip()
    return recode


def _stack(words: list[str]) -> dict[str, Any]:
    stack: dict[str, Any] = {}
    for names, source in _words.pairs("stack", words).items():
        name, colon, label = names.partition(":")
        stack[name] = {label: _words.expand_ranges(_words.items(source))} if colon else source
    return stack


def sentences(recipe: Recipe, prepared: Prepared, used: Iterable[str]) -> list[str]:
    """Describe each step, for a paper's methods. Of the columns from paths, only those `used` are worth a word."""
    text = []
    if isinstance(recipe.sheet, list):
        text.append(f"The sheets {joined(recipe.sheet)} were stacked.")
    keys = name_keys([*used, *(recipe.where or {}), *(key for own in prepared.keys for key in own)])
    if from_paths := [name for name in prepared.path_columns if name_key(name) in keys or recipe.fields]:
        by_pattern = f", with the pattern {recipe.fields}" if recipe.fields else ""
        text.append(f"The files' paths gave {joined(from_paths)}{by_pattern}.")
    for name, source in (recipe.stack or {}).items():
        if isinstance(source, str):
            text.append(f"The columns named like {source} were stacked as {name}.")
        else:
            text += [f"The columns {_listed(own)} were stacked as {name}, by {label}." for label, own in source.items()]
    for name, codes in (recipe.recode or {}).items():
        changes = [f"{_value(old)} as {_value(new)}" for old, new in codes.items()]
        text.append(f"In {name}, we recoded {joined(changes)}.")
    for path, own_keys in zip(prepared.joined_files, prepared.keys, strict=True):
        text.append(f"The table {path.name} was joined on {joined(own_keys)}.")
    text += [f"We computed {name} as {expression}." for name, expression in (recipe.derive or {}).items()]
    if recipe.where:
        tests = [f"{name} was {_listed(values, 'or')}" for name, values in recipe.where.items()]
        n_kept = int(prepared.is_selected.sum())
        text.append(f"Of {plural(prepared.n_read, 'row')}, we kept the {n_kept:,} in which {joined(tests)}.")
    return text


def _listed(values: Any, last: str = "and") -> str:
    return joined(map(_value, values if isinstance(values, list) else [values]), last)


def _value(value: Any) -> str:
    text = label_text(value)
    return {"": "blank", " ": "the space bar"}.get(text, text if any(map(str.isalnum, text)) else f'"{text}"')
