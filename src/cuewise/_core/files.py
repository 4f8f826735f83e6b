"""Files that are written in a temporary folder and then moved into place, so that none is left half written."""

import os
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def aside(folder: Path) -> Iterator[Path]:
    """Give a temporary folder inside `folder`, which is removed afterward with whatever is left in it."""
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".unfinished-", dir=folder) as name:
        yield Path(name)


def move_in(stage: Path, names: Iterable[str]) -> None:
    """Move the named files from the temporary folder `stage` into its parent, replacing any that are there.

    Windows cannot replace a file that a program has open. So all are tried first, and none is moved if one is locked.
    """
    targets = [stage.parent / name for name in names]
    existing = [target for target in targets if target.is_file()]
    for target in existing:
        try:
            target.open("r+b").close()
        except PermissionError:
            fix = "Close it, or write elsewhere. Nothing was replaced."
            raise PermissionError(f"{target} is open in another program, or is read-only. {fix}") from None
    for target in targets:
        os.replace(stage / target.name, target)
