"""The lines of a fold that name calls: one for each, or one for many."""

from collections.abc import Iterable, Sequence

from jev_tidy.context.estimate import char_count
from jev_tidy.context.messages import arguments_of, call_input, call_paths, image_count
from jev_tidy.context.projection import Pair
from jev_tidy.policy.files.follow import File
from jev_tidy.policy.fold.quoting import label
from jev_tidy_protocol.marks import gap_mark

_TOOL_CHARS, _INPUT_CHARS, _MERGED_CHARS, _PATH_CHARS = 40, 160, 100, 300


def call_line(pair: Pair) -> str:
    offset = arguments_of(pair.call).get("offset")
    start = f" from line {offset}" if isinstance(offset, int) and 1 < offset < 10**9 and call_paths(pair.call) else ""
    return f"- {_subject(pair, _INPUT_CHARS)}{start} → {_outcome(pair)}"


def merged_lines(pairs: Sequence[Pair], most_chars: int) -> list[str]:
    """One for each command, with how it last ended. Where room is short, the latest."""
    same: dict[str, tuple[int, Pair]] = {}
    for pair in pairs:
        subject = _subject(pair, _MERGED_CHARS)
        same[subject] = same.pop(subject, (0, pair))[0] + 1, pair
    lines = (
        f"- {subject}{f' ×{count}, last' * (count > 1)} → {_outcome(last)}"
        for subject, (count, last) in reversed(same.items())
    )
    return _latest(lines, len(same), most_chars, "earlier commands")


def file_lines(files: Sequence[File], most_chars: int) -> list[str]:
    """`files` come the latest last."""
    lines = (
        f"- {path_label(file)}{f' ×{file.changes}' * (file.changes > 1)}"
        + "".join(f" id={last}" for last in file.text().source_ids[-1:])
        for file in reversed(files)
    )
    return _latest(lines, len(files), most_chars, "earlier files")


def path_label(file: File) -> str:
    return label(file.path, _PATH_CHARS)


def _subject(pair: Pair, most_chars: int) -> str:
    return f"{label(pair.call.name, _TOOL_CHARS)} {label(call_input(pair.call), most_chars)}"


def _outcome(pair: Pair) -> str:
    images = ", image" if image_count(pair.result.message) else ""
    return f"{'FAILED' if pair.failed else 'ok'}{images} id={pair.result.id}"


def _latest(newest_first: Iterable[str], count: int, most_chars: int, what: str) -> list[str]:
    lines = []
    for line in newest_first:
        if (most_chars := most_chars - char_count(line) - 1) < 0:
            break
        lines.append(line)
    return [*([gap_mark(f"{count - len(lines)} {what}")] if count > len(lines) else []), *reversed(lines)]
