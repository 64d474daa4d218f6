"""A scripted model on loopback that speaks `openai-completions` and records every request."""

import json
import sys
import threading
import time
from collections import deque
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

SUMMARY = "## Goal\nThe scripted summary."


@dataclass(frozen=True)
class Step:
    """One response: text, thinking and calls as (name, arguments), or an HTTP error."""

    text: str = ""
    calls: tuple = ()
    thinking: str = ""
    status: int = 200
    latency_s: float = 0
    finish: str = ""


def say(text="Done."):
    return Step(text)


def call(name, text="", **arguments):
    return Step(text, ((name, arguments),))


def refuse(status, message):
    return Step(message, status=status)


def text_of(message):
    content = message.get("content") or ""
    return content if isinstance(content, str) else "".join(part.get("text", "") for part in content)


@dataclass(frozen=True)
class Request:
    body: dict
    received_s: float
    idle_s: float
    """Since the model's last answer, so the time that pi took."""

    @property
    def is_summary(self):
        return not self.body.get("tools")

    @property
    def messages(self):
        return [message for message in self.body["messages"] if message["role"] not in ("system", "developer")]

    @property
    def results(self):
        """The text of each tool result, by the id of its call."""
        return {message["tool_call_id"]: text_of(message) for message in self.messages if message["role"] == "tool"}

    @property
    def calls(self):
        return [each for message in self.messages for each in message.get("tool_calls") or ()]

    @property
    def images(self):
        parts = [
            part for message in self.messages if isinstance(message.get("content"), list) for part in message["content"]
        ]
        return sum(part["type"] == "image_url" for part in parts)

    @property
    def is_paired(self):
        """pi covers a missing result with one of its own, which does not count."""
        results = self.results
        return [each["id"] for each in self.calls] == list(results) and "No result provided" not in results.values()

    @property
    def tokens(self):
        """Close to pi's own estimate."""
        texts = [text_of(message) for message in self.body["messages"]]
        calls = [each["function"]["name"] + each["function"]["arguments"] for each in self.calls]
        return sum(map(len, [*texts, *calls, json.dumps(self.body.get("tools", ""))])) // 4


class ScriptedModel:
    """Answers each request with the next step, and `Done.` when there is none. Summaries use up no step.

    A step may be a function from the request to a Step.
    """

    def __init__(self, latency_s=0.0, usage_multiplier=1.0, summary=SUMMARY):
        self.latency_s = latency_s
        self.usage_multiplier = usage_multiplier
        self.summary = summary
        self.requests = []
        self.refusal = lambda request: None
        """Returns the Step with which the server refuses a request, which then uses up none of the script."""
        self.refused = []
        self.caches = False
        self.repeats_ids = False
        """Whether each answer numbers its calls from 1, as some providers do."""
        self._steps = deque()
        self._call_count = 0
        self._answered_s = time.monotonic()
        self._closed = threading.Event()
        self._server = _Server(("127.0.0.1", 0), _Handler)
        self._server.respond = self._respond
        self.url = f"http://127.0.0.1:{self._server.server_port}/v1"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._closed.set()
        self._server.shutdown()
        self._server.server_close()

    def script(self, *steps):
        """Replaces whatever is left of the script."""
        self._steps = deque(steps)

    @property
    def turns(self):
        return [request for request in self.requests if not request.is_summary]

    @property
    def summaries(self):
        """Requests, not compactions: pi asks twice when it splits a turn."""
        return [request for request in self.requests if request.is_summary]

    def _respond(self, raw):
        received_s = time.monotonic()
        request = Request(json.loads(raw), received_s, received_s - self._answered_s)
        self.requests.append(request)
        if step := self.refusal(request):
            self.refused.append(request)
        else:
            step = say(self.summary) if request.is_summary else self._steps.popleft() if self._steps else say()
        step = step(request) if callable(step) else step
        self._closed.wait(self.latency_s + step.latency_s)
        if step.status != 200:
            error = {"message": step.text, "type": "invalid_request_error" if step.status == 400 else "server_error"}
            return step.status, "application/json", json.dumps({"error": error})
        chunks = [*map(json.dumps, self._chunks(request, step)), "[DONE]"]
        self._answered_s = time.monotonic()
        return 200, "text/event-stream", "".join(f"data: {chunk}\n\n" for chunk in chunks)

    def _cached_tokens(self, request):
        """All of the request before, if this one starts with it."""
        earlier = self.requests[-2:-1]
        is_hit = earlier and request.messages[: len(earlier[0].messages)] == earlier[0].messages
        return round(earlier[0].tokens * self.usage_multiplier) if is_hit else 0

    def _chunks(self, request, step):
        deltas = [{"reasoning_content": step.thinking}, {"content": step.text}]
        if self.repeats_ids:
            self._call_count = 0
        for index, (name, arguments) in enumerate(step.calls):
            self._call_count += 1
            function = {"name": name, "arguments": json.dumps(arguments)}
            each = {"index": index, "id": f"call_{self._call_count}", "type": "function", "function": function}
            deltas.append({"tool_calls": [each]})
        yield from ({"choices": [{"index": 0, "delta": delta}]} for delta in deltas)
        usage = {
            "prompt_tokens": round(request.tokens * self.usage_multiplier),
            "completion_tokens": len(step.text + step.thinking + json.dumps(step.calls)) // 4,
        }
        if self.caches:
            usage["prompt_tokens_details"] = {"cached_tokens": self._cached_tokens(request)}
        finish = step.finish or ("tool_calls" if step.calls else "stop")
        yield {"choices": [{"index": 0, "delta": {}, "finish_reason": finish}], "usage": usage}


class _Server(ThreadingHTTPServer):
    def handle_error(self, request, client_address):
        # pi hangs up when a turn is aborted. Anything else is a fault in a script.
        if not isinstance(sys.exception(), ConnectionError):
            super().handle_error(request, client_address)


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        status, content_type, text = self.server.respond(self.rfile.read(int(self.headers["Content-Length"])))
        body = text.encode()
        self.send_response(status)
        self.send_header("Content-Type", content_type)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass
