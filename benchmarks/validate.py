"""Run the long calibrations, and write their tables into the validation pages. `make validate` runs this.

``python benchmarks/validate.py [NAME ...]`` runs all tables, or those named, on every core.
"""

import sys

import numpy as np
from joblib import Parallel, delayed, parallel_config
from pages import DOCS, table, write_sections
from validation import (
    classifier,
    cues,
    curves,
    defaults,
    effects,
    flaws,
    groups,
    models,
    multilevel,
    ordered,
    questions,
    studies,
)

PAGES = {
    "regression.md": [*classifier.TABLES, *defaults.TABLES, *multilevel.TABLES, *questions.TABLES],
    "cues.md": cues.TABLES,
    "real-observers.md": [*flaws.TABLES, *groups.TABLES],
    "effects.md": effects.TABLES,
    "curves.md": curves.TABLES,
    "ordered.md": ordered.TABLES,
    "observer-models.md": models.TABLES,
}
JOBS = {function.__name__: (page, function) for page, functions in PAGES.items() for function in functions}


def run(name):
    return name, list(JOBS[name][1](np.random.default_rng(0)))


def run_on_one_core(name):
    """Within a worker, joblib would use threads, and they would share whatever a simulation patches."""
    with parallel_config(backend="sequential"):
        return run(name)


def write(page, name, rows):
    text = table([list(row.values()) for row in rows], *(key[0].upper() + key[1:] for key in rows[0]))
    print(f"\n{name}\n{text}", flush=True)
    write_sections(DOCS / "validation" / page, {name: text})


if __name__ == "__main__":
    names = sys.argv[1:] or [*JOBS, "studies"]
    tables = [name for name in names if name != "studies"]
    if len(tables) == 1:  # it may share the cores out itself
        results = [run(*tables)]
    else:
        results = Parallel(-1, return_as="generator_unordered")(map(delayed(run_on_one_core), tables))
    for name, rows in results:
        write(JOBS[name][0], name, rows)
    if "studies" in names:
        cells = Parallel(-1)(map(delayed(studies.cell), range(len(studies.CELLS))))
        for name in cells[0]:
            write("studies.md", name, [row for cell in cells for row in cell[name]])
