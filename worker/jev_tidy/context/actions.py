"""What each call does. This is the only place that knows the names of tools and of their arguments."""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import Any, Literal

import msgspec

from jev_tidy.context import shell
from jev_tidy.context.estimate import as_json
from jev_tidy.context.messages import strings_in
from jev_tidy_protocol.entries import Block

RECALL_TOOL = "tidy_recall"

Brings = Literal["instructions", "answer", "tasks", "report", ""]
"""What a tool's result is, beyond an output: a skill, the user's answer, a list of tasks or a subagent's report."""


class Action(msgspec.Struct, frozen=True, tag=True, gc=False):
    """What any call tells of itself. A call of which no more is known is a plain `Action`."""

    subject: str
    """The argument that says most about it, or all of them as JSON."""
    paths: tuple[str, ...]
    """The paths that it is given. A path inside a shell command is not one."""
    brings: Brings
    only_looks: bool = False
    printed: tuple[str, ...] = ()
    """The words that may name a file whose text is the output."""


class Read(Action, frozen=True):
    """A host's own tool shows a file."""

    first_line: int | None = None
    most_lines: float | None = None


class Look(Action, frozen=True):
    """A search, a listing, or a read by a tool that is only guessed at."""


class Recall(Action, frozen=True):
    """jev-tidy's own tool brings back what left the context."""


class Edit(Action, frozen=True):
    """It changes a part of each of its paths, which for a patch are those that the patch names."""


class Write(Action, frozen=True):
    """Its arguments hold all of one file's new text."""


class Shell(Action, frozen=True):
    command: str = ""


_TOOLS: dict[str, type[Action]] = {
    **dict.fromkeys(("read", "Read"), Read),
    **dict.fromkeys(("grep", "find", "ls", "glob", "Grep", "Glob"), Look),
    **dict.fromkeys(("edit", "patch", "apply_patch", "Edit", "MultiEdit", "NotebookEdit"), Edit),
    **dict.fromkeys(("write", "Write"), Write),
    **dict.fromkeys(("bash", "shell", "Bash"), Shell),
}
"""pi's and opencode's tools, and with a capital Claude Code's. Those that touch no file are in `_BRINGS`."""
_BRINGS: dict[Brings, str] = {
    "": "browser screenshot search grep query sql log logs terraform explain",
    "instructions": "skill skills instruction instructions rules guidelines playbook",
    "answer": "question questions questionnaire ask askuser clarify clarification interview elicit elicitation qna"
    " human confirm feedback user+input",
    "tasks": "todo todos todowrite todoread checklist tasklist plan tasks task+list",
    "report": "subagent subagents agent agents delegate oracle task research handoff",
}
"""By the words of a name, such as `Skill`, `AskUserQuestion`, `question`, `TodoWrite`, `Task` and `Agent`.

The first row wins: `agent_browser` and `oracle_query` return what any tool does.
"""
_LOOKING = {"read", "view", "grep", "find", "ls", "glob", "search", "recall"}
_WRITING = {"write", "edit", "multiedit", "create", "patch", "replace", "insert", "append"}
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")

PATH_ARGUMENTS = ("path", "file_path", "filePath", "notebook_path", "file", "paths")
_MAIN_ARGUMENTS = ("command", "pattern", "query", "url", *PATH_ARGUMENTS)
_CONTENT_WORDS = {"content", "contents", "text", "edits", "old", "new", "patch", "diff"}
_SPELLINGS = {"old_string": "oldText", "oldString": "oldText", "new_string": "newText", "newString": "newText"}
"""A fold uses pi's, so that it holds the same under any host."""
_WHOLE_TEXT = re.compile(r"(?:contents?|file_?text)$", re.IGNORECASE)
_OLD_TEXT = re.compile(r"old_?(?:text|str)", re.IGNORECASE)
_MAYBE_OLD_TEXT = re.compile(r"old|search|find|original|before", re.IGNORECASE)
_QUERY = re.compile(r"(?:pattern|query|regex|q)$", re.IGNORECASE)
_COMMAND = re.compile(r"(?:command|cmd|script)s?$", re.IGNORECASE)
_PATCH = re.compile(r"^(?:@@|\*\*\* Begin Patch)", re.MULTILINE)
_PATCHED = re.compile(r"^(?:\*\*\* (?:Update|Add|Delete) File: |\+\+\+ (?:b/)?)(.+)$", re.MULTILINE)


def action_of(call: Block) -> Action:
    """Returns what the call does, by the table of tools or else by the words of its name."""
    arguments, subject, paths = arguments_of(call), call_input(call), tuple(call_paths(call))
    command = _first_text(arguments, ("command", "cmd"))
    brings = "instructions" if subject.startswith("skill://") else _brings(call.name)
    kind = _TOOLS.get(call.name) or _guess(call.name, command)
    if kind is Read:
        return Read(subject, paths, brings, True, paths, *_lines_asked_for(arguments))
    if kind is Write and len(paths) == 1 and any(map(_WHOLE_TEXT.match, arguments)):
        return Write(subject, paths, brings)
    if kind is Edit:
        patched = (path.strip() for _, text in strings_in(call.arguments) for path in _PATCHED.findall(text))
        return Edit(subject, paths or tuple(patched), brings)
    if kind in (Look, Recall):
        return kind(subject, paths, brings, True, paths if re.search("(?i)read|view", call.name) else ())
    if command is not None:
        return Shell(subject, paths, brings, shell.only_looks(command), shell.words_printed(command), command)
    return Action(subject, paths, brings)


def _lines_asked_for(arguments: dict[str, Any]) -> tuple[int | None, float | None]:
    offset, limit = arguments.get("offset") or 1, arguments.get("limit")
    first_line = min(max(offset, 1), 10**9) if isinstance(offset, int) else None
    return first_line, limit if isinstance(limit, int | float) else None


def _guess(name: str, command: str | None) -> type[Action]:
    """An editor's tool takes `view` or `create` as its command."""
    if is_recall(name):
        return Recall
    if command == "view":
        return Look
    if command == "create" or re.search("(?i)write|create", name):
        return Write
    if re.search("(?i)edit|patch|replace|insert", name):
        return Edit
    return Look if command is None and _LOOKING & name_words(name) else Action


@lru_cache(256)
def _brings(name: str) -> Brings:
    words = name_words(name)
    for brings, signs in _BRINGS.items():
        is_named = any(words.issuperset(sign.split("+")) for sign in signs.split())
        if is_named and (brings or not words & {"subagent", "user"}):
            return brings
    return ""


def is_recall(tool_name: str) -> bool:
    """A host may put a prefix before the name, as in `mcp__jev-tidy__tidy_recall`."""
    return tool_name.endswith(RECALL_TOOL)


def holds_content(tool_name: str, argument: str) -> bool:
    """Returns whether the argument may hold a file's text, unless it is a path. In doubt it does."""
    return bool(_WRITING & name_words(tool_name) or _CONTENT_WORDS & name_words(argument))


def new_text(call: Block) -> str:
    """Returns all that the call could put in a file. What it searches for or replaces is left out."""
    if _TOOLS.get(call.name) in (Read, Look) or is_recall(call.name):
        return ""
    given = list(strings_in(call.arguments))
    command = " ".join(text for name, text in given if _COMMAND.match(name))  # It may come as a list of its words.
    texts = (_written_by(name, text) for name, text in given if not _COMMAND.match(name))
    return "\n".join([shell.could_write(command), *texts])


def _written_by(argument: str, text: str) -> str:
    if _MAYBE_OLD_TEXT.match(argument) or (_QUERY.match(argument) and "\n" not in text):
        return ""
    is_patch = _PATCH.search(text) and not _WHOLE_TEXT.match(argument)
    return re.sub(r"(?m)^[- ].*", "", text) if is_patch else text


def old_text(call: Block) -> str:
    """Returns the text that, by the call's arguments, the file has already."""
    return "\n".join(text for name, text in strings_in(call.arguments) if _MAYBE_OLD_TEXT.match(name))


def told_arguments(call: Block, in_place_of_old_text: str = "") -> list[tuple[str, str]]:
    """Returns the name and the text of each argument that tells what was done, nested ones too."""
    told = [(name, text) for name, text in _flattened(arguments_of(call)) if name != "timeout"]
    return [(name, (_OLD_TEXT.match(name) and in_place_of_old_text) or text) for name, text in told]


def aims(call: Block) -> set[str]:
    """Returns what a call tries to do, less what a second try corrects: an old text, a timeout, a range of lines."""
    arguments = arguments_of(call)
    if new_texts := {text for name, text in _flattened(arguments) if name == "newText"}:
        return new_texts
    if _TOOLS.get(call.name) in (Read, Write) and call_paths(call):
        return {""}
    return {as_json(arguments.get("command") or sorted(arguments.items()))}


def _flattened(value: Any, name: str = "") -> Iterator[tuple[str, str]]:
    if isinstance(value, dict):
        for inner_name, inner in value.items():
            yield from _flattened(inner, _SPELLINGS.get(inner_name) or inner_name)
    elif isinstance(value, list) and any(isinstance(inner, dict) for inner in value):
        for inner in value:
            yield from _flattened(inner, name)
    elif isinstance(value, str):
        yield name, value or '""'
    elif value is not None:
        yield name, as_json(value)


def arguments_of(call: Block) -> dict[str, Any]:
    return call.arguments if isinstance(call.arguments, dict) else {}


def call_paths(call: Block) -> list[str]:
    """Returns the path arguments alone, which is quicker than all of its `Action`."""
    values = map(arguments_of(call).get, PATH_ARGUMENTS)
    return [path for v in values for path in (v if isinstance(v, list) else [v]) if isinstance(path, str)]


def call_input(call: Block) -> str:
    """Returns the subject alone, which is quicker than all of its `Action`."""
    main = _first_text(arguments_of(call), _MAIN_ARGUMENTS)
    return as_json(call.arguments) if main is None else main


def name_words(name: str) -> set[str]:
    """Returns the words of a name, in lower case."""
    return {word.lower() for word in _WORD.findall(name)}


def _first_text(arguments: dict[str, Any], names: tuple[str, ...]) -> str | None:
    return next((value for value in map(arguments.get, names) if isinstance(value, str)), None)
