"""Coordinates that keep a sparse X sparse.

Whitening would fill in the zeros. So these only scale each column, and leave collinearity to the sampler's metric.
"""

import numpy as np
from scipy import sparse

from cuewise._core.threads import Workers
from cuewise.logistic._coordinates.whitened import Coordinates


class SparseCoordinates(Coordinates):
    """`matrix` holds all the rows, as [row, direction].

    Most columns are not centred, so φ's intercept is not the one at the features' means, which the prior is on. The
    intercept's row of `prior_rows` therefore has an entry for every feature.

    Wide data have no `matrix`. They use the reduced rows of `Coordinates`, which are few.
    """

    def _whiten(self, workers: Workers) -> None:
        has_intercept = self._centre is not None
        matrix, shared = self._standardise_sparsely()
        if has_intercept:
            intercept_column = np.full((self.n_rows, 1), shared[-1])
            matrix = sparse.hstack([matrix[:, :-1], intercept_column], "csr")

        # This is the diagonal of the curvature at zero, I + X'WX / 4.
        curvature = 1 + self.unique_rows.weights / 4 @ matrix.power(2)
        column_scales = curvature**-0.5
        self.matrix = sparse.csr_array(matrix * column_scales)
        self.prior_rows = sparse.diags_array(column_scales, format="csr")

        if has_intercept:
            centring = np.append(-shared[:-1] / shared[-1], 1) * column_scales
            intercept_row = sparse.csr_array(centring[None])
            self.prior_rows = sparse.vstack([self.prior_rows[:-1], intercept_row], "csr")
        self._whitening = sparse.csr_array(self.prior_rows * self._prior.factor[:, None])
