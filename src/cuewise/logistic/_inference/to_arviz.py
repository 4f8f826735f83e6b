"""A fit's draws under the names, dimensions and coordinates that ArviZ takes."""

from typing import Any

from numpy.typing import NDArray

from cuewise._core.extras import require
from cuewise._core.text import label_text
from cuewise._core.typing import Floats
from cuewise.logistic._prediction.effects import Effects
from cuewise.logistic._prediction.predictive import Predictive


class ArvizExport:
    """Collects arrays of [chain, draw, ...] for ArviZ.

    It starts with the weights, the intercept and the lapse rate. More parameters can be put in `posterior`, and more
    of ArviZ's groups, such as "log_likelihood", in `groups`.
    """

    def __init__(self, draws: Predictive, terms: list[str], classes: NDArray, has_intercept: bool) -> None:
        self._arviz = require("arviz", "to_arviz")

        # Two classes, or ordered ones, have only one output, which gets no dimension.
        coef, intercept = draws.coef, draws.intercept
        self._class_dims = ["class"]
        if draws.likelihood.n_outputs == 1:
            coef, intercept = coef[:, :, 0], intercept[:, :, 0]
            self._class_dims = []

        self.posterior: dict[str, Floats] = {"coef": coef}
        if has_intercept:
            self.posterior["intercept"] = intercept
        if draws.likelihood.fits_lapse:
            self.posterior["lapse"] = draws.lapse
        self.groups = {"posterior": self.posterior}
        self._coords: dict[str, Any] = {"feature": terms, "class": classes}
        self._dims = {"coef": [*self._class_dims, "feature"], "intercept": self._class_dims, "y": ["row"]}

    def add_cutpoints(self, draws: Floats, names: list[str]) -> None:
        self._coords["cutpoint"] = names
        self._add("cutpoints", draws, ["cutpoint"])

    def add_grouping(self, effects: Effects) -> None:
        """Add a grouping's effects, their SDs and any correlations."""
        level_dim = str(effects.name)
        taken_names = {"chain", "draw", "row", *self._coords, *self.posterior}
        if level_dim in taken_names:
            level_dim += " level"
        term_dim = f"{level_dim}_term"
        other_term_dim = f"{level_dim}_other_term"
        self._coords[level_dim] = [label_text(label) if isinstance(label, tuple) else label for label in effects.levels]
        self._coords[term_dim] = effects.terms
        self._coords[other_term_dim] = effects.terms

        self._add(f"{effects.name}_effect", effects.draws, [level_dim, *self._class_dims, term_dim])
        self._add(f"{effects.name}_sd", effects.sd, [term_dim])
        if effects.correlated and len(effects.terms) > 1:
            self._add(f"{effects.name}_correlation", effects.correlation, [term_dim, other_term_dim])

    def finish(self, attributes: dict[str, float]) -> Any:
        """Give the `InferenceData` of ArviZ 0.x or the `DataTree` of 1.x, with these `attributes` on its posterior."""
        if self._arviz.__version__.startswith("0."):
            data = self._arviz.from_dict(**self.groups, coords=self._coords, dims=self._dims)
        else:
            data = self._arviz.from_dict(self.groups, coords=self._coords, dims=self._dims)
        data.posterior.attrs.update(attributes)
        return data

    def _add(self, name: str, draws: Floats, dims: list[str]) -> None:
        self.posterior[name] = draws
        self._dims[name] = dims
