import numpy as np
from numpy.typing import NDArray

from cuewise._ext.posterior import Posterior
from cuewise._typing import Floats, Stream

class Dynamics:
    def __init__(self, posterior: Posterior, centre: Floats, factor: Floats, max_slack: float = ...) -> None: ...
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
