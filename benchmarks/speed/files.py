"""Reading a study of many files, beside `pandas.read_csv` and `concat`. The trials are simulated."""

import resource
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from cuewise import read_trials
from speed.timing import in_new_process, peak_gigabytes, race

N_FILES, N_TRIALS = 1000, 1000
# How the files are saved: `to_csv`'s options, and the lines above the header.
STYLES = {
    "commas": ({}, 0),
    "semicolons and decimal commas": ({"sep": ";", "decimal": ","}, 0),
    "a title in each": ({}, 1),
}


def write(folder, options, n_titles):
    rng = np.random.default_rng(0)
    for number in range(N_FILES):
        trials = {
            "trial": np.arange(N_TRIALS) + 1,
            "block": np.arange(N_TRIALS) // 250 + 1,
            "condition": rng.choice(["A", "V", "AV"], N_TRIALS),
            "level": rng.choice([-2, -1, -0.5, 0.5, 1, 2], N_TRIALS),
            "key": rng.choice(["left", "right"], N_TRIALS),
            "correct": rng.integers(0, 2, N_TRIALS),
            "rt": rng.gamma(5, 0.1, N_TRIALS).round(4),
            "setting": rng.normal(size=N_TRIALS),
        }
        text = f"Run {number}\n" * n_titles + pd.DataFrame(trials).to_csv(index=False, **options)
        (folder / f"sub-{number // 4:03}_run-{number % 4}.csv").write_text(text)


def with_pandas(paths, options, n_titles):
    return pd.concat([pd.read_csv(path, skiprows=n_titles, **options) for path in paths], ignore_index=True)


def memory_over_table(paths):
    """Give the growth of the process's peak, after a first small read has loaded the code."""
    read_trials(paths[:2])
    before = int(Path("/proc/self/statm").read_text().split()[1]) * resource.getpagesize()
    table = read_trials(paths)
    return float((1e9 * peak_gigabytes() - before) / table.memory_usage(deep=True).sum())


def many_files():
    for style, (options, n_titles) in STYLES.items():
        with tempfile.TemporaryDirectory() as name:
            write(Path(name), options, n_titles)
            paths = sorted(Path(name).iterdir())
            readers = {"theirs": partial(with_pandas, paths, options, n_titles), "ours": partial(read_trials, paths)}
            theirs, ours = race(readers, 3).values()
            yield {
                "Saved with": style,
                "pandas, s": theirs,
                "`read_trials`, s": ours,
                "Ratio": ours / theirs,
                "Growth of memory, over the table": in_new_process(memory_over_table, paths),
            }
