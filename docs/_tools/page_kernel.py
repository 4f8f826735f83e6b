"""What runs, unseen, in the kernel of each executed page."""

import builtins
import contextlib
import html
import io
import os
import shlex
import warnings
from pathlib import Path

import matplotlib as mpl
import pandas as pd
from IPython import get_ipython
from IPython.display import display

from cuewise import cli
from cuewise._core import progress


def set_up(needs_data, expected_warnings):
    """Prepare the kernel and its folder. Give the page's `print`."""
    shell = get_ipython()
    shell.ast_node_interactivity = "none"  # as in a script, only what is printed or drawn shows
    shell.run_line_magic("matplotlib", "inline")
    mpl.rcParams["figure.dpi"] = 130
    progress.QUIET_SECONDS = float("inf")

    warnings.simplefilter("error", UserWarning)
    for words in expected_warnings:
        warnings.filterwarnings("always", f"(?s).*{words}")
    warnings.showwarning = lambda message, *_: print(f"Warning: {message}")

    if needs_data:
        for path in Path(os.environ["CUEWISE_DATA"]).iterdir():
            Path(path.name).symlink_to(path)
    return _print


def _print(*values, **options):
    """Print as Python does, but draw data frames as tables, to about three figures."""
    if not any(isinstance(value, pd.DataFrame) for value in values):
        builtins.print(*values, **options)
        return
    for table in values:
        has_labels = not pd.api.types.is_integer_dtype(table.index) or table.index.name is not None
        _show_html(table.to_html(index=has_labels, float_format=_rounded, border=0, max_rows=30))


def _rounded(number):
    return f"{number:,.0f}" if abs(number) >= 100 else f"{number:.3g}"


def run_commands(sample):
    printed = io.StringIO()
    for line in sample.replace("\\\n", "").splitlines():
        program, *words = shlex.split(line, comments=True)
        with contextlib.redirect_stdout(printed), contextlib.redirect_stderr(printed):
            status = cli.main(words)
        assert (program, status) == ("cuewise", 0), printed.getvalue()
    print(printed.getvalue().replace(f"{Path.cwd()}{os.sep}", ""), end="")


def show_report(path):
    page = Path(path).read_text(encoding="utf-8")
    page = html.escape(page.replace('href="#', 'href="about:srcdoc#'))  # or its links would lead to the manual's page
    _show_html(f'<iframe class="report" title="{path}" srcdoc="{page}"></iframe>')


def _show_html(text):
    display({"text/html": text}, raw=True)
