"""What the work depends on outlasts both a cut and a fold."""

import pytest

from policy.passes import READ_AGAIN, bash, cuts_of, fold_after, fold_of, function, module
from worker_harness import Script, call, output

WHOLE = [
    ("bash", {"command": "cat AGENTS.md"}),
    ("bash", {"command": "head -200 skills/deploy/SKILL.md"}),
    ("bash", {"command": "cd app && sed -n '1,90p' .github/copilot-instructions.md 2>/dev/null | cat"}),
    ("bash", {"command": "git show HEAD:CLAUDE.md"}),
    ("read", {"path": ".cursor/rules/style.mdc"}),
    ("read_file", {"file_path": "C:\\work\\GEMINI.md"}),
    ("read", {"path": "PLAN.md"}),
    ("read", {"path": "docs/plans/dates.md"}),
    *((name, {"name": "deploy"}) for name in ("skill", "load_skill", "mcp__kit__useSkill")),
    *((name, {"text": "Which?"}) for name in ("clarify", "AskUserQuestion", "request_user_input", "questionnaire")),
    *((name, {}) for name in ("list_todos", "TodoWrite", "update_plan")),
    *((name, {"task": "Find it"}) for name in ("subagent", "Task", "spawn_agent", "delegate")),
]


@pytest.mark.parametrize(("tool", "arguments"), [*WHOLE, ("house_style", {"topic": "dates"})])
async def test_it_is_kept_whole_however_it_arrives(tool, arguments):
    script, text = Script(), output("wanted", 2000).strip()
    script.assistant(call(tool) | {"arguments": arguments})
    result = script.result(text, name=tool)
    assert text in (await fold_of(script, pinTools=["house_*"])).quoted
    cuts = await cuts_of(script, pinTools=["house_*"])
    assert cuts and result not in cuts


@pytest.mark.parametrize(
    ("tool", "command"),
    [
        *(("bash", it) for it in ("grep -rn deploy AGENTS.md src", "cat src/planet.md", "sed -i s/a/b/ AGENTS.md")),
        *((it, "one") for it in ("agent_browser", "mcp__oracle__run_sql", "get_task_logs", "terraform_plan")),
    ],
)
async def test_what_only_has_a_like_name_may_be_cut(tool, command):
    script = Script()
    result = script.tool(tool, output(1), command=command)
    script.reads(3)
    assert result in await cuts_of(script)


async def test_only_the_latest_list_of_tasks_stays():
    script = Script()
    script.reads(3)
    *older, latest = [script.tool("list_todos", output(f"list{number}", 600)) for number in range(3)]
    cuts = await cuts_of(script)
    assert set(older) <= set(cuts) and latest not in cuts
    fold = await fold_of(script)
    assert output("list2", 600) in fold.quoted and "list0" not in fold.text and "list1" not in fold.text


@pytest.mark.parametrize("answer", ["File unchanged since the last read.", "Blocked: this read was already made"])
@pytest.mark.parametrize("path", ["src/dates.py", "AGENTS.md"])
async def test_a_read_answered_in_one_line_does_not_replace_the_text(path, answer):
    script = Script()
    first = script.tool("read", module("dates", 10), path=path)
    script.reads(10)
    script.tool("read", answer, path=path)
    script.reads(3)
    cuts = await cuts_of(script)
    assert cuts and first not in cuts


async def test_instructions_that_do_not_all_fit_give_way_oldest_first_and_ask_to_be_read_again():
    script = Script()
    texts = [output(f"skill{number}", 1500).strip() for number in range(20)]
    results = [script.tool("skill", text, skill=f"s{number}") for number, text in enumerate(texts)]
    fold = await fold_of(script)
    are_whole = [text in fold.quoted for text in texts]
    assert are_whole == sorted(are_whole) and set(are_whole) == {False, True}
    for number in range(are_whole.count(False)):
        assert f"- skill s{number} id={results[number]}\n[… {len(texts[number])} chars: {READ_AGAIN}]" in fold.text
        assert f"output skill{number}:" not in fold.text


async def test_a_list_of_tasks_that_does_not_fit_is_not_shown_in_part():
    script = Script()
    result = script.tool("TodoWrite", "Saved.", todos=[{"content": f"Do task_{number}."} for number in range(5000)])
    text = (await fold_after(script, 20)).text
    assert "task_" not in text and READ_AGAIN in text.partition(f"- TodoWrite id={result}\n")[2].partition("\n")[0]


async def test_instructions_stand_in_a_fold_once():
    script, rules = Script(), "# Rules\n\nAlways run make_check first."
    script.tool("read", rules, path="AGENTS.md")
    bash(script, "cat ./AGENTS.md", rules)
    assert (await fold_of(script)).text.count("make_check") == 1


async def test_two_reports_that_the_same_call_brought_both_stay():
    script, reports = Script(), [output(name, 300) for name in ("first", "second")]
    for report in reports:
        script.tool("wait_agent", report)
    quoted = (await fold_of(script)).quoted
    assert all(report in quoted for report in reports)


async def test_a_pinned_part_of_a_file_too_large_for_the_fold_is_whole():
    script = Script()
    pinned = script.tool("read", function("wanted", 97), path="a.py", limit=98)
    for part in range(1, 5):
        script.tool("read", module(f"other{part}", 120), path="a.py", offset=2000 * part)
    assert function("wanted", 97) in (await fold_of(script, f"/jev-tidy pin {pinned}")).quoted
