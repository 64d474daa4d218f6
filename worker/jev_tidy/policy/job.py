"""What a pass is given, and what it gives back. Every size is pi's estimate."""

from collections.abc import Sequence
from typing import Literal

import msgspec

from jev_tidy.context.estimate import block_chars, char_count, text_tokens, tokens_of
from jev_tidy.context.projection import Pair, Projection
from jev_tidy.context.slot import Slot
from jev_tidy.policy.options import Options
from jev_tidy.policy.overflow import Overflow
from jev_tidy.policy.timing import Moment, Reason
from jev_tidy_protocol.edits import Edit, FoldDraft
from jev_tidy_protocol.entries import Entry
from jev_tidy_protocol.events import Boundary, Command
from jev_tidy_protocol.records import Kept

MOST_SHARE = 0.5
"""Past half, one pass could leave the model with less of its working past than pi's summary would."""

Kind = Literal["call", "prose", "unit"]
Destination = Literal["commit", "pending", "summary", "task", "new_session", "preview"]
"""Into the session: now, at the next boundary, or in place of pi's summary. Into requests until the next task. Into a
new session. Or nowhere."""
Folding = Literal["never", "after_cut", "before_cut", "only", "everything"]
"""When a pass folds. `everything` keeps no recent turns."""
Scores = dict[str, tuple[float, ...]]
"""By candidate id, one probability for each of the preset's questions. High means keep."""


class Candidate(msgspec.Struct, frozen=True, gc=False):
    """Something that a pass may shorten or remove."""

    id: str
    kind: Kind
    label: str
    position: int
    """Where the message stands that holds the call or the prose, or that opens the unit."""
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


class Order(msgspec.Struct, frozen=True):
    """A pass that is wanted, before anything is measured for it."""

    reason: Reason
    destination: Destination
    folding: Folding | None = None
    """None leaves it to the preset."""
    overflow: Overflow | None = None
    options: Options | None = None
    """These stand in for the session's."""


class Budget(msgspec.Struct, frozen=True, kw_only=True):
    """How much a pass must free and may keep. A fold's sizes are for the whole context."""

    keep_recent_tokens: int | None
    """None looks ahead to when even the latest turn is old."""
    needed_tokens: int = 0
    """What must be freed to get back under the line."""
    folding: Folding = "never"
    aim_tokens: int = 0
    line_tokens: int = 0
    window_tokens: int = 0


class Job(Budget, frozen=True, kw_only=True):
    """A snapshot for one pass, so that entries which arrive meanwhile change nothing."""

    event: Boundary | Command
    now: Moment
    options: Options
    reason: Reason
    destination: Destination
    view: Projection
    """What the model would be sent."""
    candidates: Sequence[Candidate] = ()
    """Oldest first."""
    overflow: Overflow | None
    """The refused request that the pass answers."""

    # What the user and pi protect.
    pinned_ids: frozenset[str]
    pinned_paths: tuple[str, ...]
    dropped_ids: frozenset[str]
    """What the user wants left out of folds."""
    withdrawn_ids: frozenset[str]
    """What another extension has kept out of the requests, without an edit."""
    cwd: str
    home: str

    # What the judge is told.
    prompts: tuple[str, ...]
    """They keep the task known where a fold or a summary has replaced the user's messages."""
    unasked_ids: frozenset[str] = frozenset()
    """The candidates that Jev may not be shown."""
    generation: int
    """It grows whenever scores go stale: at a user's message, a pass, a summary or another branch."""
    resets: int
    """How often the user has cleared Jev's judgments."""

    # What a fold is made from.
    history: Sequence[Slot] | None
    """The whole branch, oldest first, or None where that is too long."""
    keeps_thinking: bool
    """Whether the recent turns may keep theirs."""
    earlier_scores: Scores
    is_guest: bool = False
    """A guest cannot cut the recent turns, so those that are too large go into the fold."""

    @property
    def watermark(self) -> str:
        return self.now.newest_id

    @property
    def drafts(self) -> tuple[Entry, ...]:
        """What other extensions are about to commit at this boundary."""
        return self.event.drafts if isinstance(self.event, Boundary) else ()

    @property
    def is_offline(self) -> bool:
        """After an interrupted turn, a pass may not wait on the network."""
        return isinstance(self.event, Boundary) and self.event.outcome != "completed"

    @property
    def recall(self) -> bool:
        """Whether a note may point to `tidy_recall`."""
        return self.now.model.recall

    @property
    def most_tokens(self) -> int:
        return int(self.view.tokens * MOST_SHARE)

    @property
    def target_tokens(self) -> int:
        return min(self.most_tokens, max(round(self.view.tokens * self.options.target), self.needed_tokens))


class Verdicts(msgspec.Struct, frozen=True):
    judge: str
    scores: Scores
    failure: str | None = None
    """Why the rules stand in for the judge."""

    @property
    def by_jev(self) -> Scores:
        """The rules' scores only restate the local ranking."""
        return self.scores if self.judge == "jev" else {}


class Plan(msgspec.Struct, frozen=True):
    """Edits, a fold, or a fold with cuts in the turns that it keeps."""

    after_tokens: int
    decisions: tuple[Decision, ...]
    edits: tuple[Edit, ...]
    fold: FoldDraft | None = None
    kept: tuple[Kept, ...] = ()
    """What the fold holds of each message, and of each call with its result."""
    folded: int = 0
    """The number of messages that the fold takes out of the context."""


class Skipped(msgspec.Struct, frozen=True):
    reason: str
    decisions: tuple[Decision, ...] = ()


class Failed(msgspec.Struct, frozen=True):
    cause: str
    by_judge: bool = False


Outcome = Plan | Skipped | Failed
