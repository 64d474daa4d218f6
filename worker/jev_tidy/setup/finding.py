"""The result of one check."""

from typing import Literal, NamedTuple


class Finding(NamedTuple):
    verdict: Literal["ok", "note", "FAIL"]
    topic: str
    text: str
    """What was found and, for a failure, how to fix it. Never a key."""
