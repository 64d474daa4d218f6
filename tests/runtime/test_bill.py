"""What pi alone is taken to have paid: for warming, and not for what the model reads again."""

import pytest
from msgspec.structs import replace

from jev_tidy_protocol.prices import Prices, Rates
from runtime.scenes import PRICED, START_MS, bills, read
from worker_harness import call, hosted, output

DEAR = replace(PRICED, prices=Prices(Rates(4, 20, 0.2, 5), lifetime_s=300))


def answer(pi, *blocks, cached=0, written=0, minute=0):
    usage = {"input": 0, "output": 1, "cacheRead": cached, "cacheWrite": written}
    pi.script.assistant(*blocks or ["Done."], usage=usage)
    pi.script.raw[-1]["timestamp"] = START_MS + minute * 60_000


async def fold(pi, minute=0):
    """Folds 200k tokens to 60k, and sends the next request."""
    answer(pi, call(path="parser.py"))
    pi.script.result(output("parser"))
    answer(pi, call("bash", command="cat lexer.py"))
    pi.script.result(output("lexer"), name="bash")
    pi.script.reads(40)
    answer(pi, written=200_000)
    await pi.command("/jev-tidy fold")
    await pi.boundary()
    answer(pi, written=60_000, minute=minute)


async def both_bills(pi):
    return tuple(bills(await read(pi, "status")))


async def test_warming_is_paid_for_on_both_sides_each_at_its_own_size():
    async with hosted(model=DEAR) as pi:
        await fold(pi)
        spent, alone = await both_bills(pi)
        for _ in range(5):
            pi.script.add("usage", kind="cache_warm", usage={"cacheRead": 60_000, "output": 1})
        assert await both_bills(pi) == pytest.approx((spent + 0.06, alone + 0.2), abs=0.011)


async def test_pi_alone_stays_warm_through_a_pause_whose_warming_a_fold_has_ended():
    async with hosted(model=replace(DEAR, prices=replace(DEAR.prices, warms_idle=True))) as pi:
        await fold(pi, minute=10)
        assert (await pi.boundary()).status.footer.endswith("cost $0.18 more")


@pytest.mark.parametrize(
    ("look", "text", "alone_usd"),
    [
        (call(path="parser.py"), output("edited"), 0),
        (call("bash", command="cat lexer.py"), output("lexer"), 0),
        (call("tidy_recall", id="e0000002"), output("parser"), 0),
        (call(path="new.py"), output("new"), 0.055),
    ],
    ids=["read", "shell", "recall", "new"],
)
async def test_pi_alone_is_not_charged_for_a_turn_that_only_reads_again(look, text, alone_usd):
    async with hosted(model=DEAR) as pi:
        await fold(pi)
        answer(pi, look, cached=60_000)
        _, before = await both_bills(pi)
        pi.script.result(text, name=look["name"])
        answer(pi, cached=60_000, written=3000)
        _, after = await both_bills(pi)
    assert after - before == pytest.approx(alone_usd, abs=0.011)


async def test_the_report_has_the_bills_of_the_status():
    timelines = []
    async with hosted(model=DEAR, host={"write_report": timelines.append}) as pi:
        await fold(pi)
        pi.script.add("usage", kind="jev-tidy", usage={"cost": {"total": 0.05}})
        await pi.command("/jev-tidy report")
        assert (timelines[0].bill, timelines[0].bill_alone) == pytest.approx(await both_bills(pi), abs=0.005)


async def test_a_recorded_cost_is_no_saving_where_the_model_has_no_prices():
    async with hosted() as pi:
        pi.script.assistant("Done.", usage={"input": 900, "output": 1, "cost": {"total": 0.5}})
        pi.script.reads(16)
        await pi.boundary()
        assert "$" not in (await pi.boundary()).status.footer + await read(pi, "status")


@pytest.mark.parametrize(("reserve_tokens", "is_advised"), [(16_384, True), (6400, False)])
async def test_a_small_window_gets_a_value_for_pis_reserve_until_it_is_set(reserve_tokens, is_advised):
    async with hosted(model=replace(PRICED, context_window=32_000, reserve_tokens=reserve_tokens)) as pi:
        assert ("compaction.reserveTokens to 6400" in " ".join((await read(pi, "status")).split())) == is_advised
