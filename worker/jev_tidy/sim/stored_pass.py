"""One pass over a stored session, whatever the line, into a new session file."""

import itertools
import uuid
from collections.abc import Iterator, Mapping, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace

from jev_tidy.context.apply import apply_plan
from jev_tidy.context.branch import Branch
from jev_tidy.context.hold import RELEASE
from jev_tidy.context.records import as_entry
from jev_tidy.formats.pi import NEWEST_SESSION_VERSION, Raw, from_line, numbered_id, to_line
from jev_tidy.formats.recording import Recording
from jev_tidy.policy.job import Order
from jev_tidy.runtime.passes import Pass, changes_of
from jev_tidy.sim.gauges import RecordedGauge
from jev_tidy.sim.in_process import connected
from jev_tidy_protocol import PROTOCOL_VERSION
from jev_tidy_protocol.edits import Edit, FoldDraft
from jev_tidy_protocol.entries import Content, Entry
from jev_tidy_protocol.events import BranchChange, Command, Entries, Hello, Model, Position, Settings
from jev_tidy_protocol.records import RECORD_VERSION, Custom, Held

_LEAST_OF_TARGET = 0.625
"""A smaller target lowers the least that a pass must free in proportion: 25% goes with 40%."""


async def pass_over(
    source: Path,
    stored: Recording,
    settings: Settings,
    model: Model,
    fold: bool,
    target: float | None,
    env: Mapping[str, str],
) -> tuple[Pass, bytes]:
    """Returns the pass and the new session file. It makes the job itself, since no setting allows a low `target`."""
    gauge = RecordedGauge()
    hello = Hello(PROTOCOL_VERSION, model, settings, stored.cwd, folds=fold)
    for entry in stored.branch:
        gauge.learn(entry)
    async with connected(hello, env=env, live=False) as connection:
        session = connection.worker.session
        session.receive(BranchChange(next((it.id for it in stored.branch[::-1] if it.type == "compaction"), None)))
        session.receive(Entries(tuple(stored.branch)))
        held = session.held
        options = session.options
        if held and (fold or held.fold):  # A fold outdates a plan, and a held one would outdate this pass.
            held = Held(RECORD_VERSION, "commit")
            session.receive(Entries((as_entry(RELEASE),)))
        if target is not None:
            least = min(options.min_reduction_ratio, _LEAST_OF_TARGET * target)
            options = replace(options, target=target, min_reduction_ratio=least)
        position = Position(session.branch.leaf_id, len(session.branch), gauge.usage(session.branch.tokens))
        job = session.job(Command(0, "compact", "", position), Order("manual", "commit", "only", options=options))
        _, result = await connection.worker.make_pass(job)
    result = replace(result, scale=gauge.usage(result.before) / result.before if result.before else 1)
    edits = result.edits
    records = changes_of(result).records
    if held:  # Edits that were held are committed with it.
        edits = held.edits + edits
        records = (*held.records, RELEASE, *records)
    is_applied = result.outcome == "applied"
    return result, b"".join(_copied(stored, source, edits, records, result.fold, result.before) if is_applied else ())


def _copied(
    session: Recording,
    source: Path,
    edits: Sequence[Edit],
    records: Sequence[Custom],
    fold: FoldDraft | None,
    tokens_before: int,
) -> Iterator[bytes]:
    """Yields the lines of the new file: the old entries as they stand, then the edits, the fold and the records."""
    now = datetime.now(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")
    header, *entries = map(from_line, session.lines)
    parent = {} if str(source) == "-" else {"parentSession": str(source.resolve())}
    yield to_line(header | {"version": NEWEST_SESSION_VERSION, "id": str(uuid.uuid4()), "timestamp": now} | parent)
    yield from (line.rstrip() + b"\n" for line in session.lines[1:])

    by_id = {entry["id"]: entry for entry in entries if isinstance(entry.get("id"), str)}
    written = dict(pair for entry in session.branch for pair in _as_written(entry, by_id[entry.id]))
    new_ids = (each for each in map(numbered_id, itertools.count(1)) if each not in by_id)
    for new in apply_plan(Branch.of(session.branch), edits, records, new_ids, fold):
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
    kept_id = entry.first_kept_entry_id or entry.id
    system = msgspec.to_builtins(entry.system_message)
    prompt = {"systemMessage": {"content": "", "timestamp": 0} | system} if system else {}
    fields = {"summary": entry.summary, "firstKeptEntryId": kept_id, "tokensBefore": tokens_before, "fromHook": True}
    details = {"details": {"images": msgspec.to_builtins(entry.fold_images)}} if entry.fold_images else {}
    return fields | prompt | details
