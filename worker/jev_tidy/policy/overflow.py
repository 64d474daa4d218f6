"""What a provider's refusal says about how much it takes, and the line that follows from that."""

import re

import msgspec
from msgspec.structs import replace

from jev_tidy.context.messages import is_answer
from jev_tidy.context.projection import Projection
from jev_tidy_protocol.events import Model
from jev_tidy_protocol.records import RECORD_TYPES

_RESERVE_SHARE = 0.25
"""The reserve takes at most this share of a real limit. pi's reserve was chosen for a larger window."""
_ROOM_TOKENS, _ROOM_SHARE = 10_000, 0.4
"""The conversation gets this much beside the system prompt, even where pi's reserve is most of the window."""
_LEAST_LIMIT_TOKENS = 4000
_LEAST_ROOM_TOKENS = 2000
"""With less, not even the smallest fold and one turn fit."""

_PICTURES = r"(?:images?|media|image_urls?)"
_TOO_MANY_IMAGES = re.compile(
    rf"too (?:many|much) (?:\w+ ){{0,2}}{_PICTURES}|many-image|(?:number|count) of (?:\w+ )?{_PICTURES}"
    rf"|{_PICTURES}[ _](?:count|limit)|max(?:imum)?[ _]{_PICTURES}\b(?! (?:size|dim))"
    rf"|(?:most|than|up to|of|only|maximum|exceeds?) \d+ (?:\w+ )?{_PICTURES}",
    re.IGNORECASE,
)
_TOO_MANY_BYTES = re.compile(
    r"^\W*413\b|\(413\)|request_too_large|(?:body|payload|entity|request)(?: size)? (?:is )?too (?:large|big)"
    r"|(?:body|payload|request) (?:size|length).{0,30}(?:exceed|limit)|body exceeds",
    re.IGNORECASE,
)
_PASSING = re.compile(r"^\W*429\b|rate.?limit|per min|quota", re.IGNORECASE)
_NUMBER = r"(?<![\w.-])(\d{1,3}(?:,\d{3})+|\d{4,8})(?![\w-]|,\d| ?bytes)"
_STATED_LIMITS = [
    re.compile(pattern, re.IGNORECASE)
    for pattern in (
        rf"> ?{_NUMBER}",
        rf"{_NUMBER} (?:tokens? )?(?:maximum|limit)",
        rf"(?:maximum|limit|context[ _](?:length|size|window)|n_ctx|should be \[1,)[^\d.,;]{{0,40}}{_NUMBER}",
    )
]
"""The surest first."""


class Overflow(msgspec.Struct, frozen=True):
    """A request that was refused for its size."""

    error_id: str
    most_images: int | None = None
    """Where images are the cause: how many may stay."""
    limit_tokens: int | None = None
    """Where the server takes less than was thought."""


def fitted(model: Model, limit_tokens: int | None, system_tokens: int) -> Model:
    """The model with the window that it really has, and a line that leaves room to work."""
    window = model.context_window
    line = model.line
    if limit_tokens and limit_tokens < window:
        window = limit_tokens
        line = min(line, window - min(model.reserve_tokens, int(window * _RESERVE_SHARE)))
    # pi cannot summarise what is within its recent window, so up to there its own line has no effect.
    room_tokens = min(_ROOM_TOKENS, model.keep_recent_tokens, int((window - system_tokens) * _ROOM_SHARE))
    line = min(window, max(line, system_tokens + room_tokens))
    return replace(model, context_window=window, reserve_tokens=window - line)


def has_room(model: Model, system_tokens: int) -> bool:
    return not model.context_window or model.context_window - system_tokens >= _LEAST_ROOM_TOKENS


def overflow_in(view: Projection, by_host: bool, model: Model, configured: Model, load: float) -> Overflow | None:
    """Returns the overflow, if the last message is one.

    `by_host` says that the host's own test finds one. `model` is `configured`, fitted.
    """
    last = view.last
    if not (last.message and last.message.stop_reason == "error"):
        return None
    error = (last.message.error_message or "")[:2000]
    if not by_host and _PASSING.search(error):
        return None
    is_bytes = bool(_TOO_MANY_BYTES.search(error))
    if view.images and _TOO_MANY_IMAGES.search(error):
        return Overflow(last.id, most_images=(_stated_images(error, view.images) + 1) // 2)
    if view.images and is_bytes:
        return Overflow(last.id, most_images=view.images // 2)
    if not (by_host or is_bytes):
        return None
    wording = "" if is_bytes and "token" not in error else error
    return Overflow(last.id, limit_tokens=_real_limit(wording, view, model, configured, load))


def _stated_images(error: str, sent: int) -> int:
    """Returns how many images the server takes: the number that it names, or one fewer than were sent."""
    numbers = map(int, re.findall(r"(?<![\w.-])\d{1,3}(?![\w-]|\.\d)", error))
    return max((number for number in numbers if 0 < number < sent), default=sent - 1)


def _real_limit(error: str, view: Projection, model: Model, configured: Model, load: float) -> int | None:
    """Returns how many tokens the server takes, or None if the known window explains the refusal."""
    accepted = _accepted_tokens(view, model.id, load)
    stated = _stated_limit(error, accepted)
    if stated and stated < model.context_window:
        return stated
    if load > model.line or (stated and stated >= configured.context_window):
        return None
    return max(int(accepted), int(load / 2), _LEAST_LIMIT_TOKENS)


def _stated_limit(error: str, accepted: float) -> int | None:
    """A number far below what the server has taken is something else, such as the limit of an answer."""
    for pattern in _STATED_LIMITS:
        numbers = [int(found.replace(",", "")) for found in pattern.findall(error)]
        if likely := [number for number in numbers if number >= max(_LEAST_LIMIT_TOKENS, accepted * 0.8)]:
            return min(likely)
    return None


def _accepted_tokens(view: Projection, model_id: str, load: float) -> float:
    """The size of the last request that this model answered, or 0 if a pass has changed the context since."""
    for slot in reversed(view.slots):
        if slot.entry.custom_type in RECORD_TYPES or slot.role == "compactionSummary":
            break
        load -= slot.tokens
        if slot.message and is_answer(slot.message):
            return load if model_id.endswith(slot.message.model) else 0
    return 0
