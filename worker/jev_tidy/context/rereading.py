"""What the model reads again only because a pass took it out. pi alone would not have paid for that."""

from jev_tidy.context.actions import Look, Read, Recall, Write, action_of
from jev_tidy.context.messages import calls_of, text_of
from jev_tidy.context.slot import Slot
from jev_tidy_protocol.entries import Block, Message

_LEAST_CHARS = 500
"""Shorter outputs are often the same by chance."""


class Rereading:
    """Counts recalls, reads of a file that was in sight before a pass, and outputs that were."""

    def __init__(self) -> None:
        self.added_tokens = 0
        """The latest response and all that has followed it, by pi's estimate."""
        self._calls: dict[str, Block] = {}
        self._again_tokens: list[int] = []
        self._other_messages = 0
        self._in_sight: set[str | int] = set()
        self._taken_out: set[str | int] = set()

    @property
    def again_tokens(self) -> int:
        """Returns the part of `added_tokens` that was read again: all of them, if the turn did nothing else."""
        return self.added_tokens if self._again_tokens and not self._other_messages else sum(self._again_tokens)

    @property
    def is_idle(self) -> bool:
        return not self._calls

    def start_turn(self, response: Message, tokens: int) -> None:
        self._calls = {call.id: call for call in calls_of(response)}
        self.added_tokens = tokens
        self._again_tokens = []
        self._other_messages = 0

    def add(self, slot: Slot) -> None:
        if slot.message is None or slot.role == "system":
            return
        self.added_tokens += slot.tokens
        call = self._calls.get(slot.message.tool_call_id)
        if call and self._note_result(call, text_of(slot.message)):
            self._again_tokens.append(slot.tokens)
        else:
            self._other_messages += 1

    def note_pass(self) -> None:
        self._taken_out |= self._in_sight
        self._in_sight = set()

    def note_summary(self) -> None:
        """After a summary pi alone has to read it all again too."""
        self._in_sight = set()
        self._taken_out = set()

    def _note_result(self, call: Block, text: str) -> bool:
        """Returns whether it was read again."""
        action = action_of(call)
        shown: set[str | int] = {hash(text)} if len(text) >= _LEAST_CHARS else set()
        if isinstance(action, Read | Look):
            shown.update(action.printed)
        is_again = bool(shown & self._taken_out) and not shown & self._in_sight
        self._in_sight |= shown
        if isinstance(action, Write):
            self._in_sight.update(action.paths)
            return False
        return is_again or isinstance(action, Recall)
