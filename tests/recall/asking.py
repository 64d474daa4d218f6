"""Passes a scripted session's `recall` and `guard` events to a worker, as any host would."""

from functools import partial

import trio

from jev_tidy.recall.answers import answer
from jev_tidy.recall.library import Library
from jev_tidy_protocol.events import Guard, Recall
from worker_harness import hosted


def _replies(script, events):
    async def exchange():
        async with hosted(script, host={"search": partial(answer, Library())}) as pi:
            await pi.sync()
            for event in events:
                await pi.worker.handle(event(position=pi.track.position(None)))
            return pi.replies[-len(events) :]

    return trio.run(exchange)


def recalled(script, *requests):
    return [reply.found for reply in _replies(script, [partial(Recall, 1, each) for each in requests])]


def objections(script, calls):
    replies = _replies(script, [partial(Guard, 1, *each) for each in calls])
    assert {reply.outcome for reply in replies} == {"idle"}
    return [reply.objection for reply in replies]
