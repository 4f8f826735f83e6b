"""Find the files that a user means, name them for messages, and refuse those that are copies, too large or damaged."""

import bz2
import glob
import gzip
import hashlib
import lzma
import os
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeAlias

Source: TypeAlias = str | os.PathLike[str] | Iterable[str | os.PathLike[str]]

MAX_FILE_BYTES = 100 * 10**6
MAX_TOTAL_BYTES = 500 * 10**6
DECOMPRESSORS: dict[str, Any] = {".gz": gzip, ".bz2": bz2, ".xz": lzma}
_NO_DATA = ("~$", "._")  # how the names of Excel's locks and of macOS's companion files start


def find_files(source: Source, apart_from: Iterable[Path] = ()) -> list[Path]:
    """Expand paths and patterns into files. What is missing, repeated or too large is refused before any is read.

    A pattern may catch tables that hold no trials, so those that the user gave as such are left `apart_from` the rest.
    """
    patterns = [source] if isinstance(source, str | os.PathLike) else source
    paths: list[Path] = []
    for pattern in patterns:
        paths += _expand(os.path.expanduser(pattern))
    if not paths:
        raise ValueError("There are no files to read.")
    for other in apart_from:
        paths = [path for path in paths if not path.samefile(other)] or paths

    sizes = [path.stat().st_size for path in paths]
    for path, n_bytes in zip(paths, sizes, strict=True):
        refuse_large(path, n_bytes)
    refuse_large_total(sum(sizes))
    n_of_size = Counter(sizes)
    _refuse_copies([path for path, size in zip(paths, sizes, strict=True) if size and n_of_size[size] > 1])
    return paths


def _refuse_copies(paths: list[Path]) -> None:
    seen: dict[str, Path] = {}
    for path in paths:
        own_digest = digest(path)
        if own_digest not in seen:
            seen[own_digest] = path
        elif path.resolve() == seen[own_digest].resolve():
            raise ValueError(f"{path} is listed twice, and its trials would count twice.")
        else:
            raise ValueError(
                f"{path} and {seen[own_digest]} are the same, byte for byte, and their trials would count twice. "
                "Leave out the copy."
            )


def digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def without_compression(path: Path) -> Path:
    """Turn s1.tsv.gz into s1.tsv."""
    return path.with_suffix("") if path.suffix.lower() in DECOMPRESSORS else path


def expanded(path: Path, decompressor: Any, most_bytes: int = MAX_FILE_BYTES) -> bytes:
    """Give a file's bytes, through any `decompressor`. No more is expanded than it takes to pass the limit."""
    if decompressor is None:
        return path.read_bytes()
    with refuse_unreadable(path, "compressed file"), decompressor.open(path) as file:
        data: bytes = file.read(most_bytes + 1)
    if len(data) > most_bytes:
        raise ValueError(f"{path} expands to more than {most_bytes / 1e6:.0f} MB, which is the limit. Split it.")
    return data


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
    return [path for path in paths if not path.name.startswith(_NO_DATA)]


def shown_names(paths: list[Path]) -> list[str]:
    """Name files from the folder that they share, since the folders above it often hold the user's name."""
    full_paths = [tuple(os.path.abspath(path).split(os.sep)) for path in paths]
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


def refuse_large_total(n_bytes: int) -> None:
    if n_bytes > MAX_TOTAL_BYTES:
        raise ValueError(
            f"The files hold at least {n_bytes / 1e6:,.0f} MB, and the limit is {MAX_TOTAL_BYTES / 1e6:.0f} MB. "
            "Read fewer."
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
