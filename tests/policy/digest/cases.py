"""Cases to plan on, and a reader that checks a digest against its output."""

import re

from jev_tidy.context.branch import Branch
from jev_tidy.context.messages import text_of
from jev_tidy.policy.candidates import Scope, old_outputs
from jev_tidy.policy.case import Case
from jev_tidy.policy.options import Options
from jev_tidy.policy.selection import select
from worker_harness.script import Script

GAP = re.compile(r"\[…(?: (?:lines? )?(?P<first>\d+)(?:-(?P<last>\d+))?| \d+ chars)?\]")


def case_of(script, target=0.4, **fields):
    """Everything but a closing remark is old."""
    script.assistant("Done.")
    view = Branch.of(script.entries).project()
    return Case(view, old_outputs(view, Scope(keep_recent_tokens=1)), Options(target=target), **fields)


def cuts_of(case):
    return {decision.candidate.id: decision for decision in select(case) if decision.action == "cut"}


def freed_share(case):
    return sum(decision.freed_tokens for decision in select(case)) / case.view.tokens


def digest_of(text, tool="bash", before="", **arguments):
    """Among enough prose that the pass must cut `text` to a quarter."""
    script = Script()
    result = script.tool(tool, text, **arguments or {"command": "run"})
    script.assistant(before + "." * int(len(text) * 0.82 - 400))
    return cuts_of(case_of(script))[result].text.partition("\n")[2]


def chatter(count, start=0):
    return [f"step {number} went by without anything to report" for number in range(start, start + count)]


def assert_faithful(decision):
    """The passages between the marks stand in the output in that order, and only a mark stands for anything else."""
    original = text_of(decision.candidate.slots[0].message)
    note, _, digest = decision.text.partition("\n")
    assert note.startswith("[jev-tidy cut ") and note.endswith("]")
    pattern, in_passage = "", False
    for line in digest.split("\n") if digest else ["[…]"]:
        if GAP.fullmatch(line):
            pattern += ".+?" if "chars" in line else r"(?:^|\n).*?(?:\n|$)"
        else:
            pattern += "\n" * in_passage + re.escape(line)
        in_passage = not GAP.fullmatch(line)
    assert re.fullmatch(pattern, original, re.DOTALL)
