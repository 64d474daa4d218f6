"""The record of one attempt at a request, for reports."""

import zlib

import msgspec


class Exchange(msgspec.Struct, frozen=True):
    """No field holds the key or the credentials of a URL."""

    url: str
    status: int | None
    seconds: float
    zipped_request: bytes
    """Requests repeat their questions, and are kept long after their pass."""
    response: bytes
    error: str | None

    @property
    def request(self) -> bytes:
        return zlib.decompress(self.zipped_request)
