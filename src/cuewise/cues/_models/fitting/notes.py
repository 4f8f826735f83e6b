"""What may be doubtful about a fitted model."""

from cuewise._analysis.notes import NoteKind

NARROW_PRIOR = NoteKind("narrow prior", "implausibly narrow beside the stimuli", "aside")
