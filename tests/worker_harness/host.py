"""pi's side and Jev's side of a worker, with no pipe and no socket."""

import contextlib
import json

import anyio
import httpx
import msgspec

from jev_tidy.context.messages import text_of
from jev_tidy.report.live import timeline_of
from jev_tidy.sim.in_process import connected
from jev_tidy.sim.pi import Pi
from jev_tidy.sim.tracks import Track
from jev_tidy_protocol import PROTOCOL_VERSION
from jev_tidy_protocol.entries import Entry
from jev_tidy_protocol.events import Boundary, Command, Hello, Model, Settings
from jev_tidy_protocol.replies import Reply
from worker_harness.script import Script
from worker_harness.services import evidence_of

MODEL = Model("test/model", 64_000, keep_recent_tokens=8000)
KEYED = {"TYPESAFE_API_KEY": "made-up-key-0123", "TYPESAFE_BASE_URL": "http://127.0.0.1:9"}


class FakeJev:
    """`score` is a number, a list by question, or a function from a candidate's evidence to either."""

    def __init__(self, score=0.15, latency_s=0):
        self.score, self.latency_s, self.status = score, latency_s, 200
        self.bodies, self.started_at, self.addressed = [], [], set()
        self.active = self.peak = 0

    @property
    def sent(self):
        return json.dumps(self.bodies, ensure_ascii=False)

    @property
    def asked(self):
        return [evidence for body in self.bodies for evidence in body["state"]["candidates"].values()]

    async def __call__(self, request):
        body = json.loads(request.content)
        self.bodies.append(body)
        self.addressed.add((str(request.url), request.headers.get("authorization")))
        self.started_at.append(anyio.current_time())
        self.active += 1
        self.peak = max(self.peak, self.active)
        try:
            await anyio.sleep(self.latency_s)
        finally:
            self.active -= 1
        answers, seen = {}, {}
        for name, question in body["questions"].items():
            evidence = evidence_of(question, body["state"])
            value = self.score(evidence) if callable(self.score) else self.score
            index = seen[id(evidence)] = seen.get(id(evidence), -1) + 1
            answers[name] = {"type": "noul", "noul": value[index] if isinstance(value, list) else value}
        return httpx.Response(self.status, json={"answers": answers, "usage": {"input_tokens": 1000}})


class ScriptedPi(Pi):
    """Sends whatever was added to `script` before each event. The test chooses the boundaries."""

    def __init__(self, connection, model, script):
        super().__init__(connection, model, Track())
        self.worker, self.replies, self.script = connection.worker, connection.lines, script
        self.ready = self.replies.pop()
        self.scale = 1
        self._sent = 0

    @property
    def view(self):
        """What the model would be sent."""
        return self.track.shown()

    def shown(self, entry_id):
        message = self.view.slots[self.view.positions[entry_id]].message
        return message and text_of(message)

    @property
    def messages(self):
        return [slot.message for slot in self.view.slots if slot.message]

    async def said(self, line):
        """The notices that answer a command."""
        return "\n".join(notice.text for notice in (await self.command(line)).notices)

    async def sync(self):
        fresh = msgspec.convert(self.script.raw[self._sent :], list[Entry])
        self._sent = len(self.script.raw)
        await self.append(*fresh)

    async def start(self, kind="turn_end", usage=..., **fields):
        await self.sync()
        event = Boundary(next(self.ids), kind, self._position(usage), **fields)
        await self.worker.handle(event)
        return event.id

    async def boundary(self, kind="turn_end", **fields):
        return await self.finish(await self.start(kind, **fields))

    async def command(self, line):
        await self.sync()
        name, _, args = line.removeprefix("/").partition(" ")
        event = Command(next(self.ids), name, args, self._position(...))
        await self.worker.handle(event)
        return await self.finish(event.id)

    async def finish(self, event_id):
        reply = msgspec.json.decode(msgspec.json.encode(await self._connection.reply_to(event_id)), type=Reply)
        await self.commit(reply)
        return reply

    def _position(self, usage):
        return self.track.position(self.track.branch.tokens * self.scale if usage is ... else usage)


@contextlib.asynccontextmanager
async def hosted(
    script=None,
    jev=None,
    *,
    model=MODEL,
    env=None,
    project=None,
    flags=None,
    host=None,
    folds=True,
    cwd="/project",
    **settings,
):
    hello = Hello(PROTOCOL_VERSION, model, Settings({"jevTidy": settings}, project or {}, flags or {}), cwd, folds)
    env, transport = (KEYED if jev else {}) | (env or {}), httpx.MockTransport(jev or _never)
    if write := (host or {}).get("write_report"):
        host = host | {"write_report": lambda *arguments: write(timeline_of(*arguments))}
    async with connected(hello, env=env, transport=transport, **host or {}) as connection:
        yield ScriptedPi(connection, model, script or Script())


def _never(request):
    raise AssertionError("Jev was asked")
