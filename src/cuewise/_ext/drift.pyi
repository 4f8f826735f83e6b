import numpy as np
from numpy.typing import NDArray

N_KINDS: int

def state_size(n_trials: int, n_weights: int) -> int: ...

class Smoother:
    def __init__(
        self, x: NDArray, sign: NDArray, kind: NDArray[np.uint8], variance: NDArray, state: NDArray
    ) -> None: ...
    def set_lapse(self, lapse: float, lapse_bias: float) -> None: ...
    def modes(self, start: NDArray, tolerance: float, evidence: NDArray) -> None: ...
    def spread(
        self,
        share: NDArray,
        slopes: NDArray,
        predictor: NDArray,
        jumps: NDArray | None = None,
        moments: NDArray | None = None,
        knots: NDArray[np.intp] | None = None,
        products: NDArray | None = None,
    ) -> None: ...
    def forecast(self, log_odds: NDArray) -> None: ...
