"""The classifier's method `report`."""

import os
from pathlib import Path

from numpy.typing import ArrayLike

from cuewise.logistic._questions.checks import Observed
from cuewise.logistic._questions.methods import Names, QuestionsMixin
from cuewise.logistic._reporting.analysis import analyse


class ReportMixin(QuestionsMixin):
    def report(
        self,
        path: str | os.PathLike[str],
        X: ArrayLike,
        y: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
        *,
        n_trials: ArrayLike | None = None,
        by: Names = (),
        confidence: float = 0.95,
    ) -> Path:
        """Write each column's effect, the weights, the checks and the methods as one HTML page that needs no network.

        Parameters
        ----------
        path : str or Path
            The file. One that exists is replaced whole, or not at all.
        X, y, sample_weight, n_trials
            The data given to `fit`.
        by : str or list, optional
            Further columns to check the model by.
        confidence : float, default 0.95
            The intervals' level.

        Returns
        -------
        Path
            The file's full path.
        """
        return analyse(self, Observed.of(self, X, y, sample_weight, n_trials), by, confidence).report(path)
