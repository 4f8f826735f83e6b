"""Find the files that a user means, name them for messages, and refuse those that are too large or damaged."""

import glob
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TypeAlias

import pandas as pd

Source: TypeAlias = str | os.PathLike[str] | Iterable[str | os.PathLike[str]]

MAX_FILE_BYTES = 100 * 10**6
MAX_TOTAL_BYTES = 500 * 10**6
_EXCEL_LOCK_PREFIX = "~$"


def find_files(source: Source) -> list[Path]:
    """Expand paths and patterns into files. What is missing, repeated or too large is refused before any is read."""
    patterns = [source] if isinstance(source, str | os.PathLike) else source
    paths: list[Path] = []
    for pattern in patterns:
        paths += _expand(os.path.expanduser(pattern))
    if not paths:
        raise ValueError("There are no files to read.")

    is_repeated = pd.Index([str(path.resolve()) for path in paths]).duplicated()
    if is_repeated.any():
        raise ValueError(f"{paths[is_repeated.argmax()]} is listed twice, and its trials would count twice.")

    total_bytes = 0
    for path in paths:
        n_bytes = path.stat().st_size
        refuse_large(path, n_bytes)
        total_bytes += n_bytes
    if total_bytes > MAX_TOTAL_BYTES:
        raise ValueError(
            f"The files hold {total_bytes / 1e6:,.0f} MB, and the limit is {MAX_TOTAL_BYTES / 1e6:.0f} MB. Read fewer."
        )
    return paths


def _expand(pattern: str) -> list[Path]:
    if os.path.isdir(pattern):
        example = os.path.join(pattern, "*.csv")
        raise ValueError(f"{pattern} is a folder. Name its files with a pattern, such as {example}.")
    if os.path.exists(pattern):
        matches = [pattern]
    else:
        matches = sorted(match for match in glob.glob(pattern, recursive=True) if os.path.isfile(match))
    if not matches:
        raise FileNotFoundError(f"No file matches {pattern}. Check the name and the working folder.")
    paths = [Path(match) for match in matches]
    return [path for path in paths if not path.name.startswith(_EXCEL_LOCK_PREFIX)]


def shown_names(paths: list[Path]) -> list[str]:
    """Name files from the folder that they share, since the folders above it often hold the user's name."""
    full_paths = [Path(os.path.abspath(path)).parts for path in paths]
    n_shared = _count_shared_folders(full_paths)
    relative_paths = [parts[n_shared:] for parts in full_paths]

    home_depth = len(Path(os.path.expanduser("~")).parts)
    if n_shared < home_depth:
        # Files this far apart may be reached through the home folder, so only as much is kept as tells them apart.
        relative_paths = _shortest_distinct_endings(relative_paths)
    return ["/".join(parts) for parts in relative_paths]


def _count_shared_folders(paths: list[tuple[str, ...]]) -> int:
    folders = [parts[:-1] for parts in paths]
    n_shared = 0
    for names_at_depth in zip(*folders, strict=False):
        if len(set(names_at_depth)) > 1:
            break
        n_shared += 1
    return n_shared


def _shortest_distinct_endings(paths: list[tuple[str, ...]]) -> list[tuple[str, ...]]:
    n_distinct = len(set(paths))
    depth = 1
    while len({parts[-depth:] for parts in paths}) < n_distinct:
        depth += 1
    return [parts[-depth:] for parts in paths]


def refuse_large(path: Path, n_bytes: int) -> None:
    if n_bytes > MAX_FILE_BYTES:
        raise ValueError(
            f"{path} holds {n_bytes / 1e6:,.0f} MB, and the limit is {MAX_FILE_BYTES / 1e6:.0f} MB. "
            "Split it, or remove the columns that are not needed."
        )


@contextmanager
def refuse_unreadable(path: Path, kind: str) -> Iterator[None]:
    """Turn an error of the library that reads a file into a ValueError that names the file.

    Nearly every exception is caught, because those libraries have no one type of exception for a damaged file.
    """
    try:
        yield
    except (ModuleNotFoundError, PermissionError):
        raise
    except RecursionError:
        raise ValueError(f"{path} nests its values past the limit of its reader. Save the trials alone.") from None
    except Exception as error:
        raise ValueError(f"{path} is not a readable {kind} ({error}). Save it again.") from None
