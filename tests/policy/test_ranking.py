"""Which outputs a cut takes, by local signals and by Jev's scores."""

import json

import pytest

from policy.passes import bash, cuts_of, failed
from worker_harness import FakeJev, Script, output


def jev_scoring(word, score, others):
    return FakeJev(lambda evidence: score if word in json.dumps(evidence) else others)


async def test_equal_results_go_oldest_first():
    script = Script()
    reads = script.reads(8)
    assert list(await cuts_of(script)) == reads[:4]


@pytest.mark.parametrize("with_jev", [False, True])
@pytest.mark.parametrize(
    "prompts", [["now fix it in src/dates.py"], ["Fix dates.py.", "ok", "continue"], ["现在修复dates.py里的问题"]]
)
async def test_the_file_that_the_user_asks_for_stays_even_against_jev(prompts, with_jev):
    script = Script()
    wanted = script.tool("read", output("dates"), path="/project/src/dates.py")
    script.reads(10)
    for prompt in prompts:
        script.user(prompt)
    cuts = await cuts_of(script, jev_scoring("/project/src/dates", 0.05, 0.9) if with_jev else None)
    assert cuts and wanted not in cuts


@pytest.mark.parametrize("prompt", ["now fix updates.py", "now fix web/dates.py", "now fix dates.pyi"])
async def test_a_file_of_a_similar_name_is_not_the_one_asked_for(prompt):
    script = Script()
    other = script.tool("read", output("dates"), path="src/dates.py")
    script.reads(4)
    script.user(prompt)
    assert other in await cuts_of(script)


async def test_a_file_under_edit_outlasts_newer_ones():
    script = Script()
    edited = script.tool("read", output("a"), path="a.py")
    newer = script.reads(4)
    script.tool("edit", "Edited.", path="a.py", oldText="line 0001", newText="line one")
    cuts = await cuts_of(script)
    assert newer[0] in cuts and edited not in cuts


@pytest.mark.parametrize(
    "tool, text, arguments, reason",
    [
        ("read", output("new"), {"path": "./a.py"}, "a later copy stands"),
        ("write", "Wrote it.", {"path": "a.py", "content": "new"}, "a later copy stands"),
        ("read", "one\ntwo", {"path": "a.py", "offset": 40}, None),
        ("read", "one\ntwo", {"path": "a.py", "limit": 2}, None),
        ("read", "one\n\n[Showing lines 1-1 of 90. Use offset=2 to continue.]", {"path": "a.py"}, None),
        ("edit", "Edited.", {"path": "a.py", "oldText": "a", "newText": "b"}, None),
    ],
    ids=lambda value: str(value)[:20],
)
async def test_a_read_goes_before_older_ones_only_if_it_is_wholly_replaced(tool, text, arguments, reason):
    script = Script()
    script.reads(6)
    read = script.tool("read", output("old"), path="a.py")
    script.tool(tool, text, **arguments)
    cut = (await cuts_of(script)).get(read)
    assert (cut and cut.reason) == reason


def change(old, new):
    return {"edits": [{"oldText": old, "newText": new}]}


@pytest.mark.parametrize(
    ("tool", "failing", "passing", "is_fixed"),
    [
        ("edit", change("a", "b"), change("x", "y"), False),
        ("edit", change("a", "b"), change("a ", "b"), True),
        ("edit", {"oldText": "a", "newText": "b"}, {"oldText": "x", "newText": "y"}, False),
        ("grep", {"pattern": "("}, {"pattern": "other"}, False),
        ("bash", {"command": "make"}, {"command": "make", "timeout": 9}, True),
    ],
)
async def test_a_failure_stays_until_a_success_at_the_same_thing(tool, failing, passing, is_fixed):
    script = Script()
    failure = failed(script, tool, output("failure"), path="a.py", **failing)
    for number in range(4):
        bash(script, f"job {number}", output(number))
    script.tool(tool, "ok", path="a.py", **passing)
    cut = (await cuts_of(script)).get(failure)
    assert (cut and cut.reason) == ("failure since fixed" if is_fixed else None)


async def test_the_reason_for_a_cut_is_a_reason_to_cut():
    script = Script()
    read = script.tool("read", output(1, 9000), path="src/dates.py")
    script.user("Repair src/dates.py")
    script.assistant("." * 40_000)
    assert (await cuts_of(script))[read].reason == "nothing else was left to cut"


@pytest.mark.parametrize("low, high", [(0.15, 0.15), (0.9, 0.9), (0.1, 0.2)])
async def test_flat_scores_leave_the_local_order_alone(low, high):
    script, jev = Script(), jev_scoring("newest.py", low, high)
    reads = script.reads(7)
    script.tool("read", output("newest"), path="newest.py")
    assert list(await cuts_of(script, jev)) == reads[:4] and jev.asked


@pytest.mark.parametrize("low, middle", [(0.1, 0.3), (0.25, 0.6)])
async def test_jevs_lowest_score_goes_on_any_scale(low, middle):
    script = Script()
    script.reads(7)
    newest = script.tool("read", output("newest"), path="newest.py")
    assert (await cuts_of(script, jev_scoring("newest.py", low, middle)))[newest].reason == "Jev scores it low"


@pytest.mark.parametrize(("score", "is_cut"), [(0.55, True), (0.9, False)])
async def test_only_a_sure_score_outweighs_the_local_signals(score, is_cut):
    script = Script()
    log = bash(script, "assemble", output("log", 9000))
    script.reads(8)
    assert (log in await cuts_of(script, jev_scoring("assemble", score, 0.3))) == is_cut
