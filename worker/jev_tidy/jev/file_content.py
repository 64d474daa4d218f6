"""Takes the content of files out of calls and prompts. Pure, and linear in time."""

import re
from typing import Any

from jev_tidy.context.actions import arguments_of, call_paths, holds_content
from jev_tidy.context.estimate import as_json
from jev_tidy_protocol.entries import Block

_HEREDOC = re.compile(
    r"""(?s)((?<!<)<<(-)?[ \t]*+["'\\]?([^\s"'\\;|&<>)]++)([^\n]*?<<)?[^\n]*+)"""
    r"(?(4).*|.*?(?=\n(?(2)\t*+)\3\r?(?:\n|\Z)|\Z))"
    r"""|(@["'])\r?\n.*?(?=\n["']@|\Z)"""
)
"""Two on one line, or one that is not closed, take the rest. The second form is PowerShell's."""
_WRITES = re.compile(r"(?<!2)>(?!&| ?/dev/)|\b(?:tee|dd|sponge|(?:Set|Add)-Content|Out-File)\b")
_QUOTED = r"""'[^']*+'?|"(?:[^"\\]|\\.)*+"?|\\."""
_PRINTED = re.compile(rf"""(?s)(\b(?:echo|printf) |<<<|-Value )((?:{_QUOTED}|[^\n;|&'"\\])*+)""")


def without_attachments(words: str) -> str:
    """pi puts a file named with @ into the prompt. A file may itself hold a closing tag, so the last one counts."""
    if not (opening := re.search(r'<file name="([^\n]{1,1000}?)">\n', words)):
        return words
    _, closed, rest = words[opening.end() - 1 :].rpartition("\n</file>")
    return f"{words[: opening.start()]}[attached: {opening[1]} ]{rest if closed else ''}"


def without_content(call: Block) -> Any:
    """Returns the call's arguments, with only the size of each that holds a file's text."""
    # Jev is not shown which notebook was edited.
    paths = set(call_paths(call)) - {str(arguments_of(call).get("notebook_path"))}

    def shown(name: str, value: Any) -> Any:
        text = value if isinstance(value, str) else as_json(value)
        if text in paths or not isinstance(value, str | list | dict):
            return value
        if holds_content(call.name, name):
            return f"[{len(text)} chars]"
        if isinstance(value, dict):
            return {key: shown(key, item) for key, item in value.items()}
        return [shown(name, item) for item in value] if isinstance(value, list) else _without_bodies(value)

    arguments = call.arguments
    return {k: shown(k, v) for k, v in arguments.items()} if isinstance(arguments, dict) else shown("", arguments)


def _without_bodies(command: str) -> str:
    def targets_only(printed: re.Match[str]) -> str:
        return " ".join([f"{printed[1]}[…]", *filter(None, re.findall(rf"(?s){_QUOTED}|(>+ ?\S+)", printed[2])), ""])

    command = _HEREDOC.sub(lambda found: f"{found[1] or found[5]} […]", command)
    return _PRINTED.sub(targets_only, command) if _WRITES.search(command) else command
