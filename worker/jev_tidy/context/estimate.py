"""pi's token estimate: UTF-16 length divided by four."""

from collections.abc import Iterable
from typing import Any

import msgspec

from jev_tidy_protocol.entries import Block, Content, Message

CHARS_PER_TOKEN = 4
IMAGE_CHARS = 4800
DENSEST_SCALE = 2.2
"""The most that providers have been seen to count for a token of this estimate."""


def char_count(text: str) -> int:
    """JavaScript's `length`, in which an emoji counts twice."""
    return len(text) if text.isascii() else len(text.encode("utf-16-le", "surrogatepass")) // 2


def tokens_of(chars: int) -> int:
    return -(-chars // CHARS_PER_TOKEN)


def text_tokens(text: str) -> int:
    return tokens_of(char_count(text))


def as_json(value: Any) -> str:
    return msgspec.json.encode(value).decode()


def block_chars(block: Block) -> int:
    match block.type:
        case "text":
            return char_count(block.text)
        case "thinking":
            return char_count(block.thinking)
        case "toolCall":
            return char_count(block.name) + char_count(as_json(block.arguments))
        case "image":
            return IMAGE_CHARS
    return 0


def _content_chars(content: Content | None) -> int:
    return char_count(content) if isinstance(content, str) else sum(map(block_chars, content or ()))


def _lengths(texts: Iterable[str | None]) -> int:
    return sum(char_count(text) for text in texts if text)


def message_tokens(message: Message | None) -> int:
    if message is None:
        return 0
    match message.role:
        case "user" | "assistant" | "toolResult" | "custom":
            return tokens_of(_content_chars(message.content))
        case "system":
            tools = None if message.tools_added is None else as_json(message.tools_added)
            return tokens_of(_content_chars(message.content) + _lengths([tools, *(message.sections or {}).values()]))
        case "bashExecution" if not message.exclude_from_context:
            return tokens_of(_lengths([message.command, message.output]))
        case "branchSummary" | "compactionSummary":
            return text_tokens(message.summary)
    return 0


def provider_tokens(message: Message) -> int:
    """The context's size as the provider counted it after this response, or 0 where pi would not trust the count."""
    usage = message.usage
    if usage is None or message.stop_reason in ("aborted", "error"):
        return 0
    parts = (usage.input, usage.output, usage.cache_read, usage.cache_write)
    return int(usage.total_tokens or sum(part or 0 for part in parts))
