from typing import Any

from cuewise._ext.density import Density

MAX_GROUPINGS: int
TILE: int

def is_compiled(link: str) -> bool: ...

class RegressionDensity(Density):
    def __init__(self, likelihood: Any, data: Any, prior: Any, groupings: Any = ()) -> None: ...
