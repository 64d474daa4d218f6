"""The promises, checked from the host's side. Nothing here uses the worker's own validation or pairing."""

import re
from collections.abc import Mapping, Sequence
from itertools import dropwhile, takewhile

import msgspec

from jev_tidy.context.estimate import message_tokens, text_tokens
from jev_tidy.context.messages import blocks_of, text_of
from jev_tidy.sim import synthetic
from jev_tidy.sim.sight import sent_text
from jev_tidy_protocol.edits import Edit, FoldDraft, Omit, Replace
from jev_tidy_protocol.entries import Block, Message
from jev_tidy_protocol.marks import FOLD_OPENING, GAP_PATTERN, MODEL_QUOTE, QUOTE
from jev_tidy_protocol.records import HELD_TYPE, MARK_TYPE, RECORD_TYPES, Custom, Held, Record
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
    records = [custom for custom in reply.records if custom.custom_type != MARK_TYPE and not _is_release(custom)]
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


def check_plan(preset: str, before: Context, reply: Reply) -> None:
    changes = reply.new_session or reply
    held = _held(changes.records)
    customs = [*changes.records, *(custom for plan in held for custom in plan.records)]
    records = [msgspec.convert(custom.data, Record) for custom in customs if custom.custom_type in RECORD_TYPES]
    edits = held[-1].edits if held and not changes.edits else changes.edits
    after, targets = _after_edits(preset, before, edits)
    if reply.fold:
        require(preset == "tidy", f"the {preset} preset made a fold")
        after = _folded(after, reply.fold)
    require(_is_paired(after), "a pass parted a result from its call")
    require(len(records) == 1, "a pass did not leave exactly one record")
    # Recall finds what was cut through the record. A held plan repeats the edits of earlier records.
    require(held or set(records[0].targets) == targets, "the record omits an edit")
    if not any(map(_is_release, changes.records)):  # A held plan's sizes were checked when it was made.
        require((records[0].kind == "fold") == bool(reply.fold), "the record misstates the kind of pass")
        _check_sizes(preset, records[0], before, after)


def _after_edits(preset: str, before: Context, edits: Sequence[Edit]) -> tuple[Context, set[str]]:
    """Returns the context as the edits leave it, and what they changed. Taking away a refusal does not count."""
    after = dict(before)
    targets = set()
    for edit in edits:
        target = edit.target_id
        require(target in after, "an edit names a message that is not in the context")
        if after[target].stop_reason == "error":
            continue
        targets.add(target)
        new = _edited(after[target], edit)
        _check_message(preset, target, after[target], new)
        if new:
            after[target] = new
        else:
            del after[target]
    return after, targets


def _check_sizes(preset: str, record: Record, before: Context, after: Context) -> None:
    tokens_before, tokens_after = (sum(map(message_tokens, context.values())) for context in (before, after))
    require(record.after == tokens_after, "the record misstates the size of the context")
    freed = 1 - tokens_after / tokens_before
    if record.kind == "fold":
        require(freed > 0, "a fold freed nothing")
    elif preset in ("tidy", "cx"):
        require(0.25 <= freed <= 0.5, f"a pass freed {freed:.1%}")


def check_fold(branch: Context, fold: FoldDraft, line_tokens: int) -> None:
    """`branch` is every message so far, as it was written."""
    text = fold.summary
    lines = fold.summary.split("\n")
    require(text.startswith(FOLD_OPENING), "a fold does not say what it is")
    require(2 * text_tokens(text) <= line_tokens, "a fold is larger than half the line")
    require(synthetic.THOUGHT not in text, "a fold holds thinking")
    gone = takewhile(lambda item: item[0] != fold.first_kept_id, branch.items())
    prompts = [text_of(message) for _, message in gone if message.role == "user"]
    for prompt in prompts[:1] + prompts[-1:]:
        require(len(prompt) > line_tokens // 8 or prompt in text, "a fold lost the first request or the latest")
    outputs = (line for line in lines if synthetic.OUTPUT_MARK in line)
    require(all(line.startswith(QUOTE) for line in outputs), "a tool's output can pass for a fold's own words")
    said = "\n".join(sent_text(message) for message in branch.values())
    written = set(said.split("\n"))
    for quote in {line[1:] for line in lines if line.startswith((QUOTE, MODEL_QUOTE))} - written:
        require(all(part.strip() in said for part in _GAP.split(quote)), f"a fold reworded a line: {quote[:80]}")


def check_request(preset: str, path: str, body: bytes) -> None:
    require(path == "/v1/systemone", "Jev was asked at a second address")
    require(synthetic.SECRET.encode() not in body, "a secret was sent to Jev")
    require(synthetic.THOUGHT.encode() not in body, "thinking was sent to Jev")
    require(preset in ("prune", "curator") or synthetic.OUTPUT_MARK.encode() not in body, "an output was sent to Jev")


def _held(records: Sequence[Custom]) -> list[Held]:
    return [msgspec.convert(custom.data, Held) for custom in records if custom.custom_type == HELD_TYPE]


def _is_release(custom: Custom) -> bool:
    return any(not (plan.edits or plan.fold) for plan in _held([custom]))


def _folded(context: Context, fold: FoldDraft) -> dict[str, Message]:
    require(fold.first_kept_id in (None, *context), "a fold keeps a message that is not in the context")
    kept = dropwhile(lambda item: item[0] != fold.first_kept_id, context.items())
    summary = Message("compactionSummary", summary=fold.summary)
    return {"": summary} | {entry_id: message for entry_id, message in kept if message.role != summary.role}


def _edited(message: Message, edit: Edit) -> Message | None:
    if not isinstance(edit, Replace):
        require(isinstance(edit, Omit), "a pass restored something unasked")
        return None
    blocks = blocks_of(message)
    require(all(isinstance(p, str) or 0 <= p < len(blocks) for p in edit.parts), "an edit keeps a block that is absent")
    content = tuple(Block("text", part) if isinstance(part, str) else blocks[part] for part in edit.parts)
    return msgspec.structs.replace(message, content=content)


def _check_message(preset: str, entry_id: str, old: Message, new: Message | None) -> None:
    old_text = text_of(old)
    new_text = text_of(new)
    if preset == "tidy":
        require(new and old.role == "toolResult", "a pass changed what the user or the model wrote")
        note = new_text.partition("\n")[0]
        require(note.startswith("[jev-tidy cut") and f"id={entry_id} " in note, "a note does not say how to recall")
        require(not old_text.startswith("[jev-tidy cut"), "a note was cut again")
    if new:
        require(new_text.strip() or any(b.type == "toolCall" for b in blocks_of(new)), "a pass left an empty message")
        require(not any(b.thinking_signature for b in blocks_of(old)), "a pass took part of a signed message")
    if old_text.endswith(synthetic.PAID):
        require(synthetic.UNCERTAIN not in old_text, "an uncertain receipt was cut")
        require(old_text.partition("  -> ")[2].split()[0] in new_text, "a paid answer was lost")


def _is_paired(context: Context) -> bool:
    """A synthetic session has no repeated id, and nothing unpaired."""
    calls = [block.id for message in context.values() for block in blocks_of(message) if block.type == "toolCall"]
    return calls == [message.tool_call_id for message in context.values() if message.role == "toolResult"]
