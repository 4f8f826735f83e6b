from typing import Any

from cuewise._ext.density import Density

class MappedDensity(Density):
    def __init__(self, inner: Density, matrix: Any) -> None: ...
