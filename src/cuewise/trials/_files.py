"""Which files a user means, and how large they may be."""

import glob
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import count, takewhile
from pathlib import Path
from typing import TypeAlias

import pandas as pd

Source: TypeAlias = str | os.PathLike[str] | Iterable[str | os.PathLike[str]]

MAX_FILE_BYTES = 100 * 10**6
MAX_TOTAL_BYTES = 500 * 10**6


def find_files(source: Source) -> list[Path]:
    """Expand patterns, and refuse what is missing, repeated or too large before anything is read."""
    paths: list[Path] = []
    for item in [source] if isinstance(source, str | os.PathLike) else source:
        name = os.path.expanduser(item)
        if os.path.isdir(name):
            raise ValueError(
                f"{name} is a folder. Name its files with a pattern, such as {os.path.join(name, '*.csv')}."
            )
        matches = [name] if os.path.exists(name) else sorted(filter(os.path.isfile, glob.glob(name, recursive=True)))
        if not matches:
            raise FileNotFoundError(f"No file matches {name}. Check the name and the working folder.")
        paths += [Path(match) for match in matches if not Path(match).name.startswith("~$")]  # Excel's lock files
    if not paths:
        raise ValueError("There are no files to read.")
    if (repeated := pd.Index([str(path.resolve()) for path in paths]).duplicated()).any():
        raise ValueError(f"{paths[repeated.argmax()]} is listed twice, and its trials would count twice.")
    for path in paths:
        refuse_large(path, path.stat().st_size)
    if (total := sum(path.stat().st_size for path in paths)) > MAX_TOTAL_BYTES:
        raise ValueError(
            f"The files hold {total / 1e6:,.0f} MB, and the limit is {MAX_TOTAL_BYTES / 1e6:.0f} MB. Read fewer."
        )
    return paths


def shown_names(paths: list[Path]) -> list[str]:
    """Name files from the folder that they share, since the folders above it often hold the user's name."""
    places = [Path(os.path.abspath(path)).parts for path in paths]
    folders = zip(*(place[:-1] for place in places), strict=False)
    n_shared = len(list(takewhile(lambda names: len(set(names)) == 1, folders)))
    names = [place[n_shared:] for place in places]
    if n_shared < len(Path(os.path.expanduser("~")).parts):
        # Files this far apart may be reached through the home folder, so only as much is kept as tells them apart.
        depth = next(n for n in count(1) if len({name[-n:] for name in names}) == len(set(names)))
        names = [name[-depth:] for name in names]
    return ["/".join(name) for name in names]


def refuse_large(path: Path, n_bytes: int) -> None:
    if n_bytes > MAX_FILE_BYTES:
        raise ValueError(
            f"{path} holds {n_bytes / 1e6:,.0f} MB, and the limit is {MAX_FILE_BYTES / 1e6:.0f} MB. "
            "Split it, or remove the columns that are not needed."
        )


@contextmanager
def refuse_unreadable(path: Path, kind: str) -> Iterator[None]:
    """The libraries that read files have no one type of exception for a damaged one."""
    try:
        yield
    except (ModuleNotFoundError, PermissionError):
        raise
    except RecursionError:
        raise ValueError(f"{path} nests its values past the limit of its reader. Save the trials alone.") from None
    except Exception as error:
        raise ValueError(f"{path} is not a readable {kind} ({error}). Save it again.") from None
