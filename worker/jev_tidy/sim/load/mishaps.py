"""Spoils the delivery of the events that lead up to a pass."""

import itertools
import random
from collections.abc import Iterator

import anyio

from jev_tidy.sim.load.link import Line, Link
from jev_tidy.sim.load.promises import require
from jev_tidy_protocol.events import Boundary, Position
from jev_tidy_protocol.ndjson import encode
from jev_tidy_protocol.replies import Reply

_PIECES = 12
_PIECE_S = 0.001
"""Long enough for the worker to read each piece by itself."""
_FLOOD_EVENTS = 2000
_FLOOD_PADDING = b" " * 1000
"""Both the events and their replies are several times what a pipe holds."""
_DEAF_S = 0.4
_ORPHAN_S = 5
"""How long a worker may outlive pi."""


async def split(link: Link, source: random.Random) -> list[Reply]:
    data = link.take_queue()
    cuts = sorted(source.sample(range(1, len(data)), _PIECES))
    for start, end in itertools.pairwise([0, *cuts, len(data)]):
        await link.send(data[start:end])
        await anyio.sleep(_PIECE_S)
    return await link.flush()


async def duplicate(link: Link, source: random.Random, request_too: bool) -> list[Reply]:
    if choices := range(len(link.queue) - (not request_too)):
        index = source.choice(choices)
        link.queue.insert(index, link.queue[index])
    return await link.flush()


async def cut_short(link: Link, source: random.Random) -> list[Reply]:
    """Entries are lost by it. A request is sent again, since no reply could come."""
    index = source.randrange(len(link.queue))
    line = link.queue[index]
    stump = Line(line.data[: source.randrange(1, len(line.data) - 1)] + b"\n")
    link.queue[index : index + 1] = [stump, line] if line.request_id else [stump]
    link.damaged_events += 1
    return await link.flush()


async def deaf_reader(link: Link, position: Position, ids: Iterator[int]) -> list[Reply]:
    """While nobody reads its replies, a worker must stop taking events rather than queue them."""
    for request_id in itertools.islice(ids, _FLOOD_EVENTS):
        event = Boundary(request_id, "request", position, waiting=False)
        link.queue.append(Line(_FLOOD_PADDING + encode(event), request_id))
    taken = anyio.Event()

    async def send(data: bytes) -> None:
        await link.send(data)
        taken.set()

    async with anyio.create_task_group() as tasks:
        tasks.start_soon(send, link.take_queue())
        await anyio.sleep(_DEAF_S)
        require(not taken.is_set(), "the worker queued replies without bound")
        replies = await link.flush()
    return replies  # noqa: RET504 - a task group could swallow a cancellation


async def kill_pi(link: Link) -> None:
    """The worker's output stays open, so that its end shows when the worker has gone."""
    await link.worker.kill_parent()
    with anyio.move_on_after(_ORPHAN_S) as scope:
        await link.worker.finish()
    require(not scope.cancelled_caught, "the worker outlived pi")
