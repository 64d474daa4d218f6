"""What a pass keeps whole: instructions, answers, the plan, the list of tasks, reports and pins."""

import posixpath
import re
from collections.abc import Callable, Sequence
from enum import IntEnum

import msgspec

from jev_tidy.context.actions import arguments_of, call_input, call_paths, name_words
from jev_tidy.context.estimate import as_json
from jev_tidy.context.messages import text_of
from jev_tidy.context.projection import Pair
from jev_tidy.policy.calls import words_printed

_INSTRUCTION_FILE = re.compile(
    r"(?:^|[/:])(?:(?:agents?|claude|gemini|qwen|codex|skill|system|append_system|conventions)(?:\.\w+)?\.md"
    r"|[^/]*instructions\.md|\.\w+rules|(?:\.\w+/rules|\.clinerules)/.+|skills?/(?:[^/]+/)?[^/]+\.md)$",
    re.IGNORECASE,
)
_PLAN_FILE = re.compile(
    r"(?:^|[/_.-])(?:plans?|planning|todos?|tasks)(?:[/_.-][^/]*)?\.(?:md|markdown|txt|org|rst)$|(?:^|/)(?:PLAN|TODO)$",
    re.IGNORECASE,
)
_OPENING_CHARS = 100
_SKILL_WORDS = {"skill", "skills", "instruction", "instructions", "rules", "guidelines", "playbook"}
_ANSWER_WORDS = {"question", "questions", "questionnaire", "ask", "askuser", "clarify", "clarification", "interview"}
_ANSWER_WORDS |= {"elicit", "elicitation", "qna", "human", "confirm", "feedback"}
_TASK_WORDS = {"todo", "todos", "todowrite", "todoread", "checklist", "tasklist", "plan", "tasks"}
_REPORT_WORDS = {"subagent", "subagents", "agent", "agents", "delegate", "oracle", "task", "research", "handoff"}
_BULK_WORDS = {"browser", "screenshot", "search", "grep", "query", "sql", "log", "logs", "terraform", "explain"}
"""`agent_browser` and `oracle_query` return what any tool does, and a session of them must have something to cut."""


class Kind(IntEnum):
    """Where they do not all fit, the last give way first."""

    PIN = 0
    ANSWER = 1
    INSTRUCTIONS = 2
    TASKS = 3
    PLAN = 4
    REPORT = 5
    RECEIPT = 6


REASONS = (
    "pinned",
    "your answer",
    "instructions",
    "the latest list of tasks",
    "the plan",
    "a subagent's report",
    "a paid answer",
)
"""By kind."""


class Whole(msgspec.Struct, frozen=True):
    """By result id."""

    kinds: dict[str, Kind]
    outdated: set[str]
    """Earlier copies, of which only the newest is kept."""


def kept_whole(pairs: Sequence[Pair], is_pinned: Callable[[Pair], bool] = lambda _: False) -> Whole:
    kinds: dict[str, Kind] = {}
    outdated = set()
    newer: dict[object, str] = {}
    for pair in reversed(pairs):
        result = pair.result.source
        if result is None:
            continue
        if is_pinned(pair):
            kinds[pair.result.id] = Kind.PIN
        elif not result.is_error and (found := _kind_of(pair)):
            kind, subject = found
            # A line such as "unchanged" or "task 3 is done" is no copy of what it speaks of.
            text, later = text_of(result).strip(), newer.get(found)
            if subject is None or later is None or ("\n" not in later and len(later) * 4 < len(text)):
                kinds[pair.result.id], newer[found] = kind, text
            else:
                outdated.add(pair.result.id)
    return Whole(kinds, outdated)


def is_plan(path: str) -> bool:
    return _PLAN_FILE.search(path.replace("\\", "/")[-200:]) is not None


def _kind_of(pair: Pair) -> tuple[Kind, str | None] | None:
    """With what two copies have in common, or None where each result stands by itself."""
    call, arguments = pair.call, arguments_of(pair.call)
    reads = "read" in call.name.lower() or "view" in call.name.lower()
    for path in call_paths(call) if reads else words_printed(call):
        path = posixpath.normpath(path.replace("\\", "/"))
        kind = Kind.INSTRUCTIONS if _INSTRUCTION_FILE.search(path[-200:]) else Kind.PLAN if is_plan(path) else None
        if kind:
            is_plain = reads or call_input(call).split()[:-1] == ["cat"]
            part = as_json([arguments.get("offset") or 1, arguments.get("limit")]) if is_plain else call_input(call)
            return kind, f"{path} {part}"
    words = name_words(call.name)
    if words & _BULK_WORDS and not words & {"subagent", "user"}:
        return None
    if words & _SKILL_WORDS or call_input(call).startswith("skill://"):
        return Kind.INSTRUCTIONS, call.name + as_json(call.arguments)
    if words & _ANSWER_WORDS or {"user", "input"} <= words:
        return Kind.ANSWER, None
    if words & _TASK_WORDS or {"task", "list"} <= words:
        return Kind.TASKS, call.name
    if words & _REPORT_WORDS:
        # Asking again may bring the same report, grown, or that of another agent.
        return Kind.REPORT, call.name + as_json(call.arguments) + text_of(pair.result.source)[:_OPENING_CHARS]
    return None
