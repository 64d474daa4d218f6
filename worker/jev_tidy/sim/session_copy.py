"""Builds a new session file: the old entries as they stand, then a pass's edits, fold and records."""

import hashlib
import itertools
import uuid
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import msgspec

from jev_tidy.context.apply import apply_plan
from jev_tidy.context.branch import Branch
from jev_tidy.sim.recording import NEWEST_SESSION_VERSION, Raw, Session, from_line, to_line
from jev_tidy_protocol.edits import Edit, FoldDraft
from jev_tidy_protocol.entries import Content, Entry
from jev_tidy_protocol.records import Custom


def copied(
    session: Session,
    source: Path,
    edits: Sequence[Edit],
    records: Sequence[Custom],
    fold: FoldDraft | None = None,
    tokens_before: int = 0,
) -> Iterator[bytes]:
    """Yields the lines of the new file."""
    now = datetime.now(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")
    header, *entries = map(from_line, session.lines)
    parent = {} if str(source) == "-" else {"parentSession": str(source.resolve())}
    yield to_line(header | {"version": NEWEST_SESSION_VERSION, "id": str(uuid.uuid4()), "timestamp": now} | parent)
    yield from (line.rstrip() + b"\n" for line in session.lines[1:])

    by_id = {entry["id"]: entry for entry in entries if isinstance(entry.get("id"), str)}
    written = dict(pair for entry in session.branch for pair in _as_written(entry, by_id[entry.id]))
    for new in apply_plan(Branch.of(session.branch), edits, records, _new_ids(len(entries), set(by_id)), fold):
        head = {"type": new.type, "id": new.id, "parentId": new.parent_id, "timestamp": now}
        if new.type == "context_edit":
            replacement = new.replacement and {"content": _rewritten(new.replacement.content, written)}
            yield to_line(head | {"targetId": new.target_id, "replacement": replacement})
        elif new.type == "compaction":
            yield to_line(head | _compaction(new, tokens_before))
        else:
            yield to_line(head | {"customType": new.custom_type, "data": new.data})


def _as_written(entry: Entry, raw: Raw) -> Iterator[tuple[int, Any]]:
    """Decoding loses images and unknown fields. So each block, or plain text, is found again by its identity."""
    if content := (entry.replacement or entry.message or entry).content:
        whole = (raw.get("replacement") or raw.get("message") or raw)["content"]
        yield from [(id(content), whole)] if isinstance(content, str) else zip(map(id, content), whole, strict=True)


def _rewritten(content: Content, written: dict[int, Any]) -> Any:
    if isinstance(content, str):
        return written.get(id(content), content)
    return [written.get(id(block), {"type": "text", "text": block.text}) for block in content]


def _compaction(entry: Entry, tokens_before: int) -> Raw:
    """As pi writes one that an extension supplies. To keep nothing, pi names the compaction itself."""
    kept_id, system = entry.first_kept_entry_id or entry.id, msgspec.to_builtins(entry.system_message)
    prompt = {"systemMessage": {"content": "", "timestamp": 0} | system} if system else {}
    fields = {"summary": entry.summary, "firstKeptEntryId": kept_id, "tokensBefore": tokens_before, "fromHook": True}
    details = {"details": {"images": msgspec.to_builtins(entry.fold_images)}} if entry.fold_images else {}
    return fields | prompt | details


def _new_ids(seed: int, taken: set[str]) -> Iterator[str]:
    for number in itertools.count():
        if (digest := hashlib.sha256(f"{seed} {number}".encode()).hexdigest()[:8]) not in taken:
            taken.add(digest)
            yield digest
