"""Optional packages, with an error that says how to get them."""

from importlib import import_module
from types import ModuleType


def require(module: str, purpose: str, *, package: str | None = None) -> ModuleType:
    """Import a module that `purpose` needs. `package` is its name for pip, if that differs."""
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        fix = f"{purpose} needs another package: run `pip install {package or module}`."
        raise ModuleNotFoundError(fix, name=error.name) from error
