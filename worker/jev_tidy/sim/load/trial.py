"""Runs a scenario's sessions side by side, against one Jev."""

import contextlib
import os
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

import anyio
import msgspec

from jev_tidy.policy.settings import SECTION, Values
from jev_tidy.runtime.running import first_error
from jev_tidy.sim.load.host import Host
from jev_tidy.sim.load.link import Link
from jev_tidy.sim.load.process import bare_environment
from jev_tidy.sim.load.promises import Broken, check_request
from jev_tidy.sim.load.scenario import Scenario, dealt, name_of
from jev_tidy.sim.load.tally import Tally, Waits
from jev_tidy.sim.stand_in import Fault, StandIn
from jev_tidy_protocol import PROTOCOL_VERSION
from jev_tidy_protocol.events import Hello, Model, Settings

KEY = "made-up-key-for-the-stand-in"
_TICK_S = 0.1


def environment_for(jev: StandIn) -> dict[str, str]:
    return bare_environment() | {"TYPESAFE_BASE_URL": jev.url, "TYPESAFE_API_KEY": KEY}


def hello_for(model: Model, settings: Values) -> Hello:
    return Hello(PROTOCOL_VERSION, model, Settings({SECTION: settings}), "/project", folds=True)


async def run_trial(scenario: Scenario, settings: Values, on_tick: Callable[[Tally], None]) -> Tally:
    """`settings` go to every worker, such as those that say where a live Jev is."""
    tally = Tally("live Jev" if scenario.live_jev else "stand-in")
    deadline = {"deadlineMs": scenario.deadline_ms} if scenario.deadline_ms else {}
    hello = hello_for(scenario.model, {"preset": scenario.preset} | deadline | settings)
    with tempfile.TemporaryDirectory(prefix="jev-tidy-load-") as folder, contextlib.ExitStack() as stack:
        jev = None if scenario.live_jev else stack.enter_context(_stand_in(scenario, tally))
        env = environment_for(jev) if jev else {k: v for k, v in os.environ.items() if k != "JEV_TIDY_RECORD"}
        sessions = []
        for number in range(1, scenario.sessions + 1):
            stream = {"JEV_TIDY_RECORD": str(scenario.stream)} if scenario.stream and number == 1 else {}
            link = Link(env | stream, Path(tempfile.mkdtemp(dir=folder)), tally, scenario.mishap_share > 0)
            sessions.append((Host(scenario, number, hello, link, tally), link))

        def tick() -> None:
            on_tick(tally)
            while jev and jev.requests:
                request = jev.requests.pop()
                with _noting(tally, lambda: "a request"):
                    check_request(scenario.preset, request.path, msgspec.json.encode(request.body))

        async with anyio.create_task_group() as ticking:
            ticking.start_soon(_repeat, tick)
            await _play_all(sessions, tally)
            ticking.cancel_scope.cancel()
        tick()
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


async def _play_all(sessions: list[tuple[Host, Link]], tally: Tally) -> None:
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


async def _repeat(tick: Callable[[], None]) -> None:
    while True:
        await anyio.sleep(_TICK_S)
        tick()


@contextlib.contextmanager
def _noting(tally: Tally, where: Callable[[], str]) -> Iterator[None]:
    try:
        yield
    except* Broken as group:
        if (text := f"{where()}: {first_error(group)}") not in tally.broken_promises:
            tally.broken_promises.append(text)
