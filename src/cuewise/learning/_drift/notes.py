"""What may be doubtful about an observer's drifting weights."""

from cuewise._analysis.notes import NoteKind

JUMP = NoteKind("jump", "{what} to jump near trial {trial:,}, and the fit allows for that.")
SKEWED = NoteKind(
    "skewed",
    "The Laplace approximation is poor: a weight's mean lies {skew:.1f} SDs from its mode, so the weights are too "
    "small in size. The responses are nearly certain, or too few for so many weights.",
    "flag",
)
FEW_EFFECTIVE_DRAWS = NoteKind(
    "few effective draws",
    "Only {n:.0f} effective draws of the step SDs lie behind the bands. Features that are nearly collinear can cause "
    "that. Drop one, or fix its step SD.",
    "flag",
)
DOUBTFUL_ORDER = NoteKind("doubtful order", "{doubt}")  # as `order.py` words it
CONSTANT_TERMS = NoteKind(
    "constant terms", "{terms} never varied, and so cannot be told from the intercept. The rest were fitted."
)
FAR_FROM_ZERO = NoteKind(
    "far from zero",
    "The mean of {terms} is far from zero, and the intercept's step SD is fixed, which hides any drift of its weight. "
    "Subtract the mean.",
)
CENTRED = NoteKind(
    "centred",
    "The weights turn about the mean of {terms}. The intercept's step SD is for that point, and its path is for zero.",
)
