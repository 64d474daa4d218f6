"""`jev-tidy search`: finds passages in stored sessions."""

from functools import partial
from pathlib import Path
from typing import TypeVar, cast

import click
import msgspec

from jev_tidy.commands import flags
from jev_tidy.formats.files import name_of, session_files, stamp_of
from jev_tidy.policy.fold.quoting import quoted
from jev_tidy.recall.browsing import RERUN, run_of, sequel, session_row
from jev_tidy.recall.index import Passage
from jev_tidy.recall.library import Library, Steps, hit_of
from jev_tidy.recall.project import sessions_of
from jev_tidy.recall.tool import Refusal
from jev_tidy.recall.typed import time_of
from jev_tidy.runtime.wording import printable
from jev_tidy_protocol.events import Position, Search
from jev_tidy_protocol.replies import Hit

T = TypeVar("T")


@click.command("search")
@click.argument("words", required=False)
@click.argument("paths", nargs=-1, type=click.Path(path_type=Path))
@click.option("--limit", type=click.IntRange(1, 50), default=10, show_default=True, help="The most hits to print.")
@click.option("--show", is_flag=True, help="WORDS is the id of a hit: print all of it. ID.. adds its neighbours.")
@click.option("--list", "lists", is_flag=True, help="Give no WORDS, and list the sessions, newest first.")
@click.option("--since", metavar="AGE", help="Leave out what is older: 12h, 7d, 2w, or a date.")
@flags.host
@click.option("--json", "as_json", is_flag=True, help="Print one JSON line a hit, and nothing else.")
def command(
    words: str | None,
    paths: tuple[Path, ...],
    *,
    limit: int,
    show: bool,
    lists: bool,
    since: str | None,
    host: str,
    as_json: bool,
) -> int:
    """Find what was said, run or read in stored sessions, best first.

    PATHS are session files or folders, by default the sessions of the current project. The exit status is 1 if
    nothing is found.

    \b
    Examples:
      jev-tidy search "root cause"
      jev-tidy search "parse date" ~/.pi/agent/sessions --json
      jev-tidy search --list --since 7d --host claude-code
      jev-tidy search --show 5f3a9c1e/a67123f5
    """
    if words is None and not lists:
        raise click.UsageError("give WORDS to find, or --list.")
    files = _files((Path(words), *paths) if lists and words else paths, host)
    try:
        since_s = 0 if since is None else time_of(since)
        if lists:
            sessions = _awaited(Library().sessions(files, since_s, unmasked=True))
            rows = map(_json if as_json else session_row, sessions)
        else:
            hits = _shown(str(words), files) if show else _found(str(words), files, since_s)[:limit]
            rows = map(_json if as_json else partial(_worded, is_whole=show), hits)
    except Refusal as refusal:
        raise click.UsageError(str(refusal)) from None
    if text := "\n".join(rows):
        click.echo(text)
        return 0
    flags.warn("nothing was found.")
    return 1


def _json(value: object) -> str:
    return msgspec.json.encode(value, enc_hook=name_of).decode()


def _files(paths: tuple[Path, ...], host: str) -> list[Path]:
    if missing := next((path for path in paths if not stamp_of(path)), None):
        raise click.UsageError(f"there is no file or folder {missing}; put several WORDS in quotes.")
    notes: list[str] = []
    cwd = str(Path.cwd())
    own = sessions_of(cwd, [flags.sessions_folder()], notes, host)
    files = session_files(paths, flags.warn) if paths else list(own)
    for note in notes:
        flags.warn(note)
    if not files:
        raise click.UsageError("there are no sessions to search; name a session file or a folder.")
    return files


def _found(words: str, files: list[Path], since_s: float = 0, opens: bool = False) -> list[Hit]:
    request = Search(0, words, Position(None, 0), opens=opens, unmasked=True)
    passages, notes = _awaited(Library().find(request, files, None, since_s))
    for note in notes:
        flags.warn(note)
    return list(map(hit_of, passages))


def _shown(wanted: str, files: list[Path]) -> list[Hit]:
    if ".." not in wanted:
        return [hit for hit in _found(wanted, files, opens=True) if hit.id.endswith(wanted.rpartition("/")[2])]
    texts = _awaited(Library().texts(wanted.partition("/")[0], files, unmasked=True))
    return [hit_of(Passage(text, text.told)) for text in run_of(wanted, texts) if text.told]


def _worded(hit: Hit, is_whole: bool) -> str:
    remark = f"; {RERUN}" if hit.was_rerun else ""
    heading = f"id={hit.id} ({hit.kind}, {hit.time}) {hit.subject}{remark}\nfrom {hit.origin}, in {hit.file}"
    text = hit.text if is_whole else quoted(hit.text) + sequel(hit.following)
    return f"{click.style(_safe(heading), bold=True)}\n{_safe(text)}\n"


def _awaited(steps: Steps[T]) -> T:
    """Returns the result, and meanwhile shows the progress."""
    with flags.console(stderr=True).status("") as status:
        try:
            while True:
                status.update(next(steps).progress)
        except StopIteration as end:
            return cast(T, end.value)


def _safe(text: str) -> str:
    return "\n".join(printable(line.expandtabs(4)).rstrip() for line in text.split("\n"))
