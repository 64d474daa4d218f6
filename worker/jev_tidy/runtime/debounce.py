"""Runs one job after a burst of pokes, and never two at once."""

from collections.abc import Awaitable, Callable

import anyio

QUIET_S = 0.05
"""A turn's entries arrive within a few milliseconds of each other."""
LONGEST_WAIT_S = 0.5
"""A steady stream cannot put the job off for longer."""


class Debouncer:
    def __init__(self, job: Callable[[], Awaitable[None]]) -> None:
        self._job = job
        self._poked = anyio.Event()
        self._scope = anyio.CancelScope()

    def poke(self) -> None:
        self._poked.set()

    def cancel(self) -> None:
        """Drops the job that is running or waiting."""
        self._poked = anyio.Event()
        self._scope.cancel()

    async def run(self) -> None:
        while True:
            with anyio.CancelScope() as self._scope:
                await self._poked.wait()
                with anyio.move_on_after(LONGEST_WAIT_S):
                    while self._poked.is_set():
                        await anyio.lowlevel.checkpoint_if_cancelled()  # A poke after a cancel is for the next round.
                        self._poked = anyio.Event()
                        with anyio.move_on_after(QUIET_S):
                            await self._poked.wait()
                await self._job()
