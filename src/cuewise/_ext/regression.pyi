from typing import Any

from cuewise._ext.density import Density

TILE: int

def is_compiled(link: str) -> bool: ...

class RegressionDensity(Density):
    def __init__(self, likelihood: Any, data: Any, prior: Any) -> None: ...
