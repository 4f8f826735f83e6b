from typing import Any

from cuewise._core.typing import Floats, Ints
from cuewise._ext.density import Density

class CurvesDensity(Density):
    def __init__(
        self, model: Any, size: int, cells: Floats, starts: Ints, base: Floats, sources: Ints, priors: Floats
    ) -> None: ...
