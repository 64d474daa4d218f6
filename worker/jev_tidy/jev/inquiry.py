"""What a judge wants to know from Jev, before it is fitted into requests."""

from typing import Any

import msgspec


class Question(msgspec.Struct, frozen=True):
    """A yes-or-no question with its criteria. `text` may name `subject` and fields of the state in backticks."""

    text: str
    true: str
    false: str


class Subject(msgspec.Struct, frozen=True):
    """One thing to score. Its evidence travels in the same request as its questions."""

    id: str
    label: str
    """A short description, such as "read src/a.py"."""
    evidence: dict[str, Any]
    questions: tuple[Question, ...]
    whole: bool = False
    """If it cannot fit in one request, leave it unscored rather than shorten it."""


class Inquiry(msgspec.Struct, frozen=True):
    """Every string is already redacted."""

    state: dict[str, Any]
    """Goes in every request, beside the field `candidates`, which holds the subjects' evidence."""
    lean_state: dict[str, Any]
    """Goes instead where `state` is too large or trips the firewall."""
    subjects: tuple[Subject, ...]
    max_state_tokens: int | None = None
    max_request_tokens: int | None = None
