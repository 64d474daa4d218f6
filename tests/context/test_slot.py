"""Whose an edit is, and what a message would be without jev-tidy."""

from jev_tidy.context.branch import Branch
from jev_tidy.context.messages import text_of
from worker_harness import Script, hosted, output

NOTE = "[jev-tidy cut 9 chars of this read result]"


def test_the_source_has_the_edits_of_others_and_none_of_ours():
    script = Script()
    ours, theirs, both, gone, undone, unrecorded, masked_digest = ids = [script.tool("read", "whole") for _ in range(7)]
    for target, text in ((theirs, "masked"), (both, "masked"), (gone, None)):
        script.edit(target, text)
    for target in (ours, both, undone, masked_digest):
        script.edit(target, NOTE)
    script.add("custom", customType="jev-tidy", data={"targets": [ours, both, undone, masked_digest]})
    script.edit(undone, "whole")
    script.add("custom", customType="jev-tidy-mark", data={"targets": [undone]})
    script.edit(unrecorded, NOTE)
    script.edit(masked_digest, f"{NOTE}\n***")
    slots = [Branch.of(script.entries).slot(each) for each in ids]
    assert [(slot.is_cut, slot.source and text_of(slot.source)) for slot in slots] == [
        (True, "whole"),
        (False, "masked"),
        (True, "masked"),
        (False, None),
        (False, "whole"),
        (True, "whole"),
        (True, f"{NOTE}\n***"),
    ]


async def test_an_output_that_only_starts_like_a_note_is_cut_like_any_other():
    async with hosted() as pi:
        lookalike = pi.script.tool("bash", f"{NOTE}\n{output(0, 6000)}", command="cat notes")
        pi.script.reads(15)
        assert lookalike in {edit.target_id for edit in (await pi.boundary()).edits}
