"""Measured tables in the manual. Each stands between ``<!-- NAME -->`` and ``<!-- end -->``."""

from pathlib import Path

from tabulate import tabulate

DOCS = Path(__file__).resolve().parents[1] / "docs"


def table(rows, *headers):
    return tabulate(rows, headers, tablefmt="github", disable_numparse=True)


def write_sections(page, sections):
    text = page.read_text(encoding="utf-8")
    for name, content in sections.items():
        before, rest = text.split(f"<!-- {name} -->")
        text = f"{before}<!-- {name} -->\n\n{content}\n\n{rest[rest.index('<!-- end -->') :]}"
    page.write_text(text, encoding="utf-8")
