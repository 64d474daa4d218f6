"""The event loop that a live session, a replay and a load test all feed."""

import contextlib
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

import anyio
import anyio.abc
import msgspec
from msgspec.structs import asdict, replace

import jev_tidy
from jev_tidy.context.branch import Branch
from jev_tidy.context.ledger import Ledger
from jev_tidy.jev.judge import Judge, ScoreRequest
from jev_tidy.policy.trigger import Moment, Trigger
from jev_tidy.runtime import slash, status
from jev_tidy.runtime.ahead import Ahead
from jev_tidy.runtime.delivery import Response, Way, delivered, told
from jev_tidy.runtime.history import timeline_of
from jev_tidy.runtime.judge_choice import JudgeChoice
from jev_tidy.runtime.log import log
from jev_tidy.runtime.passes import cause_of, run_pass
from jev_tidy.runtime.recovery import commit_held, undo_refused
from jev_tidy.runtime.state import State
from jev_tidy.runtime.timeline import LiveTimeline, Pass
from jev_tidy.runtime.wording import counted, tagged
from jev_tidy_protocol import PROTOCOL_VERSION, events
from jev_tidy_protocol.entries import Entry
from jev_tidy_protocol.records import MARK_TYPE, Held
from jev_tidy_protocol.replies import Notice, Ready, Reply

if TYPE_CHECKING:
    import httpx

Request = events.Boundary | events.Command
T = TypeVar("T")
E = TypeVar("E", events.Boundary, events.Command)


class Host(msgspec.Struct, frozen=True, kw_only=True):
    """The worker's surroundings."""

    send: Callable[[Ready | Reply], None]
    env: Mapping[str, str]
    live: bool = True
    """Whether time passes between events. If not, scoring ahead gains nothing."""
    judge: Judge | None = None
    """Serves in place of the one that the settings call for."""
    on_pass: Callable[[Pass], None] = lambda _: None
    on_answers: Callable[[events.Answers], None] = lambda _: None
    write_report: Callable[[LiveTimeline], Path] | None = None
    transport: "httpx.AsyncBaseTransport | None" = None


class _Job(msgspec.Struct, frozen=True):
    """The one pass that is running."""

    event: Request
    scope: anyio.CancelScope
    done: anyio.Event


@contextlib.asynccontextmanager
async def open_worker(hello: events.Hello, host: Host) -> AsyncIterator["Worker"]:
    """Answers `hello`. Leaving the block cancels whatever is running."""
    judges = JudgeChoice(host.env, host.judge, host.transport)
    async with contextlib.aclosing(judges), anyio.create_task_group() as tasks:
        yield Worker(State(hello, host.env, judges), host, tasks)
        tasks.cancel_scope.cancel()


class Worker:
    def __init__(self, state: State, host: Host, tasks: anyio.abc.TaskGroup) -> None:
        self.state = state
        self._host = host
        self._tasks = tasks
        self._job: _Job | None = None
        self._left: tuple[str | None, Trigger] = (None, state.trigger)
        self._is_warned = False
        self._ahead = Ahead(state, tasks)
        host.send(
            Ready(
                PROTOCOL_VERSION,
                jev_tidy.__version__,
                status.status_of(state, Response()),
                status.opening_notices(state),
            )
        )

    async def handle(self, event: events.Event) -> None:
        """Returns at once, a pass going on in the background, unless a second boundary must wait its turn."""
        match event:
            case events.Entries():
                for entry in event.entries:
                    self._append(entry)
            case events.Boundary():
                if self._job and event.waiting and isinstance(self._job.event, events.Boundary):
                    await self.idle()
                await self._answer(event, self._at_boundary)
            case events.Command():
                await self._answer(event, self._on_command)
            case events.BranchChange():
                await self._cancel()
                # A resync sends the same branch again, and a pass that changed nothing is not to be repeated there.
                fruitless = not self.state.passes or self.state.passes[-1].outcome != "applied"
                self._left = (self.state.branch.leaf_id if fruitless else None, self.state.trigger)
                self.state.trigger = Trigger()
                self.state.branch, self.state.ledger = Branch(event.compaction_id), Ledger()
                self.state.passes.clear()
                self.state.override({})
                self._start_over()
            case events.ModelChange():
                self.state.model = event.model
            case events.Compaction():
                self._start_over()
            case events.Cancel() if self._job and self._job.event.id == event.id:
                await self._cancel()
            case events.Shutdown():
                await self._cancel()

    async def idle(self) -> None:
        """Waits for the running pass."""
        if self._job:
            await self._job.done.wait()

    def _append(self, entry: Entry) -> None:
        state = self.state
        if entry.id in state.branch:
            return
        state.branch.append(entry)
        state.ledger.append(entry)
        if entry.id == self._left[0]:
            state.trigger = self._left[1]
        if entry.custom_type == MARK_TYPE:
            state.override({})
        if entry.type == "compaction":
            self._start_over()
        elif entry.id == state.ledger.task_id:
            self._ahead.went_stale()
            self._forget_scores()
            self._ahead.poke()

    async def _answer(self, event: E, respond: Callable[[E], Awaitable[Response | None]]) -> None:
        """With no response, a pass has started and will reply itself."""
        response = await _or_failure(respond(event)) if self.state.agrees_with(event.position) else Response("resync")
        if response:
            self._reply(event, response)

    async def _at_boundary(self, boundary: events.Boundary) -> Response | None:
        state = self.state
        if boundary.waiting and (response := commit_held(state, boundary) or undo_refused(state, boundary)):
            return response
        moment = state.moment(boundary.position.usage, boundary.drafts)
        if not (state.trigger.is_due(state.options, boundary, moment) and state.is_on) or state.is_pending:
            if boundary.kind == "turn_end" and self._host.live:
                self._ahead.turn_ended(moment.load or 0)
            return Response()
        await self._cancel()
        way: Way = "hold" if boundary.kind == "summary" else state.preset.delivery
        self._start(boundary, moment, slash.Order(state.options, way))
        return None

    async def _on_command(self, command: events.Command) -> Response | None:
        match slash.run_command(self.state, command, self._job is not None):
            case slash.Order() as order:
                self._start(command, self.state.moment(command.position.usage), order)
                return None
            case slash.WriteReport():
                return Response(notices=told(self._report(timeline_of(self.state, command.position.usage))))
            case Response() as response:
                if response.overrides:
                    await self._cancel()
                return response

    def _start(self, event: Request, moment: Moment, order: slash.Order) -> None:
        state, asked = self.state, isinstance(event, events.Command)
        drafts, outcome = (event.drafts, event.outcome) if isinstance(event, events.Boundary) else ((), "completed")
        at_line = state.preset.trigger == "line" and not asked
        case = state.case(state.view(drafts, brief=True), order.options, moment.load if at_line else None)
        request = ScoreRequest(case, moment.newest_id, tuple(state.ledger.prompts), outcome != "completed", asked)
        self._job = _Job(event, anyio.CancelScope(), anyio.Event())
        self._tasks.start_soon(self._run, self._job, request, moment, order)

    async def _run(self, job: _Job, request: ScoreRequest, moment: Moment, order: slash.Order) -> None:
        response = Response("cancelled")
        with job.scope:
            response = await _or_failure(self._pass(job.event, request, moment, order))
        self._job = None
        self._reply(job.event, response)
        job.done.set()

    async def _pass(self, event: Request, request: ScoreRequest, moment: Moment, order: slash.Order) -> Response:
        state = self.state
        turn = state.ledger.turns
        judge = state.judges.for_pass(state.options, state.model, None if request.insistent else moment.load)
        assert judge
        result = replace(await run_pass(request, judge, self._host.on_answers), turn=turn)
        await anyio.lowlevel.checkpoint_if_cancelled()
        self._start_over()
        if order.way == "preview":
            previewed = result.outcome == "applied"
            state.passes.append(replace(result, outcome="skipped", reason="only a preview") if previewed else result)
        else:
            state.trigger.passed(moment, result.outcome == "failed")
            state.passes.append(result)
            self._host.on_pass(result)
        log("pass", outcome=result.headline, seconds=result.seconds, requests=len(result.exchanges))

        def still_wanted(plan: Held) -> Held:
            if state.branch.leaf_id == event.position.leaf_id:
                return plan
            view, seen = state.view(event.drafts if isinstance(event, events.Boundary) else ()), request.case.view
            changed = {
                s.id
                for s in seen.slots
                if s.id in view.positions and view.slots[view.positions[s.id]].message != s.message
            }
            return state.still_wanted(plan, view, changed)

        response = delivered(result, order.way, state.held, still_wanted)
        return replace(response, notices=told(self._comment(event, result, order)))

    def _comment(self, event: Request, result: Pass, order: slash.Order) -> str:
        if isinstance(event, events.Boundary):
            return status.pass_comment(self.state, result)
        said = slash.outcome_text(result, order.way) if result.outcome != "failed" else ""
        if order.with_report and self._host.write_report:
            timeline = replace(timeline_of(self.state, event.position.usage), passes=(result,))
            said = f"{said}\n{counted(len(result.exchanges), 'request')} sent. {self._report(timeline)}".strip()
        return said

    def _report(self, timeline: LiveTimeline) -> str:
        try:
            return f"Report: {self._host.write_report(timeline)}" if self._host.write_report else ""
        except OSError as error:
            return f"The report could not be written: {error.strerror}."

    async def _cancel(self) -> None:
        if self._job:
            self._job.scope.cancel()
            await self.idle()

    def _start_over(self) -> None:
        self._ahead.start_over()
        self._forget_scores()

    def _forget_scores(self) -> None:
        if not self.state.preset.judged_once:
            self.state.judges.forget_scores()

    def _reply(self, event: Request, response: Response) -> None:
        state = self.state
        if state.ledger.unreadable and not self._is_warned:
            self._is_warned, warning = True, Notice("warning", tagged(state.ledger.unreadable[0]))
            response = replace(response, notices=(*response.notices, warning))
        spend = state.judges.jev.client.take_spend() if state.judges.jev else None
        self._host.send(Reply(event.id, status=status.status_of(state, response), spend=spend, **asdict(response)))


async def _or_failure(work: Awaitable[T]) -> T | Response:
    try:
        return await work
    except BrokenPipeError:  # Whoever reads a replay has gone.
        raise
    except Exception as error:
        return Response("failed", failure=tagged(cause_of(error)))
