"""Plain-text layout for summaries."""

import re
import textwrap
from collections.abc import Hashable, Iterable


def paragraphs(*groups: list[str]) -> str:
    """Wrap each line, and leave a gap between groups of lines."""
    wrapper = textwrap.TextWrapper(100, subsequent_indent="  ", break_on_hyphens=False)
    return "\n\n".join("\n".join(map(wrapper.fill, lines)) for lines in groups if lines)


def label_text(label: Hashable) -> str:
    """Write a condition or an observer for people to read."""
    if isinstance(label, tuple):
        return " ".join(label_text(part) for part in label if part is not None)
    return str(int(label) if isinstance(label, float) and label.is_integer() else label)


def printable(text: str) -> str:
    """Keep labels from users' files from steering a terminal, or breaking a page."""
    return re.sub(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]", "?", text)


def capitalised(text: str) -> str:
    """Start a sentence. Text that needs no change is given back itself, so a `Message` stays one."""
    return text[0].upper() + text[1:] if text[0].islower() else text


def plural(n: int, noun: str) -> str:
    return f"{n:,} {noun}{'' if n == 1 else 's'}"


def joined(words: Iterable[str], last: str = "and") -> str:
    *most, final = [*words] or [""]
    return f"{', '.join(most)} {last} {final}" if most else final


def p_text(p_value: float) -> str:
    return "p < 0.001" if p_value < 0.001 else f"p = {p_value:.2g}"
