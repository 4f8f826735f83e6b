"""Images made of basis images: the stimuli of the twenty-feature experiment."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy import fft, stats

from cuewise import _table
from cuewise._core import checks, seeding
from cuewise._core.storage import Stored
from cuewise._core.typing import Floats, RandomState

MEAN_LUMINANCE = 0.5
BACKGROUND_RMS = 0.03
BASIS_RMS = 0.007  # the twenty-feature task's exemplars then stay between 0 and 1 in all but rare pixels


@dataclass(frozen=True, eq=False, repr=False)
class Stimuli(Stored, home="cuewise.learning"):
    """A set of images, each `background` plus a weighted sum of `basis`.

    Attributes
    ----------
    basis : ndarray of shape (n_features, size, size)
        Orthogonal images with mean 0, equal contrast and equal roughness.
    background : ndarray of shape (size, size)
        Mid-grey plus a texture, orthogonal to every basis image.
    """

    basis: Floats
    background: Floats

    def to_images(self, coefficients: ArrayLike) -> Floats:
        """Turn coefficients, (..., n_features), into images, (..., size, size). Luminance is not clipped."""
        values = _table.finite("coefficients", coefficients)
        if values.shape[-1:] != self.basis.shape[:1]:
            raise ValueError(f"Each image takes {len(self.basis)} coefficients; got shape {values.shape}.")
        n_images = values[..., 0].size
        checks.fits_in_memory("The images", n_images * self.background.size, "Make fewer at a time.")
        return self.background + np.tensordot(values, self.basis, axes=1)

    def to_coefficients(self, images: ArrayLike) -> Floats:
        """Turn images, (..., size, size), back into coefficients, (..., n_features)."""
        values = _table.finite("images", images)
        if values.shape[-2:] != self.background.shape:
            raise ValueError(f"Each image must have shape {self.background.shape}; got shape {values.shape}.")
        # The background is orthogonal to the basis, so it need not be subtracted.
        projections = np.tensordot(values, self.basis, axes=([-2, -1], [1, 2]))
        return projections / np.square(self.basis).sum(axis=(1, 2))


def make_stimuli(n_features: int = 20, *, size: int = 64, random_state: RandomState = None) -> Stimuli:
    """Make random basis images that are orthogonal, smooth and equally salient.

    The smoothest orthogonal images span the lowest cosine modes. Those are mixed by a random rotation that gives
    each image the same mean squared Laplacian, so that none stands out by its contrast or its spatial frequency.

    Parameters
    ----------
    n_features : int, default 20
        The number of basis images.
    size : int, default 64
        Their width and height, in pixels.
    random_state : None, int, Generator or RandomState
        The source of randomness.

    Returns
    -------
    Stimuli
        The basis and a background.
    """
    size = checks.whole("size", size, low=3, high=4096)
    rng = seeding.generator(random_state)
    n = checks.whole("n_features", n_features, low=2, high=min((size**2 - 1) // 2, 1000))
    checks.fits_in_memory("The basis images", 3 * n * size**2, "Use a smaller size.")

    roughness = _roughness_of_modes(size)
    smoothest_first = np.argsort(roughness, kind="stable")[1:]  # without the first mode, which is flat
    basis_modes = smoothest_first[:n]
    background_modes = smoothest_first[n : 2 * n]
    rotation = _equalising_rotation(roughness[basis_modes], rng)

    amplitudes = np.zeros((n + 1, size**2))  # [image, mode], with the background last
    amplitudes[:n, basis_modes] = BASIS_RMS * size * rotation
    amplitudes[n, background_modes] = BACKGROUND_RMS * size * rng.choice([-1, 1], n) / np.sqrt(n)
    images = fft.idctn(amplitudes.reshape(-1, size, size), axes=(1, 2), norm="ortho")
    return Stimuli(basis=images[:n], background=MEAN_LUMINANCE + images[n])


def _roughness_of_modes(size: int) -> Floats:
    """Give the squared Laplacian of each cosine mode of a square image, in the order of a flattened transform.

    The modes are the Laplacian's eigenimages, so these are the squares of its eigenvalues.
    """
    eigenvalues_of_a_row = 2 - 2 * np.cos(np.pi * np.arange(size) / size)
    return np.add.outer(eigenvalues_of_a_row, eigenvalues_of_a_row).ravel() ** 2


def _equalising_rotation(roughness: Floats, rng: np.random.Generator) -> Floats:
    """Give a random rotation V, [image, mode], that mixes the modes into images of equal roughness.

    The images' roughnesses are the diagonal of V diag(roughness) V'. A correlation matrix has a constant diagonal, so
    V can be the eigenvectors of one whose eigenvalues are in proportion to the modes' roughnesses.
    """
    correlation = stats.random_correlation.rvs(roughness / roughness.mean(), random_state=rng, tol=1e-9)
    _, eigenvectors = np.linalg.eigh(correlation)
    return eigenvectors
