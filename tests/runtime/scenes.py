"""What several of these tests do with a worker, and read from its answers."""

import re
from unicodedata import east_asian_width

import anyio

from jev_tidy_protocol.events import (
    Model,
)
from jev_tidy_protocol.prices import Prices, Rates
from worker_harness import call, output

PRICED = Model("test/model", 1_000_000, prices=Prices(Rates(3, 15, 0.3, 3.75), lifetime_s=300))
START_MS = 1_767_225_600_000
"""The time of every scripted entry."""
WIDTH = 78


async def work(pi, turns, tokens=3000):
    """Each turn is billed as a provider with a cache would. Returns the replies that did or said anything."""
    replies, cached = [], 0
    for _ in range(turns):
        await pi.sync()
        size = pi.view.tokens
        usage = {"input": 0, "output": 100, "cacheRead": cached, "cacheWrite": size - cached}
        pi.script.assistant(call(path=f"{len(pi.script.raw)}.py"), usage=usage, stopReason="toolUse")
        pi.script.result(output(len(pi.script.raw), tokens))
        reply = await pi.boundary()
        cached = 0 if reply.outcome == "applied" else size
        replies += [reply] * (reply.outcome != "idle")
        await anyio.sleep(5)
    return replies


def bills(status):
    """The dollars spent, and those that pi alone would have spent."""
    return map(float, re.search(r"\$([\d.]+) spent, where pi alone would have spent \$([\d.]+)", status).groups())


def targets(reply):
    return {edit.target_id for edit in reply.edits}


def columns(line):
    return sum(1 + (east_asian_width(char) in "WF") for char in line)


async def read(pi, words):
    """The answer to a command, which must fit a terminal of 80 columns."""
    reply = await pi.command(f"/jev-tidy {words}")
    lines = [line for notice in reply.notices if notice.level == "info" for line in notice.text.split("\n")]
    assert [line for line in lines if columns(line) > WIDTH or not line.isprintable()] == []
    return "\n".join(notice.text for notice in reply.notices)


def figures(text, pattern):
    return [int(each.replace(",", "")) for each in re.findall(pattern, text, re.MULTILINE)]
