"""Builds a new session file: the old entries as they stand, then a pass's edits, fold and records."""

import hashlib
import itertools
import json
import uuid
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import msgspec

from jev_tidy.context.session_file import numbered_id
from jev_tidy.context.slot import new_content
from jev_tidy.sim.recording import NEWEST_SESSION_VERSION, Session
from jev_tidy_protocol.edits import Edit, FoldDraft, Omit, Replace, Restore
from jev_tidy_protocol.entries import Message
from jev_tidy_protocol.records import Custom

Raw = dict[str, Any]


def copied(
    session: Session, source: Path, edits: Sequence[Edit], records: Sequence[Custom], fold: Raw | None = None
) -> Iterator[bytes]:
    """The lines of the new file. The standard json module is used because it carries lone surrogates through."""
    now = datetime.now(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")
    header, *entries = (json.loads(line.decode(errors="replace")) for line in session.lines)
    parent = {} if str(source) == "-" else {"parentSession": str(source.resolve())}
    yield _line(header | {"version": NEWEST_SESSION_VERSION, "id": str(uuid.uuid4()), "timestamp": now} | parent)
    for index, (entry, line) in enumerate(zip(entries, session.lines[1:], strict=True), 1):
        yield _line(entry) if _migrate(entry, index, session.version or 1) else line.rstrip() + b"\n"

    by_id = {entry.get("id"): entry for entry in entries if isinstance(entry.get("id"), str)}
    shown = {entry.id: _content(by_id[entry.id]) for entry in session.branch}
    shown |= {entry.target_id: _content(by_id[entry.id]) for entry in session.branch if entry.type == "context_edit"}
    additions: list[Raw] = []
    for edit in edits:
        match edit:
            case Omit():
                content = None
            case Restore():
                content = _content(by_id[edit.source_id])
            case Replace():
                content = new_content(edit, _blocks(shown[edit.target_id]), _text_block)
        shown[edit.target_id] = content
        replacement = None if content is None else {"content": content}
        additions.append({"type": "context_edit", "targetId": edit.target_id, "replacement": replacement})
    additions += filter(None, [fold])
    additions += ({"type": "custom"} | msgspec.to_builtins(record) for record in records)

    parent_id = session.branch[-1].id
    digests = (hashlib.sha256(f"{len(entries)} {number}".encode()).hexdigest()[:8] for number in itertools.count())
    for addition, entry_id in zip(additions, (digest for digest in digests if digest not in by_id), strict=False):
        by_id[entry_id] = addition
        if addition is fold:  # To keep nothing, pi names the compaction itself.
            addition["firstKeptEntryId"] = addition["firstKeptEntryId"] or entry_id
        yield _line({"type": addition["type"], "id": entry_id, "parentId": parent_id, "timestamp": now} | addition)
        parent_id = entry_id


def compaction(fold: FoldDraft, tokens_before: int, system: Message | None) -> Raw:
    """As pi writes one that an extension supplies."""
    entry = {"type": "compaction", "summary": fold.summary, "firstKeptEntryId": fold.first_kept_id}
    prompt = {"systemMessage": {"content": "", "timestamp": 0} | msgspec.to_builtins(system)} if system else {}
    return entry | {"tokensBefore": tokens_before, "fromHook": True} | prompt


def _migrate(entry: Raw, index: int, version: int) -> bool:
    """As pi does on opening an older file. Whether `entry` changed."""
    if version < 2:
        entry |= {"id": numbered_id(index), "parentId": numbered_id(index - 1) if index > 1 else None}
        if isinstance(kept := entry.pop("firstKeptEntryIndex", None), int) and kept:
            entry["firstKeptEntryId"] = numbered_id(kept)
    message = entry.get("message")
    if version < 3 and isinstance(message, dict) and message.get("role") == "hookMessage":
        message["role"] = "custom"
        return True
    return version < 2


def _content(entry: Raw) -> Any:
    holder = entry.get("replacement") or entry.get("message") or entry
    return holder.get("content") if isinstance(holder, dict) else None


def _blocks(content: Any) -> list[Raw]:
    return [_text_block(content)] if isinstance(content, str) else content or []


def _text_block(text: str) -> Raw:
    return {"type": "text", "text": text}


def _line(entry: Raw) -> bytes:
    return json.dumps(entry, ensure_ascii=False, separators=(",", ":")).encode(errors="backslashreplace") + b"\n"
