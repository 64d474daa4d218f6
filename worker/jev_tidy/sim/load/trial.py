"""Runs a scenario's sessions side by side, each against its own worker and all against one Jev."""

import contextlib
import itertools
import os
import random
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path

import anyio
import msgspec
from msgspec.structs import replace

from jev_tidy.context.estimate import message_tokens
from jev_tidy.context.slot import Slot
from jev_tidy.policy.settings import SECTION, Values
from jev_tidy.runtime.running import first_error
from jev_tidy.sim.load.link import Line, Link, bare_environment
from jev_tidy.sim.load.promises import Broken, check_fold, check_plan, check_request, proposes, require
from jev_tidy.sim.load.scenario import Mishap, Scenario, Tally, Waits, dealt, name_of
from jev_tidy.sim.pi import Pi
from jev_tidy.sim.stand_in import Fault, StandIn
from jev_tidy.sim.synthetic import Author
from jev_tidy.sim.tracks import Track
from jev_tidy_protocol import PROTOCOL_VERSION
from jev_tidy_protocol.entries import Message
from jev_tidy_protocol.events import Boundary, Cancel, Command, Event, Hello, Model, Position, Settings
from jev_tidy_protocol.ndjson import encode
from jev_tidy_protocol.replies import Reply, Status

_PASS_S = 0.02
"""About what a small pass takes besides Jev's latency."""
_MOST_WINDOWS = 10
"""A branch this long is left for a new one, so that a long run needs no more memory than a short one."""

_PIECES = 12
_PIECE_S = 0.001
"""Long enough for the worker to read each piece by itself."""
_FLOOD_EVENTS = 2000
_FLOOD_PADDING = b" " * 1000
"""Both the events and their replies are several times what a pipe holds."""
_DEAF_S = 0.4
_ORPHAN_S = 5
"""How long a worker may outlive pi."""

KEY = "made-up-key-for-the-stand-in"
_TICK_S = 0.1


class Host:
    """Plays one synthetic session to a worker's process, with mishaps on the way, and checks every reply."""

    def __init__(self, scenario: Scenario, number: int, hello: Hello, link: Link, tally: Tally) -> None:
        self.turn = 0
        self.waits_s: list[float] = []
        self._scenario = scenario
        self._hello = hello
        self._link = link
        self._tally = tally
        self._author = Author(f"{scenario.seed}/{number}", scenario.output_tokens)
        self._mishaps = dealt(f"{scenario.seed}/{number}/mishaps", scenario.mishap_share, scenario.mishaps)
        self._random = random.Random(f"{scenario.seed}/{number}/details")
        self._pi = Pi(self, hello.model, Track())
        self._turn_start = 0
        self._failures = 0
        self._said_tokens = 0
        self._is_to_overflow = False

    @property
    def status(self) -> Status:
        return self._link.status

    async def start(self, full_disk: bool = False) -> None:
        await self._link.start(full_disk)
        await self._greet()

    async def play(self) -> None:
        scenario = self._scenario
        while self.turn < scenario.turns and not (scenario.passes and self._tally.passes >= scenario.passes):
            if self.turn % scenario.burst == 0:
                self._expect_nothing(await self._link.flush())
                # Like a model's, the pause starts once pi has stopped waiting.
                await anyio.sleep(scenario.burst / scenario.rate if scenario.rate else 0)
            self.turn += 1
            self._tally.turns += 1
            await self._play_turn()
        self._expect_nothing(await self._link.flush())
        await self._link.finish()

    async def _play_turn(self) -> None:
        pi, window = self._pi, self._scenario.window
        summaries, prompt = len(pi.track.summary_turns), self._author.prompt()
        if prompt and self._said_tokens > _MOST_WINDOWS * window:
            self._said_tokens = 0
            await pi.go_back(0)
        self._turn_start = len(pi.entries)
        if prompt:
            await self._say(prompt)
        if self._is_to_overflow:
            self._is_to_overflow = False
            await self._say(self._author.paste(window - self._sent_tokens + 1))
            await pi.refuse(self.turn)
        await pi.before_request()
        for message in self._author.turn(self._sent_tokens):
            await self._say(message)
        await pi.end_turn(self.turn)
        self._tally.summaries += len(pi.track.summary_turns) - summaries

    @property
    def _sent_tokens(self) -> int:
        return self._pi.track.branch.tokens - self._pi.track.hold.hidden_tokens

    async def _say(self, message: Message) -> None:
        self._said_tokens += message_tokens(message)
        await self._pi.append(self._author.entry(message))

    async def tell(self, event: Event) -> None:
        self._link.tell(event)

    async def ask(self, request: Boundary | Command) -> Reply | None:
        scenario, link, started = self._scenario, self._link, anyio.current_time()
        mishap = next(self._mishaps)
        link.tell(request)
        replies = await (self._suffer(mishap, request) if mishap else link.flush())
        if not mishap:
            self.waits_s.append(anyio.current_time() - started)
        reply = next((reply for reply in replies if reply.id == request.id), None)
        if mishap is Mishap.CUT_SHORT and reply and reply.outcome == "resync":
            await self._pi.resync()
            link.tell(request)
            (reply,) = replies = await link.flush()
        self._expect_nothing(other for other in replies if other is not reply)
        if reply is None:
            return None
        if proposes(reply):
            shown = {slot.id: slot.message for slot in self._pi.track.branch.project().slots if slot.message}
            check_plan(scenario.preset, shown, reply)
            if reply.fold:
                branch = {slot.id: slot.message for slot in map(Slot.of, self._pi.entries) if slot.message}
                check_fold(branch, reply.fold, scenario.model.line)
        else:
            self._expect_nothing([reply])
        if reply.outcome in ("applied", "failed"):
            self._failures = self._failures + 1 if reply.failure else 0
        if scenario.mishap_share and self._failures > 1:  # The worker would now leave Jev alone for half a minute.
            await self._greet()
        if mishap is Mishap.KILL_AT_COMMIT:
            await self.start()
            if reply.fold:
                self._tally.mishaps["kill-at-commit, of a fold"] += 1
                return replace(reply, records=self._random.choice([reply.records, ()]))
        return reply

    async def _suffer(self, mishap: Mishap, request: Boundary | Command) -> list[Reply]:
        link = self._link
        self._tally.mishaps[name_of(mishap)] += 1
        match mishap:
            case Mishap.SPLIT:
                data = link.take_queue()
                cuts = sorted(self._random.sample(range(1, len(data)), _PIECES))
                for start, end in itertools.pairwise([0, *cuts, len(data)]):
                    await link.send(data[start:end])
                    await anyio.sleep(_PIECE_S)
            case Mishap.KILL_AT_COMMIT | Mishap.OVERFLOW:
                self._is_to_overflow |= mishap is Mishap.OVERFLOW
            case Mishap.DUPLICATE:
                # Like a command, pi's own compaction may rightly come twice at one message.
                is_routine = isinstance(request, Boundary) and request.kind != "summary" and not request.overflow
                if choices := range(len(link.queue) - (not is_routine)):
                    index = self._random.choice(choices)
                    link.queue.insert(index, link.queue[index])
            case Mishap.CUT_SHORT:
                # Entries are lost by it. A request is sent again, since no reply could come.
                index = self._random.randrange(len(link.queue))
                line = link.queue[index]
                stump = Line(line.data[: self._random.randrange(1, len(line.data) - 1)] + b"\n")
                link.queue[index : index + 1] = [stump, line] if line.request_id else [stump]
                link.damaged_events += 1
            case Mishap.DEAF_READER:
                return await _flood_unread(link, request.position, self._pi.ids)
            case Mishap.CANCEL:
                await self._reach_mid_pass()
                link.tell(Cancel(request.id))
            case Mishap.BRANCH_CHANGE:
                await self._reach_mid_pass()
                await self._pi.go_back(self._turn_start)
                self._expect_nothing(reply for reply in await link.flush() if reply.id != request.id)
                return []
            case Mishap.KILL_PI | Mishap.KILL_WORKER | Mishap.FULL_DISK:
                await self._reach_mid_pass()
                if mishap is Mishap.KILL_PI:
                    link.worker.process.kill()
                    await link.worker.process.wait()
                    # The worker's output stays open, so that its end shows when the worker has gone.
                    with anyio.move_on_after(_ORPHAN_S) as scope:
                        await link.worker.finish()
                    require(not scope.cancelled_caught, "the worker outlived pi")
                await self.start(full_disk=mishap is Mishap.FULL_DISK)
                return []
        return await link.flush()

    async def _reach_mid_pass(self) -> None:
        await self._link.send(self._link.take_queue())
        await anyio.sleep(self._random.uniform(0, self._scenario.latency_s + _PASS_S))

    async def _greet(self) -> None:
        self._link.queue.clear()
        await self._link.greet(self._hello)
        self._failures = 0
        await self._pi.resync()

    def _expect_nothing(self, replies: Iterable[Reply]) -> None:
        for reply in replies:
            require(not proposes(reply), "a reply that pi did not wait for proposed edits")
            require(reply.outcome != "resync", "the worker lost track of the session")


async def _flood_unread(link: Link, position: Position, ids: Iterator[int]) -> list[Reply]:
    """While nobody reads its replies, a worker must stop taking events rather than queue them."""
    for request_id in itertools.islice(ids, _FLOOD_EVENTS):
        event = Boundary(request_id, "request", position, waiting=False)
        link.queue.append(Line(_FLOOD_PADDING + encode(event), request_id))
    taken = anyio.Event()

    async def send(data: bytes) -> None:
        await link.send(data)
        taken.set()

    async with anyio.create_task_group() as tasks:
        tasks.start_soon(send, link.take_queue())
        await anyio.sleep(_DEAF_S)
        require(not taken.is_set(), "the worker queued replies without bound")
        replies = await link.flush()
    return replies  # noqa: RET504 - a task group could swallow a cancellation


def environment_for(jev: StandIn) -> dict[str, str]:
    return bare_environment() | {"TYPESAFE_BASE_URL": jev.url, "TYPESAFE_API_KEY": KEY}


def hello_for(model: Model, settings: Values) -> Hello:
    return Hello(PROTOCOL_VERSION, model, Settings({SECTION: settings}), "/project", folds=True)


async def run_trial(
    scenario: Scenario, settings: Values, on_tick: Callable[[Tally], None], own_env: Mapping[str, str] = os.environ
) -> Tally:
    """`settings` go to every worker, such as those that say where a live Jev is."""
    tally = Tally("live Jev" if scenario.live_jev else "stand-in")
    deadline = {"deadlineMs": scenario.deadline_ms} if scenario.deadline_ms else {}
    hello = hello_for(scenario.model, {"preset": scenario.preset} | deadline | settings)
    with tempfile.TemporaryDirectory(prefix="jev-tidy-load-") as folder, contextlib.ExitStack() as stack:
        jev = None if scenario.live_jev else stack.enter_context(_stand_in(scenario, tally))
        env = environment_for(jev) if jev else {k: v for k, v in own_env.items() if k != "JEV_TIDY_RECORD"}
        sessions = []
        for number in range(1, scenario.sessions + 1):
            stream = {"JEV_TIDY_RECORD": str(scenario.stream)} if scenario.stream and number == 1 else {}
            link = Link(env | stream, Path(tempfile.mkdtemp(dir=folder)), tally, scenario.mishap_share > 0)
            sessions.append((Host(scenario, number, hello, link, tally), link))

        async with anyio.create_task_group() as tasks:
            tasks.start_soon(_play_all, sessions, tally, done := anyio.Event())
            while not done.is_set():
                with anyio.move_on_after(_TICK_S):
                    await done.wait()
                on_tick(tally)
                while jev and jev.requests:
                    request = jev.requests.pop()
                    with _noting(tally, lambda: "a request"):
                        check_request(scenario.preset, request.path, msgspec.json.encode(request.body))
        if jev:
            tally.requests, tally.jev_tokens = jev.request_count, jev.input_tokens
            tally.peak_concurrency = jev.peak_concurrency
    tally.wait_ms = Waits.in_ms([wait_s for host, _ in sessions for wait_s in host.waits_s])
    tally.events_per_second = round(tally.events / tally.seconds) if tally.seconds else 0
    return tally


def _stand_in(scenario: Scenario, tally: Tally) -> StandIn:
    faults = dealt(f"{scenario.seed}/faults", scenario.fault_share, scenario.faults)

    def fault(_number: int, _body: object) -> Fault | None:
        if chosen := next(faults):
            tally.faults[name_of(chosen)] += 1
        return chosen

    return StandIn(KEY, scenario.latency_s, scenario.rate_limit, fault=fault)


async def _play_all(sessions: list[tuple[Host, Link]], tally: Tally, done: anyio.Event) -> None:
    """The clock starts once every worker is ready. A broken promise ends its own session only."""
    ready = [anyio.Event() for _ in sessions]
    started = anyio.current_time()

    async def play(number: int, host: Host, link: Link) -> None:
        nonlocal started
        with _noting(tally, lambda: f"session {number + 1}, turn {host.turn}"):
            async with contextlib.aclosing(link):
                try:
                    await host.start()
                finally:
                    ready[number].set()
                started = anyio.current_time()
                for other in ready:
                    await other.wait()
                await host.play()

    async with anyio.create_task_group() as tasks:
        for number, (host, link) in enumerate(sessions):
            tasks.start_soon(play, number, host, link)
    tally.seconds = round(anyio.current_time() - started, 3)
    done.set()


@contextlib.contextmanager
def _noting(tally: Tally, where: Callable[[], str]) -> Iterator[None]:
    try:
        yield
    except* Broken as group:
        if (text := f"{where()}: {first_error(group)}") not in tally.broken_promises:
            tally.broken_promises.append(text)
