"""How much a cut frees, and what it leaves of each output."""

import random

import pytest
from msgspec.structs import replace

from jev_tidy.context.estimate import char_count
from policy.passes import GAP, IMAGE, TERSE, bash, cuts_of, fold_in, module
from worker_harness import Script, call, hosted, output


def reading(count, tokens=1500):
    script = Script()
    script.reads(count, tokens)
    return script


def prose(lines):
    """Returns lines that all differ, so that an excerpt of them fills its room."""
    draw = random.Random(lines)
    return "\n".join(" ".join("".join(draw.choices("abcdefgh", k=7)) for _ in range(5)) for _ in range(lines))


def running(count, tokens=1500):
    script = Script()
    for number in range(count):
        bash(script, f"job {number}", prose(tokens // 10))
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
    assert await freed_share(running(count, tokens), target=target) == pytest.approx(target, abs=0.02)


@pytest.mark.parametrize("target", [0.25, 0.4])
async def test_reads_pass_the_target_by_less_than_one_of_them(target):
    assert target <= await freed_share(reading(20), target=target) < target + 1 / 20


@pytest.mark.parametrize(
    "text",
    [prose(2000), module("a", 300), output(1, 20_000), "x" * 100_000, "\n" * 50_000],
    ids=["prose", "source", "like lines", "one line", "blank"],
)
async def test_one_giant_output_gets_a_longer_excerpt_rather_than_pass_the_half(text):
    script = Script()
    bash(script, "run", text)
    assert 0.39 <= await freed_share(script) <= 0.45


async def test_images_that_would_pass_the_half_stay():
    script = Script()
    album = script.tool("shots", [IMAGE] * 20)
    script.reads(6)
    cuts = await cuts_of(script)
    assert cuts and album not in cuts


async def test_excerpts_are_not_emptied_for_a_target_that_is_out_of_reach():
    script = running(10)
    script.assistant("." * 90_000)
    cuts = await cuts_of(script)
    assert len(cuts) == 10 and all(len(cut.excerpt) > 400 for cut in cuts.values())


async def test_excerpts_are_tightened_rather_than_miss_a_quarter():
    script = running(10, 1000)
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


LOOKS = [
    ("read", {"path": "a.py"}),
    ("read", {"path": "build.log", "offset": 40}),
    ("grep", {"pattern": "ledger"}),
    ("tidy_recall", {"id": "e0000001"}),
    ("text_editor", {"command": "view", "path": "a.py"}),
    *(("bash", {"command": it}) for it in ("cat a.py", "sed -n 1,900p a.py", "git diff | head", "cat a.py && make")),
]


@pytest.mark.parametrize(("tool", "arguments"), LOOKS, ids=str)
async def test_a_cut_leaves_nothing_of_a_look(tool, arguments):
    script = Script()
    look = script.tool(tool, f"{module('a', 30)}\nraise ValueError(ledger)", **arguments)
    script.reads(4)
    script.add("custom", customType="jev-tidy", data={})  # What was recalled stays until a pass has come.
    assert (await cuts_of(script))[look].excerpt == ""


async def too_large_for_the_latest_turn(tool, text, **arguments):
    """Returns the lines that stay of it, after the note."""
    script = Script()
    script.reads(4)
    script.assistant(call(tool, **arguments))
    result = script.result(text, name=tool)
    async with hosted(script) as pi:
        assert (await fold_in(pi)).cut_ids == [result]
        return pi.shown(result).split("\n")[1:]


@pytest.mark.parametrize(
    ("offset", "ending", "total"),
    [
        (1, "", 5000),
        (101, "\n\n[Showing lines 101-5100 of 9000. Use offset=5101 to continue.]", 9000),
        (101, "\n\n[70 more lines in file. Use offset=5101 to continue.]", 5170),
    ],
)
async def test_a_read_too_large_for_the_latest_turn_keeps_its_head_and_says_how_to_go_on(offset, ending, total):
    text = prose(5000)
    *head, blank, note = await too_large_for_the_latest_turn("read", text + ending, path="a.txt", offset=offset)
    following = offset + len(head)
    assert len(head) > 100 and [*head, blank] == [*text.split("\n")[: len(head)], ""]
    assert note == f"[Showing lines {offset}-{following - 1} of {total}. Use offset={following} to continue.]"


async def test_another_look_too_large_for_the_latest_turn_keeps_its_head_and_a_mark():
    text = prose(5000)
    *head, _, mark = await too_large_for_the_latest_turn("bash", text, command="git diff")
    assert len(head) > 100 and head == text.split("\n")[: len(head)] and GAP.fullmatch(mark)
