"""What may be doubtful about a fitted model."""

from cuewise._analysis.notes import NoteKind

NARROW_PRIOR = NoteKind("narrow prior", "implausibly narrow beside the stimuli", "aside")
GUESSING = NoteKind(
    "guessing",
    "no model predicts the responses better than guessing",
    "flag",
    "They count toward no model. Check their responses, and any limits that you set.",
)
NONE_FITS = NoteKind(
    "none fits",
    "no model fits the responses",
    "flag",
    "They count toward no model. Look at the predictions, and then add or reshape a model.",
)
IMPERFECT = NoteKind(
    "imperfect",
    "the responses depart from the best model by more than chance, though it explains most of what can be explained",
    "note",
    "Look at the predictions.",
)
IMPOSSIBLE = NoteKind("impossible", "it gives some responses no chance", "flag", "Add a lapse rate to the model.")
