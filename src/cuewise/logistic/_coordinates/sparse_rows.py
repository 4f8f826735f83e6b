"""Coordinates that keep a sparse X sparse. They scale each column, and leave collinearity to the sampler's metric."""

import numpy as np
from scipy import sparse

from cuewise._core.threads import Workers
from cuewise.logistic._coordinates.whitened import Coordinates


class SparseCoordinates(Coordinates):
    """`matrix` holds all the rows. The intercept is uncentred, so its row of `prior_rows` has every feature.

    Wide data have their own reduced rows instead, which are few.
    """

    def _whiten(self, workers: Workers) -> None:
        matrix, shared = self._standardise_sparsely()
        if self._centre is not None:
            matrix = sparse.hstack([matrix[:, :-1], np.full((self.n_rows, 1), shared[-1])], "csr")
        scales = (1 + self.unique_rows.weights / 4 @ matrix.power(2)) ** -0.5
        self.matrix, self.prior_rows = sparse.csr_array(matrix * scales), sparse.diags_array(scales, format="csr")
        if self._centre is not None:
            centring = np.append(-shared[:-1] / shared[-1], 1) * scales
            self.prior_rows = sparse.vstack([self.prior_rows[:-1], sparse.csr_array(centring[None])], "csr")
        self._whitening = sparse.csr_array(self.prior_rows * self._prior.factor[:, None])
