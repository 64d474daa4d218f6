"""What every reader of a stored session returns, whichever host wrote it."""

from collections import Counter
from collections.abc import Iterable, Sequence
from hashlib import sha256
from typing import Protocol

import msgspec

from jev_tidy.context.estimate import provider_tokens
from jev_tidy_protocol.entries import Entry, Message
from jev_tidy_protocol.events import Event
from jev_tidy_protocol.prices import Prices, Rates

LIFETIME_S = 1800
"""Caches lapse sooner, but pi keeps an idle one warm for this long."""
_BREAKPOINT_APIS = ("anthropic-messages", "bedrock-converse-stream")


class Unreadable(Exception):
    """One sentence that names the file and what is wrong with it."""


class RecordedModel(msgspec.Struct, frozen=True):
    provider: str = ""
    id: str = ""
    prices: Prices | None = None
    peak_tokens: int = 0
    """The size of the largest request in the recording."""
    window: int = 0
    """Only an event log says."""


class Recording(msgspec.Struct, frozen=True):
    """What a session file, a stream or an event log holds."""

    branch: list[Entry]
    """The active branch, in the current format."""
    cwd: str
    model: RecordedModel
    version: int | None = None
    """Only a session file has one."""
    entries: list[Entry] = []
    """Those of every branch, where it is a session file."""
    lines: list[bytes] = []
    """A session file's readable lines in the current format, if they were asked for."""
    events: list[Event] = []
    """Only an event log has any. The first is a `hello`."""
    name: str = ""
    """What the user has called the session."""
    host: str = "pi"
    host_ids: dict[str, str] = {}
    """The host's own id for each entry, where that is another."""


class Header(msgspec.Struct):
    """The first readable line of a file, which tells its format."""

    type: str
    version: object = None
    cwd: object = ""
    session_id: object = msgspec.field(default=None, name="sessionId")


class Reader(Protocol):
    """Reads one file of one format."""

    def take(self, line: bytes) -> None:
        """Takes the next line. Raises BadLine."""

    def result(self, name: str) -> Recording | None:
        """Returns None if the file was of another format. Raises Unreadable, under `name`, if it is too new."""


def active_branch(entries: Sequence[Entry]) -> list[Entry]:
    """Returns the path from the root to the last entry of the file."""
    unvisited = {entry.id: entry for entry in entries}
    path = []
    next_id = entries[-1].id if entries else None
    while next_id in unvisited:
        path.append(unvisited.pop(next_id))
        next_id = path[-1].parent_id
    return path[::-1]


def prices_at(rates: Rates, api: str = "") -> Prices:
    """Returns the prices of a provider with these rates. One that charges for writing its cache has breakpoints."""
    has_breakpoints = rates.cache_write or api in _BREAKPOINT_APIS
    return Prices(rates, cache="breakpoint" if has_breakpoints else "prefix", lifetime_s=LIFETIME_S)


def guest_recording(host: str, originals: Iterable[tuple[str, Entry]], cwd: str, name: str = "") -> Recording:
    """Chains entries, each given after its host's id. A fold prints thousands of ids, so they get short ones."""
    branch: list[Entry] = []
    host_ids: dict[str, str] = {}
    for host_id, entry in originals:
        short_id = _short(host_id)
        while short_id in host_ids:
            short_id = _short(host_id + short_id)
        host_ids[short_id] = host_id
        parent_id = branch[-1].id if branch else None
        kept_id = entry.first_kept_entry_id and _short(entry.first_kept_entry_id)
        branch.append(msgspec.structs.replace(entry, id=short_id, parent_id=parent_id, first_kept_entry_id=kept_id))
    model = model_of([entry.message for entry in branch if entry.message and entry.message.role == "assistant"])
    return Recording(branch, cwd, model, name=name, host=host, host_ids=host_ids)


def _short(text: str) -> str:
    return sha256(text.encode()).hexdigest()[:8]


def model_of(responses: Sequence[Message]) -> RecordedModel:
    """Returns the model that answered most, without prices."""
    if not responses:
        return RecordedModel()
    [(most, _)] = Counter((message.provider, message.model) for message in responses).most_common(1)
    return RecordedModel(*most, peak_tokens=max(map(provider_tokens, responses)))
