"""One session's worker process, and the talk with it: every request gets one reply, in time, and stderr matches."""

import contextlib
import os
import re
import signal
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import NamedTuple, Self

import anyio
import anyio.abc
import msgspec
from anyio.streams.buffered import BufferedByteReceiveStream

from jev_tidy.setup.program import worker_program
from jev_tidy.sim.load.promises import Broken, check_outcome, check_stderr, require
from jev_tidy.sim.load.scenario import Tally
from jev_tidy_protocol.events import Boundary, Command, Event, Hello
from jev_tidy_protocol.ndjson import MAX_LINE_BYTES, encode
from jev_tidy_protocol.replies import Ready, Reply, Status

_REPLY: msgspec.json.Decoder[Ready | Reply] = msgspec.json.Decoder(Ready | Reply)
_NEEDED_VARIABLES = ("PATH", "PYTHONPATH", "LD_LIBRARY_PATH", "SYSTEMROOT", "TMPDIR", "TEMP")
_PARENT = 'exec 3<&0; [ "$0" = 0 ] || ulimit -f "$0"; "$@" <&3 3<&- & echo $!; exec <&- >&- 2>&- 3<&-; wait $!'
"""A shell that stands for pi's process. It can limit the size of files, and it names the worker's process."""

_START_S = 120
"""Many workers may be starting at once."""
_GRACE_S = 10
"""A busy machine makes a reply late; this long past the deadline is a hang."""
_DISK_BLOCKS = 256
"""A block is 512 or 1,024 bytes, as the shell has it. This is room for some turns of an event log."""


def bare_environment() -> dict[str, str]:
    """Built from nothing, so that no key, address or proxy of the user's reaches a worker."""
    return {name: os.environ[name] for name in _NEEDED_VARIABLES if name in os.environ}


class WorkerProcess:
    def __init__(self, process: anyio.abc.Process, stderr: Path) -> None:
        assert process.stdin and process.stdout
        self.pid = process.pid
        self.process = process
        self._stdin = process.stdin
        self._stdout = BufferedByteReceiveStream(process.stdout)
        self._stderr = stderr.open("rb")

    @classmethod
    async def start(cls, env: Mapping[str, str], stderr: Path, parent: bool = False, disk_blocks: int = 0) -> Self:
        """With `parent`, it is the child of a process that can be killed, and whose files end at `disk_blocks`."""
        shell = ["sh", "-c", _PARENT, str(disk_blocks)] if parent else []
        with stderr.open("wb") as file:
            process = await anyio.open_process(
                [*shell, *worker_program(), "serve"], stderr=file, env=env, start_new_session=True
            )
        worker = cls(process, stderr)
        if parent:
            with anyio.CancelScope(shield=True):  # Without its id the worker could not be ended.
                worker.pid = int(await worker._stdout.receive_until(b"\n", 32))
        return worker

    async def send(self, data: bytes) -> None:
        try:
            await self._stdin.send(data)
        except anyio.BrokenResourceError:
            raise self._death() from None

    async def receive(self) -> Ready | Reply:
        try:
            return _REPLY.decode(await self._stdout.receive_until(b"\n", MAX_LINE_BYTES))
        except anyio.IncompleteRead:
            raise self._death() from None
        except (msgspec.DecodeError, UnicodeError, anyio.DelimiterNotFound):
            raise Broken("stdout carried something other than a reply") from None

    def new_stderr(self) -> list[str]:
        return self._stderr.read().decode(errors="replace").splitlines()

    def memory_bytes(self, field: str = "VmHWM") -> int | None:
        """Returns the peak, or with `VmRSS` the present size. Only Linux tells."""
        with contextlib.suppress(OSError):
            if found := re.search(rf"{field}:\s*(\d+) kB", Path(f"/proc/{self.pid}/status").read_text()):
                return int(found[1]) * 1024
        return None

    async def finish(self) -> bytes:
        """Ends the input, and returns what is still written before the worker exits."""
        await self._stdin.aclose()
        rest = b"".join([chunk async for chunk in self._stdout])
        await self.process.wait()
        self.pid = self.process.pid  # The worker's id may now be given to another process.
        return rest

    async def aclose(self) -> None:
        with contextlib.suppress(ProcessLookupError):
            if self.pid == self.process.pid:
                self.process.kill()
            else:
                os.kill(self.pid, signal.SIGKILL)
        self._stderr.close()
        with anyio.CancelScope(shield=True):
            await self.process.aclose()

    def _death(self) -> Broken:
        return Broken(f"the worker died ({''.join(self.new_stderr()[-1:])[:200] or 'it said nothing'})")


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
        self._log = folder / "log"
        self._stderr = folder / "stderr"
        self._full_log = folder / "events"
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
        self._is_running = True
        self._disk_warnings = 0
        self.queue = []
        self._owed = []
        self.damaged_events = 0

    async def greet(self, hello: Hello) -> None:
        with self.in_time("the worker did not answer hello", _START_S):
            await self.worker.send(encode(hello))
            require(isinstance(await self._receive(), Ready), "a request got a second reply")

    def tell(self, event: Event) -> None:
        self._tally.events += 1
        self.queue.append(Line(encode(event), event.id if isinstance(event, Boundary | Command) else None))

    def take_queue(self) -> bytes:
        """Returns the queued lines, for the caller to send."""
        lines = self.queue
        self.queue = []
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
        self._owed = []
        self.damaged_events = 0
        return replies

    async def finish(self) -> None:
        """Ends the worker's input, once no reply is owed."""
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

    @contextlib.contextmanager
    def in_time(self, otherwise: str, seconds: float | None = None) -> Iterator[None]:
        seconds = seconds or self.status.deadline_ms / 1000 + _GRACE_S
        with anyio.move_on_after(seconds) as scope:
            yield
        require(not scope.cancelled_caught, f"{otherwise} ({seconds:g} s)")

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
