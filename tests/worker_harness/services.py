"""What the stand-in for Jev is asked only in tests: the gateways' dialects, and questions other than nouls."""

import json
import re

from msgspec.structs import astuple

from jev_tidy.sim.stand_in import Fault, Response
from worker_harness.contract import Refused, Service


def evidence_of(question, state):
    """Returns the evidence of the subject that one of jev-tidy's questions asks about."""
    return state["candidates"][re.findall(r"`candidates\.(\w+)", question["instructions"])[0]]


def _criteria_of(noul):
    return [side for side in astuple(noul.criteria) if side is not None] if noul.criteria else []


class AnswersEveryType(Service):
    """A choice and a score get certainty of their first option."""

    def answer(self, question, state, score):
        if question["type"] == "noul":
            return super().answer(question, state, score)
        criteria = question["criteria"]
        options = list(criteria) if question["type"] == "choice" else [str(level) for level in range(len(criteria))]
        certain = {"probabilities": {option: float(option == options[0]) for option in options}, "confidence": 1.0}
        if question["type"] == "choice":
            return {"type": "choice", "choice": options[0], **certain}
        return {"type": "score", "score": 0.0, "legend": dict(zip(options, criteria, strict=True)), **certain}


class OpenRouter(Service):
    models = ("~typesafe/jev-latest", "typesafe/jev-1.14", "jev-latest")

    def is_complete(self, noul):
        return len(_criteria_of(noul)) != 1 and super().is_complete(noul)

    def error(self, status, detail):
        status = 400 if status == 422 else status
        body = {"error": {"code": status, "message": json.dumps({"detail": detail})}}
        return Response(status, json.dumps(body).encode())


class Vercel(Service):
    models = ("typesafe-ai/jev", "typesafe-ai/jev-1.14.0")
    request_tokens = 32_000


class OpenCode(Service):
    models = ("jev-1.14", "jev-1.13-free")
    request_tokens = 64_000


class Local(Service):
    models = ()

    def parse(self, raw):
        if len(raw) > 64 * 2**10:
            raise Refused(Fault.TOO_LARGE)
        return super().parse(raw)

    def billed_tokens(self, body):
        tokens = super().billed_tokens(body)
        if len(body["questions"]) > 64:
            raise Refused(Fault.BAD_REQUEST_TEXT, "too many questions")
        return tokens

    def is_complete(self, noul):
        return noul.instructions is not None and all(isinstance(side, str) for side in _criteria_of(noul))

    def error(self, status, detail):
        body = {"error": detail if isinstance(detail, str) else json.dumps(detail)}
        return Response(status, json.dumps(body).encode())


SERVICES = {
    "typesafe": Service(),
    "openrouter": OpenRouter(),
    "vercel": Vercel(),
    "opencode": OpenCode(),
    "local": Local(),
}
"""By the name of the route."""
