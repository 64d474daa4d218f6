"""What a pass decides about, and what it decides."""

from typing import Literal

import msgspec

from jev_tidy.context.estimate import block_chars, char_count, text_tokens, tokens_of
from jev_tidy.context.projection import Pair, Projection
from jev_tidy.context.slot import Slot
from jev_tidy.policy.options import Options

MOST_SHARE = 0.5
"""Past half, one pass could leave the model with less of its working past than pi's summary would."""

Kind = Literal["call", "prose", "unit"]
Scores = dict[str, tuple[float, ...]]
"""By candidate id, one probability for each of the preset's questions. High means keep."""


class Candidate(msgspec.Struct, frozen=True, gc=False):
    """Something that a pass may shorten or remove."""

    id: str
    kind: Kind
    label: str
    position: int
    """Of the message that holds the call or the prose, or that opens the unit."""
    slots: tuple[Slot, ...]
    """A call's result, the message with the prose, or a unit's messages."""
    tokens: int
    pairs: tuple[Pair, ...] = ()
    """One for a `call`."""
    paid_files: tuple[str, ...] = ()
    """Where the answers of a paid call landed. Such a call may be cut, with a note that names them, but not dropped."""


class Decision(msgspec.Struct, frozen=True, gc=False):
    candidate: Candidate
    action: Literal["keep", "cut", "drop"]
    reason: str
    text: str = ""
    """A cut result's whole new text, or the line left where a dropped call stood."""

    @property
    def freed_tokens(self) -> int:
        """Rounded up, where pi rounds a whole message."""
        candidate = self.candidate
        if self.action == "drop" and candidate.kind == "call":
            return candidate.tokens + tokens_of(block_chars(candidate.pairs[0].call) - char_count(self.text))
        return 0 if self.action == "keep" else candidate.tokens - text_tokens(self.text)


class Case(msgspec.Struct, frozen=True):
    """All that a preset's `decide` is given."""

    view: Projection
    candidates: list[Candidate]
    """Oldest first."""
    options: Options
    recall: bool = True
    """Whether a note may point to `tidy_recall`."""
    needed_tokens: int = 0
    """What must be freed to get back under the line."""
    scores: Scores = {}
    by_jev: bool = False
    """False where the scores only restate the local ranking."""
    cwd: str = ""
    home: str = ""

    @property
    def most_tokens(self) -> int:
        return int(self.view.tokens * MOST_SHARE)

    @property
    def target_tokens(self) -> int:
        return min(self.most_tokens, max(round(self.view.tokens * self.options.target), self.needed_tokens))
