"""The checks of `jev-tidy load`, with those on records, sizes, notes and receipts that only the tests make."""

from collections.abc import Sequence
from itertools import takewhile

import msgspec

from jev_tidy.context.estimate import message_tokens, text_tokens
from jev_tidy.context.messages import blocks_of, text_of
from jev_tidy.sim import synthetic
from jev_tidy.sim.load import promises
from jev_tidy.sim.load.promises import Context, edited, edits_of, held_in, is_release, require
from jev_tidy_protocol.edits import Edit, FoldDraft, Omit, Replace
from jev_tidy_protocol.entries import Message
from jev_tidy_protocol.marks import FOLD_OPENING, QUOTE
from jev_tidy_protocol.records import RECORD_TYPES, Record
from jev_tidy_protocol.replies import Reply


def check_plan(preset: str, before: Context, reply: Reply) -> None:
    changes = reply.new_session or reply
    held = held_in(changes.records)
    customs = [*changes.records, *(custom for plan in held for custom in plan.records)]
    records = [msgspec.convert(custom.data, Record) for custom in customs if custom.custom_type in RECORD_TYPES]
    after = promises.check_plan(preset, before, reply)
    targets = _checked_targets(preset, before, edits_of(reply))
    require(preset == "tidy" or not reply.fold, f"the {preset} preset made a fold")
    require(len(records) == 1, "a pass did not leave exactly one record")
    # Recall finds what was cut through the record. A held plan repeats the edits of earlier records.
    require(held or set(records[0].targets) == targets, "the record omits an edit")
    if not any(map(is_release, changes.records)):  # A held plan's sizes were checked when it was made.
        require((records[0].kind == "fold") == bool(reply.fold), "the record misstates the kind of pass")
        _check_sizes(preset, records[0], before, after)


def _checked_targets(preset: str, before: Context, edits: Sequence[Edit]) -> set[str]:
    """Returns what the edits change. Taking away a refusal does not count."""
    after = dict(before)
    targets = set()
    for edit in edits:
        target = edit.target_id
        if after[target].stop_reason != "error":
            targets.add(target)
            require(isinstance(edit, Replace | Omit), "a pass restored something unasked")
            new = edited(after[target], edit)
            _check_message(preset, target, after[target], new)
            after[target] = new
    return targets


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
    promises.check_fold(branch, fold)


def _check_message(preset: str, entry_id: str, old: Message, new: Message | None) -> None:
    old_text = text_of(old)
    new_text = text_of(new)
    if preset == "tidy":
        note = new_text.partition("\n")[0]
        require(note.startswith("[jev-tidy cut") and f"id={entry_id} " in note, "a note does not say how to recall")
        require(not old_text.startswith("[jev-tidy cut"), "a note was cut again")
    if new:
        require(new_text.strip() or any(b.type == "toolCall" for b in blocks_of(new)), "a pass left an empty message")
        require(not any(b.thinking_signature for b in blocks_of(old)), "a pass took part of a signed message")
    if old_text.endswith(synthetic.PAID):
        require(synthetic.UNCERTAIN not in old_text, "an uncertain receipt was cut")
        require(old_text.partition("  -> ")[2].split()[0] in new_text, "a paid answer was lost")
