"""Writes files that are private, whole, and free of keys."""

import os
import re
import tempfile
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from jev_tidy.jev.errors import Misconfigured
from jev_tidy.jev.fitting import SHORTEST_KEY_CHARS
from jev_tidy.jev.route import KEY_VARIABLE, provider_headers

_PLAIN_HEADER = re.compile(r"accept.*|content-type|user-agent|(http-)?referer|x-(.*-)?title", re.IGNORECASE)
"""Their values are ordinary words, and masking those would spoil an event log."""


def private_opener(path: str, flags: int) -> int:
    return os.open(path, flags, 0o600)


def secrets_in(env: Mapping[str, str]) -> list[str]:
    values = [value.strip() for name, value in env.items() if name.endswith(("_API_KEY", KEY_VARIABLE))]
    with suppress(Misconfigured):
        for name, value in provider_headers(env):
            if not _PLAIN_HEADER.fullmatch(name):
                values += dict.fromkeys((value, value.rpartition(" ")[2]))  # Also without `Bearer`.
    return [value for value in values if len(value) >= SHORTEST_KEY_CHARS]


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
