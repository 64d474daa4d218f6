"""How much the default preset cuts, and what it leaves alone."""

import pytest
from msgspec.structs import replace

from runtime.scenes import targets
from worker_harness import FakeJev, Script, call, hosted, output
from worker_harness.host import MODEL


def share(reply):
    record = reply.records[0].data
    return 1 - record["after"] / record["before"]


async def test_flat_scores_free_the_target_and_no_more_and_the_record_says_so():
    async with hosted(jev=FakeJev(0.15)) as pi:
        results = pi.script.reads(16)
        reply = await pi.boundary()
        record = reply.records[0].data
        assert record["after"] == pi.view.tokens
        assert all(pi.shown(target).startswith("[jev-tidy cut ") for target in targets(reply))
    freed = share(reply)
    assert freed - freed / len(reply.edits) < 0.4 <= freed, "a read goes whole, and one fewer would not do"
    assert (reply.records[0].custom_type, record["version"], record["flatScores"]) == ("jev-tidy", 1, True)
    assert (record["cut"], record["dropped"], record["stubTokens"]) == (len(reply.edits), 0, 0)
    assert not targets(reply) & set(results[-2:])
    assert reply.spend.input_tokens == 1000


async def test_without_folds_a_session_of_mostly_prose_is_skipped_before_jev_is_asked():
    jev = FakeJev()
    async with hosted(jev=jev, fold=False) as pi:
        for _ in range(16):
            pi.script.tool("read", output(0, 400), "thought " * 1300, path="a.py")
            reply = await pi.boundary()
    assert (reply.outcome, reply.failure, reply.records, jev.bodies) == ("skipped", None, (), [])


async def test_without_folds_a_pass_that_would_leave_the_context_past_the_line_proposes_nothing():
    async with hosted(fold=False) as pi:
        pi.script.reads(16)
        assert (await pi.boundary(usage=MODEL.line * 2.1)).outcome == "skipped"
        pi.script.reads(1)
        assert share(await pi.boundary(usage=MODEL.line * 1.85)) == pytest.approx(0.47, abs=0.02)


async def test_a_cut_result_is_not_judged_or_cut_again():
    async with hosted(jev=(jev := FakeJev())) as pi:
        pi.script.reads(16)
        first = await pi.boundary()
        jev.bodies.clear()
        pi.script.reads(7)
        second = await pi.boundary()
        assert all(pi.shown(target).count("[jev-tidy cut") == 1 for target in targets(first) | targets(second))
    assert second.edits
    assert not targets(first) & targets(second)
    assert {evidence["result"] for evidence in jev.asked} == {"ok, 12000 chars"}


@pytest.mark.parametrize("bad", [-1, 1.01, None, "0.1"])
@pytest.mark.parametrize("preset", ["tidy", "cx"])
async def test_a_bad_answer_never_causes_a_cut(preset, bad):
    jev = FakeJev(lambda evidence: bad if evidence["input"]["path"] == "src/file1.py" else 0.1)
    async with hosted(jev=jev, preset=preset) as pi:
        results = pi.script.reads(16)
        cut = targets(await pi.boundary())
    assert results[1] in cut
    assert results[0] not in cut


async def test_calls_that_share_an_id_are_paired_by_position():
    jev = FakeJev(lambda evidence: 0.0 if evidence["input"]["path"] == "second" else 0.9)
    async with hosted(jev=jev, preset="cx") as pi:
        owner = pi.script.assistant(call(path="first"), call(path="second"))
        first, second = pi.script.result("first " * 9000), pi.script.result("second " * 9000)
        pi.script.reads(7)
        await pi.boundary()
        assert (pi.shown(first), pi.shown(second)) == ("first " * 9000, None)
        assert pi.shown(owner).endswith("its result: second]")


async def test_instructions_pins_and_fresh_recalls_are_never_cut():
    script = Script()
    protected = [
        script.tool("read", output("a"), path="/project/AGENTS.md"),
        script.tool("read", output("f", 500), path="web/CLAUDE.md"),
        script.tool("read", output("b"), path="../home/.pi/skills/x/SKILL.md"),
        script.tool("ask_user_question", output("c"), question="Which one?"),
        script.tool("tidy_recall", output("d"), id="e1"),
        script.tool("read", output("e"), path="/project/docs/spec.md"),
        script.tool("bash", "short", command="true"),
    ]
    script.reads(11)
    async with hosted(script, pinPaths=["docs/*.md"], target=0.5) as pi:
        reply = await pi.boundary()
    assert len(reply.edits) >= 8
    assert not targets(reply) & set(protected)


async def test_shares_are_on_one_scale_when_the_provider_counts_three_times_the_estimate():
    async with hosted(model=replace(MODEL, keep_recent_tokens=2000)) as pi:
        pi.scale, passes = 3, []
        for _ in range(30):
            pi.script.reads(1, tokens=800)
            if (reply := await pi.boundary()).outcome != "idle":
                passes.append(reply)
    assert len(passes) == 2
    assert all(0.25 <= share(reply) <= 0.5 for reply in passes)


@pytest.mark.parametrize("recall", [True, False])
async def test_the_note_points_to_recall_only_where_the_model_has_it(recall):
    async with hosted(model=replace(MODEL, recall=recall)) as pi:
        pi.script.reads(16)
        reply = await pi.boundary()
    assert {f"tidy_recall id={edit.target_id}" in edit.parts[0] for edit in reply.edits} == {recall}
    assert (reply.records[0].data["judge"], len(pi.ready.notices)) == ("rules", 1)
