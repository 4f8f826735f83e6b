"""Measure tables of the performance page: ``python benchmarks/bench.py [TABLE ...]``, or all of them.

Each takes under ten minutes, in a process of its own. Nothing else should run meanwhile.
"""

import importlib
import sys

from speed.timing import in_new_process, pin

# Each table's module, whose function of the table's name gives its rows.
MODULES = {
    "speed.fits": ["fits", "other_samplers", "default_prior", "variants"],
    "speed.multilevel": ["groups", "shrinkage", "small_groupings", "many_groups"],
    "speed.ordered": ["ordered", "ordered_memory"],
    "speed.questions": ["questions"],
    "speed.calls": ["calls", "scale"],
    "speed.kernels": ["cold_start", "inner_loops", "threads", "gradient"],
    "speed.curves": ["curve_speed", "many_curves", "curve_agreement", "effects"],
    "speed.observers": ["models", "drift"],
    "speed.files": ["many_files"],
    "speed.reports": ["reports"],
    "robustness.limits": ["limits"],
}
TABLES = {table: module for module, tables in MODULES.items() for table in tables}
ON_TWO_CORES = ["threads"]


def measure(table):
    from speed import performance_page

    rows = []
    for row in getattr(importlib.import_module(TABLES[table]), table)():
        print(performance_page.as_text(row), flush=True)
        rows.append(row)
    performance_page.record(table, rows)


if __name__ == "__main__":
    if unknown := set(sys.argv[1:]) - set(TABLES):
        sys.exit(f"There is no table {min(unknown)}. Choose among {', '.join(TABLES)}.")
    pin(1)
    for name in sys.argv[1:] or TABLES:
        in_new_process(measure, name, n_cores=2 if name in ON_TWO_CORES else 1)
