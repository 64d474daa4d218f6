"""Every setting, with its range. A preset supplies its own defaults for some."""

from typing import Annotated, Literal

import msgspec
from msgspec import Meta

Share = Annotated[float, Meta(ge=0, le=1)]
Count = Annotated[int, Meta(ge=0, le=10_000_000)]
Size = Annotated[float, Meta(gt=0, le=1e9)] | Annotated[str, Meta(pattern=r"^\d{1,9}(\.\d+)?[kKmM]?$")]
"""Tokens, such as 150000 or "150k", or up to 1 a share of the window."""
Evidence = Literal["none", "excerpt", "full"]
PresetName = Literal["tidy", "cx", "compact", "prune", "curator"]


class Options(msgspec.Struct, frozen=True, rename="camel"):
    version: Literal[1] = 1
    """This numbers the format of the settings."""
    enabled: bool = True
    preset: PresetName = "tidy"
    judge: Literal["auto", "jev", "rules"] = "auto"
    on_jev_failure: Literal["fail", "rules"] = "fail"
    deadline_ms: Annotated[int, Meta(ge=100, le=600_000)] = 15_000
    concurrency: Annotated[int, Meta(ge=1, le=32)] = 4
    score_ahead: bool = True
    pin_paths: Annotated[tuple[Annotated[str, Meta(min_length=1, max_length=1000)], ...], Meta(max_length=1000)] = ()
    evidence: Evidence = "none"
    route: Annotated[str, Meta(pattern=r"^(typesafe|openrouter|vercel|opencode|https?://\S+)$")] = "typesafe"
    base_url: Annotated[str, Meta(pattern=r"^https?://\S+$")] | None = None
    model: Annotated[str, Meta(pattern=r"^\S+$")] | None = None
    debug: bool = False

    target: Annotated[float, Meta(ge=0.25, le=0.5)] = 0.4
    min_reduction_ratio: Share = 0.25
    keep_threshold: Share = 0.5
    preserve_recent_messages: Count = 6
    truncate_head_chars: Count = 300
    max_state_tokens: Annotated[int, Meta(ge=1000, le=262_144)] | None = None
    max_request_tokens: Annotated[int, Meta(ge=1000, le=262_144)] | None = None
    score_assistant_text: bool = False
    text_keep_threshold: Share = 0.3
    text_min_chars: Count = 400
    pressure_threshold: Annotated[float, Meta(ge=0.1, le=0.95)] = 0.6
    min_tokens: Count = 8000
    frequency: Annotated[int, Meta(ge=1, le=10_000)] = 5

    pin_tools: Annotated[tuple[Annotated[str, Meta(min_length=1, max_length=200)], ...], Meta(max_length=1000)] = ()
    fold: bool = True
    summary: bool = False
    timing: Literal["auto", "line"] = "auto"
    soft_limit: Size | None = None


def tokens_of_size(size: float | str) -> float:
    if isinstance(size, str):
        return float(size.rstrip("kKmM")) * {"k": 1e3, "m": 1e6}.get(size[-1].lower(), 1)
    return size
