"""Counts the time spent on this machine in preparing requests, so that Jev is not blamed for it."""

import contextlib
from collections.abc import Iterator

import anyio
from anyio.lowlevel import RunVar


class _Stopwatch:
    def __init__(self) -> None:
        self.running = 0
        self._total_s = 0.0
        self._read_at = 0.0

    def read(self) -> float:
        now = anyio.current_time()
        self._total_s += now - self._read_at if self.running else 0
        self._read_at = now
        return self._total_s


_STOPWATCH = RunVar[_Stopwatch]("stopwatch")
"""One for an event loop: a pass also waits while a request in the background is prepared."""


def _stopwatch() -> _Stopwatch:
    if _STOPWATCH.get(None) is None:
        _STOPWATCH.set(_Stopwatch())
    return _STOPWATCH.get()


def local_s() -> float:
    """The seconds so far, work that is still under way included."""
    return _stopwatch().read()


@contextlib.contextmanager
def working_locally() -> Iterator[None]:
    stopwatch = _stopwatch()
    stopwatch.read()
    stopwatch.running += 1
    try:
        yield
    finally:
        stopwatch.read()
        stopwatch.running -= 1
