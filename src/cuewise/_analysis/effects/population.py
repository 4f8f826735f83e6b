"""The population from which the observers' true values come, and tests of its means.

An observer's values in all the cells are Gaussian, with a free covariance. Their means are linear in the observer's
predictors: an indicator for each group, and then the covariates. Standard errors come from each observer's influence,
so they hold even if that covariance is wrong, or an observer's cells share trials.

In the shapes, a value is one of a cell's one or two, and an entry is one value of one cell.
"""

from typing import NamedTuple, Self

import numpy as np
from scipy.special import fdtrc

from cuewise._analysis.effects.likelihoods import Likelihoods, Sites
from cuewise._analysis.means import Mean
from cuewise._core.typing import Floats, Ints

# Only variances that tend to zero use all the rounds. The errors do not rest on those, so little is left to gain.
_MOST_ROUNDS, _FEWEST_ROUNDS = 80, 6
_SETTLED = 0.003  # the largest move of any mean, in standard errors
_DAMPING = 0.7
# The covariance has a floor of one observer who varies as the noise does. For a curve's other parameter it is lower, or
# slopes would come out too steep.
_FLOORS = np.array([1.0, 0.1])


class Test(NamedTuple):
    statistic: float
    df_effect: float
    df: float
    p_value: float


class Population(NamedTuple):
    """A hypothesis weighs the coefficients, which are [predictor, cell] flattened. These are in the measure's units."""

    coefficients: Floats
    influence: Floats  # [observer, coefficient], whose products add up to the coefficients' covariance
    axes: Floats  # [observer, coefficient, axis]: the directions in which an observer moves them
    leverage: Floats  # [observer, axis]
    group: Ints  # of each observer
    common: Floats  # [source, coefficient]: like `influence`, for errors that all observers share

    @classmethod
    def fitted(cls, likelihoods: Likelihoods, predictors: Floats, group: Ints) -> Self:
        """`predictors` is [observer, predictor]. Fits under alternative priors are combined as imputations are."""
        steps = [_fit(likelihoods, predictors, alternative) for alternative in range(likelihoods.n_alternatives)]
        sandwiches = [_sandwich(step, predictors) for step in steps]
        axes, leverage, _ = sandwiches[0]  # which give only the degrees of freedom
        influences = [influence for _, _, influence in sandwiches]
        n_values = likelihoods.unit.size
        unit, origin = likelihoods.unit[0], likelihoods.origin[0]
        alternatives = unit * np.array([step.coefficients[:, ::n_values] for step in steps])
        coefficients = alternatives.mean(axis=0)
        shared = np.zeros_like(coefficients)
        shared[: group.max() + 1] = likelihoods.shared_se
        between_fits = (alternatives - coefficients).reshape(len(steps), -1) / np.sqrt(len(steps))
        common = np.vstack([between_fits, shared.ravel()])
        coefficients[: group.max() + 1] += origin
        influence = unit * np.mean(influences, axis=0)[:, ::n_values]
        return cls(coefficients.ravel(), influence, unit * axes[:, ::n_values], leverage, group, common)

    def mean(self, hypothesis: Floats) -> Mean:
        error = np.linalg.norm(self._errors(hypothesis))
        return Mean(float(hypothesis @ self.coefficients), max(float(error), 1e-150), self._df(hypothesis[None]))

    def test(self, hypotheses: Floats) -> Test:
        """Test orthonormal contrasts, [contrast, coefficient], with Box's correction for their unequal variances."""
        estimates, influence = hypotheses @ self.coefficients, self._errors(hypotheses.T)
        size = max(float(np.linalg.norm(influence)), 1e-150)
        shares = (influence / size).T @ (influence / size)  # their covariance, over its trace
        df_effect = 1 / np.sum(shares**2) if shares.any() else len(hypotheses)
        statistic, df = np.sum((estimates / size) ** 2), df_effect * self._df(hypotheses)
        return Test(statistic, df_effect, df, fdtrc(df_effect, df, statistic))

    def shares_of_variance(self, hypothesis: Floats) -> Floats:
        squares = (self.influence @ hypothesis) ** 2
        return squares / max(squares.sum(), 1e-300)

    def _errors(self, hypotheses: Floats) -> Floats:
        return np.concatenate([self.influence @ hypotheses, self.common @ hypotheses])

    def _df(self, hypotheses: Floats) -> float:
        """Give Satterthwaite's degrees of freedom, as Welch's test does.

        Each group's part of the variance is as it was seen. The model says how evenly its observers supply that part.
        """
        reach = np.sum((hypotheses @ self.axes) ** 2, axis=1)  # [observer, axis]
        reach /= max(reach.max(), 1e-300)
        expected = np.vecdot(reach, self.leverage)
        enlarged = np.vecdot(reach, self.leverage / (1 - self.leverage))
        unevenness = np.bincount(self.group, expected * enlarged) / (np.bincount(self.group, expected) ** 2 + 1e-300)
        seen = np.bincount(self.group, np.sum((self.influence @ hypotheses.T) ** 2, axis=1))
        seen = seen / seen.sum() if seen.any() else np.bincount(self.group, expected) / expected.sum()
        return float(1 / (seen**2 @ unevenness))


class _Step(NamedTuple):
    """Generalised least squares, given the sites and the population's covariance."""

    coefficients: Floats  # [predictor, entry]
    covariance: Floats  # of those, flattened
    weights: Floats  # [observer, entry, entry]: the precision of the observer's sites about the population's means
    scores: Floats  # [observer, entry]: their residuals, times those weights

    @classmethod
    def of(cls, sites: Sites, between: Floats, predictors: Floats, unseen: Floats) -> Self:
        n_observers, n_cells, n_values = sites.information.shape
        n_entries, n_predictors = n_cells * n_values, predictors.shape[1]
        precision = np.einsum("ncab,cd->ncadb", sites.precision, np.eye(n_cells)).reshape(-1, n_entries, n_entries)
        # (between + precision⁻¹)⁻¹, in a form that holds where a precision is zero.
        damping = np.linalg.inv(np.eye(n_entries) + precision @ between)
        weights = damping @ precision
        pulls = np.vecdot(damping, sites.information.reshape(n_observers, 1, n_entries))

        information = np.tensordot(_products(predictors), weights, (0, 0)).swapaxes(1, 2)
        size = n_predictors * n_entries
        covariance = np.linalg.inv(information.reshape(size, size) + unseen)
        coefficients = (covariance @ (predictors.T @ pulls).ravel()).reshape(n_predictors, n_entries)
        scores = pulls - np.vecdot(weights, (predictors @ coefficients)[:, None])
        return cls(coefficients, (covariance + covariance.T) / 2, (weights + weights.mT) / 2, scores)


def _products(predictors: Floats) -> Floats:
    return predictors[:, :, None] * predictors[:, None]


def _unseen(likelihoods: Likelihoods, predictors: Floats) -> Floats:
    """Give the projection onto the coefficients of which the data say nothing, as when a group lacks a cell.

    Adding it to the information holds those at zero, and changes no other. The caller must not ask about them.
    """
    has_entry = likelihoods.is_present.repeat(likelihoods.unit.size, axis=1)
    seen = np.tensordot(has_entry, _products(predictors), (0, 0))  # [entry, predictor, predictor]
    by_entry = np.eye(predictors.shape[1]) - np.linalg.pinv(seen, rtol=1e-12, hermitian=True) @ seen
    size = has_entry.shape[1] * predictors.shape[1]
    return np.einsum("epq,ef->peqf", by_entry, np.eye(len(by_entry))).reshape(size, size)


def _fit(likelihoods: Likelihoods, predictors: Floats, alternative: int) -> _Step:
    """Renew the means, the sites and the covariance between observers in turn, until the means settle."""
    _, n_cells, n_values = likelihoods.centre.shape
    noise = np.median(likelihoods.variance[likelihoods.is_present], axis=0)
    floor = np.diag(np.tile(noise * _FLOORS[:n_values], n_cells))
    between = np.eye(n_cells * n_values)
    sites = likelihoods.first_sites()
    unseen = _unseen(likelihoods, predictors)
    step = _Step.of(sites, between, predictors, unseen)
    for n_done in range(1, _MOST_ROUNDS):
        departures = step.scores @ between  # of each observer's true values from the means, as best estimated
        if likelihoods.has_draws:
            doubt = between - between @ step.weights @ between
            rest = _rest(predictors @ step.coefficients + departures, doubt, sites)
            sites = sites.moved_toward(likelihoods.matched_sites(rest, alternative), _DAMPING)
        between = _renewed_covariance(step, between, departures, predictors, floor, n_values)

        before, step = step, _Step.of(sites, between, predictors, unseen)
        moves = np.abs(step.coefficients - before.coefficients).ravel() / np.sqrt(step.covariance.diagonal())
        if moves.max() < (_SETTLED if n_done >= _FEWEST_ROUNDS else 1e-9):
            break
    return step


def _rest(means: Floats, doubt: Floats, sites: Sites) -> Sites:
    """Give what the population and an observer's other cells say of each cell: its posterior, less its site."""
    n_observers, n_cells, n_values = sites.information.shape
    by_cell = np.einsum("ncacb->ncab", doubt.reshape(n_observers, n_cells, n_values, n_cells, n_values))
    precision = np.linalg.inv(by_cell)
    information = np.vecdot(precision, means.reshape(n_observers, n_cells, 1, n_values))
    return Sites((precision + precision.mT) / 2 - sites.precision, information - sites.information)


def _renewed_covariance(
    step: _Step, between: Floats, departures: Floats, predictors: Floats, floor: Floats, n_values: int
) -> Floats:
    """Take one step of restricted maximum likelihood, and shrink toward equal variances and correlations.

    The step is that of Zhou et al. (2019). It ends where EM would, but does not crawl when observers hardly differ.
    """
    n_observers, n_entries = departures.shape
    by_predictor = step.covariance.reshape(2 * step.coefficients.shape)
    doubt_of_means = np.tensordot(_products(predictors), by_predictor, ([1, 2], [0, 2]))
    # What the data know of the observers' departures, less what was spent on the means.
    known = np.sum(step.weights - step.weights @ doubt_of_means @ step.weights, axis=0)
    scatter = departures.T @ departures
    free = between + (scatter - between @ known @ between) / n_observers

    # The shrinkage counts as one observer for each entry, and the floor as one more.
    all_scatter = scatter + n_entries * _evened(free, n_values) + floor
    all_known = known + (n_entries + 1) * np.linalg.inv(between)
    return _solve_both_sides(all_known, all_scatter)


def _evened(covariance: Floats, n_values: int) -> Floats:
    """Average a covariance over the cells, and over the pairs of cells."""
    n_cells = len(covariance) // n_values
    blocks = covariance.reshape(n_cells, n_values, n_cells, n_values)
    within_cell = np.einsum("cacb->ab", blocks) / n_cells
    across_cells = (blocks.sum(axis=(0, 2)) - n_cells * within_cell) / max(n_cells * (n_cells - 1), 1)
    return np.kron(np.eye(n_cells), within_cell - across_cells) + np.kron(np.ones((n_cells, n_cells)), across_cells)


def _solve_both_sides(middle: Floats, product: Floats) -> Floats:
    """Give the positive definite x for which x @ middle @ x is the product."""
    root = np.linalg.cholesky(middle)
    values, vectors = np.linalg.eigh(root.T @ product @ root)
    half = np.linalg.solve(root.T, vectors * np.maximum(values, 1e-15 * values.max()) ** 0.25)
    return half @ half.T


def _sandwich(step: _Step, predictors: Floats) -> tuple[Floats, Floats, Floats]:
    """Give the axes, the leverages and the influences of `Population`, for every entry.

    An observer's residual is too small by the share of the fit that they supply, so their influence is enlarged for
    that leverage (Bell & McCaffrey 2002, CR2).
    """
    n_observers = len(predictors)
    values, vectors = np.linalg.eigh(step.weights)
    weight_roots = vectors * np.sqrt(np.maximum(values, 0))[:, None]
    information_roots = np.einsum("np,nea->npea", predictors, weight_roots).reshape(n_observers, -1, values.shape[1])
    root = np.linalg.cholesky(step.covariance)
    directions, singular_values, _ = np.linalg.svd(root.T @ information_roots, full_matrices=False)
    axes, leverage = root @ directions, np.minimum(singular_values**2, 1 - 1e-6)

    scores = (predictors[:, :, None] * step.scores[:, None]).reshape(n_observers, 1, -1)
    along_axes = scores @ axes / np.sqrt(1 - leverage)[:, None]
    return axes, leverage, np.vecdot(axes, along_axes)
