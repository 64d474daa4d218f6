"""Seeded sessions like a coding agent's: mostly shell commands, edits and reads, of log-normal sizes, some signed."""

import itertools
import math
import random
from collections.abc import Callable
from typing import Any

from msgspec.structs import replace

from jev_tidy.context.estimate import CHARS_PER_TOKEN, message_tokens
from jev_tidy_protocol.entries import Block, Entry, Message, Usage

SECRET = "ghp_" + "Synth3tic" * 4
"""Typed into some commands. No request to Jev may hold it."""
THOUGHT = "Thinking it over:"
OUTPUT_MARK = "seen-only-in-outputs"
PAID = "cost: settled $0.01"
UNCERTAIN = "sent, outcome unknown"

USUAL_OUTPUT_TOKENS = 500
_MOST_CHARS = 50_000
"""pi shortens a longer output."""
_VERBS = ("load", "parse", "check", "build", "merge", "send", "find", "apply", "close", "render", "split", "store")
_NOUNS = ("order", "token", "price", "route", "entry", "cache", "frame", "queue", "layer", "batch", "owner", "range")
_PROSE = (
    "The failure points at {}, so that is where to look next.",
    "It would be safer to leave {} as it is and change the caller.",
    "Now {} has to handle the empty case as well.",
    "That explains why {} ran twice ✅",
)
_CODE = (
    "\ndef {0}(request, limit={2}):",
    "    result = {0}(request, {1})",
    "    if result is None or len(result) > {2}:",
    '        raise ValueError("the request cannot be served")',
    "    for item in request.items:",
    "        total += item.size * {2}",
    "    # The caller holds the lock, so nothing can change in between.",
    "    return sorted(result, key={1})",
)
_LOG = (
    "tests/test_all.py::test_{0} PASSED [{2} ms]",
    "tests/test_all.py::test_{1} PASSED",
    "src/app.py:{2}:    value = {0}(request)",
    "  compiled {2} modules, nothing to report",
)

Call = tuple[str, dict[str, Any], str]
"""The tool, its arguments and its output."""


class Author:
    """Writes the user's, the model's and the tools' part of one endless session."""

    def __init__(self, seed: str, output_tokens: int = USUAL_OUTPUT_TOKENS) -> None:
        self._seed = seed
        self._random = random.Random(seed)
        self._scale = output_tokens / USUAL_OUTPUT_TOKENS
        self._most_chars = max(_MOST_CHARS, 2 * output_tokens * CHARS_PER_TOKEN)
        self._ids = (f"{number:08x}" for number in itertools.count(1))
        self._files = 1
        self._is_waiting = True

    def prompt(self) -> Message | None:
        """Returns what the user says before the next response, if the last one ended a run."""
        return Message("user", self._prose(50)) if self._is_waiting else None

    def paste(self, tokens: int) -> Message:
        """Returns a log from the user, of at least this size."""
        log = _text(self._random, _LOG, self._files, 2 * tokens * CHARS_PER_TOKEN)[: max(0, tokens) * CHARS_PER_TOKEN]
        return Message("user", f"Look at this log:\n{log}")

    def turn(self, context_tokens: int) -> list[Message]:
        """Returns a response, with the results of its calls."""
        roll = self._random.random
        (count,) = self._random.choices((0, 1, 2, 3), (0 if self._is_waiting else 8, 87, 4, 1))
        tools: list[Callable[[], Call]] = [self._bash, self._edit, self._read, self._write, self._fetch]
        calls = [tool() for tool in self._random.choices(tools, (55, 21, 20, 3, 1), k=count)]
        self._is_waiting = not calls
        blocks = []
        results = []
        if roll() < 1 / 3:
            blocks.append(Block("thinking", thinking=f"{THOUGHT} {self._prose(200)}", thinking_signature="c2lnbg=="))
        if not calls or roll() < 0.5:
            blocks.append(Block("text", self._prose(50 if calls else 150)))
        for name, arguments, output in calls:
            call_id = f"call_{next(self._ids)}"
            blocks.append(Block("toolCall", id=call_id, name=name, arguments=arguments))
            content = (Block("text", output),)
            failed = output.endswith("exited with code 1")
            results.append(Message("toolResult", content, tool_call_id=call_id, tool_name=name, is_error=failed))
        response = Message("assistant", tuple(blocks), stop_reason="toolUse" if calls else "stop")
        return [replace(response, usage=Usage(total_tokens=context_tokens + message_tokens(response))), *results]

    def entry(self, message: Message, parent_id: str | None = None) -> Entry:
        return Entry("message", next(self._ids), parent_id, message)

    def _read(self) -> Call:
        if self._random.random() < 0.6:
            self._files += 1
        number = self._recent_file()
        own = random.Random(f"{self._seed}/{number}")  # A file reads the same each time.
        chars = min(self._most_chars, _chars(own, 1580 * self._scale, 1.35))
        return "read", {"path": _path(number)}, source_file(own, number, chars)

    def _bash(self) -> Call:
        number = self._recent_file()
        roll = self._random.random()
        command = f"pytest -k {_name(self._random, number)} {_path(number)}"
        chars = min(self._most_chars, _chars(self._random, 350 * self._scale, 1.75))
        output = _text(self._random, _LOG, number, chars)
        if roll < 0.07:
            output += f"\nFAILED {_path(number)} - ValueError: naïve 日付\n\nCommand exited with code 1"
        return "bash", {"command": f"GITHUB_TOKEN={SECRET} {command}" if roll > 0.97 else command}, output

    def _edit(self) -> Call:
        number = self._recent_file()
        old, new = (_text(self._random, _CODE, number, _chars(self._random, 180, 1)) for _ in range(2))
        return "edit", {"path": _path(number), "oldText": old, "newText": new}, f"Replaced text in {_path(number)}."

    def _write(self) -> Call:
        self._files += 1
        content = _text(self._random, _CODE, self._files, _chars(self._random, 1000, 0.8))
        return "write", {"path": _path(self._files), "content": content}, f"Wrote {len(content)} bytes."

    def _fetch(self) -> Call:
        """Returns a paid call, with a ComChatX receipt."""
        item = f"shop/item{next(self._ids)}"
        outcome = self._random.choice(("fresh", UNCERTAIN))
        line = f"{item}  {outcome}  Acme  as of 2026-11-02T08:00:00Z  -> /tenant/{item}.json"
        headers = ["header: accept application/json"] * 20
        return "bash", {"command": f"cx fetch {item}"}, "\n".join([*headers, line, PAID])

    def _recent_file(self) -> int:
        return max(1, self._files - int(self._random.expovariate(0.4)))

    def _prose(self, mean_tokens: int) -> str:
        return _text(self._random, _PROSE, self._recent_file(), _chars(self._random, mean_tokens, 1)).replace("\n", " ")


def source_file(source: random.Random, number: int, chars: int) -> str:
    return f"# {OUTPUT_MARK}\n{_text(source, _CODE, number, chars)}"


def _chars(source: random.Random, mean_tokens: float, sigma: float) -> int:
    return int(source.lognormvariate(math.log(mean_tokens) - sigma**2 / 2, sigma) * CHARS_PER_TOKEN)


def _path(number: int) -> str:
    return f"src/{_NOUNS[number % len(_NOUNS)]}/part_{number}.py"


def _name(source: random.Random, number: int) -> str:
    return f"{source.choice(_VERBS)}_{source.choice(_NOUNS)}_{number}"


def _text(source: random.Random, forms: tuple[str, ...], number: int, chars: int) -> str:
    """Some of its names belong to file `number`, and the rest are common to the project."""
    count = 1 + chars // (sum(map(len, forms)) // len(forms) + 8)
    names = [_name(source, number * (index % 2)) for index in range(2 + min(count // 4, 200))]
    picks = zip(
        source.choices(forms, k=count), source.choices(names, k=count), source.choices(names, k=count), strict=True
    )
    return "\n".join([form.format(one, other, 7 * line % 500) for line, (form, one, other) in enumerate(picks)])
