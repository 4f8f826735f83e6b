"""A directive that lists a result's tables and columns, from the declarations that the code builds them by."""

from importlib import import_module

from docutils import nodes
from docutils.statemachine import StringList
from sphinx.util.docutils import SphinxDirective
from sphinx.util.nodes import nested_parse_with_titles


class ResultTables(SphinxDirective):
    required_arguments = 1  # the result's class, as in cuewise.cues.CueResult

    def run(self):
        module, _, name = self.arguments[0].rpartition(".")
        lines = []
        for table in getattr(import_module(module), name)._declared:
            lines += [f"``{table.name}``", "~" * (len(table.name) + 4), "", table.doc, "", ".. list-table::", ""]
            for column in table.columns.values():
                if column.doc:
                    lines += [f"   * - ``{column.name}``", f"     - {_explained(column)}"]
            lines.append("")
        section = nodes.section()
        nested_parse_with_titles(self.state, StringList(lines), section)
        return section.children


def _explained(column):
    words = [column.doc]
    if column.ends:
        words.append("Its interval is from ``{}`` to ``{}``.".format(*column.ends))
    if column.error:
        words.append(f"Its standard error is ``{column.error}``.")
    if column.optional:
        words.append("(Only where it applies.)")
    return " ".join(words)


def setup(app):
    app.add_directive("result-tables", ResultTables)
    return {"parallel_read_safe": True}
