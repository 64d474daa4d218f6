"""One fold or one cut of a scripted session, as the host gets it."""

import re
from typing import NamedTuple

from msgspec.structs import replace

from jev_tidy.policy.fold.quoting import INPUT_QUOTE
from jev_tidy.policy.fold.standing import HEADING
from jev_tidy_protocol.marks import GAP_PATTERN, MODEL_QUOTE, QUOTE
from worker_harness import call, hosted, output
from worker_harness.host import MODEL

GAP = re.compile(GAP_PATTERN)
READ_AGAIN = "read this again before you follow it"
IMAGE = {"type": "image", "data": "AA==", "mimeType": "image/png"}
TERSE = replace(MODEL, keep_recent_tokens=1)
"""Only its latest turn is recent."""


class Folded(NamedTuple):
    text: str
    images: list[str]
    """The id of each one's message."""
    first_kept_id: str | None
    cut_ids: list[str]
    fates: dict[str, str]
    after_tokens: int

    @property
    def quoted(self):
        """What it shows of outputs and of extensions' messages."""
        return self._under(QUOTE)

    @property
    def said(self):
        return self._under(MODEL_QUOTE)

    @property
    def inputs(self):
        return self._under(INPUT_QUOTE)

    @property
    def own_lines(self):
        """The user's and the fold's."""
        return [line for line in self.text.splitlines() if not line.startswith((QUOTE, MODEL_QUOTE, INPUT_QUOTE))]

    @property
    def story(self):
        return self.text.partition(HEADING)[0]

    @property
    def standing(self):
        return self.text.partition(HEADING)[2] + "\n"

    def _under(self, margin):
        return "\n".join(line[1:] for line in self.text.split("\n") if line.startswith(margin))


class Cut(NamedTuple):
    note: str
    excerpt: str
    reason: str


async def fold_in(pi, *commands):
    await pi.sync()
    for command in commands:
        await pi.command(command)
    asked = await pi.command("/jev-tidy fold")
    reply = await pi.boundary()
    assert reply.fold, asked.failure or asked.notices
    return _folded(reply, pi)


async def handoff_of(script):
    async with hosted(script) as pi:
        return _folded((await pi.command("/jev-tidy handoff")).new_session, pi)


def _folded(changes, pi):
    fates = {kept["id"]: kept["fate"] for kept in _record(changes).get("kept", ())}
    fold, cut_ids = changes.fold, [edit.target_id for edit in changes.edits]
    return Folded(fold.summary, [it.id for it in fold.images], fold.first_kept_id, cut_ids, fates, pi.view.tokens)


async def fold_of(script, *commands, reads=12, model=MODEL, **surroundings):
    """After `reads` more files of 3,000 tokens, which make the script's own turns old and the room scarce."""
    script.reads(reads)
    async with hosted(script, model=model, **surroundings) as pi:
        return await fold_in(pi, *commands)


def work(script, turns):
    """Adds requests, remarks, commands, reads and edits, which compete for every part of a fold."""
    for turn in range(turns):
        remark = f"Step {turn}. " + "The next module needs the same care as the one before it. " * 4
        if turn % 20 == 19:
            script.assistant(f"Part {turn} is done. {remark * 6}")
            script.user(f"Now take part {turn + 1}, and treat it in the same way as the others. " * 3)
        elif turn % 2:
            bash(script, f"python check.py --part {turn}", output(turn, 300), remark)
        else:
            script.tool("read", output(turn, 500), remark, path=f"src/part{turn}.py")
            edit(script, f"src/part{turn}.py", "line 0003", "line three")


async def fold_after(script, turns, *commands):
    work(script, turns)
    return await fold_of(script, *commands, reads=3)


async def cuts_of(script, jev=None, model=TERSE, **settings):
    """By result id. Everything but a closing remark is old."""
    script.assistant("Done.")
    async with hosted(script, jev, model=model, **settings) as pi:
        await pi.command("/jev-tidy now")
        reply = await pi.boundary(usage=0)
        items = _record(reply)["items"] if reply.edits else ()
        return {it["id"]: Cut(*pi.shown(it["id"]).partition("\n")[::2], it["reason"]) for it in items}


def _record(reply):
    return next(record.data for record in reply.records if "items" in record.data)


def edit(script, path, old, new):
    return script.tool("edit", "Edited.", path=path, edits=[{"oldText": old, "newText": new}])


def bash(script, command, printed="", *before):
    return script.tool("bash", printed, *before, command=command)


def failed(script, tool, printed, **arguments):
    script.assistant(call(tool, **arguments))
    return script.result(printed, name=tool, isError=True)


def function(name, lines=8):
    return "\n".join([f"def {name}(ledger):", *(f"    ledger.{name}_part_{row} += {row}" for row in range(lines))])


def module(name, functions=60):
    return "\n\n".join(function(f"{name}_step_{number}") for number in range(functions))
