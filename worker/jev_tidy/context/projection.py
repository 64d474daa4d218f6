"""A snapshot of what the model sees, which no later event changes."""

from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Any

import msgspec

from jev_tidy.context.actions import Action, action_of
from jev_tidy.context.estimate import message_tokens
from jev_tidy.context.messages import blocks_of, is_fold
from jev_tidy.context.slot import Slot, once
from jev_tidy_protocol.edits import Edit
from jev_tidy_protocol.entries import Block, Entry, Message


class Pair(msgspec.Struct, frozen=True, gc=False):
    """A tool call with its result. Positions index the projection's slots."""

    call: Block
    call_position: int
    block_index: int
    result: Slot
    result_position: int
    memo: dict[object, Any] = {}

    @property
    @once
    def action(self) -> Action:
        return action_of(self.call)

    @property
    def text(self) -> str:
        return self.result.text

    @property
    def failed(self) -> bool:
        return bool(self.result.message and self.result.message.is_error)


class Projection:
    """pi's projection, slot for entry. `system` is the merged system message, which pi counts in place of its parts."""

    def __init__(self, slots: Sequence[Slot], system: Message | None = None) -> None:
        self.slots = slots
        self.system = system

    @cached_property
    def tokens(self) -> int:
        return message_tokens(self.system) + sum(slot.tokens for slot in self.slots if slot.role != "system")

    @cached_property
    def positions(self) -> dict[str, int]:
        return {slot.entry.id: position for position, slot in enumerate(self.slots)}

    @cached_property
    def spoken(self) -> list[int]:
        """The positions of the messages of the conversation: those shown, less the system's."""
        return [position for position, slot in enumerate(self.slots) if slot.role not in ("", "system")]

    @cached_property
    def pairs(self) -> list[Pair]:
        """In the order of the results. Some providers repeat ids, so a result answers the latest assistant message."""
        pairs = []
        waiting: dict[str, list[tuple[Block, int, int]]] = {}
        for position, slot in enumerate(self.slots):
            if slot.role == "assistant":
                waiting = {}
                for index, block in enumerate(blocks_of(slot.message)):
                    if block.type == "toolCall":
                        waiting.setdefault(block.id, []).append((block, position, index))
            elif slot.message and slot.role == "toolResult" and (calls := waiting.get(slot.message.tool_call_id)):
                call, call_position, index = calls.pop(0)
                memo = slot.memos.setdefault(id(call), {Block: call})  # While the call is held, no other has its id.
                pairs.append(Pair(call, call_position, index, slot, position, memo))
        return pairs

    @property
    def is_folded(self) -> bool:
        """Whether it opens with a fold, rather than with pi's summary or the session's start."""
        return bool(self.slots and self.slots[0].message) and is_fold(self.slots[0].entry)

    @property
    def images(self) -> int:
        """How many the request holds, with those that the host shows after a fold."""
        return sum(slot.images + len(slot.entry.fold_images) for slot in self.slots if slot.message)

    @property
    def last(self) -> Slot:
        """The latest message of the conversation, or an empty slot."""
        return self.slots[self.spoken[-1]] if self.spoken else Slot.of(Entry(""))

    def latest(self, role: str) -> int:
        """A position, or -1."""
        return next((at for at in reversed(self.spoken) if self.slots[at].role == role), -1)

    def slot(self, entry_id: str) -> Slot:
        return self.slots[self.positions[entry_id]]

    def tokens_before(self, entry_ids: Iterable[str]) -> int:
        """What precedes the first of them."""
        first = min((self.positions[entry_id] for entry_id in entry_ids), default=len(self.slots))
        return Projection(self.slots[:first], self.system).tokens

    def changed_since(self, earlier: "Projection") -> set[str]:
        shown = {slot.id: slot.message for slot in earlier.slots}
        return {slot.id for slot in self.slots if shown.get(slot.id, slot.message) != slot.message}

    def edited(self, edits: Iterable[Edit]) -> "Projection":
        """What the model would see after these edits."""
        slots = list(self.slots)
        for edit in edits:
            position = self.positions[edit.target_id]
            slot = slots[position]
            slots[position] = slot.after(slot.entry_for(edit)).claiming()
        return Projection(slots, self.system)
