"""Hand plain Markdown pages to MyST-NB as notebooks, so that they stay readable in a checkout.

Each `python` sample is run, as is each `sh` sample of cuewise's commands, and the output stands under it.
``<!-- show PAGE.html -->`` shows a report that a sample wrote. ``<!-- warns: WORDS -->`` lets the samples give a
warning with those words, which is then shown. The pages in `published` run only if CUEWISE_DATA is set.
"""

import logging
import os
import re
from functools import partialmethod
from pathlib import Path

from docutils import nodes
from nbclient import NotebookClient
from traitlets.config import Config

_FRONT_MATTER = "---\nfile_format: mystnb\nkernelspec: {name: python3, display_name: Python}\n---\n"
_PYTHON = re.compile(r"^```python$", re.MULTILINE)
_COMMANDS = re.compile(r"^```sh\n(cuewise .*?)^```\n", re.MULTILINE | re.DOTALL)
_REPORT = re.compile(r"^<!-- show (\S+) -->$", re.MULTILINE)
_WARNING = re.compile(r"^<!-- warns: (.+) -->$", re.MULTILINE)
_NOT_RUN = "```{note}\nThis manual was built without the [public data](index.md), so this page shows no output.\n```\n"


def _hidden_cell(code, tag="remove-input"):
    return f"\n```{{code-cell}} python\n:tags: [{tag}]\n{code}\n```\n"


def as_notebook(app, name, source):
    title, _, text = source[0].partition("\n")
    if not (_PYTHON.search(text) or _COMMANDS.search(text)):
        return
    needs_data = name.startswith("published/")
    if needs_data and not os.environ.get("CUEWISE_DATA"):
        source[0] = f"{title}\n\n{_NOT_RUN}{text}"
        return

    set_up = (
        f"import sys; sys.path.append({str(Path(__file__).parent)!r}); import page_kernel\n"
        f"print = page_kernel.set_up({needs_data}, {_WARNING.findall(text)!r})"
    )
    text = _PYTHON.sub("```{code-cell} python", text)
    text = _COMMANDS.sub(lambda sample: sample[0] + _hidden_cell(f"page_kernel.run_commands({sample[1]!r})"), text)
    text = _REPORT.sub(lambda line: _hidden_cell(f"page_kernel.show_report({line[1]!r})"), text)
    source[0] = f"{_FRONT_MATTER}{title}\n{_hidden_cell(set_up, 'remove-cell')}{text}"


def describe_figures(app, doctree):
    """A figure's alternative text is the paragraph after its sample, which says how to read it."""
    for cell in doctree.findall(lambda node: isinstance(node, nodes.container) and "cell" in node["classes"]):
        for image in cell.findall(nodes.image):
            following = cell.next_node(descend=False, siblings=True)
            if not isinstance(following, nodes.paragraph):
                raise ValueError(f"In {app.env.docname}, say in a paragraph after each figure what it shows.")
            image["alt"] = " ".join(following.astext().split())
            image["classes"].append("result")
            # On a phone the figure is shrunk, so it links to itself at full size.
            image["scale"] = 100


def setup(app):
    # MyST-NB has no option for this. By default a kernel talks in plain text, and warns of that.
    encrypted = Config({"KernelManager": {"transport_encryption": "auto"}})
    NotebookClient.__init__ = partialmethod(NotebookClient.__init__, config=encrypted)
    logging.getLogger("traitlets").setLevel(logging.WARNING)  # or each kernel announces itself
    app.connect("source-read", as_notebook)
    app.connect("doctree-read", describe_figures)
    return {"parallel_read_safe": True}
