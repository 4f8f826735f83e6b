"""Differences between values that repeat, such as directions and orientations."""

from cuewise._core.typing import Floats


def wrap(difference: Floats, period: float | None = 360.0) -> Floats:
    """Take a difference the short way round the circle, if there is one."""
    if period is None:
        return difference
    return (difference + period / 2) % period - period / 2
