"""Words that the analyses of feature weights share."""

from typing import Any

from cuewise._analysis.measures import Measure

MOST_NAMED = 5  # features in one sentence


def what_weights_favour(options: dict[str, Any]) -> str:
    favoured = "the second interval" if options["paired_rows"] else f"the response {options['positive']!r}"
    return f"Positive weights favour {favoured}."


def weight_measure(term: str) -> Measure:
    return Measure(f"weight[{term}]", title="intercept" if term == "intercept" else f"weight of {term}")


def term_of(measure: str) -> str:
    return measure.removeprefix("weight[").removesuffix("]")
