"""The active branch of a session, kept up to date at a constant cost for each entry."""

import copy
from collections.abc import Iterable

from jev_tidy.context.estimate import message_tokens
from jev_tidy.context.messages import text_of
from jev_tidy.context.projection import Projection
from jev_tidy.context.records import claimed_ids
from jev_tidy.context.slot import Slot
from jev_tidy_protocol.entries import Entry, Message
from jev_tidy_protocol.records import RECORD_TYPES


class Branch:
    """What a compaction replaces is forgotten, so memory follows the live context rather than the session."""

    def __init__(self, compaction_id: str | None = None) -> None:
        """Compactions before `compaction_id` have no effect: the latest may keep what an earlier one replaced."""
        self.leaf_id: str | None = None
        self._awaited_compaction = compaction_id
        self._slots: list[Slot] = []
        self._positions: dict[str, int] = {}
        self._shown: set[int] = set()
        self._record_position: int | None = None
        self._summary_position: int | None = None
        self._system: Message | None = None
        self.system_tokens = 0
        self._spoken_tokens = 0

    @classmethod
    def of(cls, entries: Iterable[Entry]) -> "Branch":
        path = list(entries)
        branch = cls(next((entry.id for entry in reversed(path) if entry.type == "compaction"), None))
        for entry in path:
            branch.append(entry)
        return branch

    def __len__(self) -> int:
        return len(self._slots)

    def __contains__(self, entry_id: str) -> bool:
        return entry_id in self._positions

    @property
    def tokens(self) -> int:
        return self.system_tokens + self._spoken_tokens

    def slot(self, entry_id: str) -> Slot:
        return self._slots[self._positions[entry_id]]

    def append(self, entry: Entry) -> None:
        self.leaf_id = entry.id
        slot = Slot.of(entry)
        if entry.type == "compaction":
            if self._awaited_compaction in (None, entry.id):
                self._compact(entry)
            else:
                slot = _inert(slot)
        elif entry.type == "context_edit" and entry.target_id in self._positions:
            self._edit(entry)
        for target_id in filter(self.__contains__, claimed_ids(entry)) if entry.custom_type else ():
            self._slots[self._positions[target_id]] = self.slot(target_id).claiming()
        self._add(slot)

    def project(self, drafts: Iterable[Entry] = ()) -> Projection:
        """The projection as it will be once `drafts` are committed."""
        branch = copy.copy(self)
        branch._slots, branch._positions = self._slots.copy(), self._positions.copy()
        branch._shown = self._shown.copy()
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

    def _edit(self, edit: Entry) -> None:
        position = self._positions[edit.target_id]
        before = self._slots[position]
        after = self._slots[position] = before.after(edit)
        (self._shown.add if after.message else self._shown.discard)(position)
        if before.role != "system":
            self._spoken_tokens += after.tokens - before.tokens

    def _compact(self, compaction: Entry) -> None:
        kept = self._slots[self._positions.get(compaction.first_kept_entry_id or "", len(self._slots)) :]
        self._slots, self._positions, self._spoken_tokens, self._awaited_compaction = [], {}, 0, None
        self._shown, self._record_position = set(), None
        self._set_system(compaction.system_message and _merged(None, compaction.system_message))
        for slot in kept:
            if not (slot.original and slot.original.role == "system"):
                self._add(_inert(slot) if slot.entry.type == "compaction" else slot)
        self._summary_position = len(self._slots)

    def _set_system(self, system: Message | None) -> None:
        self._system, self.system_tokens = system, message_tokens(system)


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
