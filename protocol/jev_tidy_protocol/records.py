"""What jev-tidy stores in a pi session, as the `data` of `custom` entries. The model sees none of it."""

from typing import Any, Literal

from jev_tidy_protocol.base import Wire
from jev_tidy_protocol.edits import Edit, FoldDraft
from jev_tidy_protocol.events import Model

RECORD_VERSION = 1

RECORD_TYPES = ("jev-tidy", "cx-jev-tidy")
"""The `customType` of a Record: the second under the `cx` preset."""
REMOVED_TYPE = "jev-tidy-removed"
HELD_TYPE = "jev-tidy-held"
MARK_TYPE = "jev-tidy-mark"

PassKind = Literal["cut", "fold"]
PassTrigger = Literal["line", "overflow", "limit", "pays", "cold", "manual"]


class Custom(Wire, frozen=True):
    """A `custom` entry for the host to append."""

    custom_type: str
    data: Any


class Item(Wire, frozen=True):
    """One thing that a pass cut or dropped."""

    id: str
    action: Literal["cut", "drop"]
    label: str
    freed_tokens: int
    reason: str
    scores: tuple[float, ...] = ()


Fate = Literal["whole", "part", "file", "named", "counted", "out"]
"""`counted`: a later, equal one stands for it. `out`: only a mark does. `file`, in release 0.3: its file is quoted."""


class Kept(Wire, frozen=True):
    """What a fold holds of one message, or of one call with its result."""

    id: str
    fate: Fate
    start: int = 0
    stop: int = 0
    """Where that stands in the fold's text, in code points."""


class Record(Wire, frozen=True):
    """One applied pass. It follows its edits and its fold. Token counts are pi's estimate."""

    version: int
    before: int
    after: int
    cut: int
    dropped: int
    stub_tokens: int
    judge: str
    preset: str
    targets: tuple[str, ...]
    items: tuple[Item, ...]
    flat_scores: bool = False
    jev_failure: str | None = None
    held: bool = False
    """The edits were held for one task, and never entered the session."""
    kind: PassKind = "cut"
    """A fold's `cut`, `targets` and `items` are the cuts within its recent window."""
    trigger: PassTrigger | None = None
    folded: int = 0
    """The number of messages that a fold took out of the context."""
    cost_usd: float | None = None
    """What the pass adds to the next request, by the model's prices. An estimate."""
    scale: float = 1
    """What the provider counted then for each token of the estimate. Sizes that people read are multiplied by it."""
    saved_usd: float | None = None
    """An estimate of what had been saved until then, against pi alone. Absent where the model has no prices."""
    kept: tuple[Kept, ...] = ()
    """What a fold holds, less what is `out`. Folds of release 0.2 do not say."""
    scores: dict[str, tuple[float, ...]] = {}
    """What Jev said of each output that a fold asked about, by its id. Later folds go by it too."""
    summary_usd: float | None = None
    """What the model's summary on top of a fold cost. The host that adds one says so."""


class Removed(Wire, frozen=True):
    """One unit that the `curator` preset removed, for the transcript's `[jev removed]` line."""

    version: int
    id: str
    label: str
    tokens: int
    text: str


class Held(Wire, frozen=True):
    """Edits that the host applies to outgoing requests. The last Held on a branch counts; an empty one ends a hold.

    `until: "commit"` waits for the next boundary, where the worker returns the edits and `records` for good.
    `until: "task"` is never committed, and lapses at the next user message.
    """

    version: int
    until: Literal["commit", "task"]
    edits: tuple[Edit, ...] = ()
    records: tuple[Custom, ...] = ()
    freed_tokens: int = 0
    fold: FoldDraft | None = None
    """With `until: "commit"`, and always with a `firstKeptId`."""


class Mark(Wire, frozen=True):
    """A decision that outlasts the worker: a pin, an undo, a setting, or what a model turned out to refuse."""

    version: int
    text: str
    pinned_ids: tuple[str, ...] = ()
    pinned_paths: tuple[str, ...] = ()
    undone_ids: tuple[str, ...] = ()
    targets: tuple[str, ...] = ()
    halted_model: str | None = None
    thinkless_model: str | None = None
    """It refused thinking from before a fold, so its folds keep the recent turns without their thinking."""
    resumed_model: str | None = None
    unpinned: tuple[str, ...] = ()
    """Ids and paths."""
    settings: dict[str, Any] = {}
    """What a command set. Read back from a session, it can only narrow what Jev is shown, as a project's can."""
    limits: dict[str, int] = {}
    """By model, the tokens that its server really takes. `resumedModel` forgets it."""
    model: Model | None = None
    """The bill goes by its prices and line from here on, whatever the session is later resumed with."""
    dropped_ids: tuple[str, ...] = ()
    """Later folds leave these out, until they are pinned."""
    withdrawn_ids: tuple[str, ...] = ()
    """Another extension keeps these out of requests, so folds leave them out too."""
    returned_ids: tuple[str, ...] = ()
    """These were withdrawn, and are sent again."""
