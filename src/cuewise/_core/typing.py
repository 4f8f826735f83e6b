"""Type aliases that the whole package shares."""

from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.float64]
Ints: TypeAlias = NDArray[np.intp]
Bools: TypeAlias = NDArray[np.bool_]
Stream: TypeAlias = NDArray[np.uint64]
RandomState: TypeAlias = int | np.random.RandomState | np.random.Generator | np.random.SeedSequence | None
