import pytest
from msgspec.structs import replace

from jev_tidy.policy.ranking import rank
from policy.digest.cases import case_of, cuts_of
from worker_harness.script import Script, call, output


def order(case):
    return [ranked.candidate.id for ranked in rank(case)]


def scored(case, score):
    return replace(case, by_jev=True, scores={it.id: (score(it.id),) for it in case.candidates})


def test_equal_results_go_oldest_first():
    script = Script()
    reads = script.reads(8)
    assert order(case_of(script)) == reads


@pytest.mark.parametrize(
    "prompts", [["now fix it in src/dates.py"], ["Fix dates.py.", "ok", "continue"], ["现在修复dates.py里的问题"]]
)
def test_the_file_that_the_user_asks_for_goes_last_even_against_jev(prompts):
    script = Script()
    wanted = script.tool("read", output("dates"), path="/project/src/dates.py")
    script.reads(10)
    for prompt in prompts:
        script.user(prompt)
    case = case_of(script)
    assert order(case)[-1] == wanted and wanted not in cuts_of(case)
    assert order(scored(case, lambda it: 0.05 if it == wanted else 0.9))[-1] == wanted


@pytest.mark.parametrize("prompt", ["now fix updates.py", "now fix web/dates.py", "now fix dates.pyi"])
def test_a_file_of_a_similar_name_is_not_the_one_asked_for(prompt):
    script = Script()
    other = script.tool("read", output("dates"), path="src/dates.py")
    script.reads(4)
    script.user(prompt)
    assert order(case_of(script))[0] == other


@pytest.mark.parametrize("tool, arguments", [("read", {"path": "a.py"}), ("bash", {"command": "cd src && cat a.py"})])
def test_a_file_that_the_model_is_talking_about_outlasts_newer_ones(tool, arguments):
    script = Script()
    discussed = script.tool(tool, output("a"), **arguments)
    script.reads(4)
    script.assistant("The fault must be in a.py.")
    assert order(case_of(script))[-1] == discussed


@pytest.mark.parametrize(
    "tool, text, arguments, reason",
    [
        ("read", output("new"), {"path": "./a.py"}, "file since read again"),
        ("write", "Wrote it.", {"path": "a.py"}, "file since rewritten"),
        ("bash", output("old"), {"command": "git show HEAD:a.py"}, "shown again later"),
    ],
)
def test_a_read_that_is_wholly_replaced_goes_first(tool, text, arguments, reason):
    script = Script()
    script.reads(3)
    replaced = script.tool("read", output("old"), path="a.py")
    script.tool(tool, text, **arguments)
    first = rank(case_of(script))[0]
    assert (first.candidate.id, first.reason) == (replaced, reason)


@pytest.mark.parametrize(
    "tool, text, arguments",
    [
        ("read", "one\ntwo", {"offset": 40}),
        ("read", "one\ntwo", {"limit": 2}),
        ("read", "one\n\n[Showing lines 1-1 of 90. Use offset=2 to continue.]", {}),
        ("edit", "Edited.", {"oldText": "a", "newText": "b"}),
    ],
)
def test_a_partial_read_or_an_edit_does_not_replace_a_read(tool, text, arguments):
    script = Script()
    script.reads(3)
    read = script.tool("read", output("old"), path="a.py")
    script.tool(tool, text, path="a.py", **arguments)
    assert order(case_of(script))[-1] == read


def test_a_failure_goes_first_once_it_is_fixed_and_late_while_it_stands():
    script = Script()
    others = [script.tool("bash", output(n), command=f"job {n}") for n in range(3)]
    failures = {}
    for command in ("lint", "test"):
        script.assistant(call("bash", command=command))
        failures[command] = script.result(output(command), name="bash", isError=True)
    script.tool("bash", "all passed", command="test", timeout=60)
    assert order(case_of(script)) == [failures["test"], *others, failures["lint"]]


def test_a_large_output_goes_before_an_older_small_one():
    script = Script()
    small, large = *script.reads(1, 300), *script.reads(1, 9000)
    assert order(case_of(script)) == [large, small]


@pytest.mark.parametrize("low, high", [(0.15, 0.15), (0.9, 0.9), (0.1, 0.2)])
def test_flat_scores_leave_the_local_order_alone(low, high):
    script = Script()
    reads = script.reads(8)
    assert order(scored(case_of(script), lambda it: high if it in reads[:4] else low)) == reads


def test_scores_that_are_not_jevs_are_ignored():
    script = Script()
    reads = script.reads(8)
    assert order(replace(scored(case_of(script), lambda it: float(it == reads[0])), by_jev=False)) == reads


@pytest.mark.parametrize("low, middle", [(0.1, 0.3), (0.25, 0.6)])
def test_jevs_lowest_score_goes_first_on_any_scale(low, middle):
    script = Script()
    reads = script.reads(8)
    first = rank(scored(case_of(script), lambda it: low if it == reads[-1] else middle))[0]
    assert (first.candidate.id, first.reason) == (reads[-1], "Jev scores it low")


def test_a_middling_score_does_not_outweigh_the_local_signals():
    script = Script()
    log, read = script.tool("bash", output("log"), command="build"), *script.reads(1)
    assert order(scored(case_of(script), lambda it: 0.55 if it == log else 0.3)) == [log, read]


def test_what_jev_clearly_wants_goes_last():
    script = Script()
    log = script.tool("bash", output("log", 9000), command="build")
    script.reads(8)
    case = scored(case_of(script), lambda it: 0.9 if it == log else 0.3)
    assert order(case)[-1] == log and log not in cuts_of(case)
