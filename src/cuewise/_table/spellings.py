"""Labels that look alike: which are surely one label typed in two ways, and which may be two."""

import re
from collections import defaultdict
from collections.abc import Iterable
from typing import Any

from cuewise._table.wording import listing

_RUN_OF_LETTERS = re.compile(r"[^\W\d_]+")
_LEADING_ZEROS = re.compile(r"(?<![\d.,])0+(?=\d)")
_FEWEST_LETTERS_IN_A_WORD = 3


def without_case(text: str) -> str:
    """Put a label in lower case, unless its letter case may carry meaning.

    "Left" and "left", or "S1" and "s1", are the same. But "A" and "a", or "Av" and "aV", may be a strong cue and
    a weak one.
    """
    runs = _RUN_OF_LETTERS.findall(text)
    is_word_or_code = any(len(run) >= _FEWEST_LETTERS_IN_A_WORD for run in runs) or any(map(str.isdigit, text))
    is_cased_as_words = all(run.islower() or run.isupper() or run.istitle() for run in runs)
    return text.casefold() if is_word_or_code and is_cased_as_words else text


def lookalikes(where: str, distinct: Iterable[Any]) -> str | None:
    """Give a message about the first labels that differ only in letter case, spaces or leading zeros, if any do.

    `where` opens the message.
    """
    distinct = list(distinct)
    if not any(isinstance(label, str) for label in distinct):
        return None
    spellings_by_outline = defaultdict(list)
    for label in distinct:
        if isinstance(label, str | int):
            outline = "".join(_LEADING_ZEROS.sub("", str(label)).split()).casefold()
            spellings_by_outline[outline].append(label)
    alike = next((spellings for spellings in spellings_by_outline.values() if len(spellings) > 1), None)
    if alike is None:
        return None

    only_case_differs = len({str(label).casefold() for label in alike}) == 1
    how = "in letter case" if only_case_differs else "by spaces, leading zeros or letter case"
    shown = listing(sorted(alike, key=str), 6)
    return f"{where} has {shown}, which differ only {how}. If they are the same, spell them alike."
