"""What may be doubtful about an observer's measurements."""

from cuewise._analysis.notes import NoteKind

_LOOK = "Look at the trials before you rely on the fit."

NOT_TESTED = NoteKind(
    "not tested", "flagged and not tested ({reasons})", "flag", "Check those trials, and report who was left out."
)
NO_WEIGHTS = NoteKind(
    "no weights",
    "too few trials, or conflicts that do not vary each cue apart from the others",
    advice="Those weights are missing, and the group's rest on the others.",
)

# Of settings. An aside is given once, as a warning.
HAS_WILD_SETTINGS = NoteKind("wild settings", "wild settings {fate}", advice=_LOOK)
WILD_SETTINGS_LISTED = NoteKind(
    "wild settings listed",
    "far from all the others: {values}. They {fate}. Check them, and their targets, for slips.",
    "aside",
)
CORRECTED_FOR_STEPS = NoteKind(
    "coarse steps", "the variance was corrected for the settings' coarse steps", advice=_LOOK
)
CORRECTED_FOR_SKEW = NoteKind("skewed errors", "the trimmed variance was corrected for skew", "aside")

# Of choices.
SEPARATED = NoteKind(
    "separated",
    "the choices are separated, or nearly, so sigma could be any smaller; use finer stimulus steps",
    advice=_LOOK,
)
ONE_SIDED = NoteKind(
    "one-sided",
    "the stimuli do not reach well to both sides of the PSE; if the responses are scored as correct or not, "
    "pass `guess`",
    advice=_LOOK,
)
NEAR_CHANCE = NoteKind(
    "near chance", "performance stays near chance, so sigma lies beyond the stimuli; use larger ones", advice=_LOOK
)
