"""Show that a change to the code has changed no result.

``record FILE [GROUP ...]`` makes seeded calls, and keeps their tables, draws, sentences, warnings and figures.
``compare OLD NEW`` lists what differs between two such files. Record both on one machine, with the same libraries.
Set CUEWISE_DATA to the folder of public data.
"""

import argparse
import pickle
import sys
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd

from robustness.seeded_calls import GROUPS


def record(path, groups):
    found = {}
    for group in groups or GROUPS:
        start = time.perf_counter()
        for name, call in GROUPS[group]().items():
            found |= {f"{group}: {name}: {part}": value for part, value in outcome_of(call).items()}
        print(f"{group}: {time.perf_counter() - start:.0f} s", flush=True)
    path.write_bytes(pickle.dumps(found))


def outcome_of(call):
    """A refusal is an outcome too."""
    with warnings.catch_warnings(record=True, action="always", category=UserWarning) as caught:
        try:
            parts = call()
        except ValueError as error:
            parts = {"error": str(error)}
    return parts | {"warnings": "\n".join(str(warning.message) for warning in caught)}


def difference(old, new):
    """Say how two values differ, or give None."""
    if isinstance(old, str) and isinstance(new, str):
        if old == new:
            return None
        at = next((i for i, (a, b) in enumerate(zip(old, new, strict=False)) if a != b), min(len(old), len(new)))
        return f"{old[max(at - 30, 0) : at + 130]!r}\n      became {new[max(at - 30, 0) : at + 130]!r}"
    try:
        if not isinstance(old, pd.DataFrame):
            np.testing.assert_equal(new, old)
        elif list(old) != list(new):
            shared = [name for name in old if name in new]
            rest = difference(old[shared], new[shared]) or "the rest are equal"
            return f"columns went {[*{*old} - {*new}]}, came {[*{*new} - {*old}]}, or moved; {rest}"
        else:
            pd.testing.assert_frame_equal(new, old, check_exact=True, check_dtype=len(old) > 0)
    except AssertionError as error:
        return " ".join(str(error).split())[:250]
    return None


def compare(old_path, new_path):
    """Groups that the new file lacks are passed over. Give the number of differences."""
    old, new = (pickle.loads(path.read_bytes()) for path in (old_path, new_path))
    groups = {name.partition(":")[0] for name in new}
    names = [name for name in old | new if name.partition(":")[0] in groups]
    n_different = 0
    for name in names:
        found = difference(old[name], new[name]) if name in old and name in new else "is in one file only"
        if found:
            print(f"{name}: {found}")
            n_different += 1
    print(f"{n_different} of {len(names)} results differ.")
    return n_different


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("action", choices=["record", "compare"])
    parser.add_argument("file", type=Path)
    parser.add_argument("rest", nargs="*", help=f"the new file, or some of the groups {', '.join(GROUPS)}")
    arguments = parser.parse_args()
    if arguments.action == "record":
        record(arguments.file, arguments.rest)
    else:
        sys.exit(compare(arguments.file, Path(*arguments.rest)) > 0)
