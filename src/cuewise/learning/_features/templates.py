"""Templates: a weight for each feature, such as the ideal observer's."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from cuewise import _table
from cuewise._core.errors import OptionError, named
from cuewise._core.typing import Floats


def checked_template(name: str, template: Any, features: list[str]) -> Floats:
    """Order weights as the features are. A mapping, or a series with labels, is matched by name."""
    weights = _table.finite(name, _table.by_label(name, template, features))
    if weights.shape != (len(features),) or not 1e-100 < np.abs(weights).max() < 1e100:
        raise ValueError(f"{name} needs one weight for each of {len(features)} features, and not all of them zero.")
    return weights


def differs_by_block(ideal: Any) -> bool:
    """Tell a mapping from blocks to templates from one template that maps features to weights."""
    return isinstance(ideal, Mapping) and any(pd.api.types.is_list_like(value) for value in ideal.values())


def ideal_of(block: Any, ideal: Any, features: list[str]) -> Floats | None:
    """Give one block's ideal weights, from the user's `ideal`."""
    if differs_by_block(ideal):
        if block not in ideal:
            raise OptionError(named("ideal"), f" has no weights for block {block!r}; it has {_table.listing(ideal)}.")
        ideal = ideal[block]
    return None if ideal is None else checked_template("ideal", ideal, features)


def dot_products(draws: Floats, template: Floats) -> Floats:
    """Give the normalised dot product, or cosine, of each draw [..., feature] with a template."""
    lengths = np.linalg.norm(draws, axis=-1) * np.linalg.norm(template)
    return np.clip(draws @ template / lengths, -1, 1)
