"""The prior for smooth templates."""

import math
from collections.abc import Callable, Hashable, Sequence
from functools import reduce
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from scipy import linalg
from sklearn.base import clone

from cuewise._core import checks
from cuewise._core.typing import Floats, Ints
from cuewise._table import as_list
from cuewise.priors._evidence import ScaleAndLength
from cuewise.priors._independent import Normal, StudentT
from cuewise.priors._prior import Prior, Standardised, Terms, checked_prior

_COARSE_LENGTH = 2.5  # from which the rougher half of a side's directions have under 2% of the largest SD


class CoarseBasis(NamedTuple):
    project: Callable[[Floats], Floats]  # rows, onto the fewer columns
    factor: Callable[[Any], Floats]  # a candidate prior's, in those columns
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

    def _locate(self, n_features: int, names: NDArray | None) -> Ints:
        """Give the positions of the template's columns."""
        everything, size = np.arange(n_features), math.prod(self._sides())
        if self.columns is None or isinstance(self.columns, slice):
            positions = everything[self.columns or slice(None)]
        else:
            known: dict[int | str, np.intp] = dict(zip(everything.tolist(), everything, strict=True))
            known.update(zip([] if names is None else names, everything, strict=False))
            if unknown := [c for c in as_list(self.columns) if not isinstance(c, Hashable) or c not in known]:
                raise ValueError(
                    f"Smooth's column {unknown[0]!r} is not in X. Give positions from 0 to {n_features - 1}, "
                    "or names in a data frame."
                )
            positions = np.array([known[column] for column in as_list(self.columns)], dtype=np.intp)
        if len(positions) != size or len(set(positions)) != size:
            raise ValueError(
                f"A template of shape {self.shape} has {size} weights, but got {len(set(positions))} different columns "
                f"in {len(positions)}. Say which columns form the template with Smooth(shape, columns=...)."
            )
        return positions

    def _other_columns(self, terms: Terms) -> Ints:
        return np.setdiff1d(np.arange(len(terms.spread)), self._locate(len(terms.spread), terms.names))

    def _standardise_others(self, terms: Terms) -> Standardised:
        """By now `others` is None only if there are no other columns."""
        beside = checked_prior("Smooth's others", self.others, for_any_terms=True) or Normal()
        return beside._standardise(terms.subset(self._other_columns(terms)))

    def _standardise(self, terms: Terms) -> Standardised:
        spread, names = terms
        scale = checks.number("Smooth's scale", self.scale, low=0)
        length = checks.number("Smooth's length", self.length, low=1e-100)
        template, rest = self._locate(len(spread), names), self._other_columns(terms)
        checks.fits_in_memory("The smooth prior", 2 * len(spread) ** 2, "Use a coarser template.")
        others = self._standardise_others(terms)
        basis = _kronecker([_side_root(side, length) for side in self._sides()], 1e-4)

        mean, factor = np.zeros(len(spread)), np.zeros((len(spread), basis.shape[1] + len(rest)))
        mean[rest] = others.mean
        factor[template, : basis.shape[1]] = scale * basis
        factor[rest, basis.shape[1] :] = np.diag(others.factor) if others.factor.ndim == 1 else others.factor
        return Standardised(mean, factor, np.r_[np.zeros(basis.shape[1]), others.inverse_df])

    def _left_to_data(self, terms: Terms, log_evidence: Callable[[Self], float]) -> ScaleAndLength | None:
        free = [name for name in ("scale", "length") if getattr(self, name) is None]
        if not free:
            return None
        spread = terms.spread[self._locate(len(terms.spread), terms.names)]
        return ScaleAndLength(free, spread, max(self._sides()), lambda options: log_evidence(self._with(options)))

    def _with(self, options: dict[str, float]) -> Self:
        return clone(self).set_params(**options)

    def _coarse_basis(self, terms: Terms) -> CoarseBasis | None:
        """Give fewer columns in which to learn the scale and length, if there are such."""
        if self.scale is not None and self.length is not None:
            return None
        sides, template = self._sides(), self._locate(len(terms.spread), terms.names)
        rest = self._other_columns(terms)
        bases = [
            np.linalg.eigh(_correlation(side, _COARSE_LENGTH))[1][:, -max(side // 2, min(side, 16)) :] for side in sides
        ]
        if self.length is not None and checks.number("Smooth's length", self.length, low=1e-100) < _COARSE_LENGTH:
            return None

        others = self._standardise_others(terms).factor
        others = np.diag(others) if others.ndim == 1 else others

        def project(rows: Floats) -> Floats:
            images = (rows[:, template].reshape(-1, sides[-1]) @ bases[-1]).reshape(len(rows), -1, bases[-1].shape[1])
            return np.hstack(
                [(bases[0].T @ images if len(sides) > 1 else images).reshape(len(rows), -1), rows[:, rest]]
            )

        def factor(choice: Any) -> Floats:
            roots = [basis.T @ _side_root(side, choice.length) for basis, side in zip(bases, sides, strict=True)]
            return linalg.block_diag(choice.scale * _kronecker(roots, 3e-3), others)

        return CoarseBasis(project, factor, _COARSE_LENGTH)

    def _for_template(self, features: list[str]) -> Self:
        return clone(self).set_params(columns=features) if self.columns is None else self

    def _description(self) -> str:
        parts = (
            f"{name} {'averaged over by the evidence' if value is None else format(value, 'g')}"
            for name, value in (("scale", self.scale), ("length", self.length))
        )
        return f"a Gaussian prior with a squared-exponential covariance ({', '.join(parts)})"


def _correlation(side: int, length: float) -> Floats:
    place = np.arange(side) / length
    return np.exp(-0.5 * np.subtract.outer(place, place) ** 2)


def _side_root(side: int, length: float) -> Floats:
    variance, directions = np.linalg.eigh(_correlation(side, length))
    return directions * np.sqrt(np.maximum(variance, 0))


def _kronecker(roots: list[Floats], least: float) -> Floats:
    """Give the columns of the sides' Kronecker product whose SD is above `least` of the largest."""
    sd = reduce(np.multiply.outer, [np.linalg.norm(root, axis=0) for root in roots])
    columns = [root[:, kept] for root, kept in zip(roots, np.nonzero(sd > least * sd.max()), strict=True)]
    return reduce(linalg.khatri_rao, columns)
