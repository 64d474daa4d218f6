"""Sessions that several tests start from, and the checks that they share."""

import re
from pathlib import Path

from jev_tidy_protocol.marks import FOLD_OPENING
from pi_harness import reads, say, text_of

NEIGHBOUR = Path(__file__).with_name("neighbour.ts")
READS_TO_CROSS = 18
"""Of 3,000 tokens each: pi's line in a 64k window is crossed once, near the end."""


def converse(rpc, pi, count, *, first=0, prompt="Read the parts."):
    pi.model.script(*reads(pi.project, count, first=first), say("All read."))
    rpc.prompt(prompt)


def next_request(rpc, pi, prompt="Go on."):
    """What the model is sent for one more prompt."""
    pi.model.script(say("Ready."))
    rpc.prompt(prompt)
    return pi.model.turns[-1]


def fold_now(rpc, pi):
    """The first request in which all that has happened so far is folded."""
    converse(rpc, pi, 6, first=100)
    assert "messages folded" in rpc.command("/jev-tidy fold")
    return next_request(rpc, pi)


def fold_in(request):
    return next((text for message in request.messages if FOLD_OPENING in (text := text_of(message))), "")


def notes_in(request):
    """The id in each note, by the id of the call."""
    found = {call: re.match(r"\[jev-tidy cut .* id=(\w+) ", text) for call, text in request.results.items()}
    return {call: match[1] for call, match in found.items() if match}


def spoken(request):
    """All that the user and the model wrote."""
    return [message for message in request.messages if message["role"] != "tool"]


def words(request):
    return [text for message in spoken(request) if (text := text_of(message))]


def starts_with(request, earlier):
    return request.messages[: len(earlier.messages)] == earlier.messages
