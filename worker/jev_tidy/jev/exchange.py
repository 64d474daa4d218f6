"""The record of one attempt at a request, for reports."""

import msgspec


class Exchange(msgspec.Struct, frozen=True):
    """No field holds the key or the credentials of a URL."""

    url: str
    status: int | None
    seconds: float
    request: bytes
    response: bytes
    error: str | None
