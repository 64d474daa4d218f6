"""Keeps the files that jev-tidy writes from giving anything away."""

import os

from jev_tidy.jev.fitting import SHORTEST_KEY_CHARS


def private_opener(path: str, flags: int) -> int:
    return os.open(path, flags, 0o600)


def secrets_in_environment() -> list[str]:
    values = (value.strip() for name, value in os.environ.items() if name.endswith(("_API_KEY", "JEV_TIDY_KEY")))
    return [value for value in values if len(value) >= SHORTEST_KEY_CHARS]
