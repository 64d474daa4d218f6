"""Passes before pi's line: to lower the bill, at a cold cache and at the soft limit."""

import anyio
from msgspec.structs import replace

from jev_tidy_protocol.events import (
    UserCompaction,
)
from runtime.scenes import PRICED, START_MS, bills, work
from worker_harness import FakeJev, hosted


def triggers(replies):
    return [record.data["trigger"] for reply in replies for record in reply.records if "trigger" in record.data]


async def test_early_passes_lower_the_bill_and_wait_for_no_request_to_jev(autojump_clock):
    jev = FakeJev(latency_s=1)
    async with hosted(jev=jev, model=PRICED) as pi:
        started = anyio.current_time()
        replies = await work(pi, 110)
        spent_usd, alone_usd = bills(await pi.said("/jev-tidy status"))
    assert set(triggers(replies)) == {"pays"} and {reply.records[0].data["judge"] for reply in replies} == {"jev"}
    assert anyio.current_time() - started == 110 * 5 and spent_usd < 0.8 * alone_usd


async def test_no_pass_is_early_for_a_host_or_a_user_that_wants_none(autojump_clock):
    off = replace(PRICED, user_compaction=UserCompaction(False, 16_384, 20_000))
    for settings in ({"folds": False}, {"fold": False}, {"timing": "line"}, {"model": off}):
        async with hosted(**{"model": PRICED} | settings) as pi:
            assert await work(pi, 70) == []


async def test_an_early_pass_that_fails_says_so_once_and_backs_off(autojump_clock):
    jev = FakeJev()
    jev.status = 500
    async with hosted(jev=jev, model=PRICED, onJevFailure="fail") as pi:
        (reply,) = await work(pi, 66)
    assert reply.outcome == "failed" and reply.failure.startswith("jev-tidy:")
    assert not (reply.edits or reply.records or reply.fold)


async def test_after_a_pause_the_pass_is_held_for_the_request_that_would_pay_for_everything(autojump_clock):
    async with hosted(model=PRICED) as pi:
        await work(pi, 36)
        pi.script.user("Go on.")
        assert (await pi.boundary("request", at=START_MS + 299_000)).outcome == "idle"
        pi.script.add("usage", kind="cache_warm", timestamp=START_MS + 290_000)
        assert (await pi.boundary("request", at=START_MS + 500_000)).outcome == "idle"
        assert (await pi.boundary("request", at=START_MS + 600_000)).outcome == "applied"
        assert triggers(await work(pi, 1)) == ["cold"] and pi.view.tokens < 75_000


async def test_the_soft_limit_needs_no_prices_and_leaves_room_for_several_turns(autojump_clock):
    async with hosted(model=replace(PRICED, prices=None), softLimit="50k") as pi:
        assert pi.ready.status.wake_tokens == 50_000
        found = triggers(await work(pi, 40))
        assert set(found) == {"limit"} and len(found) < 8 and pi.view.tokens <= 50_000
