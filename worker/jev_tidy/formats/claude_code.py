"""Reads Claude Code's transcripts: the originals on the active branch, through every compaction."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct

from jev_tidy.formats.recording import Header, Recording, guest_recording
from jev_tidy_protocol.entries import Block, Entry, Message, Usage
from jev_tidy_protocol.marks import FOLD_OPENING
from jev_tidy_protocol.ndjson import BadLine, decode

_REMINDER = re.compile(r"\n*^<system-reminder>.*?</system-reminder>\n*", re.M | re.S)
_ECHO = re.compile(
    r"^<((?:local-command|ide)[-_]\w+|[\w-]+-hook)>.*?</\1>|^\[Request interrupted by user.*?\]"
    r"|\A<command-name>/jev-tidy<.*",
    re.M | re.S,
)
_NOTICE = re.compile(r"^<(task-notification|teammate-message|bash-\w+)\b.*</(?:\1|bash-\w+)>", re.M | re.S)
_COMMAND_PART = re.compile(r"<command-(?:name|args)>(.*?)</command-", re.S)


class _Block(Struct):
    type: str
    text: str = ""
    thinking: str = ""
    signature: str | None = None
    id: str = ""
    name: str = ""
    input: Any = None
    tool_use_id: str = ""
    content: Any = None
    is_error: bool | None = None


class _Usage(Struct):
    input_tokens: float | None = None
    output_tokens: float | None = None
    cache_read_input_tokens: float | None = None
    cache_creation_input_tokens: float | None = None


class _Message(Struct):
    content: str | list[_Block] = ""
    id: str = ""
    model: str = ""
    usage: _Usage | None = None


class _Row(Struct, rename="camel"):
    type: str
    uuid: str = ""
    parent_uuid: str | None = None
    logical_parent_uuid: str | None = None
    subtype: str = ""
    timestamp: str | float | None = None
    cwd: str = ""
    custom_title: str = ""
    is_sidechain: bool = False
    is_meta: bool = False
    is_compact_summary: bool = False
    message: _Message = msgspec.field(default_factory=_Message)
    attachment: dict[str, Any] = {}


_ROW = msgspec.json.Decoder(_Row)


def store() -> Path:
    return Path(os.environ.get("CLAUDE_CONFIG_DIR") or Path.home() / ".claude") / "projects"


def sessions(folder: Path) -> dict[Path, str]:
    """Subagents' transcripts lie deeper, and are left out."""
    found = {}
    for file in sorted(folder.glob("*/*.jsonl")):
        with suppress(OSError, BadLine, StopIteration), file.open("rb") as lines:
            found[file] = next(filter(None, (decode(_ROW, line).cwd for line in lines if b'"cwd"' in line)))
    return found


def opens_transcript(header: Header) -> bool:
    return bool(header.session_id) or header.type in ("summary", "file-history-snapshot")


class TranscriptReader:
    def __init__(self, leaf_id: str) -> None:
        self._leaf_id = leaf_id
        self._rows: dict[str, _Row] = {}
        self._name = ""

    def take(self, line: bytes) -> None:
        row = decode(_ROW, line)
        self._name = row.custom_title or self._name
        if row.uuid:
            self._rows.setdefault(row.uuid, row)

    def result(self, name: str) -> Recording:
        rows = list(self._rows.values())
        rows = [row for row in rows if not row.is_sidechain] or rows
        copies = _copies(rows)
        originals = _originals(rows, copies, _active(rows, copies, self._leaf_id))
        recording = guest_recording("claude-code", originals, rows[0].cwd if rows else "", self._name)
        newest = {original: copy for copy, original in copies.items()}
        recording.host_ids.update({short: newest.get(uuid, uuid) for short, uuid in recording.host_ids.items()})
        return recording


def _copies(rows: list[_Row]) -> dict[str, str]:
    """What a compaction keeps is stored again, and known by its new id from then on. Returns each copy's original."""
    first: dict[int, str] = {}
    copies = {}
    for row in rows:
        key = hash(repr((row.timestamp, row.subtype, row.message.id, row.message.content, row.attachment)))
        if first.setdefault(key, row.uuid) != row.uuid and row.timestamp:
            copies[row.uuid] = first[key]
    return copies


def _active(rows: list[_Row], copies: dict[str, str], leaf_id: str) -> list[_Row]:
    """Returns what is said on the path to the leaf. From a copy or a lost parent, the row before leads on."""
    places = {row.uuid: at for at, row in enumerate(rows)}
    path = {}
    at = places.get(leaf_id, len(rows) - 1)
    while at >= 0:
        row = path[at] = rows[at]
        parent = row.parent_uuid or row.logical_parent_uuid
        if not parent and row.subtype != "compact_boundary":
            break
        at = at - 1 if row.uuid in copies else places.get(parent or "", at - 1)
        while at in path:
            at -= 1
    undone = _undone(rows, copies, path)
    kept = (row for row in reversed(path.values()) if copies.get(row.uuid, row.uuid) not in undone)
    return [row for row in kept if row.message.content or row.subtype or "prompt" in row.attachment]


def _undone(rows: list[_Row], copies: dict[str, str], path: dict[int, _Row]) -> set[str]:
    """Returns the originals that a compaction on the path kept, and whose copies a rewind then removed."""
    undone = set()
    is_in_force = False
    for at, row in enumerate(rows):
        if row.subtype == "compact_boundary":
            is_in_force = at in path
        elif is_in_force and row.uuid in copies and at not in path:
            undone.add(copies[row.uuid])
    return undone


def _originals(rows: list[_Row], copies: dict[str, str], path: list[_Row]) -> Iterator[tuple[str, Entry]]:
    """Parallel calls branch, so a response's rows and its results are found by their ids and not on the path."""
    responses: dict[str, list[_Row]] = {}
    results: dict[str, tuple[_Row, _Block]] = {}
    for row in (row for row in rows if row.uuid not in copies):
        responses.setdefault(row.message.id or row.uuid, []).append(row)
        for block in _parsed(row.message.content):
            results.setdefault(block.tool_use_id, (row, block))
    for at, row in enumerate(path):
        text = _text(_blocks(row.message.content))
        if row.is_compact_summary or (text.startswith(FOLD_OPENING) and path[at - 1].subtype == "compact_boundary"):
            kept_id = next((copies.get(it.uuid) for it in path[at + 1 : at + 2]), None)
            yield row.uuid, Entry("compaction", summary=text, first_kept_entry_id=kept_id, timestamp=row.timestamp)
        elif parts := responses.pop(row.message.id or row.uuid, None):
            yield from _answered(parts, results) if row.type == "assistant" else _said(row)


def _answered(parts: list[_Row], results: dict[str, tuple[_Row, _Block]]) -> Iterator[tuple[str, Entry]]:
    """Yields one response and its results. The host's own error messages are no responses."""
    last = parts[-1].message
    blocks = tuple(block for part in parts for block in _blocks(part.message.content))
    calls = [block for block in blocks if block.type == "toolCall"]
    usage = Usage(*msgspec.structs.astuple(last.usage)) if last.usage else None
    if last.model != "<synthetic>":
        yield _entry(
            parts[0], Message("assistant", blocks, "anthropic", last.model, usage, "toolUse" if calls else "stop")
        )
    for call in (call for call in calls if call.id in results):
        row, result = results[call.id]
        output = tuple(Block(it.type, _REMINDER.sub("", it.text)) for it in _blocks(result.content))
        yield _entry(
            row, Message("toolResult", output, tool_call_id=call.id, tool_name=call.name, is_error=result.is_error)
        )


def _entry(row: _Row, message: Message) -> tuple[str, Entry]:
    return row.uuid, Entry("message", message=message, timestamp=row.timestamp)


def _text(blocks: list[Block]) -> str:
    return "\n".join(block.text for block in blocks)


def _said(row: _Row) -> Iterator[tuple[str, Entry]]:
    """Yields the user's own words, and apart from them what the host told the model in the user's name."""
    is_queued = row.attachment.get("type") == "queued_command"
    blocks = _blocks(row.attachment.get("prompt") if is_queued else row.message.content)
    text = _ECHO.sub("", _REMINDER.sub("\n", _text(blocks))).strip("\n")
    notice = _NOTICE.search(text)
    told = notice[0] if notice else ""
    if row.is_meta or row.attachment.get("isMeta"):
        told = text
    words = text.replace(told, "").strip("\n")
    if words.startswith("<command-"):
        words = " ".join(_COMMAND_PART.findall(words)).strip()
    own = [Block("text", words)] if words.strip() else []
    own += (block for block in blocks if block.type == "image" and not row.is_meta)
    if own:
        yield _entry(row, Message("user", tuple(own)))
    if told:
        yield row.uuid, Entry("custom_message", custom_type="claude-code", content=told, timestamp=row.timestamp)


def _parsed(content: object) -> list[_Block]:
    if isinstance(content, str):
        return [_Block("text", content)]
    with suppress(msgspec.ValidationError):
        return msgspec.convert(content, list[_Block])
    return []


def _blocks(content: object) -> list[Block]:
    """Returns the blocks of the kinds that pi has."""
    return [
        Block(
            it.type.replace("tool_use", "toolCall"), it.text, it.thinking, it.id, it.name, it.input, None, it.signature
        )
        for it in _parsed(content)
        if it.type in ("text", "thinking", "image", "tool_use")
    ]
