"""The conversation with one session's worker: every request gets one reply, in time, and stderr matches."""

import contextlib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

import anyio

from jev_tidy.sim.load.process import WorkerProcess
from jev_tidy.sim.load.promises import Broken, check_outcome, check_stderr, require
from jev_tidy.sim.load.tally import Tally
from jev_tidy_protocol.events import Boundary, Command, Event, Hello
from jev_tidy_protocol.ndjson import encode
from jev_tidy_protocol.replies import Ready, Reply, Status

_START_S = 120
"""Many workers may be starting at once."""
_GRACE_S = 10
"""Past the deadline. A busy machine makes a reply late; this long is a hang."""
_DISK_BLOCKS = 256
"""Of 512 or 1,024 bytes, as the shell has it: room for some turns of an event log."""


class Line(NamedTuple):
    data: bytes
    request_id: int | None = None


class Link:
    worker: WorkerProcess
    status: Status

    def __init__(self, env: Mapping[str, str], folder: Path, tally: Tally, with_parent: bool) -> None:
        self.queue: list[Line] = []
        self.damaged_events = 0
        """How many of those queued the worker must complain about."""
        self._owed: list[int] = []
        self._log, self._stderr, self._full_log = folder / "log", folder / "stderr", folder / "events"
        self._env = {**env, "JEV_TIDY_LOG": str(self._log)}
        self._tally = tally
        self._with_parent = with_parent
        self._is_running = False
        self._disk_warnings = 0

    async def start(self, full_disk: bool = False) -> None:
        await self.aclose()
        env = {"JEV_TIDY_RECORD": str(self._full_log)} | self._env if full_disk else self._env
        blocks = _DISK_BLOCKS if env.get("JEV_TIDY_RECORD") == str(self._full_log) else 0
        self.worker = await WorkerProcess.start(env, self._stderr, self._with_parent, blocks)
        self._is_running, self._disk_warnings = True, 0
        self.queue, self._owed, self.damaged_events = [], [], 0

    async def greet(self, hello: Hello) -> None:
        with _within(_START_S, "the worker did not answer hello"):
            await self.worker.send(encode(hello))
            ready = await self._receive()
        if not isinstance(ready, Ready):
            raise Broken("a request got a second reply")

    def tell(self, event: Event) -> None:
        self._tally.events += 1
        self.queue.append(Line(encode(event), event.id if isinstance(event, Boundary | Command) else None))

    def take_queue(self) -> bytes:
        """The caller sends it."""
        lines, self.queue = self.queue, []
        self._owed += [line.request_id for line in lines if line.request_id]
        return b"".join(line.data for line in lines)

    async def send(self, data: bytes) -> None:
        with self.in_time("the worker stopped reading"):
            await self.worker.send(data)

    async def flush(self) -> list[Reply]:
        """Sends what is queued, and returns every reply that is owed."""
        lines = []
        async with anyio.create_task_group() as tasks:  # Like pi, it reads while it writes: a fold can fill the pipe.
            if self.queue:
                tasks.start_soon(self.send, self.take_queue())
            for _ in self._owed:
                with self.in_time("a request got no reply"):
                    lines.append(await self._receive())
        replies = [line for line in lines if isinstance(line, Reply)]
        require(sorted(r.id for r in replies) == sorted(self._owed), "a request did not get exactly one reply")
        for reply in replies:
            check_outcome(reply)
            self._tally.count_reply(reply)
        stderr = self.worker.new_stderr()
        self._check_for_key("".join(stderr).encode())
        check_stderr(stderr, replies, self.damaged_events)
        self._owed, self.damaged_events = [], 0
        return replies

    async def finish(self) -> None:
        await self.flush()
        self._tally.count_memory(self.worker.memory_bytes())
        with self.in_time("the worker outlived its input"):
            require(not await self.worker.finish(), "a request got a second reply")
        check_stderr(self.worker.new_stderr(), [], 0)

    async def aclose(self) -> None:
        if not self._is_running:
            return
        self._is_running = False
        self._tally.count_memory(self.worker.memory_bytes())
        await self.worker.aclose()
        log = self._log.read_bytes() if self._log.exists() else b""
        self._log.unlink(missing_ok=True)
        self._full_log.unlink(missing_ok=True)
        self._tally.count_log(log)
        self._check_for_key(log)

    def in_time(self, otherwise: str) -> contextlib.AbstractContextManager[None]:
        return _within(self.status.deadline_ms / 1000 + _GRACE_S, otherwise)

    async def _receive(self) -> Ready | Reply:
        reply = await self.worker.receive()
        self.status = reply.status
        if warnings := [notice.text for notice in reply.notices if notice.level == "warning"]:
            self._disk_warnings += len(warnings)
            self._tally.mishaps["full-disk, noticed"] += 1
            require(str(self._full_log) in warnings[0], f"the worker warned: {warnings[0]}")
            require(self._disk_warnings == 1, "a full disk was announced twice")
        return reply

    def _check_for_key(self, text: bytes) -> None:
        key = self._env.get("TYPESAFE_API_KEY", "").strip()
        require(not key or key.encode() not in text, "the key was written to a log or to stderr")


@contextlib.contextmanager
def _within(seconds: float, otherwise: str) -> Iterator[None]:
    with anyio.move_on_after(seconds) as scope:
        yield
    require(not scope.cancelled_caught, f"{otherwise} ({seconds:g} s)")
