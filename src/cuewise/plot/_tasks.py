"""Figures of the simulated learning tasks (Orhan, Michel & Jacobs, 2010)."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import special
from sklearn.linear_model import LogisticRegression

from cuewise import _table
from cuewise._drawing.parts import legend
from cuewise._drawing.style import BLACK, BLUE, ORANGE, VERMILION, Axes, new_axes, new_grid
from cuewise.learning import Stimuli, Task, log_likelihood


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
    ax, (first, second) = new_axes(ax, size=(4.6, 3.6)), task.ideal[1]
    handles = [
        ax.plot(
            *task.trials.loc[task.trials["category"] == category, task.features].T.to_numpy(),
            marker,
            color=color,
            markersize=2.5,
        )[0]
        for category, color, marker in ((1, BLUE, "o"), (0, ORANGE, "^"))
    ]
    handles.append(ax.axline((0, 0), (second, -first), color=BLACK, linewidth=1))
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
    features, ideal = _table.finite("X", X), _table.by_label("ideal", ideal, _table.labels_of(_table.as_pandas(X)))
    log_likelihood(features, y, np.zeros(2))  # checks the shapes
    ridge = LogisticRegression(fit_intercept=False, solver="newton-cholesky")
    peak = ridge.fit(features, y, sample_weight=1e4).coef_[0]  # the weight all but removes the penalty
    variance = special.expit(features @ peak) * special.expit(-features @ peak)
    reach = 4 * np.sqrt(np.diag(np.linalg.inv((features.T * variance) @ features + 1e-4 * np.eye(2))))
    first, second = np.meshgrid(*np.linspace(peak - reach, peak + reach, 61).T)
    surface = log_likelihood(features, y, np.dstack([first, second]))

    ax = new_axes(ax, size=(4.6, 3.6))
    levels = [0.01, 0.1, 0.3, 0.5, 0.7, 0.9, 1]
    bands = ax.contourf(first, second, np.exp(surface - surface.max()), levels, cmap="viridis")
    ax.figure.colorbar(bands, ax=ax, label="Relative likelihood")
    if ideal is not None:
        ax.plot(
            *_table.finite("ideal", ideal), "X", color=VERMILION, markeredgecolor="white", markersize=9, label="Ideal"
        )
        ax.legend(frameon=False, fontsize="small", loc="upper right")
    side = np.array([-1, 1]) * reach.max()
    ax.set(xlabel="Weight 1", ylabel="Weight 2", xlim=peak[0] + side, ylim=peak[1] + side, aspect="equal")
    return ax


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
    count, reach = len(stimuli.basis), np.abs(stimuli.basis).max()
    panels = new_grid(axes, count, int(np.ceil(np.sqrt(count))), sharex=False, panel=(1.1, 1.2))
    for index, (ax, image) in enumerate(zip(panels, stimuli.basis, strict=True), 1):
        ax.imshow(image, cmap="gray", vmin=-reach, vmax=reach)
        ax.set_title(str(index), fontsize="small")
        ax.set_axis_off()
    return panels
