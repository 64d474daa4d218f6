"""`jev-tidy serve`: the worker that a host starts."""

import gc
import os
import sys
import tempfile
from collections.abc import Sequence
from contextlib import AbstractAsyncContextManager
from functools import cache, partial
from pathlib import Path

import click
from msgspec.structs import replace

from jev_tidy.jev.exchange import Exchange
from jev_tidy.recall.index import index_file
from jev_tidy.recall.project import note_repository
from jev_tidy.runtime.passes import Pass
from jev_tidy.runtime.pipe import serve_pipe
from jev_tidy.runtime.privacy import secrets_in
from jev_tidy.runtime.running import run
from jev_tidy.runtime.session import Session
from jev_tidy.runtime.worker import Finder, Host, Worker, open_worker
from jev_tidy_protocol.events import Hello

_SWITCH_S = 0.0005
"""While a plan is made in a thread, each step towards a reply waits this long for its turn, by default 5 ms."""


@click.command("serve")
def command() -> int:
    """Run the worker: NDJSON events in, replies out.

    A host's plugin starts one for each session. JEV_TIDY_RECORD names a file for the event log, and JEV_TIDY_LOG one
    for diagnostics.

    \b
    Example:
      jev-tidy serve < events.ndjson
    """
    sys.setswitchinterval(_SWITCH_S)
    gc.freeze()  # Modules live for good, and a collection at a boundary need not walk them.
    return 0 if run(serve_pipe(_write_report, lambda *request: _finder()(*request), _open)) else 2


def _open(hello: Hello, host: Host) -> AbstractAsyncContextManager[Worker]:
    note_repository(hello.cwd)
    host = replace(host, is_first_without_key=_is_first_without_key)
    if hello.host == "pi":
        return open_worker(hello, host)
    from jev_tidy.setup.guest import open_guest

    return open_guest(hello, host)


def _is_first_without_key() -> bool:
    """Returns True once only, and never where that cannot be remembered."""
    file = index_file().with_name("said-no-key")
    try:
        file.parent.mkdir(0o700, parents=True, exist_ok=True)
        file.touch(0o600, exist_ok=False)
    except OSError:
        return False
    return True


@cache
def _finder() -> Finder:
    from jev_tidy.recall.answers import answer
    from jev_tidy.recall.library import Library

    return partial(answer, Library())


def _write_report(session: Session, usage: float | None, sent_ahead: Sequence[Exchange], only: Pass | None) -> Path:
    import secrets

    from jev_tidy.report import write_report
    from jev_tidy.report.live import timeline_of

    timeline = timeline_of(session, usage, sent_ahead, only)
    path = Path(tempfile.gettempdir(), f"jev-tidy-report-{secrets.token_hex(8)}.html")
    write_report(path, "A session in pi", [timeline], secrets=secrets_in(os.environ))
    return path
