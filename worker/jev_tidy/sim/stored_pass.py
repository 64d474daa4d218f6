"""One pass over a stored session, whatever the line."""

from collections.abc import Mapping
from pathlib import Path

from msgspec.structs import replace

from jev_tidy.context.hold import RELEASE
from jev_tidy.context.records import as_entry
from jev_tidy.runtime.passes import Pass, changes_of
from jev_tidy.sim.gauges import RecordedGauge
from jev_tidy.sim.in_process import connected
from jev_tidy.sim.recording import Session
from jev_tidy.sim.session_copy import copied
from jev_tidy_protocol import PROTOCOL_VERSION
from jev_tidy_protocol.events import BranchChange, Command, Entries, Hello, Model, Position, Settings
from jev_tidy_protocol.records import RECORD_VERSION, Held

_LEAST_OF_TARGET = 0.625
"""A smaller target lowers the least that a pass must free in proportion: 25% goes with 40%."""


async def pass_over(
    source: Path,
    stored: Session,
    settings: Settings,
    model: Model,
    fold: bool,
    target: float | None,
    env: Mapping[str, str],
) -> tuple[Pass, bytes]:
    """Returns the pass and the new session file. It makes the job itself, since no setting allows a low `target`."""
    gauge, hello = RecordedGauge(), Hello(PROTOCOL_VERSION, model, settings, stored.cwd, folds=fold)
    for entry in stored.branch:
        gauge.learn(entry)
    async with connected(hello, env=env, live=False) as connection:
        session = connection.worker.session
        session.receive(BranchChange(next((it.id for it in stored.branch[::-1] if it.type == "compaction"), None)))
        session.receive(Entries(tuple(stored.branch)))
        held, options = session.held, session.options
        if held and (fold or held.fold):  # A fold outdates a plan, and a held one would outdate this pass.
            held = Held(RECORD_VERSION, "commit")
            session.receive(Entries((as_entry(RELEASE),)))
        if target is not None:
            least = min(options.min_reduction_ratio, _LEAST_OF_TARGET * target)
            options = replace(options, target=target, min_reduction_ratio=least)
        position = Position(session.branch.leaf_id, len(session.branch), gauge.usage(session.branch.tokens))
        job = session.job(Command(0, "compact", "", position), "manual", "commit", "only", options=options)
        _, result = await connection.worker.make_pass(job)
    result = replace(result, scale=gauge.usage(result.before) / result.before if result.before else 1)
    edits, records = result.edits, changes_of(result).records
    if held:  # Edits that were held are committed with it.
        edits, records = held.edits + edits, (*held.records, RELEASE, *records)
    is_applied = result.outcome == "applied"
    return result, b"".join(copied(stored, source, edits, records, result.fold, result.before) if is_applied else ())
