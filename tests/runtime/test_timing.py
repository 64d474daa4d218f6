"""When a pass runs, and how long pi waits for it, on trio's virtual clock."""

import anyio
import pytest
from msgspec.structs import replace

from jev_tidy_protocol.edits import FoldDraft
from jev_tidy_protocol.entries import Entry
from jev_tidy_protocol.events import Boundary, BranchChange, Cancel, Entries, Position
from worker_harness import FakeJev, Script, hosted
from worker_harness.host import MODEL


def past_the_line():
    script = Script()
    script.reads(16)
    return script


async def turns(pi, count, seconds=0.4):
    replies = []
    for _ in range(count):
        await anyio.sleep(seconds)
        pi.script.reads(1)
        replies.append(await pi.boundary())
    return replies


async def test_far_below_the_line_nothing_is_sent_and_nothing_proposed(autojump_clock):
    jev = FakeJev()
    async with hosted(jev=jev) as pi:
        replies = await turns(pi, 9, seconds=5)
    assert {(reply.outcome, reply.edits, reply.failure) for reply in replies} == {("idle", (), None)}
    assert jev.bodies == []
    assert replies[-1].status.wake_tokens == MODEL.line


@pytest.mark.parametrize(("status", "outcome"), [(200, "applied"), (400, "failed")])
async def test_a_pass_moves_the_watermark_until_a_newer_message(autojump_clock, status, outcome):
    jev = FakeJev()
    jev.status = status
    async with hosted(past_the_line(), jev, onJevFailure="fail") as pi:
        assert (await pi.boundary()).outcome == outcome
        assert (await pi.boundary("settle", usage=60_000)).outcome == "idle"
        await pi.resync()
        assert (await pi.boundary("settle", usage=60_000)).outcome == "idle"
        assert len(jev.bodies) == 1
        pi.script.reads(12)
        assert (await pi.boundary()).outcome == outcome


async def test_a_skipped_pass_moves_the_watermark(autojump_clock):
    script = Script("words " * 40_000)
    script.reads(1)
    async with hosted(script, fold=False) as pi:
        assert [(await pi.boundary()).outcome, (await pi.boundary()).outcome] == ["skipped", "idle"]


async def test_a_new_worker_takes_the_watermark_from_the_last_record(autojump_clock):
    async with hosted(past_the_line()) as first:
        await first.boundary()
    async with hosted(Script(None)) as pi:
        pi.track, pi.entries = first.track, first.entries
        await pi.resync()
        assert (await pi.boundary(usage=60_000)).outcome == "idle"


@pytest.mark.parametrize("interruption", [Cancel(1), BranchChange()])
async def test_a_cancelled_pass_is_answered_at_once_and_leaves_the_watermark(autojump_clock, interruption):
    async with hosted(past_the_line(), FakeJev(latency_s=10)) as pi:
        event_id = await pi.start()
        await anyio.sleep(1)
        await pi.worker.handle(interruption)
        reply = await pi.finish(event_id)
        assert (reply.outcome, reply.edits, reply.failure, anyio.current_time()) == ("cancelled", (), None, 1)
        await pi.resync()
        assert (await pi.boundary()).outcome == "applied"


@pytest.mark.parametrize(
    ("model", "settings", "fields"),
    [
        (replace(MODEL, compaction=False), {}, {}),
        (MODEL, {"enabled": False}, {}),
        (MODEL, {"fold": False}, {"usage": None}),
        (MODEL, {}, {"usage": MODEL.line}),
        (MODEL, {}, {"waiting": False}),
    ],
)
async def test_no_pass_runs_unless_pi_would_summarise_and_waits(autojump_clock, model, settings, fields):
    async with hosted(past_the_line(), model=model, **settings) as pi:
        assert (await pi.boundary(**fields)).outcome == "idle"


async def test_a_pass_is_planned_on_what_earlier_handlers_leave(autojump_clock):
    script = past_the_line()
    results = [entry["id"] for entry in script.raw[2::2]]
    drafts = tuple(Entry("context_edit", f"d{n}", target_id=target) for n, target in enumerate(results))
    async with hosted(script) as pi:
        assert (await pi.boundary(drafts=drafts[:4])).outcome == "idle"
        reply = await pi.boundary(drafts=drafts[:1], usage=55_000)
    assert reply.outcome == "applied"
    assert results[0] not in [edit.target_id for edit in reply.edits]


async def test_a_copy_that_differs_from_the_hosts_asks_for_a_resynchronisation(autojump_clock):
    async with hosted(past_the_line()) as pi:
        await pi.sync()
        await pi.worker.handle(Boundary(7, "turn_end", Position("elsewhere", len(pi.entries), 60_000)))
        assert (await pi.finish(7)).outcome == "resync"
        await pi.worker.handle(Entries(tuple(pi.entries[-3:])))
        assert (await pi.boundary()).outcome == "applied"


async def test_a_lost_compaction_is_noticed_though_the_number_of_entries_agrees(autojump_clock):
    async with hosted(past_the_line()) as pi:
        await pi.sync()
        pi.entries += pi.track.commit((), (), FoldDraft("A summary of the first entry", pi.entries[1].id))
        pi.script.reads(1)
        assert (await pi.boundary()).outcome == "resync"
        await pi.resync()
        assert (await pi.boundary()).outcome == "applied"


async def test_with_scores_in_hand_pi_does_not_wait(autojump_clock):
    jev = FakeJev(lambda evidence: 0.1 + len(evidence["input"]["path"]) / 100, latency_s=0.8)
    async with hosted(jev=jev) as pi:
        replies = await turns(pi, 16)
        assert anyio.current_time() == pytest.approx(16 * 0.4)
    record = replies[-1].records[0].data
    assert record["judge"] == "jev"
    assert all(item["scores"] for item in record["items"])
    assert len(jev.asked) <= 16


async def test_a_new_user_message_makes_scores_stale_even_if_they_arrive_later(autojump_clock):
    jev = FakeJev(latency_s=3)
    async with hosted(jev=jev) as pi:
        await turns(pi, 13)
        assert len(jev.bodies) == 1
        pi.script.user("Leave that, and rename the package")
        pi.script.reads(3)
        await pi.sync()
        await anyio.sleep(10)
        assert (await pi.boundary()).outcome == "applied"
    assert len(jev.bodies) == 2
    assert "rename the package" in jev.bodies[1]["state"]["task"]
    assert jev.bodies[0]["state"]["candidates"].keys() <= jev.bodies[1]["state"]["candidates"].keys()


async def test_a_background_failure_is_silent_and_backs_off(autojump_clock):
    jev = FakeJev()
    jev.status = 400
    async with hosted(jev=jev) as pi:
        replies = await turns(pi, 15)
        assert [reply.failure for reply in replies] == [None] * 15
        assert len(jev.bodies) == 1
        jev.status = 200
        assert (await turns(pi, 1))[0].outcome == "applied"


@pytest.mark.parametrize("outcome", ["aborted", "error"])
async def test_after_an_interrupted_turn_a_pass_waits_on_no_network(autojump_clock, outcome):
    jev = FakeJev(latency_s=0.8)
    async with hosted(past_the_line(), jev) as pi:
        reply = await pi.boundary(outcome=outcome)
    assert (reply.records[0].data["judge"], jev.bodies, anyio.current_time()) == ("rules", [], 0)


async def test_a_stall_fails_within_the_deadline_or_the_rules_finish_the_pass(autojump_clock):
    async with hosted(past_the_line(), FakeJev(latency_s=99), deadlineMs=2000, onJevFailure="fail") as pi:
        reply = await pi.boundary()
        assert (reply.outcome, reply.edits, reply.records) == ("failed", (), ())
        assert reply.failure.startswith("jev-tidy: Jev did not answer within the deadline of 2 s; pi summarises")
        assert anyio.current_time() < 2
    async with hosted(past_the_line(), FakeJev(latency_s=99)) as pi:
        reply = await pi.boundary()
        assert (reply.outcome, reply.records[0].data["judge"]) == ("applied", "rules")
        assert reply.failure.endswith("the rules finished the pass")


async def test_a_dead_jev_stops_costing_the_deadline_and_is_tried_again_later(autojump_clock):
    jev = FakeJev(latency_s=99)
    async with hosted(past_the_line(), jev, scoreAhead=False, onJevFailure="fail") as pi:
        waits = []
        for pause_s in (0, 0, 0, 0, 40):
            await anyio.sleep(pause_s)
            started = anyio.current_time()
            (reply,) = await turns(pi, 1, seconds=0)
            assert reply.outcome == "failed"
            waits.append(round(anyio.current_time() - started))
        assert waits == [14, 14, 0, 0, 14]
        jev.latency_s = 1
        assert (await turns(pi, 1, seconds=61))[0].outcome == "applied"


async def test_a_bad_key_is_not_tried_at_every_turn(autojump_clock):
    jev = FakeJev()
    jev.status = 401
    async with hosted(past_the_line(), jev, onJevFailure="fail") as pi:
        replies = await turns(pi, 5, seconds=1)
    assert all("401" in reply.failure for reply in replies)
    assert len(jev.bodies) == 1


@pytest.mark.parametrize("concurrency", [4, 2])
async def test_batches_run_side_by_side_up_to_the_bound(autojump_clock, concurrency):
    script, jev = Script(), FakeJev(latency_s=0.8)
    script.reads(400, tokens=150)
    async with hosted(script, jev, concurrency=concurrency, maxRequestTokens=5000) as pi:
        assert (await pi.boundary()).outcome == "applied"
    assert len(jev.bodies) >= 12
    assert jev.peak == concurrency


async def test_scores_that_arrived_before_the_deadline_are_not_paid_for_again(autojump_clock):
    script, jev = Script(), FakeJev(latency_s=4)
    script.reads(80, tokens=150)
    async with hosted(script, jev, preset="curator", frequency=1, maxRequestTokens=2500) as pi:
        outcomes = [reply.outcome for reply in await turns(pi, 2)]
    assert outcomes == ["failed", "applied"]


async def test_just_before_a_summary_between_turns_tidy_folds(autojump_clock):
    async with hosted(past_the_line(), FakeJev()) as pi:
        reply = await pi.boundary("summary")
    assert (reply.outcome, bool(reply.fold), pi.view.tokens < MODEL.line) == ("applied", True, True)


async def test_a_deadline_that_falls_in_a_retry_still_names_the_error(autojump_clock):
    jev = FakeJev(latency_s=1)
    jev.status = 500
    async with hosted(past_the_line(), jev, deadlineMs=2000) as pi:
        assert "the deadline of 2 s, after HTTP 500" in (await pi.boundary()).failure


async def test_going_back_to_before_a_pass_allows_another():
    async with hosted() as pi:
        pi.script.reads(16)
        await pi.sync()
        before, position = tuple(pi.entries), pi.track.position(50_000)
        await pi.boundary()
        await pi.worker.handle(BranchChange())
        await pi.worker.handle(Entries(before))
        await pi.worker.handle(Boundary(900, "turn_end", position))
        await pi.worker.idle()
    assert pi.replies[-1].outcome == "applied"


async def test_a_resync_does_not_repeat_a_failed_pass():
    async with hosted(jev=FakeJev(None), onJevFailure="fail") as pi:
        pi.script.reads(16)
        assert (await pi.boundary()).outcome == "failed"
        await pi.resync()
        assert (await pi.boundary()).outcome == "idle"
