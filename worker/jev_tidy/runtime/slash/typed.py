"""A command that the user typed, with what it may act on."""

from collections.abc import Callable, Sequence
from pathlib import Path

import msgspec

from jev_tidy.jev.scorer import Scorer
from jev_tidy.policy.failure import PassFailed
from jev_tidy.policy.job import Destination, Folding, Job
from jev_tidy.policy.options import Options
from jev_tidy.runtime.judge_choice import NO_KEY
from jev_tidy.runtime.passes import Pass
from jev_tidy.runtime.session import Session
from jev_tidy_protocol.events import Command


class Typed(msgspec.Struct, frozen=True):
    session: Session
    event: Command
    scorers: Sequence[Scorer]
    write_report: Callable[[Pass | None], Path] | None

    @property
    def words(self) -> tuple[str, str]:
        """The subcommand and its argument."""
        word, *rest = self.event.args.strip().split(None, 1) or ["status"]
        return word, "".join(rest)

    def job(self, destination: Destination, folding: Folding | None = None, options: Options | None = None) -> Job:
        """Raises PassFailed."""
        session = self.session
        if not session.judge.name:
            raise PassFailed(NO_KEY)
        if destination != "preview" and session.is_halted:
            raise PassFailed(f"{session.model.id} refused an edited context, so it gets no passes until /jev-tidy on")
        if destination != "preview" and folding != "everything" and session.is_pending:
            raise PassFailed("edits are already pending until the next turn")
        if destination == "task" and not session.options.enabled:
            raise PassFailed(f"the {session.options.preset} preset filters requests only while it is on")
        return session.job(self.event, "manual", destination, folding, options=options)

    def report(self, only: Pass | None = None) -> str:
        try:
            return f"Report: {self.write_report(only)}" if self.write_report else ""
        except OSError as error:
            return f"The report could not be written: {error.strerror}."
