from typing import Any

from cuewise._core.typing import Floats
from cuewise._ext.density import Density
from cuewise._ext.metric import Metric

class MarginsDensity(Density):
    def __init__(
        self, link: str, width: float, rows: Floats, root: Metric, intercept: Any, layout: Any, unit: Floats
    ) -> None: ...
    def convert(self, theta: Floats, eta_out: Floats, tau_out: Floats) -> None: ...
