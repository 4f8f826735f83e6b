"""Row ranges small enough to bound memory and to let Ctrl-C through, and large enough for BLAS."""

ENTRIES = 2**17  # with fewer, threads spend longer passing the GIL than they save


def chunks(n_rows: int, width: int, *, at_least: int = 256) -> list[slice]:
    """Cut rows of `width` entries into ranges of about `ENTRIES` entries. Each starts at a multiple of `at_least`."""
    rows_that_fit = ENTRIES // max(width, 1)
    size = max(rows_that_fit // at_least, 1) * at_least
    return [slice(start, min(start + size, n_rows)) for start in range(0, n_rows, size)]
