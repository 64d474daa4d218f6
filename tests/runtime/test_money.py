"""What passes are taken to cost, and when the cache is taken to be cold."""

import pytest
from msgspec.structs import replace

from jev_tidy_protocol.prices import Prices, Rates
from runtime.test_early_passes import MODEL, START_MS, work
from worker_harness import Script, call, hosted

UNLISTED = replace(MODEL, prices=Prices(Rates(3, 15, 0.3, 3.75)))
MINUTE_MS = 60_000


async def fold_cost(prices, script):
    async with hosted(script, model=replace(MODEL, prices=prices), folds=True) as pi:
        await pi.command("/jev-tidy fold")
        return pi.worker.state.last_pass.cost_usd


async def test_a_write_that_is_listed_below_the_input_is_a_surcharge(autojump_clock):
    async def first_pass(cache_write):
        async with hosted(model=replace(MODEL, prices=Prices(Rates(1.5, 9, 0.15, cache_write))), folds=True) as pi:
            record = (await work(pi, 60))[0].records[0].data
        return record["before"], record["costUsd"]

    before, cost_usd = await first_pass(0.08)
    assert (before, cost_usd) == await first_pass(1.58) and before > 120_000 and cost_usd > 0


async def test_dropped_thinking_costs_what_was_billed_however_short_its_summary():
    script = Script()
    script.reads(40)
    thought = {"type": "thinking", "thinking": "", "thinkingSignature": "sealed"}
    script.assistant(thought, call(path="last.py"), usage={"output": 20_000}, stopReason="toolUse")
    script.result("The end.")
    kept, dropped = [await fold_cost(replace(MODEL.prices, drops_thinking=each), script) for each in (False, True)]
    assert dropped - kept == pytest.approx(20_000 * 15 / 1e6, rel=0.01)


@pytest.mark.parametrize(
    ("pauses", "lifetime"),
    [
        ([(20, "hit")], 24 * 60),
        ([(2, "miss")], 24 * 60),
        ([(20, "hit"), (90, "miss"), (40, "miss"), (60, "miss")], 40),
        ([(20, "hit"), (10, "miss")], 24 * 60),
        ([(10, "miss"), (20, "hit")], 24 * 60),
    ],
)
async def test_an_unlisted_lifetime_is_taken_from_the_sessions_own_misses(pauses, lifetime):
    script, now = Script(), START_MS
    script.reads(40)
    for minutes, outcome in [(0, "miss"), (0, "hit"), *pauses]:
        now, read = now + minutes * MINUTE_MS, 120_000 * (outcome == "hit")
        script.assistant("Done.", usage={"output": 1, "cacheRead": read, "cacheWrite": 121_000 - read})
        script.raw[-1]["timestamp"] = now
        script.user("Go on.")
    async with hosted(script, model=UNLISTED, folds=True) as pi:
        cold_at = now + lifetime * MINUTE_MS
        warm = await pi.boundary("request", at=cold_at - 1)
        assert (warm.outcome, warm.status.cold_at) == ("idle", cold_at)
        assert (await pi.boundary("request", at=cold_at + 1)).outcome == "applied"


async def test_the_simulated_host_asks_before_a_request_when_the_worker_takes_the_cache_for_cold(autojump_clock):
    async with hosted(model=UNLISTED, folds=True) as pi:
        await work(pi, 36)
        pi.script.user("Go on.")
        await pi.sync()
        pi.track.now = START_MS + 25 * 60 * MINUTE_MS
        await pi.before_request()
        assert pi.view.tokens < 75_000


@pytest.mark.parametrize("subscription", [False, True])
async def test_on_a_subscription_the_figure_is_said_to_be_at_list_prices(subscription, autojump_clock):
    async with hosted(model=replace(MODEL, prices=replace(MODEL.prices, subscription=subscription)), folds=True) as pi:
        await work(pi, 60)
        reply = await pi.command("/jev-tidy status")
    assert "saved" in reply.status.footer
    assert ["at list prices" in text for text in (reply.status.footer, reply.notices[0].text)] == [subscription] * 2
