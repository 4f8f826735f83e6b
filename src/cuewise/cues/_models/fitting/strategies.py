"""The seven models, and how they are related."""

from typing import NamedTuple

TASKS = ("settings", "choices", "unity")
SETTINGS, CHOICES, UNITY = range(3)
CAUSAL = "causal inference"


class Strategy(NamedTuple):
    family: str
    rule: str | None  # the parameter that only it has
    nested: dict[str, float]  # the rule's value at which it becomes another model
    does: str


_BY_BELIEF = {"fusion": 1.0, "segregation": 0.0}

# In the order of the kernel's own list.
STRATEGIES = {
    "fusion": Strategy("fusion", None, {}, "always merges the cues by their reliabilities"),
    "segregation": Strategy("segregation", None, {}, "ignores the cue that is not asked about"),
    "switching": Strategy("switching", "p_reported", {"segregation": 1.0}, "uses one cue or the other, at random"),
    "averaging": Strategy(CAUSAL, "p_common", _BY_BELIEF, "merges the cues as far as one cause is probable"),
    "selection": Strategy(CAUSAL, "p_common", _BY_BELIEF, "merges the cues when one cause is likelier than two"),
    "matching": Strategy(CAUSAL, "p_common", _BY_BELIEF, "merges the cues as often as one cause is probable"),
    "criterion": Strategy(
        CAUSAL,
        "kappa",
        {"fusion": float("inf"), "segregation": 0.0},
        "merges the cues when they seem closer than a fixed distance",
    ),
}


def unfit_for_unity(wanted: list[str]) -> dict[str, str]:
    """Give the models that same/different judgements alone cannot fit, with the reason."""
    reasons = dict.fromkeys(list(STRATEGIES)[:3], "such an observer gives one same/different answer whatever the cues")
    if "selection" in wanted:
        reasons["averaging"] = "in same/different judgements it is the same model as selection"
    return {name: reason for name, reason in reasons.items() if name in wanted}
