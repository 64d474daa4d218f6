"""The live report's curve comes from the same model of pi as a replay's."""

from jev_tidy.sim.chart import with_curve
from worker_harness import hosted


async def test_the_curve_falls_at_a_pass_while_pi_alone_would_have_summarised():
    timelines = []
    async with hosted(host={"write_report": timelines.append}) as pi:
        pi.script.reads(16)
        record = (await pi.boundary()).records[0].data
        pi.script.reads(1)
        await pi.command("/jev-tidy report")
    timeline = with_curve(timelines[-1])
    assert [point.turn for point in timeline.curve] == list(range(1, 18))
    assert [point.tokens for point in timeline.curve[-2:]] == [record["before"], pi.view.tokens]
    assert (timeline.summary_turns, timeline.summary_turns_alone, timeline.passes[0].turn) == ((), (16,), 16)


async def test_after_a_summary_the_curve_counts_it_and_goes_on_from_the_turns_it_kept():
    timelines = []
    async with hosted(host={"write_report": timelines.append}) as pi:
        pi.script.reads(6)
        kept = pi.script.user("Go on")
        pi.script.reads(2)
        pi.script.add("compaction", summary="s" * 4000, firstKeptEntryId=kept)
        pi.script.reads(1)
        pi.scale = 2
        await pi.command("/jev-tidy report")
    curve = with_curve(timelines[-1]).curve
    assert [point.turn for point in curve] == [7, 8, 9]
    assert curve[-1].tokens == curve[-1].tokens_alone == 2 * pi.view.tokens
