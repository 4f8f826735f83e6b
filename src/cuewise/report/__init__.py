"""One HTML page for any result. Users reach it through ``result.report(path)``."""

from cuewise.report._page import excerpt, write

__all__ = ["excerpt", "write"]
