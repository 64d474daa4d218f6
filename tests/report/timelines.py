"""Small builders of what a report is made from."""

import json
import zlib

from jev_tidy.context.projection import Pair
from jev_tidy.context.slot import Slot
from jev_tidy.jev.exchange import Exchange
from jev_tidy.policy.job import Candidate, Decision
from jev_tidy.runtime.passes import Pass
from jev_tidy.sim.timeline import Point, Timeline
from jev_tidy_protocol.entries import Block, Entry, Message


def decision(
    id, action="cut", *, tool="read", input=None, output="some output", digest="a digest", reason="old", **rest
):
    slot = Slot.of(Entry("message", id, message=Message("toolResult", output)))
    input = input or f"src/{id}.py"
    pair = Pair(
        Block("toolCall", name=tool, arguments={"command" if tool == "bash" else "path": input, **rest}), 0, 0, slot, 1
    )
    candidate = Candidate(id, "call", f"{tool} {input[:120]}", 0, (slot,), slot.tokens, (pair,))
    return Decision(candidate, action, reason, "" if action == "keep" else digest)


def a_pass(*decisions, **fields):
    defaults = {"outcome": "applied", "preset": "tidy", "judge": "jev", "before": 50_000, "after": 30_000, "turn": 10}
    unread = {"version": 1, "cut": 0, "dropped": 0, "stub_tokens": 0, "targets": (), "items": ()}
    return Pass(decisions=decisions, **unread | defaults | fields)


def exchange(request="{}", response=None, status=200, error=None):
    answer = {"model": "jev-1.14.0", "answers": {}, "usage": {"input_tokens": 4321, "output_tokens": 21}}
    body = json.dumps(answer).encode() if response is None else response
    return Exchange("http://127.0.0.1:1/v1/systemone", status, 0.25, zlib.compress(request.encode()), body, error)


def timeline(*passes, name="session.jsonl", turns=40, **fields):
    curve = tuple(Point(turn, 20_000 + turn % 11 * 2_800, 10_000 + turn % 16 * 2_600) for turn in range(1, turns + 1))
    return Timeline(name=name, passes=passes, **{"line": 47_616, "curve": curve, **fields})
