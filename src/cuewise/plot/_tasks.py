"""Figures of the simulated learning tasks (Orhan, Michel & Jacobs, 2010)."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import expit
from sklearn.linear_model import LogisticRegression

from cuewise._core.typing import Floats
from cuewise._drawing.parts import legend
from cuewise._drawing.style import BLACK, BLUE, ORANGE, VERMILION, Axes, new_axes, new_grid
from cuewise._table import as_pandas, by_label, finite, labels_of
from cuewise.learning import Stimuli, Task, log_likelihood

_GRID_POINTS = 61  # along each weight of the likelihood surface
_GRID_HALF_WIDTH = 4  # standard errors
_RELATIVE_LIKELIHOODS = (0.01, 0.1, 0.3, 0.5, 0.7, 0.9, 1)  # at which contours are drawn


def exemplars(task: Task, *, ax: Axes | None = None) -> Axes:
    """Draw the two-feature task's stimuli and the ideal boundary (Fig. 3, left).

    Parameters
    ----------
    task : learning.Task
        From `two_feature_task`.
    ax : Axes, optional
        Where to draw.

    Returns
    -------
    Axes
        The axes drawn on.
    """
    if not isinstance(task, Task) or len(task.features) != 2:
        raise ValueError("Pass the result of learning.two_feature_task.")
    ax = new_axes(ax, size=(4.6, 3.6))
    handles = []
    for category, color, marker in ((1, BLUE, "o"), (0, ORANGE, "^")):
        stimuli = task.trials.loc[task.trials["category"] == category, task.features]
        first_feature, second_feature = stimuli.T.to_numpy()
        (dots,) = ax.plot(first_feature, second_feature, marker, color=color, markersize=2.5)
        handles.append(dots)

    # The boundary goes through the origin, at right angles to the ideal weights.
    first_weight, second_weight = task.ideal[1]
    boundary = ax.axline((0, 0), (second_weight, -first_weight), color=BLACK, linewidth=1)
    handles.append(boundary)
    ax.set(xlabel="Feature 1", ylabel="Feature 2")
    ax.set_aspect("equal", adjustable="datalim")
    legend(ax, handles, ["Class A", "Class B", "Ideal"])
    return ax


def likelihood_surface(X: ArrayLike, y: ArrayLike, *, ideal: ArrayLike | None = None, ax: Axes | None = None) -> Axes:
    """Draw the likelihood of two weights, on axes of equal scale (Fig. 4).

    Parameters
    ----------
    X : array_like of shape (n_trials, 2)
        The features.
    y : array_like of shape (n_trials,)
        The responses, as 1 and 0.
    ideal : (float, float), optional
        Weights to mark.
    ax : Axes, optional
        Where to draw.

    Returns
    -------
    Axes
        The axes drawn on.
    """
    features = finite("X", X)
    ideal = by_label("ideal", ideal, labels_of(as_pandas(X)))
    log_likelihood(features, y, np.zeros(2))  # checks the shapes
    mode, standard_errors = _maximum_likelihood(features, y)
    half_widths = _GRID_HALF_WIDTH * standard_errors
    first_values, second_values = np.linspace(mode - half_widths, mode + half_widths, _GRID_POINTS).T
    first_grid, second_grid = np.meshgrid(first_values, second_values)
    surface = log_likelihood(features, y, np.dstack([first_grid, second_grid]))
    relative_likelihood = np.exp(surface - surface.max())

    ax = new_axes(ax, size=(4.6, 3.6))
    bands = ax.contourf(first_grid, second_grid, relative_likelihood, _RELATIVE_LIKELIHOODS, cmap="viridis")
    ax.figure.colorbar(bands, ax=ax, label="Relative likelihood")
    if ideal is not None:
        point = finite("ideal", ideal)
        ax.plot(*point, "X", color=VERMILION, markeredgecolor="white", markersize=9, label="Ideal")
        ax.legend(frameon=False, fontsize="small", loc="upper right")
    either_side = np.array([-1, 1]) * half_widths.max()
    ax.set(xlabel="Weight 1", ylabel="Weight 2", xlim=mode[0] + either_side, ylim=mode[1] + either_side, aspect="equal")
    return ax


def _maximum_likelihood(features: Floats, y: ArrayLike) -> tuple[Floats, Floats]:
    """Give the two likeliest weights, and their standard errors from the curvature of the log likelihood."""
    # Counting each trial 10,000 times all but removes scikit-learn's ridge penalty.
    ridge = LogisticRegression(fit_intercept=False, solver="newton-cholesky")
    mode = ridge.fit(features, y, sample_weight=1e4).coef_[0]
    response_variance = expit(features @ mode) * expit(-features @ mode)
    information = (features.T * response_variance) @ features
    remaining_penalty = 1e-4 * np.eye(2)
    covariance = np.linalg.inv(information + remaining_penalty)
    return mode, np.sqrt(np.diag(covariance))


def basis_images(stimuli: Stimuli, *, axes: Sequence[Axes] | None = None) -> NDArray:
    """Draw the basis images, on one grey scale (Fig. 5).

    Parameters
    ----------
    stimuli : learning.Stimuli
        From `make_stimuli`.
    axes : list of Axes, optional
        One for each image.

    Returns
    -------
    ndarray of Axes
        The axes drawn on.
    """
    if not isinstance(stimuli, Stimuli):
        raise ValueError("Pass the result of learning.make_stimuli.")
    n_images = len(stimuli.basis)
    largest = np.abs(stimuli.basis).max()
    n_columns = int(np.ceil(np.sqrt(n_images)))
    panels = new_grid(axes, n_images, n_columns, sharex=False, panel=(1.1, 1.2))
    for number, (ax, image) in enumerate(zip(panels, stimuli.basis, strict=True), 1):
        ax.imshow(image, cmap="gray", vmin=-largest, vmax=largest)
        ax.set_title(str(number), fontsize="small")
        ax.set_axis_off()
    return panels
