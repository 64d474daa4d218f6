"""Plays one synthetic session to a worker's process, with mishaps on the way."""

import random
from collections.abc import Iterable

import anyio
from msgspec.structs import replace

from jev_tidy.context.estimate import message_tokens
from jev_tidy.context.slot import Slot
from jev_tidy.sim.load import mishaps
from jev_tidy.sim.load.link import Link
from jev_tidy.sim.load.promises import check_fold, check_plan, proposes, require
from jev_tidy.sim.load.scenario import Mishap, Scenario, dealt, name_of
from jev_tidy.sim.load.tally import Tally
from jev_tidy.sim.pi import Pi
from jev_tidy.sim.synthetic import Author
from jev_tidy.sim.tracks import Track
from jev_tidy_protocol.entries import Message
from jev_tidy_protocol.events import Boundary, Cancel, Command, Event, Hello
from jev_tidy_protocol.replies import Reply, Status

_PASS_S = 0.02
"""About what a small pass takes besides Jev's latency."""
_MOST_WINDOWS = 10
"""A branch this long is left for a new one, so that a long run needs no more memory than a short one."""


class Host:
    """pi's `Connection`, which checks every reply."""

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
        await self._pi.append(self._author.entry(message, self._pi.track.branch.leaf_id))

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
                return await mishaps.split(link, self._random)
            case Mishap.KILL_AT_COMMIT | Mishap.OVERFLOW:
                self._is_to_overflow |= mishap is Mishap.OVERFLOW
                return await link.flush()
            case Mishap.DUPLICATE:
                # Like a command, pi's own compaction may rightly come twice at one message.
                is_routine = isinstance(request, Boundary) and request.kind != "summary" and not request.overflow
                return await mishaps.duplicate(link, self._random, is_routine)
            case Mishap.CUT_SHORT:
                return await mishaps.cut_short(link, self._random)
            case Mishap.DEAF_READER:
                return await mishaps.deaf_reader(link, request.position, self._pi.ids)
            case Mishap.CANCEL:
                await self._reach_mid_pass()
                link.tell(Cancel(request.id))
                return await link.flush()
            case Mishap.BRANCH_CHANGE:
                await self._reach_mid_pass()
                await self._pi.go_back(self._turn_start)
                self._expect_nothing(reply for reply in await link.flush() if reply.id != request.id)
            case Mishap.KILL_PI:
                await self._reach_mid_pass()
                await mishaps.kill_pi(link)
                await self.start()
            case Mishap.KILL_WORKER | Mishap.FULL_DISK:
                await self._reach_mid_pass()
                await self.start(full_disk=mishap is Mishap.FULL_DISK)
        return []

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
