"""Rows in which any cue may be missing: their patterns, and the Gaussian that fits them best.

The Gaussian is fitted by expectation–maximisation (EM). Each step fills in the missing cues with their expectations
given the others, and takes the moments of the filled rows, adding the uncertainty of what was filled in.
"""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from cuewise._core.chunks import chunks
from cuewise._core.errors import Option, OptionError, warn
from cuewise._core.typing import Bools, Floats, Ints

RIDGE = 1e-9  # lets duplicate cues' correlations be inverted, and is far under the tolerance
_TOLERANCE = 1e-7
_MOST_STEPS = 2000
_FEWEST_STEPS = 100  # that the limit on work must allow, or the fit is refused
_MOST_WORK = 1e10  # multiplications in all steps, which is about ten seconds


class _Batch(NamedTuple):
    """Rows that lack equally many cues. A row that counts c times has the weight √c."""

    weights: Floats  # [row]
    scores: Floats  # [row, cue], already times the weights
    absent: Ints  # [row, missing cue]


def patterns(present: Bools) -> Iterator[tuple[Ints, Ints]]:
    """Yield each set of cues that occurs in `present`, [row, cue], and the rows that have exactly that set."""
    n_rows, n_cues = present.shape
    if present.all():
        yield np.arange(n_cues), np.arange(n_rows)
        return
    unique_patterns, pattern_of_row, sizes = np.unique(present, axis=0, return_inverse=True, return_counts=True)
    rows_by_pattern = np.argsort(pattern_of_row.ravel(), kind="stable")
    row_sets = np.split(rows_by_pattern, np.cumsum(sizes)[:-1])
    for has_cue, rows in zip(unique_patterns, row_sets, strict=True):
        yield np.flatnonzero(has_cue), rows


def gaussian_fit(scores: Floats, present: Bools, counts: Floats, centred: bool) -> tuple[Floats, Floats]:
    """Give the mean and covariance of greatest likelihood. Unless `centred`, the mean is held at zero.

    `scores` holds standardised errors, [row, cue], with zero where a cue is not `present`. Estimates from each pair of
    cues apart could contradict each other, and these cannot.
    """
    n_cues = scores.shape[1]
    n_rows = counts @ present.any(axis=1)
    batches = _batches(scores, present, counts)
    varies = np.any(scores, axis=0)

    mean = np.zeros(n_cues)
    covariance = np.diag(varies.astype(float))
    for _ in range(_affordable_steps(batches, len(scores), n_cues)):
        sums, products = _expected_sums(batches, mean, covariance)
        shift = sums * (1 / n_rows) if centred else np.zeros(n_cues)
        previous = covariance
        covariance = (products + products.T) / (2 * n_rows) - np.outer(shift, shift)
        mean += shift
        largest_change = max(np.abs(covariance - previous).max(), np.abs(shift).max())
        if largest_change < _TOLERANCE:
            break
    else:
        advice = "So many cues are missing that their correlations did not settle. Add rows, or pass "
        warn(advice, Option("correlated", False), ".", category=ConvergenceWarning)

    # Rounding in an all but singular precision can leave a variance just under zero.
    variances, directions = np.linalg.eigh(covariance)
    covariance = (directions * np.maximum(variances, 0)) @ directions.T
    both_vary = np.outer(varies, varies)
    return mean, covariance * both_vary


def _affordable_steps(batches: list[_Batch], n_rows: int, n_cues: int) -> int:
    """Give the most steps of EM that the limit on work allows, and refuse a fit for which that is too few."""
    work_per_step = 0
    for batch in batches:
        n_in_batch, n_absent = batch.absent.shape
        work_per_step += n_in_batch * (3 * n_cues**2 + 10 * n_absent**3)
    least_work = work_per_step * _FEWEST_STEPS
    if least_work > _MOST_WORK:
        raise OptionError(
            f"{n_cues} cues with blanks scattered over {n_rows:,} rows are {least_work / _MOST_WORK:.2g} "
            "times the limit on fitting their correlations. Use fewer rows or cues, or pass ",
            Option("correlated", False),
            ".",
        )
    return int(min(_MOST_STEPS, _MOST_WORK / work_per_step))


def _expected_sums(batches: list[_Batch], mean: Floats, covariance: Floats) -> tuple[Floats, Floats]:
    """Take the E step. Give the expected sums of the deviations from `mean`, and of their products, [cue, cue]."""
    n_cues = mean.size
    precision = np.linalg.inv(covariance + RIDGE * np.eye(n_cues))
    sums = np.zeros(n_cues)
    products = np.zeros((n_cues, n_cues))
    for weights, scores, absent in batches:
        # Given the others, the absent cues have the inverse of their own block of the precision as covariance.
        block_rows, block_columns = absent[:, :, None], absent[:, None]
        absent_covariance = np.linalg.inv(precision[block_rows, block_columns])  # [row, missing cue, missing cue]

        # Their mean is minus that covariance, times their rows of the precision, times the others' deviations.
        deviations = scores - np.outer(weights, mean)
        np.put_along_axis(deviations, absent, 0, axis=1)
        from_others = np.take_along_axis(deviations @ precision, absent, axis=1)
        expected = -np.einsum("rij,rj->ri", absent_covariance, from_others)
        np.put_along_axis(deviations, absent, expected, axis=1)

        # Each row's block, without the ridge, is added to its own cells of the whole matrix.
        absent_covariance = (absent_covariance - RIDGE * np.eye(absent.shape[1])) * weights[:, None, None] ** 2
        cells = (block_rows * n_cues + block_columns).ravel()
        uncertainty = np.bincount(cells, absent_covariance.ravel(), n_cues**2).reshape(n_cues, n_cues)
        products += deviations.T @ deviations + uncertainty
        sums += weights @ deviations
    return sums, products


def _batches(scores: Floats, present: Bools, counts: Floats) -> list[_Batch]:
    """Gather rows that lack equally many cues, so that one array operation serves many patterns.

    Many rows of one pattern become a few, by QR, that have the same count, sums and products.
    """
    n_cues = scores.shape[1]
    # Both are keyed by the number of cues that are present. A block's first column holds its rows' weights.
    blocks, absent_cues = defaultdict(list), defaultdict(list)
    for cues, rows in patterns(present):
        if not cues.size:
            continue
        block = np.column_stack([np.ones(rows.size), scores[rows]]) * np.sqrt(counts[rows, None])
        if rows.size > n_cues:
            block = np.asarray(np.linalg.qr(block, mode="r"))
        missing = np.flatnonzero(~present[rows[0]])
        blocks[cues.size].append(block)
        absent_cues[cues.size].append(np.tile(missing, (len(block), 1)))

    batches = []
    for n_present in blocks:
        block = np.vstack(blocks[n_present])
        absent = np.vstack(absent_cues[n_present])
        for part in chunks(len(block), absent.shape[1] ** 2, at_least=1):
            batches.append(_Batch(block[part, 0], block[part, 1:], absent[part]))
    return batches
