"""The live report's curve is that of the footer's bill."""

from runtime.scenes import work
from worker_harness import hosted


async def test_the_curve_falls_at_a_pass_while_pi_alone_would_have_summarised(autojump_clock):
    timelines = []
    async with hosted(host={"write_report": timelines.append}) as pi:
        await work(pi, 17)
        await pi.command("/jev-tidy report")
    timeline = timelines[-1]
    assert [point.turn for point in timeline.curve] == list(range(1, 18))
    assert timeline.curve[-1].tokens < timeline.curve[-2].tokens and timeline.bill is None
    assert (timeline.summary_turns, timeline.summary_turns_alone, timeline.passes[0].turn) == ((), (16,), 16)


async def test_a_summary_counts_on_both_sides_and_the_curve_keeps_the_turns_before_it(autojump_clock):
    timelines = []
    async with hosted(host={"write_report": timelines.append}) as pi:
        await work(pi, 6)
        pi.script.add("compaction", summary="s" * 4000, firstKeptEntryId=pi.script.user("Go on"))
        await work(pi, 1)
        await pi.command("/jev-tidy report")
    timeline = timelines[-1]
    assert [point.turn for point in timeline.curve] == list(range(1, 8))
    assert timeline.summary_turns == timeline.summary_turns_alone == (6,)
