"""Rows in which any cue may be missing: their patterns, and the Gaussian that fits them best."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from cuewise._core.chunks import chunks
from cuewise._core.errors import Option, OptionError, warn
from cuewise._core.typing import Bools, Floats, Ints

RIDGE = 1e-9  # lets duplicate cues' correlations be inverted, and is far under the tolerance
_TOLERANCE = 1e-7
_MOST_STEPS, _FEWEST_STEPS = 2000, 100
_MOST_WORK = 1e10  # multiplications in all steps, which is about ten seconds


def patterns(present: Bools) -> Iterator[tuple[Ints, Ints]]:
    """Yield each set of cues that occurs, and the rows that have exactly that set."""
    if present.all():
        yield np.arange(present.shape[1]), np.arange(present.shape[0])
        return
    kinds, kind, counts = np.unique(present, axis=0, return_inverse=True, return_counts=True)
    groups = np.split(np.argsort(kind.ravel(), kind="stable"), np.cumsum(counts)[:-1])
    for cues, rows in zip(kinds, groups, strict=True):
        yield np.flatnonzero(cues), rows


def gaussian_fit(scores: Floats, present: Bools, counts: Floats, centred: bool) -> tuple[Floats, Floats]:
    """Maximise the likelihood by EM. Pairwise estimates could contradict each other, and these cannot."""
    size, n_rows, batches = scores.shape[1], counts @ present.any(axis=1), _batches(scores, present, counts)
    work = sum(len(rows) * (3 * size**2 + 10 * absent.shape[1] ** 3) for _, rows, absent in batches)
    if work * _FEWEST_STEPS > _MOST_WORK:
        raise OptionError(
            f"{size} cues with blanks scattered over {len(scores):,} rows are {work * _FEWEST_STEPS / _MOST_WORK:.2g} "
            "times the limit on fitting their correlations. Use fewer rows or cues, or pass ",
            Option("correlated", False),
            ".",
        )
    mean, covariance = np.zeros(size), np.diag(np.any(scores, axis=0).astype(float))
    for _ in range(int(min(_MOST_STEPS, _MOST_WORK / work))):
        precision = np.linalg.inv(covariance + RIDGE * np.eye(size))
        shift, products = np.zeros(size), np.zeros((size, size))
        for weight, rows, absent in batches:
            # Given the others, the absent cues have the inverse of their own block of the precision as covariance.
            unsure = np.linalg.inv(precision[absent[:, :, None], absent[:, None]])
            filled = rows - np.outer(weight, mean)
            np.put_along_axis(filled, absent, 0, axis=1)
            pull = np.take_along_axis(filled @ precision, absent, axis=1)
            np.put_along_axis(filled, absent, -np.einsum("rij,rj->ri", unsure, pull), axis=1)
            unsure = (unsure - RIDGE * np.eye(absent.shape[1])) * weight[:, None, None] ** 2
            cells = (absent[:, :, None] * size + absent[:, None]).ravel()
            products += filled.T @ filled + np.bincount(cells, unsure.ravel(), size**2).reshape(size, size)
            shift += weight @ filled
        shift *= centred / n_rows
        previous, covariance = covariance, (products + products.T) / (2 * n_rows) - np.outer(shift, shift)
        mean += shift
        if max(np.abs(covariance - previous).max(), np.abs(shift).max()) < _TOLERANCE:
            break
    else:
        advice = "So many cues are missing that their correlations did not settle. Add rows, or pass "
        warn(advice, Option("correlated", False), ".", category=ConvergenceWarning)
    # Rounding in an all but singular precision can leave a variance just under zero.
    variances, directions = np.linalg.eigh(covariance)
    varies = np.any(scores, axis=0)
    return mean, (directions * np.maximum(variances, 0)) @ directions.T * np.outer(varies, varies)


def _batches(scores: Floats, present: Bools, counts: Floats) -> list[tuple[Floats, Floats, Ints]]:
    """Gather rows that lack equally many cues: each one's weight, its values, and which cues it lacks.

    Many rows of one pattern become a few, by QR, that have the same count, sums and products.
    """
    size, by_count = scores.shape[1], defaultdict(list)
    for cues, rows in patterns(present):
        if cues.size:
            block = np.column_stack([np.ones(rows.size), scores[rows]]) * np.sqrt(counts[rows, None])
            block = np.asarray(np.linalg.qr(block, mode="r")) if rows.size > size else block
            by_count[cues.size].append((block, np.tile(np.flatnonzero(~present[rows[0]]), (len(block), 1))))
    batches = []
    for found in by_count.values():
        block, absent = map(np.vstack, zip(*found, strict=True))
        parts = chunks(len(block), absent.shape[1] ** 2, at_least=1)
        batches += [(block[part, 0], block[part, 1:], absent[part]) for part in parts]
    return batches
