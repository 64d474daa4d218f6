"""Words what leads on from a hit: what came of it, its neighbours, and the list of sessions."""

from jev_tidy.context.messages import local_time
from jev_tidy.context.texts import Text
from jev_tidy.recall.library import Listed
from jev_tidy.recall.tool import Refusal
from jev_tidy.runtime.wording import printable

RERUN = "this command was run again later"
_NEIGHBOURS = 5
_MOST_FILES = 8


def run_of(run: str, texts: list[Text]) -> list[Text]:
    """Returns the texts from A to B for `A..B`, those around A for `A..`, and all for `KEY/..`. Raises Refusal."""
    first, _, last = (each.rpartition("/")[2].removesuffix(".call") for each in run.partition(".."))
    places = {each: at for at, each in enumerate(dict.fromkeys(text.entry_id for text in texts))}
    start, end = places.get(first, -1), places.get(last or first, -1)
    if texts and "/.." in run:
        return texts
    if not 0 <= start <= end:
        raise Refusal(f'There is no run "{printable(run[:80])}". Use ids from a fold or a search, the older first.')
    margin = 0 if last else _NEIGHBOURS
    return [text for text in texts if start - margin <= places[text.entry_id] <= end + margin]


def sequel(following: str) -> str:
    return following and f"\nthen: {printable(following)}"


def session_row(session: Listed) -> str:
    facts = ", ".join(filter(None, [local_time(session.last), session.branch and f"on {session.branch}"]))
    row = printable(f"id={session.key}/.. ({facts}) {session.title}")
    if files := session.changed_files:
        more = f" and {len(files) - _MOST_FILES:,} more" if len(files) > _MOST_FILES else ""
        row += f"\n  changed {printable(', '.join(files[:_MOST_FILES]))}{more}"
    return row
