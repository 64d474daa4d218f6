"""The edits that the worker proposes. A host turns each into one pi `context_edit` entry, in order.

Whatever stays is named, never copied, so signatures, images and fields unknown to the worker survive byte for byte.
"""

from jev_tidy_protocol.base import Wire
from jev_tidy_protocol.entries import Image


class Replace(Wire, frozen=True, tag="replace"):
    """New content. A string is a new text block; a number keeps that block of the content as it is shown now."""

    target_id: str
    parts: tuple[str | int, ...]


class Omit(Wire, frozen=True, tag="omit"):
    """The message leaves the context."""

    target_id: str


class Restore(Wire, frozen=True, tag="restore"):
    """The content that `sourceId` holds comes back: the target's own entry, or an earlier `context_edit` of it."""

    target_id: str
    source_id: str


Edit = Replace | Omit | Restore


class FoldDraft(Wire, frozen=True):
    """One `compaction` entry, which follows the edits. `summary` takes the place of all before `firstKeptId`."""

    summary: str
    first_kept_id: str | None
    """Null keeps nothing."""
    images: tuple[Image, ...] = ()
    """The host shows these after the fold in every request, oldest first, since a compaction holds only text."""
    summary_chars: int = 0
    """If not 0, a model's summary is wanted after the first line, and has this much room. A host may do without."""
