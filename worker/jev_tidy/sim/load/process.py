"""One `jev-tidy serve` process, with its pipes."""

import contextlib
import os
import re
import signal
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Self

import anyio
import anyio.abc
import msgspec
from anyio.streams.buffered import BufferedByteReceiveStream

from jev_tidy.sim.load.promises import Broken
from jev_tidy_protocol.ndjson import MAX_LINE_BYTES
from jev_tidy_protocol.replies import Ready, Reply

_REPLY: msgspec.json.Decoder[Ready | Reply] = msgspec.json.Decoder(Ready | Reply)
_NEEDED_VARIABLES = ("PATH", "PYTHONPATH", "LD_LIBRARY_PATH", "SYSTEMROOT", "TMPDIR", "TEMP")
_PARENT = 'exec 3<&0; [ "$0" = 0 ] || ulimit -f "$0"; "$@" <&3 3<&- & echo $!; exec <&- >&- 2>&- 3<&-; wait $!'
"""A shell that stands for pi's process. It can limit the size of files, and it names the worker's process."""


def bare_environment() -> dict[str, str]:
    """Built from nothing, so that no key, address or proxy of the user's reaches a worker."""
    return {name: os.environ[name] for name in _NEEDED_VARIABLES if name in os.environ}


def program() -> list[str]:
    named = os.environ.get("JEV_TIDY_WORKER", "").strip()
    return [named] if named else [sys.executable, "-P", "-m", "jev_tidy"]


class WorkerProcess:
    def __init__(self, process: anyio.abc.Process, stderr: Path) -> None:
        assert process.stdin and process.stdout
        self.pid = process.pid
        self._process = process
        self._stdin = process.stdin
        self._stdout = BufferedByteReceiveStream(process.stdout)
        self._stderr = stderr.open("rb")

    @classmethod
    async def start(cls, env: Mapping[str, str], stderr: Path, parent: bool = False, disk_blocks: int = 0) -> Self:
        """With `parent`, it is the child of a process that can be killed, and whose files end at `disk_blocks`."""
        shell = ["sh", "-c", _PARENT, str(disk_blocks)] if parent else []
        with stderr.open("wb") as file:
            process = await anyio.open_process(
                [*shell, *program(), "serve"], stderr=file, env=env, start_new_session=True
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
        """The peak, or with `VmRSS` the present size. Only Linux tells."""
        with contextlib.suppress(OSError):
            if found := re.search(rf"{field}:\s*(\d+) kB", Path(f"/proc/{self.pid}/status").read_text()):
                return int(found[1]) * 1024
        return None

    def kill(self) -> None:
        with contextlib.suppress(ProcessLookupError):
            if self.pid == self._process.pid:
                self._process.kill()
            else:
                os.kill(self.pid, signal.SIGKILL)

    async def kill_parent(self) -> None:
        self._process.kill()
        await self._process.wait()

    async def finish(self) -> bytes:
        """Ends the input, and returns what is still written before the worker exits."""
        await self._stdin.aclose()
        rest = b"".join([chunk async for chunk in self._stdout])
        await self._process.wait()
        self.pid = self._process.pid  # The worker's id may now be given to another process.
        return rest

    async def aclose(self) -> None:
        self.kill()
        self._stderr.close()
        with anyio.CancelScope(shield=True):
            await self._process.aclose()

    def _death(self) -> Broken:
        return Broken(f"the worker died ({''.join(self.new_stderr()[-1:])[:200] or 'it said nothing'})")
