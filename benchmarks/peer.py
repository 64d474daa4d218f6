"""One pass beside hermes-jev-compact's, on the same session and the same stand-in."""

import logging
import os
import sys
import time
from collections.abc import Callable, Iterator
from statistics import median
from typing import Any, NamedTuple
from unittest import mock

from benchmarks.figures import Figure, interleaved
from benchmarks.sessions import ROUND_TRIP_S, Session, serving, session_of, timed_pass
from jev_tidy.context.cut_point import cut_point
from jev_tidy.context.estimate import as_json
from jev_tidy.context.messages import blocks_of, text_of
from jev_tidy.context.slot import Slot
from jev_tidy.runtime.running import run
from jev_tidy.sim.load.trial import KEY
from jev_tidy.sim.stand_in import StandIn
from jev_tidy_protocol.entries import Message

_CALLS = (100, 1000, 3000)
_TARGET_CALLS = 1000


class _Run(NamedTuple):
    seconds: float
    requests: int
    tokens: int
    gave_up: str


def beside_the_peer(rounds: int) -> Iterator[Figure]:
    sys.addaudithook(_loopback_only)
    for calls in _CALLS:
        session = session_of(calls)
        ours, theirs = interleaved(rounds, lambda prune, session=session: _measured(prune, session), [_ours, _theirs])
        ratio = median(run.seconds for run in ours) / median(run.seconds for run in theirs)
        detail = f"jev-tidy {_summary(ours)}; the peer {_summary(theirs)}"
        yield Figure(
            f"wall time at {calls:,} calls, over the peer's", ratio, detail, 0.5 if calls == _TARGET_CALLS else None
        )


def _summary(runs: list[_Run]) -> str:
    last = runs[-1]
    figures = f"{median(run.seconds for run in runs):.2f} s, {last.requests} requests, {last.tokens:,} tokens"
    return f"{figures}, and gave up: {last.gave_up}" if last.gave_up else figures


def _measured(prune: Callable[[Session, StandIn], tuple[float, str]], session: Session) -> _Run:
    with StandIn(KEY, ROUND_TRIP_S, record=False) as jev:
        seconds, gave_up = prune(session, jev)
    return _Run(seconds, jev.request_count, jev.input_tokens, gave_up)


def _ours(session: Session, jev: StandIn) -> tuple[float, str]:
    """A fresh worker, with no scores in hand, which has yet to read the session."""

    async def prune() -> float:
        async with serving(jev, session.hello()) as worker:
            return (await timed_pass(worker, session))[0]

    return run(prune()), ""


def _theirs(session: Session, jev: StandIn) -> tuple[float, str]:
    """With its defaults, and the same recent window. Without Hermes installed it brings its own base class."""
    from hermes_jev_compact import engine

    compressor = engine.JevContextCompressor("benchmark")
    compressor.jev_base_url = f"{jev.url}/v1"
    rows = [_row(entry.message) for entry in session.entries]
    recent = len(rows) - cut_point(
        [Slot.of(entry) for entry in session.entries], session.hello().model.keep_recent_tokens
    )
    env = {"TYPESAFE_API_KEY": KEY, "no_proxy": "*"}
    with mock.patch.dict(os.environ, env), mock.patch.object(engine, "logger", spec=logging.Logger) as logger:
        started = time.perf_counter()
        _, pruned = compressor._prune_old_tool_results(rows, recent)
        seconds = time.perf_counter() - started
    if pruned:
        return seconds, ""
    text, *values = logger.method_calls[-1].args
    return seconds, text % tuple(values)


def _row(message: Message) -> dict[str, Any]:
    """In OpenAI's form."""
    if message.role == "toolResult":
        return {"role": "tool", "tool_call_id": message.tool_call_id, "content": text_of(message)}
    calls = [
        {"id": block.id, "type": "function", "function": {"name": block.name, "arguments": as_json(block.arguments)}}
        for block in blocks_of(message)
        if block.type == "toolCall"
    ]
    return {"role": message.role, "content": text_of(message)} | ({"tool_calls": calls} if calls else {})


def _loopback_only(event: str, arguments: tuple[Any, ...]) -> None:
    """The peer's default address is the real Jev, so a setting that it ignored must not go unnoticed."""
    if event == "socket.getaddrinfo" and arguments[0] != "127.0.0.1":
        raise SystemExit(f"the peer tried to reach {arguments[0]}")
