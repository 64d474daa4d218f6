"""One row for each attempt at a request to Jev."""

import msgspec

from jev_tidy.jev.exchange import Exchange
from jev_tidy.report.excerpts import Excerpt, Excerpts


class _Usage(msgspec.Struct, frozen=True):
    input_tokens: int | None = None
    output_tokens: int | None = None


class Reported(msgspec.Struct, frozen=True):
    """What a response says of itself. Nothing here is estimated."""

    model: str | None = None
    usage: _Usage = _Usage()


class Request(msgspec.Struct, frozen=True):
    pass_number: int
    exchange: Exchange
    reported: Reported
    sent: Excerpt
    received: Excerpt


def reported_by(exchange: Exchange) -> Reported:
    try:
        return msgspec.json.decode(exchange.response, type=Reported)
    except (ValueError, RecursionError):
        return Reported()


def request_of(pass_number: int, exchange: Exchange, excerpts: Excerpts) -> Request:
    sent, received = (excerpts.add(_readable(body)) for body in (exchange.request, exchange.response))
    return Request(pass_number, exchange, reported_by(exchange), sent, received)


def _readable(body: bytes) -> str:
    try:
        return msgspec.json.format(body, indent=1).decode(errors="replace")
    except (ValueError, RecursionError):
        return body.decode(errors="replace")
