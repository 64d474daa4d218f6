"""One row for each attempt at a request to Jev."""

import msgspec

from jev_tidy.jev.exchange import Exchange
from jev_tidy.report.excerpts import Excerpt, Excerpts


class Request(msgspec.Struct, frozen=True):
    pass_number: int
    exchange: Exchange
    sent: Excerpt
    received: Excerpt


def request_of(pass_number: int, exchange: Exchange, excerpts: Excerpts) -> Request:
    sent, received = (excerpts.add(_readable(body)) for body in (exchange.request, exchange.response))
    return Request(pass_number, exchange, sent, received)


def _readable(body: bytes) -> str:
    try:
        return msgspec.json.format(body, indent=1).decode(errors="replace")
    except (ValueError, RecursionError):
        return body.decode(errors="replace")
