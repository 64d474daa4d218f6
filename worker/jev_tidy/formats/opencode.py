"""Reads opencode's database, which may be in use. A session's path is `<database>/<session id>`."""

import os
import sqlite3
from collections import defaultdict
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from jev_tidy.formats.pi import Raw, from_line, to_line
from jev_tidy.formats.recording import Recording, Unreadable, guest_recording
from jev_tidy_protocol.ndjson import BadLine, decode_entry

_SESSIONS = "SELECT id, directory FROM session_v2 WHERE parent_id IS NULL ORDER BY time_created"
_SESSION = "SELECT directory, coalesce(title, ''), json_extract(revert, '$.messageID') FROM session_v2 WHERE id = ?"
_MESSAGES = "SELECT id, type, time_created, CAST(data AS BLOB) FROM session_message WHERE session_id = ? ORDER BY seq"
_PARTS = "SELECT message_id, CAST(data AS BLOB) FROM session_part WHERE session_id = ? ORDER BY ordinal"
_STAMP = """
SELECT 1000000 * max(s.time_updated, coalesce(max(m.time_updated), 0)),
       coalesce(sum(length(m.data)), 0) + coalesce(length(s.revert), 0)
FROM session_v2 s LEFT JOIN session_message m ON m.session_id = s.id WHERE s.id = ? GROUP BY s.id
"""
_STOP_REASONS = {"tool-calls": "toolUse", "length": "length"}


def store() -> Path:
    data = Path(os.environ.get("XDG_DATA_HOME") or Path.home() / ".local/share")
    return data / "opencode" / os.environ.get("OPENCODE_DB", "opencode.db")


def sessions(store: Path) -> dict[Path, str]:
    """Returns each session's folder. A subagent's session is not listed, though it can be read."""
    with suppress(Unreadable), _opened(store) as database:
        return {store / session: cwd for session, cwd in database.execute(_SESSIONS)}
    return {}


def stamp(path: Path) -> tuple[int, int] | None:
    """Returns when the session last changed, in nanoseconds, and its size."""
    with suppress(Unreadable), _opened(path.parent) as database:
        found: tuple[int, int] | None = database.execute(_STAMP, [path.name]).fetchone()
        return found
    return None


def read(path: Path) -> Recording:
    """Leaves out what was undone. A queued message is not among the rows until it is sent. Raises Unreadable."""
    with _opened(path.parent) as database:
        session = database.execute(_SESSION, [path.name]).fetchone()
        if not session:
            raise Unreadable(f"{path.parent} has no session {path.name}.")
        cwd, title, first_undone = session
        parts = defaultdict(list)
        for message_id, part in database.execute(_PARTS, [path.name]):
            parts[message_id].append(part)
        originals = []
        for message_id, kind, time, data in database.execute(_MESSAGES, [path.name]):
            if message_id == first_undone:
                break
            # A row of a shape that is not known is passed over.
            with suppress(BadLine, ValueError, LookupError, TypeError, AttributeError):
                for entry in _entries(kind, from_line(data), parts[message_id]):
                    originals.append((message_id, decode_entry(to_line(entry | {"timestamp": time}))))
    return guest_recording("opencode", originals, cwd, title)


@contextmanager
def _opened(store: Path) -> Iterator[sqlite3.Connection]:
    """Gives one snapshot, read-only."""
    try:
        with closing(sqlite3.connect(f"{store.absolute().as_uri()}?mode=ro", uri=True)) as database:
            database.execute("BEGIN")
            yield database
    except sqlite3.Error as error:
        raise Unreadable(f"cannot read {store} as a database of opencode 2: {error}.") from None


def _entries(kind: str, row: Raw, parts: list[bytes]) -> list[Raw]:
    match kind:
        case "user":
            return [_message("user", [_text(row["text"]), *_blocks(row.get("files", []))])]
        case "assistant":
            return _response(row, [from_line(part) for part in parts] or row["content"])
        case "synthetic" | "skill":
            return [{"type": "custom_message", "customType": kind, "content": row["text"]}]
        case "compaction" if row["status"] == "completed":
            kept_id = row.get("metadata", {}).get("keepID")
            return [{"type": "compaction", "summary": row["summary"], "firstKeptEntryId": kept_id}]
    return []


def _response(row: Raw, parts: list[Raw]) -> list[Raw]:
    """Returns the model's message, and then the results that opencode stores inside it."""
    content: list[Raw] = []
    results = []
    for part in parts:
        match part:
            case {"type": "text", "text": text}:
                content.append(_text(text))
            case {"type": "reasoning", "text": text}:
                content.append({"type": "thinking", "thinking": text})
            case {"id": call_id, "name": name, "state": {"status": "completed" | "error"} as state}:
                content.append({"type": "toolCall", "id": call_id, "name": name, "arguments": state["input"]})
                error = [_text(state["error"]["message"])] if "error" in state else []
                output = error + _blocks(state.get("content", []))
                has_failed = bool(error or state.get("metadata", {}).get("exit"))
                results.append(_message("toolResult", output, toolCallId=call_id, toolName=name, isError=has_failed))
    if not content:
        return []
    response = _message(
        "assistant",
        content,
        provider=row["model"]["providerID"],
        model=row["model"]["id"],
        usage=_usage(row),
        stopReason=_STOP_REASONS.get(row.get("finish", ""), "stop"),
    )
    return [response, *results]


def _usage(row: Raw) -> Raw | None:
    if not (tokens := row.get("tokens")):
        return None
    return {
        "input": tokens["input"],
        "output": tokens["output"] + tokens["reasoning"],
        "cacheRead": tokens["cache"]["read"],
        "cacheWrite": tokens["cache"]["write"],
        "cost": {"total": row.get("cost")},
    }


def _blocks(items: list[Raw]) -> list[Raw]:
    """Keeps text and the places of images. Other files are left out."""
    texts = [_text(item["text"]) for item in items if "text" in item]
    return texts + [{"type": "image"} for item in items if item.get("mime", "").startswith("image/")]


def _text(text: str) -> Raw:
    return {"type": "text", "text": text}


def _message(role: str, content: list[Raw], **fields: object) -> Raw:
    return {"type": "message", "message": {"role": role, "content": content, **fields}}
