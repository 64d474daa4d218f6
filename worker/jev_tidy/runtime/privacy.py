"""Keeps the files that jev-tidy writes from giving anything away."""

import os
import re
from contextlib import suppress

from jev_tidy.jev.errors import Misconfigured
from jev_tidy.jev.fitting import SHORTEST_KEY_CHARS
from jev_tidy.jev.route import KEY_VARIABLE, provider_headers

_PLAIN_HEADER = re.compile(r"accept.*|content-type|user-agent|(http-)?referer|x-(.*-)?title", re.IGNORECASE)
"""Their values are ordinary words, and masking those would spoil an event log."""


def private_opener(path: str, flags: int) -> int:
    return os.open(path, flags, 0o600)


def secrets_in_environment() -> list[str]:
    values = [value.strip() for name, value in os.environ.items() if name.endswith(("_API_KEY", KEY_VARIABLE))]
    with suppress(Misconfigured):
        for name, value in provider_headers(os.environ):
            if not _PLAIN_HEADER.fullmatch(name):
                values += dict.fromkeys((value, value.rpartition(" ")[2]))  # Also without `Bearer`.
    return [value for value in values if len(value) >= SHORTEST_KEY_CHARS]
