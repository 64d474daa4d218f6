"""Passes before pi's line: to lower the bill, at a cold cache and at the soft limit."""

import anyio
from msgspec.structs import replace

from jev_tidy.sim.gauges import RuleGauge
from jev_tidy.sim.simulation import simulate
from jev_tidy_protocol.events import Settings, UserCompaction
from runtime.scenes import PRICED, START_MS, bills, work
from worker_harness import FakeJev, Script, hosted, output


def triggers(replies):
    return [record.data["trigger"] for reply in replies for record in reply.records if "trigger" in record.data]


async def requests(pi, count, turns=10):
    """Returns the replies that did or said anything."""
    replies = []
    for number in range(count):
        pi.script.assistant("Done.")
        pi.script.user(f"Request {number}")
        reply = await pi.boundary("request")
        replies += [reply] if reply.outcome != "idle" or reply.notices else []
        await anyio.sleep(5)
        replies += await work(pi, turns)
    return replies


async def test_a_request_under_way_is_not_folded_early_below_300k_even_after_a_steer(autojump_clock):
    async with hosted(model=PRICED) as pi:
        assert await work(pi, 80) == []
        pi.script.user("Mind the tests too.")
        assert (await pi.boundary("request")).outcome == "idle" and await work(pi, 15) == []
        assert triggers(await work(pi, 10)) == ["pays"]


async def test_an_early_fold_comes_before_the_first_answer_to_a_new_request(autojump_clock):
    async with hosted(model=PRICED) as pi:
        await work(pi, 80)
        pi.script.assistant("I have read it all.")
        assert (await pi.boundary()).outcome == "idle"
        pi.script.user("Now mend the parser.")
        assert (await pi.boundary("request")).outcome == "applied" and pi.view.tokens < 75_000


async def test_going_back_past_an_early_fold_ends_early_folds_until_the_user_asks_for_them(autojump_clock):
    async with hosted(model=PRICED) as pi:
        await work(pi, 60)
        before = len(pi.entries)
        assert triggers(await requests(pi, 1, 2)) == ["pays"]
        await pi.resync()
        assert not (await pi.boundary()).notices
        await pi.go_back(before)
        (told,) = await requests(pi, 2, 2)
        assert "/jev-tidy timing auto" in told.notices[0].text and told.overrides == {"timing": "line"}
        assert "early" in await pi.said("/jev-tidy timing auto")
        assert triggers(await requests(pi, 1, 2)) == ["pays"]


async def test_timing_line_ends_early_folds_and_any_other_word_is_refused(autojump_clock):
    async with hosted(model=PRICED) as pi:
        assert "use line or auto" in await pi.said("/jev-tidy timing soon")
        await pi.command("/jev-tidy timing line")
        assert await requests(pi, 7) == [] and "line" in await pi.said("/jev-tidy timing")


async def test_a_session_of_more_pastes_than_a_fold_can_hold_costs_no_more_than_pi_alone():
    script, model = Script(None), replace(PRICED, context_window=200_000)
    for number in range(19):
        script.user(f"What is off in export {number}?\n{output(f'paste{number}', 8500)}")
        script.reads(8, 750)
        script.assistant(f"Export {number} is off in its third row.")
    timeline = await simulate("pastes", script.entries, model, Settings(), gauge=RuleGauge(), env={})
    assert timeline.bill <= timeline.bill_alone and not timeline.summary_turns
    assert all(f"What is off in export {number}?" in timeline.passes[-1].fold.summary for number in range(10))


async def test_early_passes_lower_the_bill_and_wait_for_no_request_to_jev(autojump_clock):
    jev = FakeJev(latency_s=1)
    async with hosted(jev=jev, model=PRICED) as pi:
        started = anyio.current_time()
        replies = await requests(pi, 11)
        spent_usd, alone_usd = bills(await pi.said("/jev-tidy status"))
    assert set(triggers(replies)) == {"pays"} and {reply.records[0].data["judge"] for reply in replies} == {"jev"}
    assert anyio.current_time() - started == 121 * 5 and spent_usd < 0.8 * alone_usd


async def test_no_pass_is_early_for_a_host_or_a_user_that_wants_none(autojump_clock):
    off = replace(PRICED, user_compaction=UserCompaction(False, 16_384, 20_000))
    for settings in ({"folds": False}, {"fold": False}, {"timing": "line"}, {"model": off}):
        async with hosted(**{"model": PRICED} | settings) as pi:
            assert await work(pi, 70) == []


async def test_an_early_pass_that_fails_says_so_once_and_backs_off(autojump_clock):
    jev = FakeJev()
    jev.status = 500
    async with hosted(jev=jev, model=PRICED, onJevFailure="fail") as pi:
        (reply,) = await requests(pi, 7)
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


async def test_a_fold_of_mostly_prose_waits_for_no_score_of_its_newest_outputs(autojump_clock):
    model = replace(PRICED, context_window=64_000, prices=None)
    async with hosted(jev=FakeJev(latency_s=1), model=model) as pi:
        started, folds = anyio.current_time(), 0
        for turn in range(32):
            pi.script.tool("read", output(turn, 600), output(f"prose{turn}", 2200), path=f"{turn}.py")
            folds += bool((await pi.boundary()).fold)
            await anyio.sleep(5)
    assert folds and anyio.current_time() - started == 32 * 5
