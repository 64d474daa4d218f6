"""`jev-tidy search`: finds passages in stored sessions."""

import sys
from pathlib import Path

import click
import msgspec

from jev_tidy.commands import flags
from jev_tidy.formats.files import session_files
from jev_tidy.policy.fold.quoting import quoted
from jev_tidy.recall.library import Library, sessions_of
from jev_tidy.runtime.wording import printable
from jev_tidy_protocol.events import Position, Search
from jev_tidy_protocol.replies import Found


@click.command("search", context_settings={"ignore_unknown_options": True})
@click.argument("words")
@click.argument("paths", nargs=-1, type=click.Path(path_type=Path))
@click.option("--limit", type=click.IntRange(1, 50), default=10, show_default=True, help="The most hits to print.")
@click.option("--show", is_flag=True, help="WORDS is the id of a hit: print all of that text.")
@click.option("--json", "as_json", is_flag=True, help="Print one JSON line a hit, and nothing else.")
def command(words: str, paths: tuple[Path, ...], limit: int, show: bool, as_json: bool) -> int:
    """Find what was said, run or read in pi sessions, best first.

    PATHS are session files or folders, by default the sessions of the current folder. The exit status is 1 if nothing
    is found.

    \b
    Examples:
      jev-tidy search "root cause"
      jev-tidy search "parse date" ~/.pi/agent/sessions --json
      jev-tidy search --show 5f3a9c1e/a67123f5
    """
    if missing := next((path for path in paths if not path.exists()), None):
        raise click.UsageError(f"there is no file or folder {missing}; put several WORDS in quotes.")
    cwd = str(Path.cwd())
    files = session_files(paths, flags.warn) if paths else list(sessions_of(cwd, [flags.sessions_folder()]))
    if not files:
        raise click.UsageError("there are no sessions to search; name a session file or a folder.")
    request = Search(0, words, Position(None, 0), opens=show, unmasked=True)
    found = _search(request, files, "" if paths else cwd)
    for note in found.notes:
        flags.warn(note)
    hits = [hit for hit in found.hits if not show or hit.id.endswith(words.rpartition("/")[2])]
    for hit in hits[:limit]:
        heading = f"id={hit.id} ({hit.kind}, {hit.time}) {hit.subject}\nfrom {hit.origin}, in {hit.file}"
        text = f"{click.style(_safe(heading), bold=True)}\n{_safe(hit.text if show else quoted(hit.text))}\n"
        click.echo(msgspec.json.encode(hit) if as_json else text)
    if not found.hits:
        flags.warn("nothing was found.")
    return int(not found.hits)


def _search(request: Search, files: list[Path], cwd: str) -> Found:
    with flags.console(stderr=True).status("") as status:
        for found in Library().search(request, files, None, cwd):
            if found.progress != status.status and sys.stderr.isatty():
                status.update(found.progress)
    return found


def _safe(text: str) -> str:
    return "\n".join(printable(line.expandtabs(4)).rstrip() for line in text.split("\n"))
