"""The methods of `BayesianLogisticClassifier` that answer a paper's questions."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any, Literal

import pandas as pd
from numpy.typing import ArrayLike

from cuewise._core import seeding
from cuewise._core.typing import RandomState
from cuewise.logistic._inference.fitted import InferenceMixin
from cuewise.logistic._questions import checks, predictions, thresholds
from cuewise.logistic._questions.checks import Observed
from cuewise.logistic._questions.predictions import Question
from cuewise.logistic._questions.rows import Rows

Groups = Literal["own", "typical", "new"]
Names = Hashable | Sequence[Hashable]


class QuestionsMixin(InferenceMixin):
    def predictions(
        self,
        X: ArrayLike,
        *,
        at: Mapping[Hashable, Any] | None = None,
        by: Names = (),
        groups: Groups = "own",
        sample_weight: ArrayLike | None = None,
        confidence: float = 0.95,
    ) -> pd.DataFrame:
        """Average the probability over the rows of X, within each draw.

        Parameters
        ----------
        X : table or array_like
            The rows, which are usually those of the fit. A table may have more columns than the model reads.
        at : mapping, optional
            Values to give a column in every row, as in ``{"level": [-1, 0, 1]}``. Each combination is averaged.
        by : str or list, optional
            Columns that split the rows, and change none.
        groups : {"own", "typical", "new"}, default "own"
            Whether each row has its own group's effects, effects of zero, or is averaged over the population of groups.
        sample_weight : array_like, optional
            Each row's trials. By default they are a formula's counts, or 1.
        confidence : float, default 0.95
            The mass of the central credible interval.

        Returns
        -------
        DataFrame
            The columns of `at` and `by`, and the posterior mean `estimate`, with `low` and `high`. Of two classes it is
            the positive one's probability or, with `guess`, the correct one's. More have a row for each `class`.
        """
        return predictions.predictions(Question.of(Rows(self, X, sample_weight), at, by, groups, confidence))

    def comparisons(
        self,
        X: ArrayLike,
        term: Hashable,
        *,
        values: Sequence[Any] | None = None,
        scale: Literal["difference", "ratio", "odds_ratio"] = "difference",
        at: Mapping[Hashable, Any] | None = None,
        by: Names = (),
        groups: Groups = "own",
        sample_weight: ArrayLike | None = None,
        confidence: float = 0.95,
    ) -> pd.DataFrame:
        """Give how the average probability changes when one column does, and the others stay as they are.

        Parameters
        ----------
        X : table or array_like
            As for `predictions`.
        term : str or int
            The column. All the terms that a formula makes of it move with it.
        values : (a, b), optional
            The values to compare: b with a, or each of more with the first. By default they are a factor's levels, or 0
            and 1 if those are all that the column holds. Any other column gives its average slope.
        scale : {"difference", "ratio", "odds_ratio"}, default "difference"
            How the two averages are compared. Their odds ratio is not the exponential of a weight. If a ratio's mean is
            a quarter above its median, a few draws decide it, and the median is given with a warning.
        at, by, groups, sample_weight, confidence
            As for `predictions`.

        Returns
        -------
        DataFrame
            As for `predictions`, with a `contrast` such as "b - a" or "slope".
        """
        question = Question.of(Rows(self, X, sample_weight), at, by, groups, confidence)
        return predictions.comparisons(question, term, values, scale)

    def thresholds(
        self,
        X: ArrayLike,
        term: Hashable,
        level: float | str | Sequence[float | str] = 0.5,
        *,
        within: tuple[float, float] | None = None,
        at: Mapping[Hashable, Any] | None = None,
        by: Names = (),
        groups: Groups = "typical",
        sample_weight: ArrayLike | None = None,
        confidence: float = 0.95,
    ) -> pd.DataFrame:
        """Find the value of a column at which the average probability reaches a level.

        Parameters
        ----------
        X : table or array_like
            As for `predictions`.
        term : str or int
            The column, such as the stimulus.
        level : float, "jnd" or list, default 0.5
            The probability, lapses and guesses included. "jnd" gives half the distance from ¼ to ¾, without them.
        within : (float, float), optional
            The only range to search. By default it is the column's, and beyond that for any draw that needs it.
        at, by, groups, sample_weight, confidence
            As for `predictions`. By default the thresholds are those of a typical group.

        Returns
        -------
        DataFrame
            The posterior median `threshold`, with `low` and `high`. A `note` says if many draws cross never, twice, or
            outside the data, and the numbers are blank if most cross never or twice. An ordered `class` stands for
            that class or any higher one.
        """
        question = Question.of(Rows(self, X, sample_weight), at, by, groups, confidence)
        return thresholds.thresholds(question, term, level, within)

    def check(
        self,
        X: ArrayLike,
        y: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
        *,
        n_trials: ArrayLike | None = None,
        by: Names = (),
        bins: int | None = None,
        confidence: float = 0.95,
        random_state: RandomState = None,
    ) -> pd.DataFrame:
        """Set the observed proportions beside those that the model would give.

        What the model fitted always passes, so split by something that it left out.

        Parameters
        ----------
        X, y, sample_weight, n_trials
            As for `fit`, or new data. A table may have more columns than the model reads.
        by : str or list, optional
            Columns that split the rows. "predicted" checks the calibration, in bins of a typical group's probability.
        bins : int, optional
            Put numeric columns in so many bins of about equal trials, labelled by their means. "predicted" has ten.
        confidence : float, default 0.95
            The share of simulated experiments that the interval holds.
        random_state : None, int, Generator or RandomState
            The source of randomness.

        Returns
        -------
        DataFrame
            Each cell's trials `n`, its `observed` and `predicted` proportions, and `low` and `high`, which include the
            trials' own noise.
        """
        observed = Observed.of(self, X, y, sample_weight, n_trials)
        return checks.check(observed, by, bins, confidence, seeding.generator(random_state))
