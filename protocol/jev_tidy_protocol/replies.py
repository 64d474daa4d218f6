"""What the worker sends to its host, one JSON object a line."""

from collections.abc import Sequence
from typing import Any, Literal

from jev_tidy_protocol.base import Wire
from jev_tidy_protocol.edits import Edit, FoldDraft
from jev_tidy_protocol.entries import Image
from jev_tidy_protocol.records import Custom

Warming = Literal["off", "streaming", "idle"]


class Notice(Wire, frozen=True):
    """Text for the user. A `warning` is one line that also belongs on stderr where there is no UI; `info` does not."""

    level: Literal["info", "warning"]
    text: str


class Status(Wire, frozen=True):
    """What the host needs to know between replies."""

    preset: str
    footer: str
    deadline_ms: int
    wake_tokens: int | None
    """The host need not wait at a completed turn while pi's usage is at or below this. Null: never."""
    before_requests: bool
    """Whether to send a `request` boundary, and wait for it, before each model request."""
    folds: bool = False
    """Whether a `summary` boundary is also wanted before pi summarises for an overflow."""
    early_tokens: int | None = None
    """Past this usage, also wait at a turn that the model will go on from, and send a `request` boundary before a
    request that comes after `cold_at`, or before the first reply for the present model."""
    aside: str = ""
    """The line to show if pi now summarises by itself, unless a failure has just said why."""
    cold_at: float | None = None
    """When the provider's cache is taken to lapse, in milliseconds since the epoch. Null: never."""
    warming: Warming = "off"
    """When to have pi warm a cache that passes have made too small for it: `streaming` is only during a run."""


class Spend(Wire, frozen=True):
    """What Jev was paid since the last reply."""

    provider: str
    model: str
    input_tokens: int
    output_tokens: int
    cost_usd: float


class NewSession(Wire, frozen=True):
    """Once the user agrees, copy the branch to a new session whose parent is this one, and append these there."""

    question: str
    """Empty where the user has asked for it already."""
    edits: tuple[Edit, ...]
    records: tuple[Custom, ...]
    fold: FoldDraft | None = None
    goal: str = ""
    """For the editor."""


class Hit(Wire, frozen=True):
    """A passage. `origin` and `file` are empty on the present branch."""

    id: str
    kind: str
    time: str
    subject: str
    origin: str
    file: str
    text: str
    following: str = ""
    """After someone's words, the start of the next message."""
    was_rerun: bool = False
    """It is the result of a command that was run again later."""


class Found(Wire, frozen=True):
    """The answer to a search, best first, or to a recall. With `progress` there is none yet: ask again."""

    hits: tuple[Hit, ...] = ()
    notes: tuple[str, ...] = ()
    progress: str = ""
    parts: Sequence[str | Image] = ()
    """A recall's finished texts, and the images for the host to attach between them."""
    is_error: bool = False


class SlashCommand(Wire, frozen=True):
    """A command for the host to offer, with what each of its completions does."""

    name: str
    description: str
    completions: dict[str, str]
    preset: str | None = None
    """The only preset under which it exists."""


class Ready(Wire, frozen=True, tag="ready"):
    """The answer to `hello`. If `protocol` is not the host's, the worker says so and exits."""

    protocol: int
    version: str
    status: Status
    notices: tuple[Notice, ...] = ()
    commands: tuple[SlashCommand, ...] = ()


Outcome = Literal["idle", "applied", "skipped", "failed", "cancelled", "resync"]


class Reply(Wire, frozen=True, tag="reply"):
    """The one answer to an event that has an `id`. The host appends `edits`, then `fold`, then `records`.

    Only `turn_end` and `settle` boundaries get `edits`; elsewhere they come inside a Held record.
    A `summary` boundary can get a `fold`, which the host supplies in place of pi's summary.
    """

    id: int
    outcome: Outcome
    status: Status
    edits: tuple[Edit, ...] = ()
    records: tuple[Custom, ...] = ()
    failure: str | None = None
    """The line that the worker wrote to stderr for this reply, starting `jev-tidy:`."""
    notices: tuple[Notice, ...] = ()
    retry: bool = False
    """Have pi send the model request again."""
    new_session: NewSession | None = None
    overrides: dict[str, Any] | None = None
    spend: Spend | None = None
    found: Found | None = None
    objection: str | None = None
    """The guard stops the call, and this is its result."""
    fold: FoldDraft | None = None
