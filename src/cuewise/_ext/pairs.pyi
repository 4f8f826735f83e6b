from typing import Any

from cuewise._core.typing import Floats, Ints

def walk(log_weights: Floats, slack: Floats, limits: Floats, held_out: Ints, is_doubtful_out: Any) -> None: ...
