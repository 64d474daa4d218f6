"""The notes that stand where something was cut."""

from jev_tidy.context.actions import RECALL_TOOL
from jev_tidy.context.estimate import char_count
from jev_tidy.context.messages import first_line
from jev_tidy.policy.job import Candidate, Decision
from jev_tidy_protocol.marks import CUT_OPENING


def cut_note(call: Candidate, kept_chars: int, recall: bool) -> str:
    """`kept_chars` of the result's text stay, counted with `char_count`."""
    way_back = f"; {RECALL_TOOL} id={call.id} returns it" if recall else ""
    tool = first_line(call.pairs[0].call.name, 40)
    return f"{CUT_OPENING}{what_went(call, kept_chars)} of this {tool} result{way_back}{on_disk(call)}]"


def cut_to(call: Candidate, excerpt: str, kept_chars: int, recall: bool, reason: str) -> Decision:
    return Decision(call, "cut", reason, "\n".join(filter(None, (cut_note(call, kept_chars, recall), excerpt))))


def what_went(call: Candidate, kept_chars: int) -> str:
    result = call.slots[0]
    images = result.images
    chars = f"{char_count(result.text) - kept_chars} chars"
    noun = "image" if images == 1 else "images"
    return f"{chars} and {images} {noun}" if images else chars


def on_disk(call: Candidate) -> str:
    return f"; what it fetched is on disk at {', '.join(call.paid_files)}" if call.paid_files else ""
