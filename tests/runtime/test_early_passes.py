import anyio
from msgspec.structs import replace

from jev_tidy_protocol.events import Model, UserCompaction
from jev_tidy_protocol.prices import Prices, Rates
from worker_harness import FakeJev, hosted
from worker_harness.script import call, output

MODEL = Model("test/model", 1_000_000, prices=Prices(Rates(3, 15, 0.3, 3.75), lifetime_s=300))
START_MS = 1_767_225_600_000
"""The time of every scripted entry."""


async def work(pi, turns, tokens=3000):
    """Each turn is billed as a provider with a cache would. Returns the replies that did or said anything."""
    replies, cached = [], 0
    for _ in range(turns):
        await pi.sync()
        size = pi.view.tokens
        usage = {"input": 0, "output": 100, "cacheRead": cached, "cacheWrite": size - cached}
        pi.script.assistant(call(path=f"{len(pi.script.raw)}.py"), usage=usage, stopReason="toolUse")
        pi.script.result(output(len(pi.script.raw), tokens))
        reply = await pi.boundary()
        cached = 0 if reply.outcome == "applied" else size
        replies += [reply] * (reply.outcome != "idle")
        await anyio.sleep(5)
    return replies


def triggers(replies):
    return [record.data["trigger"] for reply in replies for record in reply.records if "trigger" in record.data]


async def test_early_passes_lower_the_bill_and_wait_for_no_request_to_jev(autojump_clock):
    jev = FakeJev(latency_s=1)
    async with hosted(jev=jev, model=MODEL, folds=True) as pi:
        started = anyio.current_time()
        replies = await work(pi, 110)
        bill = pi.worker.state.ledger.bill
    assert set(triggers(replies)) == {"pays"} and {reply.records[0].data["judge"] for reply in replies} == {"jev"}
    assert anyio.current_time() - started == 110 * 5 and bill.spent_usd < 0.8 * bill.alone_usd


async def test_no_pass_is_early_for_a_host_or_a_user_that_wants_none(autojump_clock):
    off = replace(MODEL, user_compaction=UserCompaction(False, 16_384, 20_000))
    for settings in ({"folds": False}, {"fold": False}, {"timing": "line"}, {"model": off}):
        async with hosted(**{"model": MODEL, "folds": True} | settings) as pi:
            assert await work(pi, 70) == []


async def test_an_early_pass_that_fails_says_so_once_and_backs_off(autojump_clock):
    jev = FakeJev()
    jev.status = 500
    async with hosted(jev=jev, model=MODEL, folds=True, onJevFailure="fail") as pi:
        (reply,) = await work(pi, 66)
    assert reply.outcome == "failed" and reply.failure.startswith("jev-tidy:")
    assert not (reply.edits or reply.records or reply.fold)


async def test_after_a_pause_the_pass_is_held_for_the_request_that_would_pay_for_everything(autojump_clock):
    async with hosted(model=MODEL, folds=True) as pi:
        await work(pi, 36)
        pi.script.user("Go on.")
        assert (await pi.boundary("request", at=START_MS + 299_000)).outcome == "idle"
        pi.script.add("usage", kind="cache_warm", timestamp=START_MS + 290_000)
        assert (await pi.boundary("request", at=START_MS + 500_000)).outcome == "idle"
        assert (await pi.boundary("request", at=START_MS + 600_000)).outcome == "applied"
        assert triggers(await work(pi, 1)) == ["cold"] and pi.view.tokens < 75_000


async def test_the_soft_limit_needs_no_prices_and_leaves_room_for_several_turns(autojump_clock):
    async with hosted(model=replace(MODEL, prices=None), folds=True, softLimit="50k") as pi:
        assert pi.ready.status.wake_tokens == 50_000
        found = triggers(await work(pi, 40))
        assert set(found) == {"limit"} and len(found) < 8 and pi.view.tokens <= 50_000
