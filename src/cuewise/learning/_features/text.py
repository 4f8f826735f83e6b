"""Words that the analyses of feature weights share."""

from typing import Any

from cuewise._analysis.measures import Measure

MOST_NAMED = 5  # features in one sentence


def what_weights_favour(options: dict[str, Any]) -> str:
    favoured = "the second interval" if options["paired_rows"] else f"the response {options['positive']!r}"
    return f"Positive weights favour {favoured}."


def guesses_in_words(lapse: float, bias: float) -> str:
    """Word a lapse rate, which the weights' sizes depend on. `bias` is the share of positive guesses, or NaN."""
    lean = f", and about {bias:.0%} of those got the positive response" if abs(bias - 0.5) > 0.005 else ""
    return f"The features had no effect on about {100 * lapse:.2g}% of trials{lean}. The weights are for the rest."


def weight_measure(term: str) -> Measure:
    return Measure(f"weight[{term}]", title="intercept" if term == "intercept" else f"weight of {term}")


def term_of(measure: str) -> str:
    return measure.removeprefix("weight[").removesuffix("]")
