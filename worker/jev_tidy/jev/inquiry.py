"""What a judge wants to know from Jev, before it is fitted into requests, and the wording of the questions."""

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


STANDING_NOTE = (
    "A coding agent's context is full, and old parts of it are about to be shortened. A file on disk can be read again"
    " and a harmless command can be run again. A paid fetch is never repeated."
)

QUESTIONS = {
    "needed": Question(
        "Will the agent use the output of `subject` in its next steps on `task`?",
        true="The output is about a file, error or result that the agent is still working on",
        false="The output belongs to a finished step, to exploring that led elsewhere, or to another topic",
    ),
    "call": Question(
        "Does the agent still need to know that it made the call `subject`?",
        true="The call changed something, or records an attempt that should not be repeated",
        false="The call only looked at something, and `task` is unaffected by forgetting it",
    ),
    "result": Question(
        "Does the agent still need the whole output of `subject` for `task`?",
        true="Coming steps will quote or depend on exact details of that output",
        false="The step is finished, or the first lines of the output are enough",
    ),
    "prose": Question(
        "Does the agent's text in `subject` hold a decision or finding that `task` still depends on?",
        true="It states a plan, conclusion or constraint that is still in force",
        false="It narrates finished steps, or later messages replace it",
    ),
    "relevance": Question(
        "Is `subject` relevant to what remains of `task`?",
        true="It concerns files, errors or results that the remaining work involves",
        false="It concerns finished or unrelated work",
    ),
    "evidence": Question(
        "Does `subject` hold a constraint or exact evidence that must stay available word for word?",
        true="It holds a rule, requirement, error or value that later work must match exactly",
        false="Nothing in it has to be matched or obeyed later",
    ),
    "essential": Question(
        "Is a later response of the agent likely to depend on something that only `subject` holds?",
        true="It holds an instruction, decision or fact that is still in force, or this cannot be told",
        false="It is clearly finished with, repeated elsewhere or beside the point",
    ),
}
"""Each has one condition, and yes means keep."""
