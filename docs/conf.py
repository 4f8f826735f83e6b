import sys
from pathlib import Path

import cuewise

sys.path.insert(0, str(Path(__file__).with_name("_tools")))

project, release = "cuewise", cuewise.__version__
extensions = ["myst_nb", "numpydoc", "sphinx.ext.autodoc", "executed_pages", "gallery", "result_tables"]
myst_heading_anchors = 3
default_role = "literal"

autodoc_typehints = "none"
autodoc_default_options = {"members": True}
numpydoc_show_class_members = False

nb_execution_mode = "force"  # a cache would not know that the package has changed
nb_execution_in_temp = True
nb_execution_raise_on_error = True
nb_execution_timeout = 300
nb_merge_streams = True
nb_output_stderr = "warn"  # which fails the build, so that no page has a warning that its reader is not told of

html_theme = "furo"
html_title = f"cuewise {release}"
html_static_path = ["_static"]
html_css_files = ["manual.css"]
html_show_copyright = False
html_copy_source = False


def _without_constructor(app, what, name, value, options, signature, returns):
    """A result is made by its analysis, and never by hand."""
    return ("", None) if what == "class" and hasattr(value, "_declared") else None


def setup(app):
    app.connect("autodoc-process-signature", _without_constructor)
