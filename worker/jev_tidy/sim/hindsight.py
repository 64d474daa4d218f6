"""Replays many sessions, by the rules and then by Jev, and adds up what each saved and lost."""

from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import astuple, replace

from jev_tidy.context.messages import first_line, local_time, own_words
from jev_tidy.formats.files import name_of, read_recording
from jev_tidy.formats.recording import RecordedModel, Unreadable
from jev_tidy.jev.client import JevClient
from jev_tidy.jev.evidence import inquiry_for
from jev_tidy.jev.fitting import estimate_tokens, pack
from jev_tidy.jev.judge import Judge, RulesJudge, ScoreRequest, Verdicts
from jev_tidy.jev.known_secrets import KnownSecrets
from jev_tidy.jev.route import Route
from jev_tidy.jev.scorer import Scorer
from jev_tidy.policy.options import Options
from jev_tidy.policy.settings import SECTION
from jev_tidy.runtime.wording import counted
from jev_tidy.sim.meter import Tariff
from jev_tidy.sim.simulation import simulate
from jev_tidy.sim.timeline import Losses, Miss, Timeline, caveats
from jev_tidy_protocol.entries import Entry
from jev_tidy_protocol.events import Model, Settings
from jev_tidy_protocol.prices import Prices
from jev_tidy_protocol.replies import Spend

_MOST_FAILURES = 2
"""After this many in a row the fault is not in one session."""


class Totals(msgspec.Struct, frozen=True, rename="camel"):
    """Every field adds up over sessions."""

    passes_applied: int = 0
    passes_skipped: int = 0
    summaries: int = 0
    summaries_alone: int = 0
    uncached_tokens: int = 0
    uncached_tokens_alone: int = 0
    turns: int = 0
    folds: int = 0
    blind_turns: int = 0
    blind_turns_alone: int = 0
    blind_edits: int = 0
    blind_edits_alone: int = 0
    prompts: int = 0
    prompts_lost: int = 0
    prompts_lost_alone: int = 0
    lines_lost: int = 0
    lines_lost_alone: int = 0
    bill: float | None = None
    """Only the sessions that have prices count."""
    bill_alone: float | None = None

    @classmethod
    def of(cls, timeline: Timeline) -> "Totals":
        ours = timeline.losses or Losses()
        alone = timeline.losses_alone or Losses()
        return cls(
            passes_applied=sum(result.outcome == "applied" for result in timeline.passes),
            passes_skipped=sum(result.outcome == "skipped" for result in timeline.passes),
            summaries=len(timeline.summary_turns),
            summaries_alone=len(timeline.summary_turns_alone),
            uncached_tokens=timeline.uncached_tokens,
            uncached_tokens_alone=timeline.uncached_tokens_alone,
            turns=len(timeline.curve),
            folds=sum(result.fold is not None for result in timeline.passes),
            blind_turns=ours.blind_turns,
            blind_turns_alone=alone.blind_turns,
            blind_edits=ours.blind_edits,
            blind_edits_alone=alone.blind_edits,
            prompts=ours.prompts,
            prompts_lost=ours.prompts_lost,
            prompts_lost_alone=alone.prompts_lost,
            lines_lost=ours.lines_lost,
            lines_lost_alone=alone.lines_lost,
            bill=timeline.bill,
            bill_alone=timeline.bill_alone,
        )

    def __add__(self, other: "Totals") -> "Totals":
        return Totals(*map(_added, astuple(self), astuple(other)))


def _added(one: Any, other: Any) -> Any:
    return other if one is None else one + (other or 0)


class Replayed(msgspec.Struct, frozen=True, rename="camel"):
    """What a session was played at, and what it lost."""

    title: str
    model: str
    window: int
    window_source: str
    prices: Prices | None
    lost: tuple[Miss, ...] = ()
    lost_alone: tuple[Miss, ...] = ()


class JudgeFigures(msgspec.Struct, frozen=True):
    """`sessions` and `replays` are by the session's path."""

    judge: str
    total: Totals
    sessions: dict[str, Totals]
    replays: dict[str, Replayed]


class QuotingJudge(RulesJudge):
    """Judges by the rules, and counts what asking Jev instead would have sent."""

    def __init__(self, route: Route) -> None:
        self._route = route
        self._requests = self._tokens = 0

    async def score(self, request: ScoreRequest) -> Verdicts:
        for batch in pack(inquiry_for(request.case), self._route.limits):
            self._requests += 1
            self._tokens += estimate_tokens(batch.body(self._route.model))
        return await super().score(request)

    def quote(self) -> str:
        """Jev's cuts differ from the rules', so its replays may take a pass more or less."""
        cost_usd = self._tokens * self._route.price / 1e6
        return (
            f"sending about {counted(self._requests, 'request')} to Jev ({self._route.name}): "
            f"some {round(self._tokens, -3):,} tokens, for about ${cost_usd:.{2 if cost_usd >= 0.1 else 4}f}. "
            "Ctrl-C stops it."
        )


class _AskingAnew(Scorer):
    """One judge serves all sessions, so no score may outlast its pass."""

    async def score(self, request: ScoreRequest) -> Verdicts:
        self.scores.clear()
        return await super().score(request)


class Evaluation(msgspec.Struct):
    """Sessions are read once for each judge, so that only one is in memory."""

    options: Options
    window_of: Callable[[RecordedModel], tuple[int, str]]
    """Returns the window, and where it comes from."""
    tariff: Tariff
    keep_timelines: bool
    warn: Callable[[str], None]
    progress: Callable[[Sequence[Path], str], Iterable[Path]]
    """Goes through the files under a title."""
    judges: list[JudgeFigures] = []
    timelines: dict[Path, Timeline] = {}
    """Under the last judge that scored each."""
    unreadable: list[str] = []
    hosts: set[str] = set()
    failed: bool = False

    async def run(self, files: Sequence[Path], route: Route | None) -> None:
        quoting = QuotingJudge(route) if route else None
        scored = await self._score(files, quoting or RulesJudge())
        if route and quoting and scored:
            self.warn(quoting.quote())
            async with JevClient(route, self.options.concurrency) as client:
                await self._score(scored, _AskingAnew(client), client.take_spend)

    async def _score(
        self, files: Sequence[Path], judge: Judge, take_spend: Callable[[], Spend | None] = lambda: None
    ) -> list[Path]:
        """Returns the files that were scored."""
        tallies: dict[Path, Totals] = {}
        replays: dict[str, Replayed] = {}
        failures = 0
        settings = _settings_of(self.options)
        for file in self.progress(files, f"Scoring with {judge.name}"):
            try:  # Broken lines are named the first time only.
                session = read_recording(file, (lambda _: None) if self.judges else self.warn)
            except Unreadable as error:
                self.warn(str(error))
                self.unreadable.append(name_of(file))
                continue
            self.hosts.add(session.host)
            window, source = self.window_of(session.model)
            model = Model(session.model.id, window, prices=self.tariff.prices(session.model.prices))
            timeline = await simulate(
                file.name,
                session.branch,
                model,
                settings,
                session.cwd,
                judge,
                gauge=self.tariff.gauge(),
                take_spend=take_spend,
                with_losses=True,
                host=session.host,
            )
            # A session counts whole or not at all, and only under the judge that is named for it.
            if failed := next((result for result in timeline.passes if result.outcome == "failed"), None):
                self.failed = True
                failures += 1
                ending = f", and {judge.name} is not asked again" if failures == _MOST_FAILURES else ""
                self.warn(f"{file} is left out{ending}: {failed.failure}")
                if ending:
                    break
                continue
            failures = 0
            tallies[file] = Totals.of(timeline)
            lost = (each.misses for each in (timeline.losses, timeline.losses_alone) if each)
            title = _title(session.branch)
            replays[name_of(file)] = Replayed(title, model.id, window, source, model.prices, *lost)
            if self.keep_timelines:
                basis = f"{file.name}: {model.id or 'an unnamed model'} at a window of {window:,} tokens ({source})"
                self.timelines[file] = replace(timeline, name=title, basis=". ".join([basis, *caveats(session.host)]))
        if named := {name_of(file): tally for file, tally in tallies.items()}:
            self.judges.append(JudgeFigures(judge.name, sum(named.values(), Totals()), named, replays))
        return list(tallies)


def _settings_of(options: Options) -> Settings:
    """Returns settings under which the rules never finish a pass for Jev."""
    chosen = {key: value for key, value in msgspec.to_builtins(options).items() if value is not None}
    return Settings({SECTION: chosen | {"onJevFailure": "fail"}})


def _title(branch: Sequence[Entry]) -> str:
    """Returns the user's first words, without their secrets, and their date."""
    first = next((it for it in branch if it.message and it.message.role == "user"), Entry(""))
    words = own_words(first.message)
    known = KnownSecrets()
    known.learn(words)
    return f"“{first_line(known.hide(words), 50)}”, {local_time(first.timestamp)}"
