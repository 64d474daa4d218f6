"""How a provider counts a context: as it did in the recording, or by one rule."""

from collections.abc import Sequence

from jev_tidy.context.branch import Branch
from jev_tidy.context.estimate import IMAGE_CHARS, char_count, message_tokens, provider_tokens
from jev_tidy.context.messages import blocks_of, image_count
from jev_tidy.sim.sight import is_completed, sent_text
from jev_tidy_protocol.entries import Entry, Message

_LEAST_SCALE = 0.5
_MOST_SCALE = 5
"""A count further than this from the estimate is not a count of the same context."""
_CHARS_PER_TOKEN = 3
"""Providers count 1.1 to 2.2 times pi's estimate of four."""
_FRAME_CHARS = 40
"""What marks a block off: its role, its type, a call's id."""
_OPENING_TOKENS = 3000
"""A usual system prompt with its tools. Older session files do not hold theirs."""
_SYSTEM = Entry("message", "system", message=Message("system", " " * 3000))
"""The part of that which pi's own estimate counts."""


class Gauge:
    """Stands for a provider's tokenizer: a context's count is `usage` of its messages' weights, here pi's estimates."""

    def __init__(self, scale: float = 1) -> None:
        self.scale = scale
        self._overhead_tokens: int | None = None
        """The system prompt and tools, which older session files do not hold."""

    def weight(self, message: Message) -> int:
        return message_tokens(message)

    def usage(self, weight: int) -> int:
        return round((self._overhead_tokens or 0) + self.scale * weight)

    def output_tokens(self, response: Message) -> int:
        """The recorded count includes reasoning that the session does not hold."""
        return int((response.usage and response.usage.output) or self.scale * self.weight(response))

    def learn(self, entry: Entry) -> None:
        """Takes in the recording's next entry. This gauge keeps its scale."""

    def missing_entries(self, entries: Sequence[Entry]) -> list[Entry]:
        """Returns what today's pi would have written before `entries`. Recorded counts allow for it already."""
        return []


class RecordedGauge(Gauge):
    """Follows what the provider counted for the recorded context."""

    def __init__(self) -> None:
        super().__init__()
        self._recorded = Branch()

    def learn(self, entry: Entry) -> None:
        self._recorded.append(entry)
        counted = provider_tokens(entry.message) if entry.message else 0
        estimated = self._recorded.tokens
        if counted and counted >= _LEAST_SCALE * estimated > 0:
            if self._overhead_tokens is None:
                self._overhead_tokens = max(0, counted - estimated)
            self._overhead_tokens = min(self._overhead_tokens, max(0, counted - round(_LEAST_SCALE * estimated)))
            if (scale := (counted - self._overhead_tokens) / estimated) <= _MOST_SCALE:
                self.scale = scale


class RuleGauge(Gauge):
    """Counts by characters, for another model than the recorded one, whose tokenizer then says nothing."""

    def weight(self, message: Message) -> int:
        if message.role == "system":
            return max(0, message_tokens(message) * 4 // _CHARS_PER_TOKEN - _OPENING_TOKENS)
        if not is_completed(message):
            return 0  # pi does not send it again.
        chars = char_count(sent_text(message)) + _FRAME_CHARS * len(blocks_of(message))
        return -(-(chars + IMAGE_CHARS * image_count(message)) // _CHARS_PER_TOKEN)

    def usage(self, weight: int) -> int:
        return _OPENING_TOKENS + weight

    def output_tokens(self, response: Message) -> int:
        return self.weight(response)

    def missing_entries(self, entries: Sequence[Entry]) -> list[Entry]:
        return [] if any(entry.message and entry.message.role == "system" for entry in entries) else [_SYSTEM]
