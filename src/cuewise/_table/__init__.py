"""Checking and converting users' data: the tables, arrays and labels that every analysis is given."""

from cuewise._table.arrays import by_label, features, finite, labels_of, per_row, row_weights, with_nan
from cuewise._table.blocks import candidate_blocks
from cuewise._table.columns import Columns, as_list, as_pandas, as_table, column, has_code, numeric
from cuewise._table.labelling import (
    ONLY,
    built_in,
    fixed_order,
    groups,
    is_ordered,
    labels,
    positions_among,
    seeds_for,
)
from cuewise._table.rounding import equal, is_constant, merge_near_equal, span_of
from cuewise._table.spellings import lookalikes
from cuewise._table.suspects import step_of, wild
from cuewise._table.trial_table import TrialTable
from cuewise._table.wording import listing, unknown

__all__ = [
    "ONLY",
    "Columns",
    "TrialTable",
    "as_list",
    "as_pandas",
    "as_table",
    "built_in",
    "by_label",
    "candidate_blocks",
    "column",
    "equal",
    "features",
    "finite",
    "fixed_order",
    "groups",
    "has_code",
    "is_constant",
    "is_ordered",
    "labels",
    "labels_of",
    "listing",
    "lookalikes",
    "merge_near_equal",
    "numeric",
    "per_row",
    "positions_among",
    "row_weights",
    "seeds_for",
    "span_of",
    "step_of",
    "unknown",
    "wild",
    "with_nan",
]
