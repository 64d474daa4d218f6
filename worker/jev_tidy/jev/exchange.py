"""The record of one attempt at a request, for reports."""

import zlib
from typing import Self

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

    @classmethod
    def of(
        cls, url: str, status: int | None, seconds: float, request: bytes, response: bytes, error: str | None
    ) -> Self:
        return cls(url, status, seconds, zlib.compress(request, level=1), response, error)

    @property
    def request(self) -> bytes:
        return zlib.decompress(self.zipped_request)
