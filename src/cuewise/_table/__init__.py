"""The one door through which users' data come in."""

from cuewise._table.columns import (
    ONLY,
    Columns,
    as_list,
    as_table,
    built_in,
    column,
    groups,
    labels,
    listing,
    mixed_case,
    numeric,
    unknown,
)

__all__ = [
    "ONLY",
    "Columns",
    "as_list",
    "as_table",
    "built_in",
    "column",
    "groups",
    "labels",
    "listing",
    "mixed_case",
    "numeric",
    "unknown",
]
