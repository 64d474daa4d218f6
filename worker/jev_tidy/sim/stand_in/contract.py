"""Which requests Jev accepts and how it fails. Written apart from the client, so that the two share no mistake."""

import enum
import json
import re
from typing import Annotated, Any, NamedTuple, cast

import msgspec

_HTML = ("Content-Type", "text/html")

MAX_BODY_BYTES = 32 * 2**20
_MAX_DEPTH = 64
_STATE_TOKENS = 32_768
_REQUEST_OVERHEAD_TOKENS = 280
_QUESTION_OVERHEAD_TOKENS = 8


class Response(NamedTuple):
    status: int
    body: bytes
    headers: tuple[tuple[str, str], ...] = (("Content-Type", "application/json"),)


class Refused(Exception):
    """A request that breaks the contract. `detail` replaces the fault's usual one."""

    def __init__(self, fault: "Fault", detail: Any = None) -> None:
        self.fault = fault
        self.detail = detail


class _Error(NamedTuple):
    """Each route words this in its own way."""

    status: int
    detail: Any


def _typed(error_type: str, message: str) -> dict[str, str]:
    return {"error_type": error_type, "message": message}


class Fault(enum.Enum):
    """A member's value is the response that it sends in place of an answer, if it sends one."""

    # Errors that Jev is known to send.
    MAX_TOKENS = _Error(400, {"error_type": "max_tokens_exceeded"})
    BAD_REQUEST = _Error(400, _typed("api_usage_error", "Invalid request."))
    BAD_REQUEST_TEXT = _Error(400, "Too many choices.")
    UNKNOWN_MODEL = _Error(400, _typed("api_usage_error", "Unknown model: X"))
    INVALID_UNICODE = _Error(400, _typed("api_usage_error", "Request contains invalid Unicode text."))
    BAD_KEY = _Error(401, _typed("authentication_error", "Wrong key."))
    BILLING = _Error(402, _typed("billing_error", "No credits."))
    MISSING_KEY = _Error(403, _typed("authentication_error", "No key."))
    FIREWALL = Response(403, b"<!DOCTYPE html><title>Blocked</title>", (_HTML, ("cf-ray", "0000000000000000")))
    NOT_FOUND = _Error(404, "Not Found")
    REQUEST_TIMEOUT = _Error(408, "Request Timeout")
    TOO_LARGE = _Error(413, "Content Too Large")
    BAD_ENCODING = _Error(415, "Unsupported Content-Encoding")
    VALIDATION = _Error(422, [{"loc": ["body"], "msg": "Invalid value", "type": "value_error"}])
    RATE_LIMIT = _Error(429, _typed("rate_limit_error", "Slow down."))
    REGION = Response(451, b'{"title":"Typesafe is not available in your region.","status":451}')
    SERVER_ERROR = _Error(500, "Internal Server Error")
    BAD_GATEWAY = Response(502, b"<html>Bad Gateway</html>", (_HTML,))
    OVERLOADED = _Error(529, _typed("system_overloaded", "Try again later."))
    # Replies that are no answer.
    REDIRECT = Response(307, b"", (("Location", "/elsewhere/v1/systemone"),))
    NOT_JSON = Response(200, b"<html>Sign in to this network</html>", (_HTML,))
    OVERSIZED = "oversized"
    GZIP_BOMB = "gzip bomb"
    # Broken connections.
    STALL = "stall"
    STALL_MID_BODY = "stall mid body"
    RESET = "reset"
    SLOW_DRIP = "slow drip"
    # Bad answers: to every second question, from the first on.
    PARTIAL = "partial"
    OUT_OF_RANGE = "out of range"
    REFUSAL = "refusal"


def error_response(fault: Fault, route: str, detail: Any = None) -> Response:
    if isinstance(fault.value, Response):
        return fault.value
    status, usual = cast(_Error, fault.value)
    detail = detail or usual
    body: dict[str, Any] = {"detail": detail}
    if route == "openrouter":
        status = 400 if status == 422 else status
        body = {"error": {"code": status, "message": json.dumps(body)}}
    elif route == "local":
        body = {"error": detail if isinstance(detail, str) else json.dumps(detail)}
    return Response(status, json.dumps(body).encode())


class _Service(NamedTuple):
    models: tuple[str, ...] | None
    """None accepts any name."""
    request_tokens: int = 65_536
    questions: int | None = None
    body_bytes: int = MAX_BODY_BYTES


SERVICES = {
    "typesafe": _Service(("jev-latest", "jev-preview", "jev-1.14.0", "jev-1.13.0")),
    "openrouter": _Service(("~typesafe/jev-latest", "typesafe/jev-1.14", "jev-latest")),
    "vercel": _Service(("typesafe-ai/jev", "typesafe-ai/jev-1.14.0"), request_tokens=32_000),
    "opencode": _Service(("jev-1.14", "jev-1.13-free"), request_tokens=64_000),
    "local": _Service(None, questions=64, body_bytes=64 * 2**10),
}

_Text = str | dict[str, Any] | list[Any]


class _Criteria(msgspec.Struct):
    true: _Text | None = None
    false: _Text | None = None


class _Question(msgspec.Struct, tag_field="type", kw_only=True):
    instructions: _Text | None = None


class _Noul(_Question, tag="noul"):
    criteria: _Criteria | None = None


class _Choice(_Question, tag="choice"):
    criteria: Annotated[dict[str, _Text | None], msgspec.Meta(min_length=2, max_length=255)]


class _Score(_Question, tag="score"):
    criteria: Annotated[list[_Text], msgspec.Meta(min_length=2, max_length=10)]


class _Request(msgspec.Struct):
    model: str
    state: _Text
    questions: Annotated[dict[str, _Noul | _Choice | _Score], msgspec.Meta(min_length=1)]


# Shaped like a byte-pair tokenizer: about 4 characters a token in English, under 2 in hex, 1 in Chinese.
_TOKEN = re.compile(r" ?[A-Z]?[a-z]{1,5}| ?[A-Z]{1,2}|[0-9]{1,2}| ?[!-/:-@\[-`{-~]{1,2}| {1,8}|[\x80-\u07ff]{1,2}|.")


def count_tokens(value: Any) -> int:
    return _TOKEN.subn("", msgspec.json.encode(value).decode())[1]


def parse(raw: bytes, encoding: str, route: str) -> Any:
    """Raises Refused."""
    if encoding != "identity":
        raise Refused(Fault.BAD_ENCODING)
    if len(raw) > SERVICES[route].body_bytes:
        raise Refused(Fault.TOO_LARGE)
    try:
        body = msgspec.json.decode(raw)
    except msgspec.DecodeError as error:
        raise Refused(Fault.INVALID_UNICODE if "surrogate" in str(error) else Fault.VALIDATION) from None
    except (UnicodeDecodeError, RecursionError):
        raise Refused(Fault.BAD_REQUEST) from None
    level = [body]
    for _ in range(_MAX_DEPTH):
        inner = (node.values() if isinstance(node, dict) else node for node in level if isinstance(node, dict | list))
        level = [child for children in inner for child in children if isinstance(child, dict | list)]
    if level:
        raise Refused(Fault.BAD_REQUEST)
    return body


def billed_tokens(body: Any, route: str) -> int:
    """Raises Refused if the request's shape, model or size is wrong."""
    service = SERVICES[route]
    try:
        request = msgspec.convert(body, _Request)
    except msgspec.ValidationError as error:
        raise invalid(body, str(error)) from None
    if service.models and request.model not in service.models:
        raise Refused(Fault.UNKNOWN_MODEL)
    if service.questions and len(request.questions) > service.questions:
        raise Refused(Fault.BAD_REQUEST_TEXT, "too many questions")
    for question in request.questions.values():
        if isinstance(question, _Noul) and not _noul_is_complete(question, route):
            raise invalid(body, "A noul lacks instructions or criteria")
    state = _REQUEST_OVERHEAD_TOKENS + count_tokens(request.state)
    questions = [
        _QUESTION_OVERHEAD_TOKENS + count_tokens([question.instructions, question.criteria])
        for question in request.questions.values()
    ]
    if state + max(questions) > _STATE_TOKENS or state + sum(questions) > service.request_tokens:
        raise Refused(Fault.MAX_TOKENS)
    return state + sum(questions)


def invalid(body: Any, message: str) -> Refused:
    """A 422 that echoes the request, as Jev's may."""
    return Refused(Fault.VALIDATION, [{"loc": ["body"], "msg": message, "type": "value_error", "input": body}])


def _noul_is_complete(noul: _Noul, route: str) -> bool:
    criteria = [side for side in msgspec.structs.astuple(noul.criteria or _Criteria()) if side is not None]
    if route == "local":
        return noul.instructions is not None and all(isinstance(side, str) for side in criteria)
    if route == "openrouter" and len(criteria) == 1:
        return False
    return noul.instructions is not None or bool(criteria)
