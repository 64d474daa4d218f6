"""Reads from a fold's text what became of each call."""

import re
from collections import defaultdict

import msgspec

from jev_tidy.context.messages import call_input, call_paths, text_of
from jev_tidy.context.projection import Pair
from jev_tidy.policy.digest.source import files_shown
from jev_tidy_protocol.marks import GAP_PATTERN, QUOTE

_BODY = rf"((?:\n(?:{re.escape(QUOTE)}.*|{GAP_PATTERN}|its (?:in|out)put:)$)*)"
_CALL = re.compile(rf"^- (.*) → (?:ok|FAILED)(?:, image)? id=(\S+)${_BODY}", re.MULTILINE)
_FILE_LINE = re.compile(r"^- (?!.* → )(.*?)(?: ×\d+)?(?: id=\S+)?$", re.MULTILINE)
_FILE_TEXT = re.compile(rf"^### (.*) \(id=.*${_BODY}", re.MULTILINE)
_REPEATS = re.compile(r" ×\d+, last$")


class Trace(msgspec.Struct, frozen=True):
    """What a fold holds of one call."""

    reason: str
    text: str = ""


class Traces:
    def __init__(self, fold: str) -> None:
        calls = list(_CALL.finditer(fold))
        self._by_id = {call[2]: call for call in calls}
        self._repeated = {_REPEATS.sub("", call[1]).rstrip("…"): call[0] for call in calls if _REPEATS.search(call[1])}
        self._files: defaultdict[str, list[tuple[str, Trace]]] = defaultdict(list)
        """By the file's name, those with their text first."""
        for pattern, reason in ((_FILE_TEXT, "lines of its file are quoted"), (_FILE_LINE, "its file is listed")):
            for file in pattern.finditer(fold):
                self._files[file[1].rpartition("/")[2]].append((file[1], Trace(reason, file[0])))

    def of(self, pair: Pair) -> Trace:
        call = self._by_id.get(pair.result.id)
        if call and call[3]:
            whole, quoted = text_of(pair.result.original).strip(), call[3].replace(f"\n{QUOTE}", "\n")
            return Trace("quoted whole" if whole and whole in quoted else "quoted in part", call[0])
        file = self._file(pair)
        if call and not (file and file.text.startswith("###")):
            return Trace("named, with its outcome", call[0])
        if file:
            return Trace(file.reason, f"{call[0]}\n{file.text}" if call else file.text)
        subject = f"{pair.call.name} {call_input(pair.call).strip()}"
        line = next((line for start, line in self._repeated.items() if _is_same(subject, start, line)), "")
        return Trace("counted with its repeats", line) if line else Trace("left out; the model can recall it")

    def _file(self, pair: Pair) -> Trace | None:
        """A fold names a file as it was last spelt, which may be from the root or from the project."""
        for path in call_paths(pair.call) or files_shown(pair):
            for listed, trace in self._files.get(path.rpartition("/")[2], ()):
                short, long = sorted((path.removeprefix("./"), listed.removeprefix("./")), key=len)
                if short == long or long.endswith(f"/{short}"):
                    return trace
        return None


def _is_same(subject: str, start: str, line: str) -> bool:
    return subject.startswith(start) if line.startswith(f"- {start}…") else subject == start
