from typing import Any

from cuewise._core.typing import Floats
from cuewise._ext.density import Density

KNEE: float

class HierarchyDensity(Density):
    def __init__(
        self, inner: Density, layout: Any, unit: Floats, stand_in: Any, spread: Any = None, growth: Any = None
    ) -> None: ...
    def convert(self, theta: Floats, x: Floats, scales_out: Floats, is_inverse: bool = False) -> None: ...
