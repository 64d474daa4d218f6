"""Writes a private file whole, or not at all."""

import os
import tempfile
from pathlib import Path


def write_whole(path: Path, content: bytes) -> None:
    """After an OSError, or Ctrl-C, the folder is as it was. A link is followed; a pipe or a device is written to."""
    if path.exists():
        with path.open("ab") as existing:  # A rename alone would replace a read-only file.
            if not path.is_file():
                existing.write(content)
                return
    path = path.resolve()
    descriptor, draft = tempfile.mkstemp(prefix=".jev-tidy-", dir=path.parent)
    try:
        with os.fdopen(descriptor, "wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        Path(draft).replace(path)
    finally:
        Path(draft).unlink(missing_ok=True)
