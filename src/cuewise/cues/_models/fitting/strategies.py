"""The three tasks and the seven observer models, and which models are special cases of which."""

from typing import NamedTuple

# Continuous settings, left/right choices, and same/different judgements. Arrays hold a task as its index here.
TASKS = ("settings", "choices", "unity")
SETTINGS, CHOICES, UNITY = range(3)

CAUSAL = "causal inference"
CLEAR = 3.0  # the nats by which two models must differ to be told apart, which is a ratio of 20 to 1


class Strategy(NamedTuple):
    """What an observer does with two cues."""

    family: str
    rule: str | None  # the parameter that decides how the cues are used on a trial, if the model has one
    nested: dict[str, float]  # the simpler models that it contains, and the rule's value at which it becomes each
    description: str  # completes the phrase "a model which ..."


_NESTED_BY_P_COMMON = {"fusion": 1.0, "segregation": 0.0}

# The kernel knows a model by its position here, so the order is that of `Strategy` in observers.h.
STRATEGIES = {
    "fusion": Strategy(
        family="fusion",
        rule=None,
        nested={},
        description="always merges the cues by their reliabilities",
    ),
    "segregation": Strategy(
        family="segregation",
        rule=None,
        nested={},
        description="ignores the cue that is not asked about",
    ),
    "switching": Strategy(
        family="switching",
        rule="p_reported",
        nested={"segregation": 1.0},
        description="uses one cue or the other, at random",
    ),
    "averaging": Strategy(
        family=CAUSAL,
        rule="p_common",
        nested=_NESTED_BY_P_COMMON,
        description="merges the cues as far as one cause is probable",
    ),
    "selection": Strategy(
        family=CAUSAL,
        rule="p_common",
        nested=_NESTED_BY_P_COMMON,
        description="merges the cues when one cause is likelier than two",
    ),
    "matching": Strategy(
        family=CAUSAL,
        rule="p_common",
        nested=_NESTED_BY_P_COMMON,
        description="merges the cues as often as one cause is probable",
    ),
    "criterion": Strategy(
        family=CAUSAL,
        rule="kappa",
        nested={"fusion": float("inf"), "segregation": 0.0},
        description="merges the cues when they seem closer than a fixed distance",
    ),
}


def unfit_for_unity(wanted: list[str]) -> dict[str, str]:
    """Give those of the wanted models that same/different judgements alone cannot fit, each with the reason."""
    never_varies = "such an observer gives one same/different answer whatever the cues"
    reasons = dict.fromkeys(["fusion", "segregation", "switching"], never_varies)
    if "selection" in wanted:
        reasons["averaging"] = "in same/different judgements it is the same model as selection"
    return {name: reason for name, reason in reasons.items() if name in wanted}
