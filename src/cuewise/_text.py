"""Plain-text layout for summaries."""

import textwrap


def paragraphs(*groups: list[str]) -> str:
    """Wrap each line, and leave a gap between groups of lines."""
    wrapper = textwrap.TextWrapper(100, subsequent_indent="  ", break_on_hyphens=False)
    return "\n\n".join("\n".join(map(wrapper.fill, lines)) for lines in groups if lines)
