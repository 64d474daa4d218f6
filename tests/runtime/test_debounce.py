"""When work that is asked for again and again runs, on trio's virtual clock."""

import anyio
import pytest

from jev_tidy.runtime.debounce import LONGEST_WAIT_S, QUIET_S, Debouncer


@pytest.fixture
async def debounced(nursery):
    runs = []

    async def job():
        runs.append(anyio.current_time())
        await anyio.sleep(2)

    debouncer = Debouncer(job)
    nursery.start_soon(debouncer.run)
    return debouncer, runs


async def test_a_burst_makes_one_run(autojump_clock, debounced):
    debouncer, runs = debounced
    for _ in range(20):
        await anyio.sleep(0.001)
        debouncer.poke()
    await anyio.sleep(60)
    assert runs == [pytest.approx(0.02 + QUIET_S)]


async def test_a_steady_stream_cannot_starve_the_run_and_runs_never_overlap(autojump_clock, debounced):
    debouncer, runs = debounced
    while anyio.current_time() < 6:
        debouncer.poke()
        await anyio.sleep(QUIET_S / 2)
    assert runs == pytest.approx([LONGEST_WAIT_S + n * (2 + LONGEST_WAIT_S) for n in range(3)])


async def test_a_poke_just_after_a_cancel_is_not_lost(autojump_clock, debounced):
    debouncer, runs = debounced
    await anyio.sleep(1)
    debouncer.poke()
    debouncer.cancel()
    debouncer.poke()
    await anyio.sleep(60)
    assert len(runs) == 1
