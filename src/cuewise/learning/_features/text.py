"""Words that the analyses of feature weights share."""

from typing import Any

MOST_NAMED = 5  # features in one sentence


def what_weights_favour(options: dict[str, Any]) -> str:
    favoured = "the second interval" if options["paired_rows"] else f"the response {options['positive']!r}"
    return f"Positive weights favour {favoured}."
