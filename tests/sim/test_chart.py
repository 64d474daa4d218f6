"""The live report's curve comes from the same model of pi as a replay's."""

from worker_harness import hosted


async def test_the_curve_falls_at_a_pass_while_pi_alone_would_have_summarised():
    timelines = []
    async with hosted(host={"write_report": timelines.append}) as pi:
        pi.script.reads(16)
        record = (await pi.boundary()).records[0].data
        pi.script.reads(1)
        await pi.command("/jev-tidy report")
    timeline = timelines[-1]
    assert [point.turn for point in timeline.curve] == list(range(1, 18))
    assert [point.tokens for point in timeline.curve[-2:]] == [record["before"], pi.view.tokens]
    assert (timeline.summary_turns, timeline.summary_turns_alone, timeline.passes[0].turn) == ((), (16,), 16)


async def test_after_a_summary_the_curve_counts_it_and_keeps_the_turns_before_it():
    timelines = []
    async with hosted(host={"write_report": timelines.append}) as pi:
        pi.script.reads(6)
        kept = pi.script.user("Go on")
        pi.script.reads(2)
        pi.script.add("compaction", summary="s" * 4000, firstKeptEntryId=kept)
        pi.script.reads(1)
        pi.scale = 2
        await pi.command("/jev-tidy report")
    timeline = timelines[-1]
    curve = timeline.curve
    assert [point.turn for point in curve] == list(range(1, 10))
    assert (curve[-1].tokens, timeline.summary_turns) == (2 * pi.view.tokens, (8,))
