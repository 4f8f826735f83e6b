"""The prior for smooth templates.

Its covariance is the Kronecker product of one correlation matrix for each side of the template. So a root of it is
built from the sides' own eigenvectors, and the whole matrix is never factorised. The rougher an eigenvector is, the
less variance it has, and the roughest directions are dropped.
"""

import math
from collections.abc import Callable, Hashable, Sequence
from functools import reduce
from typing import Any, NamedTuple, Self

import numpy as np
from scipy import linalg
from sklearn.base import clone

from cuewise._core import checks
from cuewise._core.typing import Floats, Ints
from cuewise._table import as_list
from cuewise.priors._evidence import ScaleAndLength
from cuewise.priors._independent import Normal, StudentT
from cuewise.priors._prior import Prior, Standardised, Terms, checked_prior

_COARSE_LENGTH = 2.5  # from which the rougher half of a side's directions have under 2% of the largest SD
_FEWEST_COARSE_DIRECTIONS = 16  # of a side that has as many

# A direction is dropped if its prior SD is under this share of the largest: in a fit, and in the coarse basis.
_NEGLIGIBLE_SD = 1e-4
_NEGLIGIBLE_COARSE_SD = 3e-3


class CoarseBasis(NamedTuple):
    """Fewer columns than the features: the template's smoother directions, and then the columns beside it."""

    project: Callable[[Floats], Floats]  # turns rows, [row, feature], into [row, coarse column]
    factor: Callable[[Any], Floats]  # gives a root of a candidate `Smooth` prior's covariance in those columns
    shortest: float  # the length below which the projection loses some of the prior


class Smooth(Prior, home="cuewise.priors"):
    """A Gaussian prior for a template whose neighbouring weights are alike, such as a classification image.

    Weights a distance d apart have covariance ``scale**2 * exp(-d**2 / (2 * length**2))``. Whichever of `scale`
    and `length` is not given is learned, and the posterior is averaged over its uncertainty. The fitted classifier's
    `prior_` has the most probable values.

    Parameters
    ----------
    shape : int or tuple of int
        The template's shape. Its columns are in row-major order, as `numpy.ravel` gives them.
    scale : float, optional
        The standard deviation of each weight, in the features' own units.
    length : float, optional
        The correlation length, in samples or pixels.
    columns : sequence of int or str, or slice, optional
        The template's columns, by position or by name. Needed when there are other columns too.
    others : Normal or StudentT, optional
        The prior of the other columns. By default their scales are learned.
    """

    _suits_any_terms = False

    def __init__(
        self,
        shape: int | Sequence[int],
        *,
        scale: float | None = None,
        length: float | None = None,
        columns: Sequence[int] | Sequence[str] | slice | None = None,
        others: Normal | StudentT | None = None,
    ) -> None:
        self.shape = shape
        self.scale = scale
        self.length = length
        self.columns = columns
        self.others = others

    def _sides(self) -> list[int]:
        sides = [checks.whole("Each side of shape", side) for side in np.atleast_1d(self.shape).tolist()]
        if len(sides) not in (1, 2):
            raise ValueError(f"Smooth takes the shape of a 1-D or 2-D template; got {self.shape!r}.")
        return sides

    def _checked_length(self) -> float:
        return checks.number("Smooth's length", self.length, low=1e-100)

    def _template_columns(self, terms: Terms) -> Ints:
        """Give the positions of the template's columns, in the template's own order."""
        size = math.prod(self._sides())
        if self.columns is None:
            positions = np.arange(terms.n_features)
        elif isinstance(self.columns, slice):
            positions = np.arange(terms.n_features)[self.columns]
        else:
            positions = _positions_of(as_list(self.columns), terms)

        n_different = len(set(positions))
        if len(positions) != size or n_different != size:
            raise ValueError(
                f"A template of shape {self.shape} has {size} weights, but got {n_different} different columns "
                f"in {len(positions)}. Say which columns form the template with Smooth(shape, columns=...)."
            )
        return positions

    def _other_columns(self, terms: Terms) -> Ints:
        return np.setdiff1d(np.arange(terms.n_features), self._template_columns(terms))

    def _standardise_others(self, terms: Terms) -> Standardised:
        """Give the prior of the columns beside the template."""
        prior = checked_prior("Smooth's others", self.others, for_any_terms=True)
        if prior is None:  # the classifier has learned one by this point, unless there are no such columns
            prior = Normal()
        return prior._standardise(terms.subset(self._other_columns(terms)))

    def _standardise(self, terms: Terms) -> Standardised:
        scale = checks.number("Smooth's scale", self.scale, low=0)
        length = self._checked_length()
        template_columns = self._template_columns(terms)
        other_columns = self._other_columns(terms)
        checks.fits_in_memory("The smooth prior", 2 * terms.n_features**2, "Use a coarser template.")
        others = self._standardise_others(terms)
        side_roots = [_side_root(side, length) for side in self._sides()]
        template_root = _kronecker(side_roots, _NEGLIGIBLE_SD)

        # The standard variables are the template's directions, and then one for each other column.
        n_directions = template_root.shape[1]
        factor = np.zeros((terms.n_features, n_directions + len(other_columns)))
        factor[template_columns, :n_directions] = scale * template_root
        factor[other_columns, n_directions:] = others.factor_matrix()
        mean = np.zeros(terms.n_features)
        mean[other_columns] = others.mean
        inverse_df = np.concatenate([np.zeros(n_directions), others.inverse_df])
        return Standardised(mean, factor, inverse_df)

    def _scale_and_length(self, terms: Terms, log_evidence: Callable[[Self], float]) -> ScaleAndLength | None:
        """Give the posterior of whichever of the scale and length are not given, or None if both are.

        `log_evidence` scores a copy of this prior that has both.
        """
        free = [name for name in ("scale", "length") if getattr(self, name) is None]
        if not free:
            return None

        def log_evidence_of(options: dict[str, float]) -> float:
            return log_evidence(self._with(options))

        spread = terms.spread[self._template_columns(terms)]
        return ScaleAndLength(free, spread, max(self._sides()), log_evidence_of)

    def _with(self, options: dict[str, float]) -> Self:
        return clone(self).set_params(**options)

    def _coarse_basis(self, terms: Terms) -> CoarseBasis | None:
        """Give fewer columns in which to learn the scale and length.

        The result is None if there is nothing to learn, or if the given length is too short for such columns.
        """
        if self.scale is not None and self.length is not None:
            return None
        sides = self._sides()
        template_columns = self._template_columns(terms)
        other_columns = self._other_columns(terms)
        if self.length is not None and self._checked_length() < _COARSE_LENGTH:
            return None
        bases = [_smooth_directions(side) for side in sides]
        others_factor = self._standardise_others(terms).factor_matrix()

        def project(rows: Floats) -> Floats:
            # Each image is projected along its last side, and then along its first if it has two.
            images = rows[:, template_columns].reshape(-1, sides[-1]) @ bases[-1]
            images = images.reshape(len(rows), -1, bases[-1].shape[1])
            if len(sides) == 2:
                images = bases[0].T @ images
            return np.hstack([images.reshape(len(rows), -1), rows[:, other_columns]])

        def factor(candidate: Any) -> Floats:
            roots = [basis.T @ _side_root(side, candidate.length) for basis, side in zip(bases, sides, strict=True)]
            template_factor = candidate.scale * _kronecker(roots, _NEGLIGIBLE_COARSE_SD)
            return linalg.block_diag(template_factor, others_factor)

        return CoarseBasis(project, factor, _COARSE_LENGTH)

    def _for_template(self, features: list[str]) -> Self:
        if self.columns is not None:
            return self
        return clone(self).set_params(columns=features)

    def _description(self) -> str:
        def in_words(value: float | None) -> str:
            return "averaged over by the evidence" if value is None else format(value, "g")

        options = f"scale {in_words(self.scale)}, length {in_words(self.length)}"
        return f"a Gaussian prior with a squared-exponential covariance ({options})"


def _positions_of(columns: list[Any], terms: Terms) -> Ints:
    """Find columns that are given by position or by name."""
    known: dict[Hashable, int] = {position: position for position in range(terms.n_features)}
    if terms.names is not None:
        known.update(zip(terms.names, range(terms.n_features), strict=False))
    for column in columns:
        if not isinstance(column, Hashable) or column not in known:
            raise ValueError(
                f"Smooth's column {column!r} is not in X. Give positions from 0 to {terms.n_features - 1}, "
                "or names in a data frame."
            )
    return np.array([known[column] for column in columns], dtype=np.intp)


def _correlation(side: int, length: float) -> Floats:
    """Give the prior correlation between every two places along one side."""
    places = np.arange(side) / length
    distances = np.subtract.outer(places, places)
    return np.exp(-0.5 * distances**2)


def _side_root(side: int, length: float) -> Floats:
    """Give a root of one side's correlation matrix, as [place, direction]: its eigenvectors, each times its SD."""
    variances, directions = np.linalg.eigh(_correlation(side, length))
    return directions * np.sqrt(np.maximum(variances, 0))


def _smooth_directions(side: int) -> Floats:
    """Give the smoother half of one side's eigenvectors, or more of them if it is short, as [place, direction]."""
    _, directions = np.linalg.eigh(_correlation(side, _COARSE_LENGTH))  # in order of rising variance
    n_kept = max(side // 2, min(side, _FEWEST_COARSE_DIRECTIONS))
    return directions[:, -n_kept:]


def _kronecker(roots: list[Floats], negligible: float) -> Floats:
    """Give the columns of the roots' Kronecker product whose SD is above the share `negligible` of the largest.

    Each column of the product pairs one column from every side, and its SD is the product of theirs. Only the columns
    that are kept are formed.
    """
    sds_by_side = [np.linalg.norm(root, axis=0) for root in roots]
    sds = reduce(np.multiply.outer, sds_by_side)  # with one axis for each side
    kept_by_side = np.nonzero(sds > negligible * sds.max())
    columns_by_side = [root[:, kept] for root, kept in zip(roots, kept_by_side, strict=True)]
    return reduce(linalg.khatri_rao, columns_by_side)  # the Kronecker product, column by column
