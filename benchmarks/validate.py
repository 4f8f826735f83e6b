"""Run the long calibrations, and write their tables into the validation pages. `make validate` runs this.

``python benchmarks/validate.py [NAME ...]`` runs all tables, or those named, one on each core.
"""

import sys

import numpy as np
import validate_classifier
import validate_cues
from joblib import Parallel, delayed
from pages import DOCS, table, write_sections

PAGES = {"validation.md": validate_classifier.TABLES, "validation-cues.md": validate_cues.TABLES}
JOBS = {function.__name__: (page, function) for page, functions in PAGES.items() for function in functions}


def run(name):
    rows = list(JOBS[name][1](np.random.default_rng(0)))
    return name, table([list(row.values()) for row in rows], *(key[0].upper() + key[1:] for key in rows[0]))


if __name__ == "__main__":
    for name, text in Parallel(-1, return_as="generator_unordered")(map(delayed(run), sys.argv[1:] or JOBS)):
        print(f"\n{name}\n{text}", flush=True)
        write_sections(DOCS / JOBS[name][0], {name: text})
