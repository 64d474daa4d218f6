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
    r"^<((?:local-command|ide)[-_]\w+|[\w-]+-hook)>.*?</\1>|^\[Request interrupted by user.*?\]", re.M | re.S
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


class _Message(Struct):
    content: str | list[_Block] = ""
    id: str = ""
    model: str = ""
    usage: dict[str, Any] | None = None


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
    def __init__(self) -> None:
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
        return guest_recording("claude-code", _originals(rows), rows[0].cwd if rows else "", self._name)


def _active(rows: list[_Row]) -> list[_Row]:
    """Returns the path to the last row. Across a compaction or a lost row, it goes on with the row before."""
    places = {row.uuid: at for at, row in enumerate(rows)}
    path = {}
    at = len(rows) - 1
    while at >= 0:
        row = path[at] = rows[at]
        parent = row.parent_uuid or row.logical_parent_uuid
        if not parent and row.subtype != "compact_boundary":
            break
        at = places.get(parent or "", at - 1)
        while at in path:
            at -= 1
    return list(path.values())[::-1]


def _originals(rows: list[_Row]) -> Iterator[tuple[str, Entry]]:
    """Parallel calls branch, so a response's rows and its results are found by their ids and not on the path."""
    responses: dict[str, list[_Row]] = {}
    results: dict[str, tuple[_Row, _Block]] = {}
    for row in rows:
        responses.setdefault(row.message.id or row.uuid, []).append(row)
        for block in _parsed(row.message.content):
            results.setdefault(block.tool_use_id, (row, block))
    for row in _active(rows):
        if row.type != "assistant":
            yield from ((row.uuid, entry) for entry in _said(row))
        elif row.message.model != "<synthetic>" and (parts := responses.pop(row.message.id or row.uuid, None)):
            blocks = tuple(block for part in parts for block in _blocks(part.message.content))
            yield parts[0].uuid, _entry(row, _response(parts[-1].message, blocks))
            for call in blocks:
                if call.id and call.id in results:
                    answer, result = results[call.id]
                    yield answer.uuid, _entry(answer, _result(call, result))


def _entry(row: _Row, message: Message) -> Entry:
    return Entry("message", message=message, timestamp=row.timestamp)


def _response(last: _Message, blocks: tuple[Block, ...]) -> Message:
    kinds = ("input", "output", "cache_read_input", "cache_creation_input")
    counts = ((last.usage or {}).get(f"{kind}_tokens") for kind in kinds)
    usage = Usage(*(count if isinstance(count, int) else 0 for count in counts))
    stop_reason = "toolUse" if any(block.id for block in blocks) else "stop"
    return Message("assistant", blocks, "anthropic", last.model, usage, stop_reason)


def _result(call: Block, result: _Block) -> Message:
    blocks = tuple(Block(block.type, _REMINDER.sub("", block.text)) for block in _blocks(result.content))
    return Message("toolResult", blocks, tool_call_id=call.id, tool_name=call.name, is_error=result.is_error)


def _said(row: _Row) -> Iterator[Entry]:
    """Yields the user's own words, and apart from them what the host told the model in the user's name."""
    is_queued = row.attachment.get("type") == "queued_command"
    blocks = _blocks(row.attachment.get("prompt") if is_queued else row.message.content)
    text = "\n".join(block.text for block in blocks)
    text = _ECHO.sub("", _REMINDER.sub("\n", text)).strip()
    if row.is_compact_summary or text.startswith(FOLD_OPENING):
        return
    notice = _NOTICE.search(text)
    told = text if row.is_meta or row.attachment.get("isMeta") else notice[0] if notice else ""
    words = text.replace(told, "").strip()
    if words.startswith("<command-"):
        words = " ".join(_COMMAND_PART.findall(words)).strip()
    own = [Block("text", words)] if words else []
    own += (block for block in blocks if block.type == "image" and not row.is_meta)
    if own:
        yield _entry(row, Message("user", tuple(own)))
    if told:
        yield Entry("custom_message", custom_type="claude-code", content=told, timestamp=row.timestamp)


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
