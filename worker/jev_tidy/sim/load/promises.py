"""The promises, checked from the host's side. Nothing here uses the worker's own validation or pairing."""

import re
from collections.abc import Mapping, Sequence
from itertools import dropwhile

import msgspec

from jev_tidy.context.messages import blocks_of
from jev_tidy.sim import synthetic
from jev_tidy.sim.sight import sent_text
from jev_tidy_protocol.edits import Edit, FoldDraft, Replace
from jev_tidy_protocol.entries import Block, Message
from jev_tidy_protocol.marks import GAP_PATTERN, MODEL_QUOTE, QUOTE
from jev_tidy_protocol.records import HELD_TYPE, MARK_TYPE, Custom, Held
from jev_tidy_protocol.replies import Reply

Context = Mapping[str, Message]
"""What the model is shown, by entry id, in order."""
_GAP = re.compile(f"{GAP_PATTERN}|…")


class Broken(Exception):
    """A promise that a worker did not keep."""


def require(kept: object, otherwise: str) -> None:
    if not kept:
        raise Broken(otherwise)


def proposes(reply: Reply) -> bool:
    """Giving up a held plan proposes nothing, and nor does a note of what the provider refused."""
    records = [custom for custom in reply.records if custom.custom_type != MARK_TYPE and not is_release(custom)]
    return bool(reply.edits or records or reply.new_session or reply.fold)


def check_outcome(reply: Reply) -> None:
    require(proposes(reply) == (reply.outcome == "applied"), f"a reply's edits contradict its outcome, {reply.outcome}")
    require(reply.failure or reply.outcome != "failed", "a failed pass named no cause")
    if reply.failure:
        is_one_line = reply.failure.startswith("jev-tidy: ") and reply.failure.isprintable()
        require(is_one_line, "a failure is not one line starting jev-tidy:")
        require("internal error" not in reply.failure and "the plan " not in reply.failure, reply.failure)


def check_stderr(lines: Sequence[str], replies: Sequence[Reply], damaged_events: int) -> None:
    failures = [reply.failure for reply in replies if reply.failure]
    others = [line for line in lines if line not in failures]
    require(len(lines) - len(others) == len(failures), "a failed pass did not leave exactly one line on stderr")
    require(len(others) >= damaged_events, "a broken event left no line on stderr")
    require(len(others) == damaged_events, f"stderr has a line too many: {others[-1:]}")
    require(all(line.startswith("jev-tidy: ") for line in others), f"stderr has a foreign line: {others[-1:]}")


def edits_of(reply: Reply) -> Sequence[Edit]:
    changes = reply.new_session or reply
    held = held_in(changes.records)
    return held[-1].edits if held and not changes.edits else changes.edits


def check_plan(preset: str, before: Context, reply: Reply) -> Context:
    """Returns the context as the reply leaves it. Taking away a refusal does not count."""
    after = dict(before)
    for edit in edits_of(reply):
        require(edit.target_id in after, "an edit names a message that is not in the context")
        old = after[edit.target_id]
        if old.stop_reason == "error":
            continue
        if new := edited(old, edit):
            after[edit.target_id] = new
        else:
            del after[edit.target_id]
        is_cut_result = new and old.role == "toolResult"
        require(preset != "tidy" or is_cut_result, "a pass changed what the user or the model wrote")
    if reply.fold:
        after = _folded(after, reply.fold)
    require(_is_paired(after), "a pass parted a result from its call")
    return after


def check_fold(branch: Context, fold: FoldDraft) -> None:
    """`branch` is every message so far, as it was written."""
    lines = fold.summary.split("\n")
    said = "\n".join(sent_text(message) for message in branch.values())
    written = set(said.split("\n"))
    for quote in {line[1:] for line in lines if line.startswith((QUOTE, MODEL_QUOTE))} - written:
        require(all(part.strip() in said for part in _GAP.split(quote)), f"a fold reworded a line: {quote[:80]}")


def check_request(preset: str, path: str, body: bytes) -> None:
    require(path == "/v1/systemone", "Jev was asked at a second address")
    require(synthetic.SECRET.encode() not in body, "a secret was sent to Jev")
    require(synthetic.THOUGHT.encode() not in body, "thinking was sent to Jev")
    require(preset in ("prune", "curator") or synthetic.OUTPUT_MARK.encode() not in body, "an output was sent to Jev")


def held_in(records: Sequence[Custom]) -> list[Held]:
    return [msgspec.convert(custom.data, Held) for custom in records if custom.custom_type == HELD_TYPE]


def is_release(custom: Custom) -> bool:
    return any(not (plan.edits or plan.fold) for plan in held_in([custom]))


def _folded(context: Context, fold: FoldDraft) -> dict[str, Message]:
    require(fold.first_kept_id in (None, *context), "a fold keeps a message that is not in the context")
    kept = dropwhile(lambda item: item[0] != fold.first_kept_id, context.items())
    summary = Message("compactionSummary", summary=fold.summary)
    return {"": summary} | {entry_id: message for entry_id, message in kept if message.role != summary.role}


def edited(message: Message, edit: Edit) -> Message | None:
    if not isinstance(edit, Replace):
        return None
    blocks = blocks_of(message)
    require(all(isinstance(p, str) or 0 <= p < len(blocks) for p in edit.parts), "an edit keeps a block that is absent")
    content = tuple(Block("text", part) if isinstance(part, str) else blocks[part] for part in edit.parts)
    return msgspec.structs.replace(message, content=content)


def _is_paired(context: Context) -> bool:
    """A synthetic session has no repeated id, and nothing unpaired."""
    calls = [block.id for message in context.values() for block in blocks_of(message) if block.type == "toolCall"]
    return calls == [message.tool_call_id for message in context.values() if message.role == "toolResult"]
