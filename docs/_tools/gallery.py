"""Give each link of the gallery the first figure of the page, or of the section, that it leads to."""

import posixpath

from docutils import nodes
from sphinx.util import logging


def add_figures(app, doctree, name):
    if name != "gallery":
        return
    for items in doctree.findall(nodes.bullet_list):
        items["classes"].append("gallery")
        for link in items.findall(nodes.reference):
            page, _, anchor = link["refuri"].partition("#")
            target = app.env.get_doctree(posixpath.splitext(page)[0])
            figure = (target.ids[anchor] if anchor else target).next_node(nodes.image)
            if figure is not None:
                link.insert(0, nodes.image(uri=figure["uri"], candidates=figure["candidates"], alt=figure["alt"]))
            elif target.next_node(nodes.note) is None:  # which says that the page was not run
                logging.getLogger(__name__).warning("%s has no figure for the gallery", link["refuri"], location=link)


def setup(app):
    app.connect("doctree-resolved", add_figures)
    return {"parallel_read_safe": True}
