from typing import Any

from cuewise._core.typing import Floats

class Averager:
    def __init__(self, likelihood: Any, lapse: Floats) -> None: ...
    def moments(self, eta: Floats, mean_out: Floats, sd_out: Floats | None) -> None: ...
