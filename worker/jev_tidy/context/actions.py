"""What each call does. This is the only place that knows the names of tools and of their arguments."""

import re
from typing import Any

from jev_tidy.context.estimate import as_json
from jev_tidy_protocol.entries import Block

_PATH_ARGUMENTS = ("path", "file_path", "filePath", "file", "paths")
_MAIN_ARGUMENTS = ("command", "pattern", "query", "url", *_PATH_ARGUMENTS)
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")


def arguments_of(call: Block) -> dict[str, Any]:
    return call.arguments if isinstance(call.arguments, dict) else {}


def call_paths(call: Block) -> list[str]:
    """The path arguments of a tool call. A path inside a shell command is not one."""
    values = map(arguments_of(call).get, _PATH_ARGUMENTS)
    return [path for v in values for path in (v if isinstance(v, list) else [v]) if isinstance(path, str)]


def command_of(call: Block) -> str | None:
    """What a shell tool was told to run."""
    return first_text(arguments_of(call), ("command", "cmd"))


def name_words(name: str) -> set[str]:
    """Of a tool's name, in lower case."""
    return {word.lower() for word in _WORD.findall(name)}


def call_input(call: Block) -> str:
    """The argument that says most about a call, or all of them as JSON."""
    main = first_text(arguments_of(call), _MAIN_ARGUMENTS)
    return as_json(call.arguments) if main is None else main


def first_text(arguments: dict[str, Any], names: tuple[str, ...]) -> str | None:
    return next((value for value in map(arguments.get, names) if isinstance(value, str)), None)
