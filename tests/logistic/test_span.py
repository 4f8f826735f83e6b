"""Completing the draws of wide data outside the rows' span."""

import numpy as np
import pytest

from cuewise._core.threads import Workers
from cuewise.logistic._coordinates.span import Span


@pytest.mark.parametrize(("size", "tolerance"), [(0.02, 1e-4), (5.0, 1e-9)])
def test_completed_draws_keep_the_rows_predictors(size, tolerance):
    """Short rows are completed in single precision, and long ones in double."""
    rng = np.random.default_rng(0)
    rows = size * rng.normal(size=(60, 5000))
    span = Span(rows, None, Workers(1))
    spanned = rng.normal(size=(40, span.reduced.shape[1]))
    whole = span.completed(spanned, np.random.SeedSequence(0))
    np.testing.assert_allclose(whole @ rows.T, spanned @ span.reduced.T, atol=tolerance, rtol=0)
    assert abs(whole.var() - 1) < 4 * np.sqrt(2 / whole.size)
