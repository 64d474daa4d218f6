"""pi's own summary: the requests that it takes, and a stand-in for its text."""

from collections.abc import Sequence

from jev_tidy.context.bill import SUMMARY_TOKENS
from jev_tidy.context.estimate import CHARS_PER_TOKEN, as_json
from jev_tidy.context.messages import blocks_of, call_paths, calls_of, text_of
from jev_tidy.context.slot import Slot
from jev_tidy_protocol.entries import Message
from jev_tidy_protocol.marks import FOLD_OPENING

ANSWER = "(pi's summary)".ljust(SUMMARY_TOKENS * CHARS_PER_TOKEN)
"""It holds no names, so what it loses is the most that a summary could."""
_INSTRUCTIONS = " " * 1200
_RESULT_CHARS = 2000
"""pi shows the summarising model no more of a result."""
_FILES = "\nFiles:\n"
_TURN_STARTS = ("user", "bashExecution", "custom", "branchSummary")


def summary_of(slots: Sequence[Slot], cut: int) -> tuple[str, list[str]]:
    """The text that takes the place of `slots[:cut]`, and each request made for it: none if there is nothing to do.

    Where `cut` splits a run, its beginning gets a request of its own. pi lists the files read and changed by itself.
    """
    earlier = next((slot.entry.summary for slot in slots[:cut] if slot.role == "compactionSummary"), "")
    text, _, files = (earlier, "", "") if earlier.startswith(FOLD_OPENING) else earlier.partition(_FILES)
    first_kept = next((slot.role for slot in slots[cut:] if slot.message), "")
    gone = [slot.message for slot in slots[:cut] if slot.message and slot.role not in ("system", "compactionSummary")]
    starts = [at for at, message in enumerate(gone) if message.role in _TURN_STARTS]
    split = starts[-1] if starts and first_kept not in _TURN_STARTS else len(gone)
    requests = []
    if gone[:split]:
        text, requests = ANSWER, [_request(gone[:split]) + earlier]
    if gone[split:]:
        text, requests = text + ANSWER, [*requests, _request(gone[split:])]
    calls = [block for message in gone for block in blocks_of(message) if block.name in ("read", "write", "edit")]
    paths = {*files.splitlines(), *(path for call in calls for path in call_paths(call))}
    return text + _FILES + "\n".join(sorted(paths)), requests


def _request(messages: Sequence[Message]) -> str:
    parts = [_INSTRUCTIONS]
    for message in messages:
        parts.append(f"[{message.role}]: {text_of(message)[: _RESULT_CHARS if message.role == 'toolResult' else None]}")
        parts += (block.name + as_json(block.arguments) for block in calls_of(message))
    return "\n\n".join(parts)
