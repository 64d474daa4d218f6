"""Which requests Jev accepts. Written apart from the client, so that the two share no mistake."""

import json
import re
from collections.abc import Callable
from typing import Annotated, Any

import msgspec

from jev_tidy.sim.stand_in import Fault, Response

MAX_BODY_BYTES = 32 * 2**20
_MAX_DEPTH = 64
_STATE_TOKENS = 32_768
_REQUEST_OVERHEAD_TOKENS = 280
_QUESTION_OVERHEAD_TOKENS = 8


Score = Callable[[dict[str, Any], Any], Any]
"""From a question as it was sent, and the request's state, to whatever goes in `noul`."""


class Refused(Exception):
    """A request that breaks the contract. `detail` replaces the fault's usual one."""

    def __init__(self, fault: Fault, detail: Any = None) -> None:
        self.fault = fault
        self.detail = detail


def _complaint(message: str, **more: Any) -> list[dict[str, Any]]:
    return [{"loc": ["body"], "msg": message, "type": "value_error", **more}]


_Text = str | dict[str, Any] | list[Any]


class _Criteria(msgspec.Struct):
    true: _Text | None = None
    false: _Text | None = None


class _Question(msgspec.Struct, tag_field="type", kw_only=True):
    instructions: _Text | None = None


class Noul(_Question, tag="noul"):
    criteria: _Criteria | None = None


class _Choice(_Question, tag="choice"):
    criteria: Annotated[dict[str, _Text | None], msgspec.Meta(min_length=2, max_length=255)]


class _Score(_Question, tag="score"):
    criteria: Annotated[list[_Text], msgspec.Meta(min_length=2, max_length=10)]


class Request(msgspec.Struct):
    model: str
    state: _Text
    questions: Annotated[dict[str, Noul | _Choice | _Score], msgspec.Meta(min_length=1)]


# Shaped like a byte-pair tokenizer: about 4 characters a token in English, under 2 in hex, 1 in Chinese.
_TOKEN = re.compile(r" ?[A-Z]?[a-z]{1,5}| ?[A-Z]{1,2}|[0-9]{1,2}| ?[!-/:-@\[-`{-~]{1,2}| {1,8}|[\x80-\u07ff]{1,2}|.")


def count_tokens(value: Any) -> int:
    return _TOKEN.subn("", msgspec.json.encode(value).decode())[1]


def invalid(body: Any, message: str) -> Refused:
    """Returns a 422 that echoes the request, as Jev's may."""
    return Refused(Fault.VALIDATION, _complaint(message, input=body))


def _is_too_deep(value: Any, levels: int = _MAX_DEPTH) -> bool:
    if not isinstance(value, dict | list):
        return False
    children = value.values() if isinstance(value, dict) else value
    return not levels or any(_is_too_deep(child, levels - 1) for child in children)


class Service:
    """Jev as TypeSafe serves it. The tests derive the gateways' dialects from it."""

    models = ("jev-latest", "jev-preview", "jev-1.14.0", "jev-1.13.0")
    request_tokens = 65_536

    def parse(self, raw: bytes) -> Any:
        """Returns the body as JSON. Raises Refused."""
        try:
            body = msgspec.json.decode(raw)
        except msgspec.DecodeError as error:
            raise Refused(Fault.INVALID_UNICODE if "surrogate" in str(error) else Fault.VALIDATION) from None
        except (UnicodeDecodeError, RecursionError):
            raise Refused(Fault.BAD_REQUEST) from None
        if _is_too_deep(body):
            raise Refused(Fault.BAD_REQUEST)
        return body

    def billed_tokens(self, body: Any) -> int:
        """Returns the size of a request. Raises Refused if its shape, model or size is wrong."""
        try:
            request = msgspec.convert(body, Request)
        except msgspec.ValidationError as error:
            raise invalid(body, str(error)) from None
        if self.models and request.model not in self.models:
            raise Refused(Fault.UNKNOWN_MODEL)
        questions = []
        for question in request.questions.values():
            if isinstance(question, Noul) and not self.is_complete(question):
                raise invalid(body, "A noul lacks instructions or criteria")
            questions.append(_QUESTION_OVERHEAD_TOKENS + count_tokens([question.instructions, question.criteria]))
        state = _REQUEST_OVERHEAD_TOKENS + count_tokens(request.state)
        if state + max(questions) > _STATE_TOKENS or state + sum(questions) > self.request_tokens:
            raise Refused(Fault.MAX_TOKENS)
        return state + sum(questions)

    def is_complete(self, noul: Noul) -> bool:
        return noul.instructions is not None or noul.criteria not in (None, _Criteria())

    def answer(self, question: dict[str, Any], state: Any, score: Score) -> dict[str, Any]:
        """jev-tidy asks only nouls."""
        return {"type": "noul", "noul": score(question, state)}

    def error(self, status: int, detail: Any) -> Response:
        return Response(status, json.dumps({"detail": detail}).encode())
