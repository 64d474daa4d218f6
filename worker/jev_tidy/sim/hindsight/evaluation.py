"""Scores many sessions, by the rules and then by Jev."""

import os
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

import msgspec
from msgspec.structs import replace

from jev_tidy.jev.client import JevClient
from jev_tidy.jev.judge import JevJudge, Judge
from jev_tidy.jev.route import Route
from jev_tidy.policy.failure import PassFailed
from jev_tidy.policy.options import Options
from jev_tidy.runtime.backoff import BackingOff
from jev_tidy.runtime.judges import RulesJudge
from jev_tidy.runtime.timeline import Timeline
from jev_tidy.sim.hindsight.figures import JudgeFigures, Replayed
from jev_tidy.sim.hindsight.quote import QuotingJudge
from jev_tidy.sim.hindsight.tally import Tally, score
from jev_tidy.sim.log_replay import as_session
from jev_tidy.sim.prices import RecordedModel, Tariff
from jev_tidy.sim.recording import Unreadable, read_recording
from jev_tidy_protocol.events import Model
from jev_tidy_protocol.replies import Spend

_MOST_FAILURES = 2
"""In a row. By then the fault is not in one session."""

WindowOf = Callable[[RecordedModel], tuple[int, str]]
"""With where it comes from."""
Warn = Callable[[str], None]
Progress = Callable[[Sequence[Path], str], Iterable[Path]]
"""Goes through the files under a title."""


class Evaluation(msgspec.Struct):
    """Sessions are read once for each judge, so that only one is in memory."""

    options: Options
    window_of: WindowOf
    tariff: Tariff
    keep_timelines: bool
    warn: Warn
    progress: Progress
    judges: list[JudgeFigures] = []
    timelines: dict[Path, Timeline] = {}
    """Under the last judge that scored each."""
    unreadable: list[str] = []
    failed: bool = False

    async def run(self, files: Sequence[Path], route: Route | None) -> None:
        quoting = QuotingJudge(route) if route else None
        scored = await self._score(files, quoting or RulesJudge())
        if route and quoting and scored:
            self.warn(quoting.quote())
            async with JevClient(route, self.options.concurrency) as client:
                await self._score(scored, BackingOff(JevJudge(client)), client.take_spend)

    async def _score(
        self, files: Sequence[Path], judge: Judge, take_spend: Callable[[], Spend | None] = lambda: None
    ) -> list[Path]:
        """Returns the files that were scored."""
        tallies: dict[Path, Tally] = {}
        replays: dict[str, Replayed] = {}
        failures = 0
        for file in self.progress(files, f"Scoring with {judge.name}"):
            try:  # Broken lines are named the first time only.
                session = as_session(read_recording(file, (lambda _: None) if self.judges else self.warn))
            except Unreadable as error:
                self.warn(str(error))
                self.unreadable.append(_name_of(file))
                continue
            window, source = self.window_of(session.model)
            model = Model(session.model.id, window, prices=self.tariff.prices(session.model.prices))
            try:
                tallies[file], timeline = await score(
                    file.name, session, judge, self.options, model, self.tariff.gauge(), take_spend
                )
            except PassFailed as error:
                self.failed, failures = True, failures + 1
                ending = f", and {judge.name} is not asked again" if failures == _MOST_FAILURES else ""
                self.warn(f"{file} is left out{ending}: {error}")
                if ending:
                    break
            else:
                failures = 0
                lost = (each.misses for each in (timeline.losses, timeline.losses_alone) if each)
                replays[_name_of(file)] = Replayed(model.id, window, source, model.prices, *lost)
                if self.keep_timelines:
                    basis = f"{model.id or 'An unnamed model'} at a window of {window:,} tokens ({source})"
                    self.timelines[file] = replace(timeline, basis=basis)
        if named := {_name_of(file): tally for file, tally in tallies.items()}:
            figures = JudgeFigures.of(judge.name, named, self.judges[0].sessions if self.judges else named)
            self.judges.append(replace(figures, replays=replays))
        return list(tallies)


def session_files(paths: Sequence[Path], warn: Warn) -> list[Path]:
    """Each file once, however many of `paths` lead to it."""
    found: dict[str, Path] = {}
    for path in paths:
        files = sorted(file for file in path.rglob("*.jsonl") if not file.is_dir()) if path.is_dir() else [path]
        if not files:
            warn(f"{path} holds no sessions (*.jsonl).")
        for file in files:
            found.setdefault(os.path.realpath(file), file)
    return list(found.values())


def _name_of(path: Path) -> str:
    """JSON cannot hold a name that is not UTF-8."""
    return os.fsencode(path).decode(errors="replace")
