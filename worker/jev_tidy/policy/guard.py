"""Stops a call that would write one of this session's marks in place of the text that it stands for."""

import re
from collections.abc import Iterable, Iterator

from jev_tidy.context.actions import RECALL_TOOL, new_text, old_text
from jev_tidy.context.branch import Branch
from jev_tidy.context.messages import is_fold, text_of
from jev_tidy.context.records import stored
from jev_tidy.context.texts import Origin, Text, texts_of
from jev_tidy_protocol.edits import Replace
from jev_tidy_protocol.entries import Block, Entry, Message
from jev_tidy_protocol.marks import GAP_PATTERN, NOTE_PATTERN
from jev_tidy_protocol.records import Held

STOPPED = "jev-tidy stopped this call"

_PI_OPENING = r"(?:Showing (?:lines|last) \d|Line \d+ is \d|\d+ more lines in file|Output truncated\. |\d[\w. ]{1,16} limit reached)"  # noqa: E501
"""How pi's notes begin: those of `read`, `bash`, a `!` command, `grep`, `find` and `ls`."""
_PI_NOTE = re.compile(rf"\W?\[{_PI_OPENING}.*\]")
_CLOSING_PI_NOTE = re.compile(rf"(?:^|\n\n)\[{_PI_OPENING}.*\](?=(?:\n\nCommand .*)?\Z)")
"""pi's note ends a result, but for the line that says how a command failed."""
_ELLIPSIS = r"\\{1,8}(?:u2026|x[eE]2\\{1,8}x80\\{1,8}x[aA]6|342\\{1,8}200\\{1,8}246)|\.\.\.(?=\]| \w)"
"""Escaped, or retyped as three dots. Those of a spread or of a stub's body are code."""
SIGN_OF_MARK = f"…|jev-tidy |{_PI_OPENING}|{_ELLIPSIS}"
"""A host asks the guard only about a call whose arguments, as JSON, match this. JavaScript reads it the same."""
VERBATIM_MARK = r"\[(?:(?:cx-)?jev-tidy |… [^\]\\\d]{0,400}\d)[^\]\\]{0,400}\]?"
"""A note or a numbered gap mark inside JSON, for a host whose worker is dead."""
_TELLING_CHARS = 8
"""A line with fewer letters and digits, such as `} else {`, could be from any file."""
_COMPARED_CHARS = 30
"""This much of a note has the numbers or the words that tell it from a mention."""


def objection(call: Block, branch: Branch, can_recall: bool) -> str | None:
    """Returns what to tell the model in place of running the call, or None if it may run."""
    if not re.search(SIGN_OF_MARK, new := new_text(call)):
        return None
    written = _searchable(new)
    old = _squashed(old_text(call))
    texts = {text.id: text for text in texts_of(branch.history(), Origin())}
    copied = [
        (trace, line, source)
        for excerpt, source in _excerpts(branch.entries(), texts)
        for line, trace in _traces(excerpt)
        if trace in written and _squashed(line) not in old
    ]
    real = _searchable("\n".join(map(_real_text, texts.values()))) if copied else ""
    # The longest trace comes first, as excerpts can share a short one.
    for trace, line, source in sorted(copied, key=lambda copy: -len(copy[0])):
        if trace not in real:
            return _wording(line, source, can_recall)
    return None


def _wording(line: str, source: Text | None, can_recall: bool) -> str:
    place, way_back = "the fold", "the id that the fold gives for that text"
    if source:
        place, way_back = f"the {source.kind} ({source.subject})", f"id={source.id}"
    if own_id := re.match(r"\[… .*?\b(id=[\w.]+)", line):
        way_back = own_id[1]
    remedy = f"Call {RECALL_TOOL} with {way_back}"
    if _PI_NOTE.fullmatch(line) or not can_recall:
        remedy = "Read the rest from its file or command"
    return (
        f'{STOPPED}: it would write "{line}", which stands for text left out of {place}. {remedy}, then write the real'
        " content. A document that only quotes an excerpt should say so in words, without the mark."
    )


def _excerpts(entries: Iterable[Entry], texts: dict[str, Text]) -> Iterator[tuple[str, Text | None]]:
    """Yields whatever has been shown in place of a text, with that text. A fold stands for no one text."""
    for text in texts.values():
        if text.message and (note := _CLOSING_PI_NOTE.search(text.body)):
            yield note[0], text
    for entry in entries:
        if is_fold(entry):
            yield entry.summary, None
        elif entry.replacement:
            yield text_of(Message("", entry.replacement.content)), texts.get(entry.target_id)
        elif held := stored(entry, Held):
            if held.fold:
                yield held.fold.summary, None
            for edit in held.edits:
                if isinstance(edit, Replace):
                    yield "\n".join(map(str, edit.parts)), texts.get(edit.target_id)


def _traces(excerpt: str) -> Iterator[tuple[str, str]]:
    """Yields each line that is a mark, once for each thing that the searchable form of a copy of it may hold."""
    lines = ["", *filter(re.compile(r"[^\W_]|…").search, excerpt.split("\n")), ""]
    for above, line, below in zip(lines, lines[1:], lines[2:], strict=False):
        if _PI_NOTE.fullmatch(line) or re.match(NOTE_PATTERN, line):
            yield line, _squashed(line)
            yield line, _squashed(line)[:_COMPARED_CHARS]
        elif re.fullmatch(GAP_PATTERN, line):
            # Anyone may write an ellipsis, but not beside the line that ours had, nor on a line with our very numbers.
            gap = _squashed(line)
            if len(before := _squashed(above)) >= _TELLING_CHARS:
                yield line, before[-_COMPARED_CHARS:] + gap
            if len(after := _squashed(below)) >= _TELLING_CHARS:
                yield line, gap + after[:_COMPARED_CHARS]
            if re.search(r"\d", gap):
                yield line, f"\n{gap}\n"


def _real_text(text: Text) -> str:
    """Returns what the user or a tool gave, without pi's note. The model, recall and the guard only repeat marks."""
    if text.role in ("", "assistant") or text.kind == "summary" or text.is_recall or STOPPED in text.body[:100]:
        return ""
    return _CLOSING_PI_NOTE.sub("", text.body)


def _searchable(text: str) -> str:
    """Returns the text squashed whole and then line by line, so that a trace can span lines or be a line of its own."""
    lines = [_squashed(line) for line in re.split(r"\n|\\{1,4}n", text)]
    return "\n".join(["".join(lines), *lines, ""])


def _squashed(text: str) -> str:
    """Returns letters, digits and ellipses alone, which no quoting, comment sign or indentation changes."""
    return re.sub(r"\\{1,4}[nrt]|[^\w…]|_", "", re.sub(_ELLIPSIS, "…", text))
