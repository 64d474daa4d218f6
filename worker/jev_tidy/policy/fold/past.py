"""What a fold is made from: the branch's messages as they were before jev-tidy changed any."""

from collections.abc import Sequence

from jev_tidy.context.estimate import message_tokens
from jev_tidy.context.messages import is_fold, text_of
from jev_tidy.context.projection import Pair, Projection
from jev_tidy.context.slot import Slot
from jev_tidy.policy.candidates import Scope, whole_results
from jev_tidy.policy.digest.appraisal import shown_text
from jev_tidy.policy.digest.mentions import Mentions
from jev_tidy.policy.files.follow import follow
from jev_tidy.policy.files.heat import Heat
from jev_tidy.policy.files.outdated import Outdated
from jev_tidy.policy.files.text import telling_lines


class Past:
    """Positions index `view`, which also holds the recent window, since later calls outdate earlier results."""

    def __init__(self, history: Sequence[Slot], window: Sequence[Slot], scope: Scope) -> None:
        """`window` is what stays after the fold, as it will be shown."""
        self.view = Projection(originals(history))
        staying = (self.view.positions.get(slot.id) for slot in window)
        self.end = min((position for position in staying if position is not None), default=len(self.view.slots))
        self.slots = self.view.slots[: self.end]
        self.pairs: list[Pair] = [pair for pair in self.view.pairs if pair.result_position < self.end]
        self.files, self.file_of = follow(self.view.pairs, scope.cwd, scope.home)
        self.outdated = Outdated(self.files)
        self.whole = whole_results(self.view, scope)
        self.mentions = Mentions(self.view)
        self.staying = [shown_text(slot.message) for slot in reversed(window)]
        self.in_sight = telling_lines("\n".join(self.staying))
        self.heat = Heat(self.view, self.mentions, self.file_of, self.in_sight)

    def age(self, position: int) -> int:
        """In messages."""
        return len(self.view.slots) - position


def originals(history: Sequence[Slot]) -> list[Slot]:
    """Less earlier folds, the system's messages, and what the model was never meant to see."""
    slots = []
    for slot in history:
        message = slot.source
        if message is None or message.role == "system" or message.exclude_from_context or is_fold(slot.entry):
            continue
        if message.role != "assistant" or message.stop_reason != "error" or text_of(message):
            is_same = message is slot.message
            slots.append(slot if is_same else Slot(slot.entry, slot.original, message, message_tokens(message)))
    return slots
