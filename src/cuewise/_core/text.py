"""Plain-text layout for summaries."""

import re
import textwrap
from collections.abc import Hashable, Iterable


def paragraphs(*groups: list[str]) -> str:
    """Wrap each line, and leave a gap between groups of lines."""
    wrapper = textwrap.TextWrapper(100, subsequent_indent="  ", break_on_hyphens=False)
    texts = []
    for lines in groups:
        if lines:
            texts.append("\n".join(wrapper.fill(line) for line in lines))
    return "\n\n".join(texts)


def label_text(label: Hashable) -> str:
    """Write a condition or an observer for people to read."""
    if isinstance(label, tuple):
        return " ".join(label_text(part) for part in label if part is not None)
    if isinstance(label, float) and label.is_integer():
        return str(int(label))
    return str(label)


def printable(text: str) -> str:
    """Replace control characters, with which a label from a user's file could steer a terminal or break a page."""
    return re.sub(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]", "?", text)


def capitalised(text: str) -> str:
    """Start a sentence. Text that needs no change is given back itself, so a `Message` stays one."""
    if not text[0].islower():
        return text
    return text[0].upper() + text[1:]


def plural(n: int, noun: str) -> str:
    """Write a count with its noun, as in "1 trial" or "1,200 trials"."""
    ending = "" if n == 1 else "s"
    return f"{n:,} {noun}{ending}"


def joined(words: Iterable[str], last: str = "and") -> str:
    """Write a list as in "a, b and c"."""
    items = list(words)
    if not items:
        return ""
    if len(items) == 1:
        return items[0]
    return f"{', '.join(items[:-1])} {last} {items[-1]}"


def p_text(p_value: float) -> str:
    return "p < 0.001" if p_value < 0.001 else f"p = {p_value:.2g}"
