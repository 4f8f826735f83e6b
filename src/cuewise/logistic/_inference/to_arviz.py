"""A fit's draws under the names, dimensions and coordinates that ArviZ takes."""

from typing import Any

from numpy.typing import NDArray

from cuewise._core.extras import require
from cuewise._core.text import label_text
from cuewise._core.typing import Floats
from cuewise.logistic._prediction.effects import Effects
from cuewise.logistic._prediction.predictive import Predictive


class ArvizExport:
    """Starts with the weights, the intercept and the lapse rate. More can be put in `posterior` and `groups`."""

    def __init__(self, draws: Predictive, terms: list[str], classes: NDArray, has_intercept: bool) -> None:
        self._arviz = require("arviz", "to_arviz")
        is_binary = draws.likelihood.n_outputs == 1
        outputs = 0 if is_binary else slice(None)
        self._by_class = [] if is_binary else ["class"]
        self.posterior: dict[str, Floats] = {"coef": draws.coef[:, :, outputs]}
        if has_intercept:
            self.posterior["intercept"] = draws.intercept[:, :, outputs]
        if draws.likelihood.fits_lapse:
            self.posterior["lapse"] = draws.lapse
        self.groups = {"posterior": self.posterior}
        self._coords: dict[str, Any] = {"feature": terms, "class": classes}
        self._dims = {"coef": [*self._by_class, "feature"], "intercept": self._by_class, "y": ["row"]}

    def add_grouping(self, effects: Effects) -> None:
        level = str(effects.name)
        if level in {"chain", "draw", "row", *self._coords, *self.posterior}:
            level += " level"
        term, other_term = f"{level}_term", f"{level}_other_term"
        labels = [label_text(label) if isinstance(label, tuple) else label for label in effects.levels]
        self._coords |= {level: labels, term: effects.terms, other_term: effects.terms}

        parts = {"effect": (effects.draws, [level, *self._by_class, term]), "sd": (effects.sd, [term])}
        if effects.correlated and len(effects.terms) > 1:
            parts["correlation"] = effects.correlation, [term, other_term]
        for kind, (draws, dims) in parts.items():
            name = f"{effects.name}_{kind}"
            self.posterior[name], self._dims[name] = draws, dims

    def finish(self, attributes: dict[str, float]) -> Any:
        axes = {"coords": self._coords, "dims": self._dims}
        if self._arviz.__version__.startswith("0."):
            data = self._arviz.from_dict(**self.groups, **axes)
        else:
            data = self._arviz.from_dict(self.groups, **axes)
        data.posterior.attrs.update(attributes)
        return data
