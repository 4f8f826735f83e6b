"""One HTML page for any result. Users reach it through ``result.report(path)``."""

from cuewise._report.page import excerpt, write

__all__ = ["excerpt", "write"]
