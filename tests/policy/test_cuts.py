"""How much a cut frees, and what it leaves of each output."""

import pytest
from msgspec.structs import replace

from jev_tidy.context.estimate import char_count
from policy.passes import GAP, IMAGE, TERSE, bash, cuts_of, edit, function, module
from worker_harness import Script, hosted, output


def reading(count, tokens=1500):
    script = Script()
    script.reads(count, tokens)
    return script


async def freed_share(script, **settings):
    script.assistant("Done.")
    async with hosted(script, model=TERSE, **settings) as pi:
        await pi.sync()
        before = pi.view.tokens
        await pi.command("/jev-tidy now")
        await pi.boundary(usage=0)
        return 1 - pi.view.tokens / before


@pytest.mark.parametrize("target", [0.25, 0.4, 0.5])
@pytest.mark.parametrize(("count", "tokens"), [(20, 1500), (100, 300)])
async def test_the_target_is_freed_and_little_more(target, count, tokens):
    assert await freed_share(reading(count, tokens), target=target) == pytest.approx(target, abs=0.02)


@pytest.mark.parametrize("text", [module("a", 300), "x" * 100_000, "\n" * 50_000], ids=["source", "one line", "blank"])
async def test_one_giant_output_gets_a_longer_excerpt_rather_than_pass_the_half(text):
    script = Script()
    script.tool("read", text, path="giant")
    assert 0.39 <= await freed_share(script) <= 0.45


async def test_images_that_would_pass_the_half_stay():
    script = Script()
    album = script.tool("shots", [IMAGE] * 20)
    script.reads(6)
    cuts = await cuts_of(script)
    assert cuts and album not in cuts


async def test_excerpts_are_not_emptied_for_a_target_that_is_out_of_reach():
    script = reading(10)
    script.assistant("." * 90_000)
    cuts = await cuts_of(script)
    assert len(cuts) == 10 and all(len(cut.excerpt) > 400 for cut in cuts.values())


async def test_excerpts_are_tightened_rather_than_miss_a_quarter():
    script = reading(10, 1000)
    script.assistant("." * 108_000)
    assert await freed_share(script) >= 0.25


@pytest.mark.parametrize("recall", [True, False])
async def test_the_note_names_recall_only_where_the_model_has_it(recall):
    cuts = await cuts_of(reading(4), model=replace(TERSE, recall=recall))
    assert {f"tidy_recall id={it}" in cut.note for it, cut in cuts.items()} == {recall}


@pytest.mark.parametrize("text", ["a" * 299 + "😀" + "b" * 9000, "😀" * 5000, "行\r\n" * 4000], ids=len)
async def test_the_note_counts_what_went(text):
    script = Script()
    bash(script, "run", text)
    (cut,) = (await cuts_of(script)).values()
    kept = [line for line in cut.excerpt.split("\n") if not GAP.fullmatch(line)]
    assert 0 <= char_count(text) - int(cut.note.split()[2]) - sum(map(char_count, kept)) <= len(kept)


async def test_an_image_goes_and_its_caption_stays():
    script = Script()
    for number in range(5):
        script.tool("read", [{"type": "text", "text": f"Read image {number}"}, IMAGE], path=f"{number}.png")
    script.assistant("." * 1000)
    cut = next(iter((await cuts_of(script)).values()))
    assert "1 image" in cut.note and cut.excerpt == "Read image 0"


async def test_a_log_keeps_its_error():
    script = Script()
    log = bash(script, "make check", f"{output(1)}\nE   AssertionError: 28 is not 29\n{output(2)}")
    script.assistant("." * 20_000)
    assert "\nE   AssertionError: 28 is not 29\n" in (await cuts_of(script))[log].excerpt


@pytest.mark.parametrize("path", ["a.py", "/project/a.py", "~/a.py"])
async def test_a_read_keeps_the_lines_around_an_edit_and_numbers_its_gaps(path):
    script, lines = Script(), function("settle").split("\n")
    read = script.tool("read", "\n".join([module("before"), *lines, module("after")]), path=path)
    edit(script, "a.py", lines[4], "    ledger.carry_over(3)")
    script.assistant("." * 35_000)
    kept = (await cuts_of(script, env={"HOME": "/project"}))[read].excerpt
    assert "\n".join(["-601]", *lines[2:7], "[… lines 607-"]) in kept
