"""What may be doubtful about a curve. A `source` is what stands in for the data: the prior, or the other observers."""

from cuewise._analysis.notes import NoteKind

NO_CURVE = NoteKind("no curve", "{reason}", "flag")
UNBRACKETED = NoteKind("unbracketed", "the stimuli do not bracket the curve, so its estimates rest on {source}", "flag")
OFF_CENTRE = NoteKind("off centre", "the stimuli do not bracket the midpoint, so it rests in part on {source}")
SEPARATED = NoteKind("separated", "a step would fit every trial, so the steepest slope rests on {source}")
BELOW_CHANCE = NoteKind("below chance", "performance is well below the guess rate; check `guess` and `positive`")
NO_BLOCKS = NoteKind("no blocks", "no block has two trials at one stimulus, so the overdispersion rests on {source}")
UNRESOLVED = NoteKind(
    "unresolved", "the posterior was too narrow in places for the grid, so the intervals are rough", "flag"
)

# Of a threshold or a contrast.
NEVER_REACHED = NoteKind("never reached", "the curve never reaches this level")
MAY_NOT_REACH = NoteKind("may not reach", "the curve may never reach this level")
BEYOND_STIMULI = NoteKind(
    "beyond the stimuli", "the interval reaches beyond the stimuli, where the curve's shape and the prior decide it"
)
RESTS_ON_PRIOR = NoteKind("rests on the prior", "a curve is not bracketed by its stimuli, so this rests on the prior")
MISSING_CURVE = NoteKind("missing curve", "one of the two curves is missing")
