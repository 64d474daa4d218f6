"""What passes are taken to cost and to save, and when the cache is taken to be cold."""

import re

import pytest
from msgspec.structs import replace

from jev_tidy.runtime.wording import dollars
from jev_tidy_protocol.prices import Prices, Rates
from runtime.scenes import PRICED, START_MS, bills, read, work
from worker_harness import Script, call, hosted, output

UNLISTED = replace(PRICED, prices=Prices(Rates(3, 15, 0.3, 3.75)))
MINUTE_MS = 60_000


async def work_until_a_pass(pi):
    """Returns its record. An early pass comes only as a request begins, so here each turn is one."""
    for turn in range(100):
        await pi.sync()
        size = pi.view.tokens
        pi.script.assistant("Done.", usage={"output": 1, "cacheRead": size})
        pi.script.user(f"Go on with part {turn}.")
        await pi.sync()
        pi.script.assistant(call(path=f"part{turn}.py"), usage={"output": 1, "cacheRead": size}, stopReason="toolUse")
        pi.script.result(output(turn))
        if (reply := await pi.boundary()).outcome == "applied":
            return reply.records[0].data
    raise AssertionError("no pass came")


async def fold_cost(prices, script):
    async with hosted(script, model=replace(PRICED, prices=prices)) as pi:
        await pi.command("/jev-tidy fold")
        return (await pi.boundary()).records[0].data["costUsd"]


async def test_a_write_that_is_listed_below_the_input_is_a_surcharge(autojump_clock):
    async def first_pass(cache_write):
        async with hosted(model=replace(PRICED, prices=Prices(Rates(1.5, 9, 0.15, cache_write)))) as pi:
            record = await work_until_a_pass(pi)
        return record["before"], record["costUsd"]

    before, cost_usd = await first_pass(0.08)
    assert (before, cost_usd) == await first_pass(1.58) and before > 100_000 and cost_usd > 0


async def test_dropped_thinking_costs_what_was_billed_however_short_its_summary():
    script = Script()
    script.reads(40)
    thought = {"type": "thinking", "thinking": "", "thinkingSignature": "sealed"}
    script.assistant(thought, call(path="last.py"), usage={"output": 20_000}, stopReason="toolUse")
    script.result("The end.")
    kept, dropped = [await fold_cost(replace(PRICED.prices, drops_thinking=each), script) for each in (False, True)]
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
    async with hosted(script, model=UNLISTED) as pi:
        cold_at = now + lifetime * MINUTE_MS
        warm = await pi.boundary("request", at=cold_at - 1)
        assert (warm.outcome, warm.status.cold_at) == ("idle", cold_at)
        assert (await pi.boundary("request", at=cold_at + 1)).outcome == "applied"


async def test_the_simulated_host_asks_before_a_request_when_the_worker_takes_the_cache_for_cold(autojump_clock):
    async with hosted(model=UNLISTED) as pi:
        await work(pi, 36)
        pi.script.user("Go on.")
        await pi.sync()
        pi.track.now = START_MS + 25 * 60 * MINUTE_MS
        await pi.before_request()
        assert pi.view.tokens < 75_000


@pytest.mark.parametrize("subscription", [False, True])
async def test_on_a_subscription_the_figure_is_said_to_be_at_list_prices(subscription, autojump_clock):
    async with hosted(model=replace(PRICED, prices=replace(PRICED.prices, subscription=subscription))) as pi:
        await work_until_a_pass(pi)
        reply = await pi.command("/jev-tidy status")
    assert "$" in reply.status.footer
    assert ["at list prices" in text for text in (reply.status.footer, reply.notices[0].text)] == [subscription] * 2


async def test_money_is_an_estimate_that_is_negative_until_a_pass_has_earned_its_cost(autojump_clock):
    async with hosted(model=PRICED) as pi:
        assert "$" not in (await pi.boundary()).status.footer
        record = await work_until_a_pass(pi)
        await work(pi, 1)
        behind, behind_footer = await read(pi, "status"), (await pi.boundary()).status.footer
        await work(pi, 30)
        ahead = await pi.command("/jev-tidy status")
    assert (record["savedUsd"], f"it cost about {dollars(record['costUsd'])}" in behind) == (0, True)
    assert re.search(r"cost \$0\.\d\d more so far", behind) and re.search(r"cost \$0\.\d\d more$", behind_footer)
    spent_usd, alone_usd = bills(ahead.notices[0].text)
    saved_usd = float(re.search(r"about \$([\d.]+) saved$", ahead.status.footer)[1])
    assert saved_usd > 0.1 and saved_usd == pytest.approx(alone_usd - spent_usd, abs=0.011)


async def test_pi_alone_also_pays_for_everything_after_a_change_of_model():
    def answer(model, tokens):
        usage = {"input": 0, "output": 1, "cacheRead": 0, "cacheWrite": tokens}
        pi.script.assistant("Done.", usage=usage, provider="test", model=model)

    async with hosted(model=PRICED) as pi:
        pi.script.reads(40)
        answer("one", 120_000)
        await pi.command("/jev-tidy fold")
        answer("two", 60_000)
        assert (await pi.boundary()).status.footer.endswith(f"about {dollars(60_000 * 3.75 / 1e6 + 1e-5)} saved")


async def test_with_no_prices_nothing_is_said_of_money(autojump_clock):
    async with hosted() as pi:
        (reply,) = await work(pi, 17)
        said = [reply.status.footer, *[await read(pi, word) for word in ("status", "context", "preview")]]
    assert not re.search(r"\$|saved|cost|bill", " ".join(said), re.IGNORECASE)
    assert not {"costUsd", "savedUsd"} & set(reply.records[0].data)
