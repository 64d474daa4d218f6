"""pi's session entries, as far as the worker reads them.

These are open structs rather than tagged unions because pi and its extensions add entry types, roles and blocks at
will. Image data and tool details are not declared, so decoding skips them and they cost no memory.
"""

from typing import Any

from jev_tidy_protocol.base import Wire


class Block(Wire, frozen=True):
    """One content block: `text`, `image`, `thinking` or `toolCall`."""

    type: str
    text: str = ""
    thinking: str = ""
    id: str = ""
    name: str = ""
    arguments: Any = None
    text_signature: str | None = None
    thinking_signature: str | None = None
    thought_signature: str | None = None


Content = str | tuple[Block, ...]


class Usage(Wire, frozen=True):
    """The provider's token counts for one response."""

    input: float | None = None
    output: float | None = None
    cache_read: float | None = None
    cache_write: float | None = None
    total_tokens: float | None = None
    cost: Any = None

    @property
    def paid_usd(self) -> float:
        """0 unless it was recorded. A `cost` of another shape must not make a message unreadable."""
        total = self.cost.get("total") if isinstance(self.cost, dict) else None
        return total if isinstance(total, int | float) and 0 < total < 1e6 else 0


class NestedCall(Wire, frozen=True):
    """A call that a tool made, as a `codemode` script does. pi keeps no result, and no arguments if they are long."""

    name: str = ""
    arguments: Any = None
    status: str = ""


class NestedCalls(Wire, frozen=True):
    """pi's record of the calls that one tool made."""

    calls: tuple[NestedCall, ...] = ()
    complete: bool = True


class Image(Wire, frozen=True):
    """One image of a message."""

    id: str
    index: int
    """Among that message's images, from 0."""


class Message(Wire, frozen=True):
    """pi's AgentMessage, in any role."""

    role: str
    content: Content | None = None
    # assistant
    provider: str = ""
    model: str = ""
    usage: Usage | None = None
    stop_reason: str = ""
    raw_stop_reason: str = ""
    """The provider's own word."""
    error_message: str | None = None
    # toolResult
    tool_call_id: str = ""
    tool_name: str = ""
    is_error: bool | None = None
    nested_calls: NestedCalls | None = None
    # bashExecution
    command: str = ""
    output: str = ""
    exit_code: int | None = None
    cancelled: bool | None = None
    full_output_path: str | None = None
    exclude_from_context: bool | None = None
    # branchSummary, compactionSummary
    summary: str = ""
    # system
    sections: dict[str, str | None] | None = None
    tools_added: tuple[dict[str, Any], ...] | None = None
    tools_removed: tuple[dict[str, Any], ...] | None = None


class Replacement(Wire, frozen=True):
    """What a `context_edit` entry puts in place of a message's content."""

    content: Content


class Entry(Wire, frozen=True):
    """One line of a pi session file, of any type."""

    type: str
    id: str = ""
    parent_id: str | None = None
    message: Message | None = None
    # compaction, branch_summary
    summary: str = ""
    first_kept_entry_id: str | None = None
    system_message: Message | None = None
    fold_images: tuple[Image, ...] = ()
    """A fold's `images`. pi stores them as `details.images`, and the host sends them here."""
    # context_edit
    target_id: str = ""
    replacement: Replacement | None = None
    # custom, custom_message
    custom_type: str = ""
    data: Any = None
    content: Content | None = None
    # any
    timestamp: str | float | None = None
    """pi writes ISO 8601. A number is milliseconds since the epoch."""
    # usage
    kind: Any = None
    usage: Usage | None = None
