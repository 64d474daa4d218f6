"""Every message of the active branch, whatever has left the context. A fold is made from these."""

import zlib
from collections.abc import Iterable
from itertools import islice, pairwise
from statistics import median
from sys import intern

import msgspec
from msgspec.structs import replace

from jev_tidy.context.messages import is_fold
from jev_tidy.context.records import claimed_ids, stored
from jev_tidy.context.slot import Slot
from jev_tidy_protocol.entries import Block, Entry
from jev_tidy_protocol.records import HELD_TYPE, RECORD_TYPES, Record

MOST_TOKENS = 25_000_000
"""By pi's estimate, so about 100 MB of text."""
_RECENT_MESSAGES = 40
_SIGNATURE_CHARS = 24
"""Only whether a block is signed matters, and a signature can be longer than what it signs."""


class History:
    def __init__(self) -> None:
        self.tokens = 0
        self.given_tokens = 0
        """Of the user's messages."""
        self.scores: dict[str, tuple[float, ...]] = {}
        """What Jev said of the results that earlier passes cut."""
        self._slots: dict[str, Slot] = {}
        self._entries: list[Entry | bytes] = []
        self._turn_tokens: float | None = None

    def __contains__(self, entry_id: str) -> bool:
        return entry_id in self._slots

    @property
    def is_too_long(self) -> bool:
        """From then on it holds nothing."""
        return self.tokens > MOST_TOKENS

    def append(self, entry: Entry, slot: Slot | None = None) -> None:
        """`slot` is the entry's, if the caller has it already."""
        if self.is_too_long:
            return
        self._turn_tokens = None
        # A long session's folds outgrow its messages, and only the report reads them again.
        is_bulky = entry.type == "compaction" or entry.custom_type in (HELD_TYPE, *RECORD_TYPES)
        self._entries.append(zlib.compress(msgspec.json.encode(entry), 1) if is_bulky else entry)
        slot = slot or Slot.of(entry)
        if slot.role not in ("", "system") and not is_fold(entry):
            self._slots[entry.id] = slot
            self.tokens += slot.tokens
            self.given_tokens += slot.tokens if slot.role == "user" else 0
        elif entry.type == "context_edit" and entry.target_id in self._slots:
            self._slots[entry.target_id] = self._slots[entry.target_id].after(entry)
        if entry.custom_type:
            self._note_custom(entry)
        if self.is_too_long:
            self._slots, self.scores, self._entries = {}, {}, []

    def _note_custom(self, entry: Entry) -> None:
        for target_id in filter(self.__contains__, claimed_ids(entry)):
            self._slots[target_id] = self._slots[target_id].claiming()
        if (record := stored(entry, Record)) and record.judge == "jev" and record.preset == "tidy":
            self.scores.update((item.id, item.scores) for item in record.items if item.scores)

    def entries(self) -> list[Entry]:
        """The whole branch, with its passes."""
        return [
            msgspec.json.decode(zlib.decompress(it), type=Entry) if isinstance(it, bytes) else it
            for it in self._entries
        ]

    def slots(self, drafts: Iterable[Entry] = ()) -> list[Slot]:
        """Oldest first, with the edits among `drafts` applied."""
        slots = self._slots.copy()
        for draft in drafts:
            if draft.type == "context_edit" and draft.target_id in slots:
                slots[draft.target_id] = slots[draft.target_id].after(draft)
        return list(slots.values())

    def turn_tokens(self) -> float:
        """What a turn has lately added."""
        if self._turn_tokens is None:
            latest = list(islice(reversed(self._slots.values()), _RECENT_MESSAGES))
            starts = [at for at, slot in enumerate(latest) if slot.role == "assistant"]
            tokens = [slot.tokens for slot in latest]
            sizes = [sum(tokens[start:end]) for start, end in pairwise(starts)]
            self._turn_tokens = median(sizes) if sizes else 0
        return self._turn_tokens


def lightened(entry: Entry) -> Entry:
    """The same entry in less memory, for one that is kept as long as the session lasts."""
    if (message := entry.message) is None:
        return entry
    content = tuple(map(_lightened_block, message.content)) if isinstance(message.content, tuple) else message.content
    message = replace(
        message,
        content=content,
        role=intern(message.role),
        provider=intern(message.provider),
        model=intern(message.model),
        stop_reason=intern(message.stop_reason),
        tool_name=intern(message.tool_name),
    )
    return replace(entry, type=intern(entry.type), message=message)


def _lightened_block(block: Block) -> Block:
    block = replace(block, type=intern(block.type), name=intern(block.name))
    if not (block.text_signature or block.thinking_signature or block.thought_signature):
        return block
    signatures = {
        name: signature[:_SIGNATURE_CHARS]
        for name in ("text_signature", "thinking_signature", "thought_signature")
        if (signature := getattr(block, name))
    }
    return replace(block, **signatures)
