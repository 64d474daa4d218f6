"""What a host sends to the worker, one JSON object a line."""

from typing import Any, Literal

from jev_tidy_protocol.base import Wire
from jev_tidy_protocol.entries import Entry
from jev_tidy_protocol.prices import Prices

Scope = Literal["branch", "session", "project"]


class UserCompaction(Wire, frozen=True):
    """pi's compaction settings for a model as the user's global file alone gives them."""

    enabled: bool
    reserve_tokens: int
    keep_recent_tokens: int


class Model(Wire, frozen=True):
    """The model in use, with pi's compaction settings for it (`modelOverrides` applied)."""

    id: str
    context_window: int
    reserve_tokens: int = 16384
    keep_recent_tokens: int = 20000
    compaction: bool = True
    recall: bool = True
    """Whether the model can call `tidy_recall`."""
    user_compaction: UserCompaction | None = None
    """Given where a project has compaction settings, which must not make Jev be asked sooner or shown more."""
    prices: Prices | None = None
    most_images: int | None = None
    """How many images its provider takes in one request, where pi knows."""

    @property
    def paid(self) -> Prices | None:
        """Its prices, unless it is free."""
        return self.prices if self.prices and self.prices.rates.input > 0 else None

    @property
    def line(self) -> int:
        """pi summarises once usage is past this."""
        return self.context_window - self.reserve_tokens


class Settings(Wire, frozen=True):
    """Settings as the user wrote them; the worker checks them. A later layer wins, but `project` can only narrow."""

    user: dict[str, Any] = {}
    """The `jevTidy` and `jevCompact` members of pi's global settings."""
    project: dict[str, Any] = {}
    """The same members of the project's settings alone."""
    flags: dict[str, str | bool] = {}
    """pi's command-line flags by name, such as `jev-prune`."""
    session: dict[str, Any] = {}
    """The `overrides` of the latest reply that had any, so that a new worker keeps what commands have set."""
    unreadable: str = ""
    """Names a settings file that could not be read. Nothing is then sent to Jev."""


class Hello(Wire, frozen=True, tag="hello"):
    """The first event. The worker answers `ready`."""

    protocol: int
    model: Model
    settings: Settings = Settings()
    cwd: str = ""
    folds: bool = False
    """The host can commit a fold, and sends the whole branch. Otherwise it never gets one."""
    host: Literal["pi", "claude-code", "opencode"] = "pi"
    """Any other than pi is a guest: it sends no entries, settings or positions, and stores no records."""
    session: str = ""
    """A guest's own id of the session."""
    file: str = ""
    """Where a guest stores the session, if it knows."""


class ModelChange(Wire, frozen=True, tag="model"):
    """The model or its settings changed."""

    model: Model


class BranchChange(Wire, frozen=True, tag="branch"):
    """Forget every entry: those of the active branch follow, oldest first.

    A host may leave out what lies before the latest compaction's first kept entry, except `custom` entries,
    unless it offers folds.
    """

    compaction_id: str | None = None
    """The latest compaction on the branch. The ones before it have no effect."""


class Entries(Wire, frozen=True, tag="entries"):
    """New entries at the end of the active branch, jev-tidy's own included once pi has committed them."""

    entries: tuple[Entry, ...]


class Position(Wire, frozen=True):
    """Where the host's session stands. If the worker's copy differs, it replies `resync`."""

    leaf_id: str | None
    context_entries: int
    """The number of entries in pi's projection, drafts not counted."""
    usage: float | None = None
    """pi's context usage in tokens; null where pi does not know."""


_UNSAID = Position(None, 0)


class Boundary(Wire, frozen=True, tag="boundary"):
    """A moment at which a pass may run. Exactly one reply has this `id`."""

    id: int
    kind: Literal["turn_end", "settle", "request", "summary"]
    """`summary`: pi has passed its line between turns and is about to summarise."""
    position: Position = _UNSAID
    outcome: Literal["completed", "aborted", "error"] = "completed"
    drafts: tuple[Entry, ...] = ()
    """What earlier handlers propose at this boundary, as pi previews it."""
    waiting: bool = True
    """False if the host has gone on without waiting: the reply then proposes nothing."""
    overflow: bool = False
    """The turn's error is a context overflow, by pi's own test."""
    at: float | None = None
    """The host's time, in milliseconds since the epoch."""
    manual: bool = False
    """The user asked for this `summary`, with `/compact`."""
    instructions: str = ""
    """What a guest's user typed after `/compact`."""
    newest_id: str = ""
    """A guest's newest row. No fold is made from a store that lacks it."""

    @property
    def can_commit(self) -> bool:
        return self.kind in ("turn_end", "settle")


class Command(Wire, frozen=True, tag="command"):
    """The user typed `/name args`. Exactly one reply has this `id`."""

    id: int
    name: str
    args: str
    position: Position = _UNSAID
    can_compact: bool = False
    """The host can commit a fold at once, so one may come in the reply and not in a held plan."""
    file: str = ""
    """As in `recall`, for the subcommands that look something up."""
    folders: tuple[str, ...] = ()


class Search(Wire, frozen=True, tag="search"):
    """Find passages by their words. Exactly one reply has this `id`."""

    id: int
    query: str
    position: Position = _UNSAID
    scope: Scope = "branch"
    file: str = ""
    """The session's own file, which holds its other branches."""
    folders: tuple[str, ...] = ()
    """Where the project's other sessions may be."""
    within: tuple[str, ...] | None = None
    """The only ids to find."""
    resumes: bool = False
    """The last reply gave only this search's progress."""
    opens: bool = False
    """`query` is a hit's id. The hits are then all of that text, and of a result's call."""
    unmasked: bool = False
    """Only the user will read the answer, so other sessions' secrets stay in it."""
    since: float = 0
    """Nothing older is found. It is in milliseconds since the epoch."""


class Recall(Wire, frozen=True, tag="recall"):
    """The model called `tidy_recall`. Exactly one reply has this `id`, and its `found.parts` are the tool's result."""

    id: int
    arguments: dict[str, Any]
    """As the model gave them."""
    position: Position = _UNSAID
    file: str = ""
    """The session's own file, which holds its other branches."""
    folders: tuple[str, ...] = ()
    """Where the project's other sessions may be."""
    for_user: bool = False
    """Only the user will read the answer, so it has no pages, and other sessions' secrets stay in it."""
    typed: str = ""
    """In place of `arguments`: what the user typed after `/jev-tidy`, such as `recall --since 7d parser`."""
    in_steps: bool = False
    """A slow answer may give only its progress, and the host then asks again with `resumes`."""
    resumes: bool = False


class Guard(Wire, frozen=True, tag="guard"):
    """The model is about to make a call that may write a mark. Exactly one reply has this `id`."""

    id: int
    tool: str
    arguments: Any
    position: Position = _UNSAID


class Compaction(Wire, frozen=True, tag="compaction"):
    """pi is about to summarise, so scoring ahead is wasted. The compaction entry arrives like any other."""


class Cancel(Wire, frozen=True, tag="cancel"):
    """Stop the work on boundary or command `id`. Its one reply is then `cancelled`, unless it is already out."""

    id: int


class Shutdown(Wire, frozen=True, tag="shutdown"):
    """Cancel what is running and exit. The end of the input lets running work finish first."""


class Answers(Wire, frozen=True, tag="answers"):
    """In event logs only: what the judge gave the pass that ran after message `watermark`."""

    watermark: str
    judge: str
    scores: dict[str, tuple[float, ...]] = {}
    failure: str | None = None


Event = (
    Hello
    | ModelChange
    | BranchChange
    | Entries
    | Boundary
    | Command
    | Search
    | Recall
    | Guard
    | Compaction
    | Cancel
    | Shutdown
    | Answers
)
