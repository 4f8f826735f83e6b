import numpy as np
from numpy.typing import NDArray

def predict(
    strategy: int,
    groups: NDArray[np.intp],
    stimuli: NDArray[np.float64],
    traits: NDArray[np.float64],
    period: float,
    exact: bool,
    out: NDArray[np.float64],
) -> None: ...
