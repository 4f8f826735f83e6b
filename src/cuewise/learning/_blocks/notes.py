"""What may be doubtful about a block."""

from cuewise._analysis.notes import NoteKind

NO_FIT = NoteKind("not fitted", "{reason}", "no fit", "Check the responses.")
NOT_CONVERGED = NoteKind("not converged", "{warning}", "flag")  # in the classifier's own words
DOUBTFUL_DATA = NoteKind("doubtful data", "{warning}")  # likewise
CONSTANT_FEATURES = NoteKind(
    "constant features", "The block never varies {features}, whose weight is only the prior's."
)
