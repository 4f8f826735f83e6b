import numpy as np
from numpy.typing import NDArray

from cuewise._core.typing import Floats, Stream
from cuewise._ext.density import Density
from cuewise._ext.metric import Metric

class Dynamics:
    def __init__(self, density: Density, metric: Metric, max_slack: float = ...) -> None: ...
    def advance(
        self,
        stream: Stream,
        position: Floats,
        n_steps: NDArray[np.intc],
        shortest: float,
        longest: float,
        draws_out: Floats,
        errors_out: Floats,
        gradients_out: Floats | None = None,
    ) -> None: ...
