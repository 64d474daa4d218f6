"""The tasks and the clock around a Session. A live session, a replay and a load test all feed it."""

import contextlib
import os
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import anyio
import anyio.abc
import msgspec
from msgspec.structs import replace

import jev_tidy
from jev_tidy.context.messages import own_words
from jev_tidy.jev.client import JevClient
from jev_tidy.jev.exchange import Exchange
from jev_tidy.jev.judge import AbsentJudge, Judge, RulesJudge, ScoreRequest, computed
from jev_tidy.jev.route import Route
from jev_tidy.jev.scorer import Scorer
from jev_tidy.policy.candidates import path_test
from jev_tidy.policy.failure import PassFailed
from jev_tidy.policy.guard import objection
from jev_tidy.policy.job import Failed, Job, Outcome, Verdicts
from jev_tidy.policy.presets import PRESETS, preset_of
from jev_tidy.runtime import slash, status
from jev_tidy.runtime.debounce import Debouncer
from jev_tidy.runtime.log import log
from jev_tidy.runtime.passes import Pass, answer, warned
from jev_tidy.runtime.session import Session
from jev_tidy.runtime.wording import tagged
from jev_tidy_protocol import PROTOCOL_VERSION, events
from jev_tidy_protocol.entries import Block
from jev_tidy_protocol.events import Answers, Boundary, Command, Guard, Recall, Search
from jev_tidy_protocol.replies import Found, Ready, Reply

if TYPE_CHECKING:
    import httpx

WriteReport = Callable[[Session, float | None, Sequence[Exchange], Pass | None], Path]
"""It is given pi's usage, the requests sent ahead, and the one pass to report if not all."""
Finder = Callable[[Search | Recall, Session], Found]
Request = Boundary | Command | Search | Recall | Guard
_HOME = os.path.expanduser("~")  # noqa: PTH111  Path.home() can raise.
_WARM_SHARE = 0.4
"""Of the load of the next pass. From here on one is likely enough to load the libraries and the certificates for it."""


class Host(msgspec.Struct, frozen=True, kw_only=True):
    """The worker's surroundings."""

    send: Callable[[Ready | Reply], None]
    env: Mapping[str, str]
    live: bool = True
    """Whether time passes between events. If not, scoring ahead gains nothing."""
    judge: Judge | None = None
    """Serves in place of the one that the settings call for."""
    on_pass: Callable[[Pass], None] = lambda _: None
    on_answers: Callable[[Answers], None] = lambda _: None
    write_report: WriteReport | None = None
    search: Finder = lambda *_: Found()
    is_first_without_key: Callable[[], bool] = lambda: True
    transport: "httpx.AsyncBaseTransport | None" = None


class _Running(msgspec.Struct, frozen=True):
    event: Boundary | Command
    scope: anyio.CancelScope
    done: anyio.Event


@contextlib.asynccontextmanager
async def open_worker(
    hello: events.Hello, host: Host, kind: Callable[..., "Worker"] | None = None
) -> AsyncIterator["Worker"]:
    """Answers `hello`. Leaving the block cancels whatever is running."""
    env = {"HOME": _HOME, **host.env}
    session = Session(hello, env, _settings_file(hello.settings), host.judge.name if host.judge else "")
    async with contextlib.AsyncExitStack() as clients, anyio.create_task_group() as tasks:
        yield (kind or Worker)(session, host, tasks, clients)
        tasks.cancel_scope.cancel()


class Worker:
    def __init__(
        self, session: Session, host: Host, tasks: anyio.abc.TaskGroup, clients: contextlib.AsyncExitStack
    ) -> None:
        self.session = session
        self._host, self._tasks, self._clients = host, tasks, clients
        self._scorers: dict[tuple[str, Route, int], Scorer] = {}
        self._running: _Running | None = None
        self._ahead = Debouncer(self._score_ahead)
        self._is_warm = False
        self._warned: set[str] = set()
        tasks.start_soon(self._ahead.run)
        notices = status.opening_notices(session) + status.no_key_notices(session, host.is_first_without_key)
        host.send(Ready(PROTOCOL_VERSION, jev_tidy.__version__, status.status_of(session), notices, slash.offered()))

    async def handle(self, event: events.Event) -> None:
        """Returns at once, a pass going on in the background, unless a second boundary must wait its turn."""
        running, generation = self._running and self._running.event, self.session.generation
        match event:
            case Boundary() | Command() | Search() | Recall() | Guard():
                if isinstance(event, Boundary) and event.waiting and isinstance(running, Boundary):
                    await self.idle()
                await self._respond(event)
            case events.Cancel() if running and running.id == event.id:
                await self._cancel()
            case events.BranchChange() | events.Shutdown():
                await self._cancel()
                self.session.receive(event)
            case _:
                self.session.receive(event)
        if generation != self.session.generation:
            self._ahead.cancel()
        is_turn_end = isinstance(event, Boundary) and event.kind == "turn_end"
        if self._host.live and not self._running and (is_turn_end or generation != self.session.generation):
            self._prepare()

    async def idle(self) -> None:
        """Waits for the running pass."""
        if self._running:
            await self._running.done.wait()

    async def _respond(self, event: Request) -> None:
        try:
            step = await self._step(event)
        except Exception as error:
            step = _failed(error)
        # A boundary's pass takes the place of a command's, and a change of settings ends any.
        if step.overrides if isinstance(step, Reply) else isinstance(event, Boundary):
            await self._cancel()
        if isinstance(step, Reply):
            self._send(event, step)
        else:
            self._running = _Running(step.event, anyio.CancelScope(), anyio.Event())
            self._tasks.start_soon(self._run, step, self._running)

    async def _step(self, event: Request) -> Reply | Job:
        session = self.session
        if isinstance(event, Command):
            return slash.run(self._command(event), during_pass=self._running is not None)
        if isinstance(event, Boundary):
            return session.receive(event) or answer()
        if not session.agrees_with(event.position):
            return answer(outcome="resync")
        if isinstance(event, Guard):
            call = Block("toolCall", name=event.tool, arguments=event.arguments)
            return answer(objection=objection(call, session.branch, session.model.recall))
        return answer(found=self._host.search(event, session))

    async def _run(self, job: Job, running: _Running) -> None:
        """Sends exactly one reply, whether the pass ends, fails or is cancelled."""
        reply, session = answer(outcome="cancelled"), self.session
        with running.scope:
            try:
                reply, result = await self.make_pass(job)
                if isinstance(job.event, Command):
                    reply = slash.with_outcome(self._command(job.event), reply, result)
                else:
                    reply = status.with_comment(session, reply, result)
            except BrokenPipeError:  # Whoever reads a replay has gone.
                raise
            except Exception as error:
                reply = _failed(error)
        self._send(job.event, reply)
        self._running = None
        running.done.set()

    async def make_pass(self, job: Job) -> tuple[Reply, Pass]:
        preset, judge, started = preset_of(job.options), self._judge(), anyio.current_time()
        request = ScoreRequest(self._heeding_drops(job))
        verdicts = Verdicts(judge.name, {})
        outcome: Outcome | None = preset.foregone(job)
        if outcome is None:
            verdicts = await self._verdicts(judge, request) if job.candidates else Verdicts("rules", {})
            if verdicts.failure and job.options.on_jev_failure != "rules":
                outcome = Failed(verdicts.failure, by_judge=True)
        try:
            outcome = outcome or await computed(job, partial(preset.plan, verdicts=verdicts))
        except Exception as error:
            outcome = Failed(_cause_of(error))
        await anyio.lowlevel.checkpoint_if_cancelled()
        self._ahead.cancel()
        reply, result = self.session.finish(job, outcome, verdicts, request.exchanges, anyio.current_time() - started)
        if not result.is_preview:
            self._host.on_pass(result)
        log("pass", outcome=result.headline, seconds=result.seconds, requests=len(result.exchanges))
        return reply, result

    async def _verdicts(self, judge: Judge, request: ScoreRequest) -> Verdicts:
        job = request.case
        try:
            verdicts = await judge.score(request)
        except Exception as error:
            self._host.on_answers(Answers(job.watermark, judge.name, failure=(cause := _cause_of(error))))
            is_by_rules = job.options.on_jev_failure == "rules"
            return replace(
                await RulesJudge().score(request) if is_by_rules else Verdicts(judge.name, {}), failure=cause
            )
        self._host.on_answers(Answers(job.watermark, verdicts.judge, verdicts.scores))
        return verdicts

    def _prepare(self) -> None:
        """pi waits for a pass, so what is slow is done before one is due."""
        scorer, is_near = self._scorer(), self.session.nearness() > _WARM_SHARE
        if is_near and not self._is_warm:
            self._is_warm = True
            path_test(self.session.options.pin_paths, "")
            if scorer:
                self._tasks.start_soon(scorer.client.warm)
        if scorer and (is_near or (scorer.unanswered and self.session.is_on)):
            self._ahead.poke()

    async def _score_ahead(self) -> None:
        try:
            if (scorer := self._scorer()) and (job := scorer.unanswered or self.session.upcoming(scorer.covers)):
                await scorer.score_ahead(self._heeding_drops(job))
                log("scored ahead", candidates=len(job.candidates))
        except Exception as error:
            log("scoring ahead failed", cause=_cause_of(error))

    def _heeding_drops(self, job: Job) -> Job:
        """Returns the job as Jev may be told of it now. One that is asked again can be older than a drop."""
        dropped_ids = frozenset(self.session.ledger.dropped_ids)
        if not dropped_ids:
            return job
        kept = {own_words(slot.original) for slot in self.session.branch.history() if slot.id not in dropped_ids}
        return replace(job, dropped_ids=dropped_ids, prompts=tuple(it for it in job.prompts if it in kept))

    def _judge(self) -> Judge:
        failure = self.session.judge.failure
        return self._host.judge or self._scorer() or (AbsentJudge(failure) if failure else RulesJudge())

    def _scorer(self) -> Scorer | None:
        options, route = self.session.options, self.session.judge.route
        if route is None:
            return None
        if (key := (options.preset, route, options.concurrency)) not in self._scorers:
            self._scorers[key] = Scorer(JevClient(route, options.concurrency, self._host.transport))
            self._clients.push_async_exit(self._scorers[key].client)
        return self._scorers[key]

    def _command(self, event: Command) -> slash.Typed:
        scorer, write = self._scorer(), self._host.write_report
        report = write and partial(write, self.session, event.position.usage, scorer.sent_ahead if scorer else ())
        return slash.Typed(self.session, event, list(self._scorers.values()), report, self._host.search)

    async def _cancel(self) -> None:
        if self._running:
            self._running.scope.cancel()
            await self.idle()

    def _send(self, event: Request, reply: Reply) -> None:
        for kind, text in status.standing_warnings(self.session).items():
            if text and kind not in self._warned:
                self._warned.add(kind)
                reply = replace(reply, notices=reply.notices + warned(text))
        spend = scorer.client.take_spend() if (scorer := self._scorer()) else None
        self._host.send(replace(reply, id=event.id, status=status.status_of(self.session, reply.records), spend=spend))


def _failed(error: Exception) -> Reply:
    return answer(outcome="failed", failure=tagged(_cause_of(error)))


def _cause_of(error: Exception) -> str:
    if isinstance(error, PassFailed):
        return str(error)
    log("internal error", exc_info=error)
    return f"internal error ({type(error).__name__}); set JEV_TIDY_LOG to a file to see where"


def _settings_file(settings: events.Settings) -> object:
    """Returns what the file named by a preset's flag holds, or why it cannot be read."""
    for flag in (preset.file_flag for preset in PRESETS.values()):
        if isinstance(path := settings.flags.get(flag), str):
            try:
                return msgspec.json.decode(Path(path).read_text(encoding="utf-8-sig"))
            except (OSError, ValueError, RecursionError, msgspec.DecodeError) as error:
                cause = error.strerror if isinstance(error, OSError) else "it is not valid JSON"
                return PassFailed(f"--{flag} {path} is ignored: {cause}")
    return None
