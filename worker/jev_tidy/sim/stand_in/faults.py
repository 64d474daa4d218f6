"""What the stand-in can do wrong, and how each route words an error."""

import enum
import json
from typing import Any, NamedTuple


class Fault(enum.Enum):
    # Errors that Jev is known to send.
    MAX_TOKENS = enum.auto()
    BAD_REQUEST = enum.auto()
    BAD_REQUEST_TEXT = enum.auto()
    UNKNOWN_MODEL = enum.auto()
    INVALID_UNICODE = enum.auto()
    BAD_KEY = enum.auto()
    BILLING = enum.auto()
    MISSING_KEY = enum.auto()
    FIREWALL = enum.auto()
    NOT_FOUND = enum.auto()
    REQUEST_TIMEOUT = enum.auto()
    TOO_LARGE = enum.auto()
    BAD_ENCODING = enum.auto()
    VALIDATION = enum.auto()
    RATE_LIMIT = enum.auto()
    REGION = enum.auto()
    SERVER_ERROR = enum.auto()
    BAD_GATEWAY = enum.auto()
    OVERLOADED = enum.auto()
    # Replies that are no answer.
    REDIRECT = enum.auto()
    NOT_JSON = enum.auto()
    OVERSIZED = enum.auto()
    GZIP_BOMB = enum.auto()
    # Broken connections.
    STALL = enum.auto()
    STALL_MID_BODY = enum.auto()
    RESET = enum.auto()
    SLOW_DRIP = enum.auto()
    # Bad answers: to every second question, from the first on.
    PARTIAL = enum.auto()
    OUT_OF_RANGE = enum.auto()
    REFUSAL = enum.auto()


class Response(NamedTuple):
    status: int
    body: bytes
    headers: tuple[tuple[str, str], ...] = (("Content-Type", "application/json"),)


class Refused(Exception):
    """A request that breaks the contract. `detail` replaces the fault's usual one."""

    def __init__(self, fault: Fault, detail: Any = None) -> None:
        self.fault = fault
        self.detail = detail


def _typed(error_type: str, message: str) -> dict[str, str]:
    return {"error_type": error_type, "message": message}


_DETAILS: dict[Fault, tuple[int, Any]] = {
    Fault.MAX_TOKENS: (400, {"error_type": "max_tokens_exceeded"}),
    Fault.BAD_REQUEST: (400, _typed("api_usage_error", "Invalid request.")),
    Fault.BAD_REQUEST_TEXT: (400, "Too many choices."),
    Fault.UNKNOWN_MODEL: (400, _typed("api_usage_error", "Unknown model: X")),
    Fault.INVALID_UNICODE: (400, _typed("api_usage_error", "Request contains invalid Unicode text.")),
    Fault.BAD_KEY: (401, _typed("authentication_error", "Wrong key.")),
    Fault.BILLING: (402, _typed("billing_error", "No credits.")),
    Fault.MISSING_KEY: (403, _typed("authentication_error", "No key.")),
    Fault.NOT_FOUND: (404, "Not Found"),
    Fault.REQUEST_TIMEOUT: (408, "Request Timeout"),
    Fault.TOO_LARGE: (413, "Content Too Large"),
    Fault.BAD_ENCODING: (415, "Unsupported Content-Encoding"),
    Fault.VALIDATION: (422, [{"loc": ["body"], "msg": "Invalid value", "type": "value_error"}]),
    Fault.RATE_LIMIT: (429, _typed("rate_limit_error", "Slow down.")),
    Fault.SERVER_ERROR: (500, "Internal Server Error"),
    Fault.OVERLOADED: (529, _typed("system_overloaded", "Try again later.")),
}
_HTML = ("Content-Type", "text/html")
_FIXED = {
    Fault.FIREWALL: Response(403, b"<!DOCTYPE html><title>Blocked</title>", (_HTML, ("cf-ray", "0000000000000000"))),
    Fault.REGION: Response(451, b'{"title":"Typesafe is not available in your region.","status":451}'),
    Fault.BAD_GATEWAY: Response(502, b"<html>Bad Gateway</html>", (_HTML,)),
    Fault.REDIRECT: Response(307, b"", (("Location", "/elsewhere/v1/systemone"),)),
    Fault.NOT_JSON: Response(200, b"<html>Sign in to this network</html>", (_HTML,)),
}
ERRORS = frozenset(_DETAILS) | frozenset(_FIXED)
"""The faults that `error_response` words."""


def error_response(fault: Fault, route: str, detail: Any = None) -> Response:
    if fault in _FIXED:
        return _FIXED[fault]
    status, usual = _DETAILS[fault]
    detail = detail or usual
    body: dict[str, Any] = {"detail": detail}
    if route == "openrouter":
        status = 400 if status == 422 else status
        body = {"error": {"code": status, "message": json.dumps(body)}}
    elif route == "local":
        body = {"error": detail if isinstance(detail, str) else json.dumps(detail)}
    return Response(status, json.dumps(body).encode())
