"""The active branch of a session: pi's context, and what has left it. Each entry costs a constant time."""

import copy
import zlib
from collections.abc import Callable, Iterable, Iterator
from itertools import chain, islice, pairwise
from statistics import median

import msgspec
from msgspec.structs import replace

from jev_tidy.context.estimate import DENSEST_SCALE, message_tokens, provider_tokens
from jev_tidy.context.messages import blocks_of, is_fold, is_signed, text_of
from jev_tidy.context.projection import Projection
from jev_tidy.context.records import claimed_ids
from jev_tidy.context.slot import Slot
from jev_tidy_protocol.entries import Block, Entry, Message
from jev_tidy_protocol.records import HELD_TYPE, RECORD_TYPES

MOST_TOKENS = 25_000_000
"""By pi's estimate, so about 100 MB of text. A longer branch forgets what has left the context."""
_RECENT_MESSAGES = 40
_SIGNATURE_CHARS = 24
"""Only whether a block is signed matters, and a signature can be longer than what it signs."""


class Branch:
    def __init__(self, compaction_id: str | None = None, keeps_past: bool = False) -> None:
        """Compactions before `compaction_id` have no effect: the latest may keep what an earlier one replaced."""
        self.leaf_id: str | None = None
        self.has_gap = False
        """Whether an entry was lost since the last compaction. The number of entries can agree by chance."""
        self.keeps_past = keeps_past
        self.system_tokens = 0
        self.given_tokens = 0
        """What all the user's messages take."""
        self._awaited_compaction = compaction_id
        self._past: list[Entry | bytes] = []
        """Every entry that has left the context."""
        self._past_messages: dict[str, Slot] = {}
        self._slots: list[Slot] = []
        self._positions: dict[str, int] = {}
        self._shown: set[int] = set()
        self._record_position: int | None = None
        self._summary_position: int | None = None
        self._system: Message | None = None
        self._spoken_tokens = 0
        self._total_tokens = 0
        self._counted_fixed_tokens: int | None = None
        """By the provider's count of the first request under this system prompt, and no more than any later one."""

    @classmethod
    def of(cls, entries: Iterable[Entry]) -> "Branch":
        path = list(entries)
        branch = cls(next((entry.id for entry in reversed(path) if entry.type == "compaction"), None))
        for entry in path:
            branch.append(entry)
        return branch

    def __len__(self) -> int:
        """Like `in`, it counts only what is in the context."""
        return len(self._slots)

    def __contains__(self, entry_id: str) -> bool:
        return entry_id in self._positions

    @property
    def tokens(self) -> int:
        return self.system_tokens + self._spoken_tokens

    @property
    def fixed_tokens(self) -> int:
        """What the system prompt and the tools take, which no pass can free."""
        return max(self.system_tokens, self._counted_fixed_tokens or 0)

    def latest_messages(self) -> list[Slot]:
        """Returns the last few, oldest first, whether or not they are still in the context."""
        newest_first = chain(_messages(reversed(self._slots)), reversed(self._past_messages.values()))
        return list(islice(newest_first, _RECENT_MESSAGES))[::-1]

    def turn_tokens(self) -> float:
        """Returns what a turn has lately added."""
        latest = self.latest_messages()[::-1]
        starts = [at for at, slot in enumerate(latest) if slot.role == "assistant"]
        return median([sum(slot.tokens for slot in latest[start:end]) for start, end in pairwise(starts)] or [0])

    def given_tokens_of(self, entry_ids: Iterable[str]) -> int:
        slots = (self.slot(each) if each in self else self._past_messages.get(each) for each in entry_ids)
        return sum(slot.tokens for slot in slots if slot and slot.role == "user")

    def slot(self, entry_id: str) -> Slot:
        return self._slots[self._positions[entry_id]]

    def append(self, entry: Entry) -> None:
        is_detached = self.leaf_id is not None and entry.parent_id not in (None, self.leaf_id)
        self.leaf_id = entry.id
        self.has_gap = entry.type != "compaction" and (self.has_gap or is_detached)
        slot = Slot.of(_lightened(entry) if self.keeps_past else entry)
        if entry.type == "compaction":
            if self._awaited_compaction in (None, entry.id):
                self._compact(entry)
            else:
                slot = _inert(slot)
        elif entry.type == "context_edit":
            self._change(entry.target_id, lambda target: target.after(entry))
        for target_id in claimed_ids(entry) if entry.custom_type else ():
            self._change(target_id, Slot.claiming)
        self._add(slot)
        self._count(slot)

    def history(self, drafts: Iterable[Entry] = ()) -> list[Slot]:
        """Returns every message, oldest first and less the folds, with the edits among `drafts` applied."""
        slots = self._past_messages | {slot.id: slot for slot in _messages(self._slots)}
        for draft in drafts:
            if draft.type == "context_edit" and draft.target_id in slots:
                slots[draft.target_id] = slots[draft.target_id].after(draft)
        return list(slots.values())

    def entries(self) -> list[Entry]:
        """Returns all that is kept of the branch, with its passes."""
        past = [
            msgspec.json.decode(zlib.decompress(it), type=Entry) if isinstance(it, bytes) else it for it in self._past
        ]
        return past + [slot.entry for slot in self._slots]

    def project(self, drafts: Iterable[Entry] = ()) -> Projection:
        """The projection as it will be once `drafts` are committed."""
        branch = copy.copy(self)
        branch._slots = self._slots.copy()
        branch._positions = self._positions.copy()
        branch._shown = self._shown.copy()
        branch._forget_past()
        for draft in drafts:
            branch.append(draft)
        if branch._summary_position is not None:
            branch._slots.insert(0, branch._slots.pop(branch._summary_position))
        return Projection(branch._slots, branch._system)

    def project_shown(self) -> Projection:
        """Only the messages and the latest record. Without summaries, what was removed outgrows what is shown."""
        wanted = self._shown if self._record_position is None else self._shown | {self._record_position}
        positions = sorted(wanted, key=lambda position: (position != self._summary_position, position))
        return Projection([self._slots[position] for position in positions], self._system)

    def _add(self, slot: Slot) -> None:
        if slot.message:
            self._shown.add(len(self._slots))
        elif slot.entry.custom_type in RECORD_TYPES:
            self._record_position = len(self._slots)
        self._positions[slot.entry.id] = len(self._slots)
        self._slots.append(slot)
        if slot.message and slot.message.role == "system":
            self._set_system(_merged(self._system, slot.message))
        else:
            self._spoken_tokens += slot.tokens

    def _count(self, slot: Slot) -> None:
        if slot.role == "system":
            self._counted_fixed_tokens = None
        elif slot.message and not is_fold(slot.entry):
            self._total_tokens += slot.tokens
            self.given_tokens += slot.tokens if slot.role == "user" else 0
            if counted := provider_tokens(slot.message):
                known = self._counted_fixed_tokens
                first = counted - int(DENSEST_SCALE * self._spoken_tokens)
                self._counted_fixed_tokens = first if known is None else min(known, counted)
        if self._total_tokens > MOST_TOKENS:
            self._forget_past()

    def _forget_past(self) -> None:
        self.keeps_past = False
        self._past, self._past_messages = [], {}

    def _change(self, entry_id: str, changed: Callable[[Slot], Slot]) -> None:
        if gone := self._past_messages.get(entry_id):
            self._past_messages[entry_id] = changed(gone)
        elif (position := self._positions.get(entry_id)) is not None:
            before = self._slots[position]
            after = self._slots[position] = changed(before)
            if after.message:
                self._shown.add(position)
            else:
                self._shown.discard(position)
            if before.role != "system":
                self._spoken_tokens += after.tokens - before.tokens

    def _compact(self, compaction: Entry) -> None:
        start = self._positions.get(compaction.first_kept_entry_id or "", len(self._slots))
        kept = [slot for slot in self._slots[start:] if not (slot.original and slot.original.role == "system")]
        if self.keeps_past:
            staying = {slot.id for slot in kept}
            leaving = [slot for slot in self._slots if slot.id not in staying]
            self._past += [_packed(slot.entry) for slot in leaving]
            self._past_messages |= {slot.id: slot for slot in _messages(leaving)}
        self._slots, self._positions, self._shown = [], {}, set()
        self._spoken_tokens = 0
        self._awaited_compaction = self._record_position = None
        self._set_system(compaction.system_message and _merged(None, compaction.system_message))
        for slot in kept:
            self._add(_inert(slot) if slot.entry.type == "compaction" else slot)
        self._summary_position = len(self._slots)

    def _set_system(self, system: Message | None) -> None:
        self._system = system
        self.system_tokens = message_tokens(system)


def _messages(kept: Iterable[Slot]) -> Iterator[Slot]:
    for slot in kept:
        if not is_fold(slot.entry):
            if slot.entry.type == "compaction":
                yield Slot.of(slot.entry)
            elif slot.original and slot.original.role != "system":
                yield slot


def _packed(entry: Entry) -> Entry | bytes:
    """A long session's folds and records outgrow its messages, and only the report reads them again."""
    is_bulky = is_fold(entry) or entry.custom_type in (HELD_TYPE, *RECORD_TYPES)
    return zlib.compress(msgspec.json.encode(entry), 1) if is_bulky else entry


def _inert(compaction: Slot) -> Slot:
    return Slot(compaction.entry, None, None, 0)


def _merged(current: Message | None, update: Message) -> Message:
    """A later system message adds text, patches sections by name, and removes and adds tools by name."""
    current = current or Message("system")
    removed = {str(tool.get("name")) for tool in update.tools_removed or ()}
    kept = [tool for tool in current.tools_added or () if str(tool.get("name")) not in removed]
    tools = {str(tool.get("name")): tool for tool in (*kept, *(update.tools_added or ()))}
    return Message(
        "system",
        "\n\n".join(filter(None, (text_of(current), text_of(update)))),
        sections=(current.sections or {}) | (update.sections or {}),
        tools_added=tuple(tools.values()) or None,
    )


def _lightened(entry: Entry) -> Entry:
    """Returns the entry with short signatures, for one that is kept as long as the session lasts."""
    if not (entry.message and is_signed(entry.message)):
        return entry
    return replace(
        entry, message=replace(entry.message, content=tuple(map(_lightened_block, blocks_of(entry.message))))
    )


def _lightened_block(block: Block) -> Block:
    names = ("text_signature", "thinking_signature", "thought_signature")
    return replace(block, **{name: it[:_SIGNATURE_CHARS] for name in names if (it := getattr(block, name))})
