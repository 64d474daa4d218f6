"""A plan that waits for the next boundary, while other extensions and the user change the session."""

import pytest
from msgspec.structs import replace

from jev_tidy_protocol.entries import Entry, Replacement
from jev_tidy_protocol.events import ModelChange
from runtime.scenes import targets
from worker_harness import FakeJev, hosted
from worker_harness.host import MODEL


async def test_now_is_pending_until_the_next_boundary_commits_it():
    async with hosted() as pi:
        pi.script.reads(10)
        now = await pi.command("/jev-tidy now")
        assert (now.edits, now.status.wake_tokens, now.status.footer) == ((), 0, "jev-tidy · pending")
        assert "already pending" in (await pi.command("/jev-tidy now")).notices[0].text
        pending = pi.messages
        commit = await pi.boundary()
        assert (commit.outcome, commit.status.footer) == ("applied", "jev-tidy · rules · 15k freed")
        assert (pi.messages, (await pi.boundary()).outcome) == (pending, "idle")


@pytest.mark.parametrize("mask", ["masked", None])
@pytest.mark.parametrize("preset", ["tidy", "cx"])
@pytest.mark.parametrize("steps", ["now mask", "pass mask undo", "pass undo mask"])
async def test_what_someone_else_masked_never_comes_back(steps, preset, mask):
    async with hosted(jev=FakeJev(0.0), preset=preset) as pi:
        first, second, *_ = pi.script.reads(16)
        for step in steps.split():
            if step == "mask":
                pi.script.edit(first, mask)
            else:
                await (pi.boundary() if step == "pass" else pi.command(f"/jev-tidy {step}"))
        await pi.sync()
        assert pi.shown(first) == mask
        reply = await pi.boundary(usage=1)
        assert (pi.shown(first), second in targets(reply)) == (mask, True)
        assert set(reply.records[0].data["targets"]) == targets(reply)


async def test_a_draft_at_the_committing_boundary_also_stays():
    async with hosted() as pi:
        first, *_ = pi.script.reads(16)
        await pi.command("/jev-tidy now")
        reply = await pi.boundary(drafts=(Entry("context_edit", "d", target_id=first, replacement=Replacement("x")),))
    assert reply.edits and first not in targets(reply)


@pytest.mark.parametrize(("window", "pending"), [(64_000, True), (32_000, False)])
async def test_without_folds_a_pending_plan_stands_in_for_a_summary_only_while_it_is_enough(window, pending):
    async with hosted(fold=False) as pi:
        pi.script.reads(16)
        await pi.command("/jev-tidy now")
        await pi.worker.handle(ModelChange(replace(MODEL, context_window=window)))
        reply = await pi.boundary("summary")
    assert ("pending" in reply.status.footer) == pending


@pytest.mark.parametrize(("preset", "outcome"), [("tidy", "applied"), ("cx", "idle")])
async def test_without_folds_tidy_holds_a_plan_just_before_a_summary_between_turns(autojump_clock, preset, outcome):
    async with hosted(jev=FakeJev(), preset=preset, fold=False) as pi:
        pi.script.reads(16)
        reply = await pi.boundary("summary")
        assert (reply.outcome, reply.edits, "pending" in reply.status.footer) == (outcome, (), outcome == "applied")
