"""Patterns such as "{observer}_day{day}", whose fields take parts of a file's or a column's name."""

import re
from typing import Any

import parse

from cuewise._core.errors import OptionError, named

LONGEST, MOST_FIELDS = 200, 8
_LONGEST_NAME = 500
_MOST_WAYS = 10**8  # to cut one name into fields

_FIELD = re.compile(r"\{([^{}]*)\}|\*")
_NAME_AND_TYPE = re.compile(r"([^\W\d_][\w ]*)?(:\d*\.?\d*[dlwgf]?)?")


class Pattern:
    """`option` is the one that gave the pattern. A * stands for anything, and letter case does not count."""

    def __init__(self, option: str, text: Any) -> None:
        self.text = text
        self._option = option
        if not isinstance(text, str) or len(text) > LONGEST or len(_FIELD.findall(text)) > MOST_FIELDS:
            raise self._error(f"must be text of up to {LONGEST} characters and {MOST_FIELDS} fields")
        self.fields: list[str] = []
        self._literals = _FIELD.split(text)[::2]
        if set("{}") & set("".join(self._literals)):
            raise self._error("has a brace that is not paired")
        try:
            self._parser = parse.compile(_FIELD.sub(self._as_parsed, text))
        except parse.RepeatedNameError:
            raise self._error("gives one field two types") from None
        if not self.fields:
            raise self._error("needs a field, such as {observer}")
        if re.search(r"(\{[^{}:]*\}|\*){2}", text):
            raise self._error("has two fields with nothing between them. Give one a type, as in {group:l}{number:d}")

    def _as_parsed(self, field: re.Match[str]) -> str:
        """Number the fields, since `parse` takes fewer names than a column may have."""
        parts = _NAME_AND_TYPE.fullmatch(field[1] or "")
        if parts is None:
            raise self._error(f"cannot have the field {field[0]!r}. It may be like {{day}}, {{day:d}} or {{group:l}}")
        name, kind = parts.groups("")
        if not name:
            return f"{{{kind}}}"
        if name not in self.fields:
            self.fields.append(name)
        return f"{{f{self.fields.index(name)}{kind}}}"

    def values(self, name: str) -> dict[str, str] | None:
        """Give each field's part of a name, as it is typed there, or None if the name does not fit."""
        if len(name) > _LONGEST_NAME:
            return None
        self._refuse_slow(name)
        try:
            found = self._parser.parse(name)
        except (ValueError, NotImplementedError) as error:
            raise self._error(f"cannot be used ({error})") from None
        if found is None:
            return None
        spans = [found.spans[f"f{place}"] for place in range(len(self.fields))]
        return {field: name[start:end] for field, (start, end) in zip(self.fields, spans, strict=True)}

    def _refuse_slow(self, name: str) -> None:
        n_ways = 1
        for literal in self._literals[1:-1]:
            n_ways *= max(name.casefold().count(literal[:1].casefold()), 1)
        if n_ways > _MOST_WAYS:
            raise self._error(f"could cut {name[:60]!r} in too many ways. Use fewer fields")

    def _error(self, problem: str) -> OptionError:
        return OptionError("In ", named(self._option), f", the pattern {str(self.text)[:LONGEST]!r} {problem}.")
