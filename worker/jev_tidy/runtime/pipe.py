"""Runs a worker on standard input and output."""

import io
import os
import sys
from collections.abc import AsyncIterator, Callable
from contextlib import AbstractAsyncContextManager

import anyio
from msgspec.structs import replace

from jev_tidy.policy.settings import ADDRESS_KEYS, SECTION, Values
from jev_tidy.runtime.privacy import private_opener, secrets_in
from jev_tidy.runtime.wording import tagged
from jev_tidy.runtime.worker import Finder, Host, Worker, WriteReport
from jev_tidy_protocol import PROTOCOL_VERSION
from jev_tidy_protocol.events import Answers, Event, Hello, Settings, Shutdown
from jev_tidy_protocol.ndjson import BadLine, LineSplitter, decode_event, encode
from jev_tidy_protocol.replies import Notice, Ready, Reply

_CHUNK_BYTES = 2**18
_PARENT_CHECK_S = 0.1

Lines = AsyncIterator[tuple[Event, bytes]]
Opener = Callable[[Hello, Host], AbstractAsyncContextManager[Worker]]


async def serve_pipe(write_report: WriteReport, search: Finder, open_worker: Opener) -> bool:
    """False if the host speaks another version of the protocol."""
    pipe = _Pipe()
    host = Host(send=pipe.send, env=os.environ, on_answers=pipe.log_answers, write_report=write_report, search=search)
    lines = _read_events()
    hello = await _first_hello(lines)
    while hello:  # A later hello starts afresh, as in a log that several workers wrote.
        async with open_worker(hello, host) as worker:
            if hello.protocol != PROTOCOL_VERSION:
                _complain(tagged(f"the host speaks protocol {hello.protocol} and this worker {PROTOCOL_VERSION}"))
                return False
            pipe.log.write_hello(hello, worker.session.resolved.chosen)
            hello = await pipe.feed(worker, lines)
    return True


class _EventLog:
    """The log that `JEV_TIDY_RECORD` asks for.

    It appends, since a restarted worker goes on with the same file. After a failure it says so once and stops.
    """

    def __init__(self, path: str | None, secrets: list[str], warn: Callable[[str], None]) -> None:
        self._path = path
        self._secrets = [secret.encode() for secret in secrets]
        self._warn = warn
        self._file: io.FileIO | None = None

    def write_hello(self, hello: Hello, chosen: Values) -> None:
        """With the settings as they were resolved, so that a replay needs no variable or file. Addresses stay out."""
        values = {key: value for key, value in chosen.items() if key not in ADDRESS_KEYS}
        if self._has_content():  # The blank line ends whatever a killed worker left unfinished.
            self.write(b"\n")
        self.write(encode(replace(hello, settings=Settings({SECTION: values}))))

    def write(self, data: bytes) -> None:
        if not self._path:
            return
        for secret in self._secrets:
            data = data.replace(secret, b"*" * len(secret))
        try:
            self._file = self._file or io.FileIO(self._path, "a", opener=private_opener)
            while data:
                data = data[self._file.write(data) :]
        except OSError as error:
            self._warn(f"the event log {self._path} ends here: {error.strerror}")
            self._path = None

    def _has_content(self) -> bool:
        self.write(b"")
        return bool(self._path and self._file and self._file.seekable() and self._file.tell())


class _Pipe:
    def __init__(self) -> None:
        self.log = _EventLog(os.environ.get("JEV_TIDY_RECORD"), secrets_in(os.environ), self._warn)
        self._warnings: list[Notice] = []
        self._parent_pid = os.getppid()

    async def feed(self, worker: Worker, lines: Lines) -> Hello | None:
        async for event, raw in lines:
            if isinstance(event, Hello):
                await worker.idle()
                return event
            self.log.write(raw + b"\n")
            await worker.handle(event)
            if isinstance(event, Shutdown):
                return None
        # Piped input has ended and wants its last reply; a host that was killed does not.
        while os.getppid() == self._parent_pid:
            with anyio.move_on_after(_PARENT_CHECK_S):
                await worker.idle()
                break
        return None

    def send(self, reply: Ready | Reply) -> None:
        """Blocks while the host is not reading, so nothing queues up."""
        if isinstance(reply, Reply) and reply.failure:
            _complain(reply.failure)
        if self._warnings:
            reply = replace(reply, notices=(*reply.notices, *self._warnings))
            self._warnings = []
        try:
            sys.stdout.buffer.write(encode(reply))
            sys.stdout.buffer.flush()
        except OSError:
            os._exit(0)  # The host is gone, and there is nothing to save.

    def log_answers(self, answers: Answers) -> None:
        self.log.write(encode(answers))

    def _warn(self, text: str) -> None:
        self._warnings.append(Notice("warning", tagged(text)))


async def _first_hello(lines: Lines) -> Hello | None:
    async for event, _ in lines:
        if isinstance(event, Hello | Shutdown):
            return event if isinstance(event, Hello) else None
        _complain(tagged("an event before hello was passed over"))
    return None


async def _read_events() -> Lines:
    splitter = LineSplitter()
    chunk = b"-"
    while chunk:
        # A thread, because Windows cannot poll a pipe.
        chunk = await anyio.to_thread.run_sync(os.read, sys.stdin.fileno(), _CHUNK_BYTES, abandon_on_cancel=True)
        for number, raw in splitter.feed(chunk):
            try:
                event = decode_event(raw)
            except BadLine as error:
                _complain(tagged(f"line {number} {error}; passed over"))
            else:
                if event and isinstance(raw, bytes):
                    yield event, raw


def _complain(text: str) -> None:
    print(text, file=sys.stderr, flush=True)
