"""Where hindsight stops a session, and what the model went on to need from the old tool results."""

from collections.abc import Iterator, Sequence
from itertools import takewhile

import msgspec

from jev_tidy.context.branch import Branch
from jev_tidy.context.cut_point import cut_point
from jev_tidy.context.messages import blocks_of
from jev_tidy.context.projection import Projection
from jev_tidy.context.slot import Slot
from jev_tidy.context.messages import strings_in
from jev_tidy.sim.sight import anchors_in, names_in, sent_text
from jev_tidy_protocol.entries import Entry

# These numbers define the measure: figures taken with others cannot be compared with the published ones.
STOP_TOKENS = range(30_000, 185_001, 15_000)
KEEP_RECENT_TOKENS = 10_000
HORIZON_TURNS = 30


class Stop(msgspec.Struct, frozen=True):
    view: Projection
    old_results: list[Slot]
    names: frozenset[str]
    anchors: frozenset[str]


def stops(branch: Sequence[Entry], stop_tokens: Sequence[int] = STOP_TOKENS) -> Iterator[Stop]:
    """The first turn past each size. A session counts up to its first summary or edit, which changed what was seen."""
    entries = list(takewhile(lambda entry: entry.type not in ("compaction", "context_edit"), branch))
    so_far, sizes = Branch(), list(stop_tokens)
    for index, entry in enumerate(entries):
        if sizes and so_far.tokens >= sizes[0] and entry.message and entry.message.role == "assistant":
            sizes = [size for size in sizes if size > so_far.tokens]
            yield _stop(so_far.project(), entries[index:])
        so_far.append(entry)


def _stop(view: Projection, future: Sequence[Entry]) -> Stop:
    old = [slot for slot in view.slots[: cut_point(view.slots, KEEP_RECENT_TOKENS)] if slot.role == "toolResult"]
    old_ids = {slot.id for slot in old}
    old_text = "\n".join(sent_text(slot.message) for slot in old)
    elsewhere = "\n".join(sent_text(slot.message) for slot in view.slots if slot.id not in old_ids)
    names: set[str] = set()
    anchors: set[str] = set()
    turns = 0
    for message in filter(None, (Slot.of(entry).message for entry in future)):
        turns += message.role == "assistant"
        if turns > HORIZON_TURNS:
            break
        for key, typed in (pair for block in blocks_of(message) for pair in strings_in(block.arguments)):
            names |= {name for name in names_in(typed) if name not in elsewhere and name in old_text}
            anchors |= {it for it in anchors_in(key, typed) if it not in elsewhere and it in old_text}
        elsewhere += "\n" + sent_text(message)
    return Stop(view, old, frozenset(names), frozenset(anchors))
