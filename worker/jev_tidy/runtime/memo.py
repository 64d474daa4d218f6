"""The latest result of each pure planning function, so that what was worked out in the background is not redone."""

from collections.abc import Callable
from typing import Any, TypeVar

import anyio
import msgspec
from msgspec.structs import astuple

from jev_tidy.context.projection import Projection

C = TypeVar("C", bound=msgspec.Struct)
R = TypeVar("R")


class _Run(msgspec.Struct):
    key: list[object]
    done: anyio.Event
    result: Any = None


class Memo:
    """Whether it hits or misses changes only the time that an answer takes."""

    def __init__(self) -> None:
        self._runs: dict[object, _Run] = {}

    def clear(self) -> None:
        self._runs.clear()

    async def result(self, work: Callable[[C], R], case: C, in_thread: bool) -> R:
        """Waits for a run on an equal case, if one is under way."""
        key = [(part.slots, part.system) if isinstance(part, Projection) else part for part in astuple(case)]
        run = self._runs.get(work)
        if run and run.key == key:
            await run.done.wait()
        if not (run and run.key == key and run.result):
            run = self._runs[work] = _Run(key, anyio.Event())
            try:
                in_a_thread = anyio.to_thread.run_sync
                run.result = await in_a_thread(work, case, abandon_on_cancel=True) if in_thread else work(case)
            finally:
                run.done.set()
        result: R = run.result
        return result
