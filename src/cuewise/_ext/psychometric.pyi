import numpy as np
from numpy.typing import NDArray

def fit(
    design: NDArray[np.float64],
    starts: NDArray[np.intp],
    is_padding: NDArray[np.uint8],
    trials: NDArray[np.float64],
    successes: NDArray[np.float64],
    fit_lapse: bool,
    lapse_bias: float,
    prior_lapses: float,
    prior_attentive: float,
    parameters_out: NDArray[np.float64],
    converged_out: NDArray[np.uint8],
) -> None: ...
def integrate(
    shape: str,
    cells: NDArray[np.float64],
    offset: NDArray[np.float64],
    slope: NDArray[np.float64],
    rates: NDArray[np.float64],
    mass: NDArray[np.float64],
    log_total_out: NDArray[np.float64],
) -> None: ...
