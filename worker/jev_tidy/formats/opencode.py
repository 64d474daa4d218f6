"""Reads opencode's database, which may be in use. A session's path is `<database>/<session id>`."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, suppress
from os import getenv
from pathlib import Path
from typing import Any

from msgspec import json, structs

from jev_tidy.formats.pi import Raw
from jev_tidy.formats.recording import Recording, Unreadable, guest_recording
from jev_tidy_protocol.entries import Block, Entry, Message, Usage
from jev_tidy_protocol.ndjson import BadLine, decode

_SESSIONS = "SELECT id, directory FROM session_v2 WHERE parent_id IS NULL ORDER BY time_created"
_SESSION = "SELECT directory, coalesce(title, '') FROM session_v2 WHERE id = ?"
_MESSAGES = """
SELECT id, type, time_created, CAST(data AS BLOB), (
    SELECT CAST(json_group_array(json(data)) AS BLOB)
    FROM (SELECT data FROM session_part WHERE message_id = m.id ORDER BY ordinal)
)
FROM session_message m WHERE session_id = ? AND seq < coalesce((
    SELECT undone.seq FROM session_v2 s JOIN session_message undone ON undone.id = json_extract(s.revert, '$.messageID')
    WHERE s.id = m.session_id
), seq + 1) ORDER BY seq
"""
_STAMP = """
SELECT 1000000 * max(s.time_updated, coalesce(max(m.time_updated), 0)),
       coalesce(sum(length(m.data)), 0) + coalesce(length(s.revert), 0)
FROM session_v2 s LEFT JOIN session_message m ON m.session_id = s.id WHERE s.id = ? GROUP BY s.id
"""
_JSON = json.Decoder()


def store() -> Path:
    data = getenv("XDG_DATA_HOME") or Path.home() / ".local/share"
    return Path(data, "opencode", getenv("OPENCODE_DB", "opencode.db"))


def sessions(store: Path) -> dict[Path, str]:
    """Returns each session's folder. A subagent's session is not listed, though it can be read."""
    with suppress(Unreadable):
        return {store / session: cwd for session, cwd in _rows(store, _SESSIONS)}
    return {}


def stamp(path: Path) -> tuple[int, int] | None:
    """Returns when the session last changed, in nanoseconds, and its size."""
    with suppress(Unreadable):
        for changed_ns, size in _rows(path.parent, _STAMP, path.name):
            return changed_ns, size
    return None


def read(path: Path) -> Recording:
    """Leaves out what was undone. A queued message is not among the rows until it is sent. Raises Unreadable."""
    session = _rows(path.parent, _SESSION, path.name)
    if not session:
        raise Unreadable(f"opencode has no session {path}.")
    originals = []
    for message_id, kind, time, data, parts in _rows(path.parent, _MESSAGES, path.name):
        # A row of a shape that is not known is passed over.
        with suppress(BadLine, LookupError, TypeError, AttributeError):
            for entry in _entries(kind, decode(_JSON, data), decode(_JSON, parts)):
                originals.append((message_id, structs.replace(entry, timestamp=time)))
    return guest_recording("opencode", originals, *session[0])


def _rows(store: Path, query: str, *values: str) -> list[Any]:
    try:
        with closing(sqlite3.connect(store.absolute().as_uri() + "?mode=ro", uri=True)) as database:
            return database.execute(query, values).fetchall()
    except sqlite3.Error as error:
        raise Unreadable(f"cannot read {store} as a database of opencode 2: {error}.") from None


def _entries(kind: str, row: Raw, parts: list[Raw]) -> Iterator[Entry]:
    match kind:
        case "user":
            yield Entry("message", message=Message(kind, _blocks([row, *row.get("files", [])])))
        case "assistant":
            for message in _response(row, parts or row["content"]):
                yield Entry("message", message=message)
        case "synthetic" | "skill":
            yield Entry("custom_message", custom_type=kind, content=_blocks([row]))
        case "compaction" if row["status"] == "completed":
            # The plugin stores a fold in a code fence.
            yield Entry(
                kind, summary=row["summary"].strip("`\n"), first_kept_entry_id=row.get("metadata", {}).get("keepID")
            )


def _response(row: Raw, parts: list[Raw]) -> list[Message]:
    """Returns the model's message, and then the results that opencode stores inside it."""
    content = []
    results = []
    for part in parts:
        match part:
            case {"type": "text", "text": str(text)}:
                content.append(Block("text", text))
            case {"type": "reasoning", "text": str(text)}:
                content.append(Block("thinking", thinking=text))
            case {"id": str(call), "name": str(name), "state": {"status": "completed" | "error"} as state}:
                content.append(Block("toolCall", id=call, name=name, arguments=state["input"]))
                error = state.get("error", {})
                output = _blocks([error, *state.get("content", [])])
                has_failed = bool(error or state.get("metadata", {}).get("exit"))
                results.append(Message("toolResult", output, tool_call_id=call, tool_name=name, is_error=has_failed))
    model = row["model"]
    response = Message("assistant", tuple(content), model["providerID"], model["id"], _usage(row))
    return [response, *results] if content else []


def _usage(row: Raw) -> Usage | None:
    match row:
        case {"tokens": {"input": fresh, "output": output, "reasoning": reasoning, "cache": cache}, "cost": cost}:
            return Usage(fresh, output + reasoning, cache["read"], cache["write"], cost={"total": cost})
    return None


def _blocks(items: list[Raw]) -> tuple[Block, ...]:
    """Keeps text, an error's message and the places of images. Other files are left out."""
    blocks = []
    for item in items:
        match item:
            case {"text": str(text)} | {"message": str(text)}:
                blocks.append(Block("text", text))
            case {"mime": mime} if mime.startswith("image/"):
                blocks.append(Block("image"))
    return tuple(blocks)
