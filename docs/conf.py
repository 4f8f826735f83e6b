import sys
from pathlib import Path

import cuewise

sys.path.insert(0, str(Path(__file__).parent))

project, release = "cuewise", cuewise.__version__
extensions = ["myst_parser", "numpydoc", "sphinx.ext.autodoc", "result_tables"]
myst_heading_anchors = 3
default_role = "literal"
autodoc_typehints = "none"
autodoc_default_options = {"members": True}
numpydoc_show_class_members = False


def _without_constructor(app, what, name, value, options, signature, returns):
    """A result is made by its analysis, and never by hand."""
    return ("", None) if what == "class" and hasattr(value, "_declared") else None


def setup(app):
    app.connect("autodoc-process-signature", _without_constructor)
