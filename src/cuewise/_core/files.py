"""Files that are written aside, and moved in whole."""

import os
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def aside(folder: Path) -> Iterator[Path]:
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".unfinished-", dir=folder) as name:
        yield Path(name)


def move_in(stage: Path, names: Iterable[str]) -> None:
    """Replace all of these files, or none if one is held. Windows cannot replace a file that a program has open."""
    targets = [stage.parent / name for name in names]
    for target in filter(Path.is_file, targets):
        try:
            target.open("r+b").close()
        except PermissionError:
            fix = "Close it, or write elsewhere. Nothing was replaced."
            raise PermissionError(f"{target} is open in another program, or is read-only. {fix}") from None
    for target in targets:
        os.replace(stage / target.name, target)
