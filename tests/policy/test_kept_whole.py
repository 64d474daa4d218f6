"""What the work depends on outlasts both a cut and a fold."""

import pytest

from jev_tidy.policy.candidates import Scope, old_outputs
from jev_tidy.policy.options import Options
from jev_tidy.policy.ranking import rank
from policy.digest.cases import GAP, case_of, cuts_of, digest_of
from policy.digest.log_cases import LOGS
from policy.fold.folds import edit, fold_of, function, module, unquoted
from worker_harness.script import Script, output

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


@pytest.mark.parametrize(("tool", "arguments"), WHOLE)
def test_it_is_kept_whole_however_it_arrives(tool, arguments):
    script = Script()
    text = output("wanted", 3000)
    script.assistant({"type": "toolCall", "id": "call_0", "name": tool, "arguments": arguments})
    result = script.result(text, name=tool)
    script.reads(30)
    assert text in unquoted(fold_of(script).summary)
    assert result not in [call.id for call in case_of(script).candidates]


@pytest.mark.parametrize("command", ["grep -rn deploy AGENTS.md src", "cat src/planet.md", "sed -i s/a/b/ AGENTS.md"])
def test_what_only_names_such_a_file_may_be_cut(command):
    script = Script()
    result = script.tool("bash", output(1), command=command)
    assert result in [call.id for call in case_of(script).candidates]


def test_pin_tools_covers_the_rest():
    script = Script()
    result = script.tool("house_style", output("wanted"), topic="dates")
    script.reads(30)
    scope = Scope(Options(pin_tools=("house_*",)), keep_recent_tokens=1)
    assert output("wanted") in unquoted(fold_of(script, scope).summary)
    assert result not in [call.id for call in old_outputs(case_of(script).view, scope)]


def test_only_the_latest_list_of_tasks_stays_and_the_others_go_first():
    script = Script()
    script.reads(3)
    *older, latest = [script.tool("list_todos", output(f"list{number}", 600)) for number in range(3)]
    ranking = [ranked.candidate.id for ranked in rank(case_of(script))]
    assert set(ranking[:2]) == set(older) and latest not in ranking


@pytest.mark.parametrize("answer", ["File unchanged since the last read.", "Blocked: this read was already made"])
@pytest.mark.parametrize("path", ["src/dates.py", "AGENTS.md"])
def test_a_read_answered_in_one_line_does_not_replace_the_text(path, answer):
    script = Script()
    first = script.tool("read", module("dates", 10), path=path)
    script.reads(10)
    script.tool("read", answer, path=path)
    script.reads(3)
    assert function("dates_step_4") in unquoted(fold_of(script).summary)
    assert first not in cuts_of(case_of(script))


def test_instructions_that_do_not_all_fit_give_way_oldest_first():
    script = Script()
    texts = [output(f"skill{number}", 6000) for number in range(5)]
    results = [script.tool("skill", text, skill=f"s{number}") for number, text in enumerate(texts)]
    script.reads(4)
    summary = fold_of(script).summary
    assert texts[-1] in unquoted(summary) and texts[0] not in unquoted(summary) and f"id={results[0]}" in summary


def changing(lines):
    script = Script()
    text = "\n\n".join([module("before"), function("settle", lines), module("after")])
    read = script.tool("read", text, path="src/ledger.py")
    old, new = "    ledger.settle_part_3 += 3", "    ledger.carry_over(3)"
    edit(script, "src/ledger.py", f"{old}\n", f"{new}\n")
    return script, read, old, new


@pytest.mark.parametrize("lines", [8, 70])
def test_a_cut_keeps_the_function_under_change_but_not_the_line_that_was_replaced(lines):
    script, read, old, _ = changing(lines)
    script.assistant("." * 35_000)
    digest = cuts_of(case_of(script))[read].text.split("\n")
    assert set(function("settle", lines).split("\n")) - set(digest) == {old}
    assert sum(map(bool, map(GAP.fullmatch, digest))) < 40


@pytest.mark.parametrize("lines", [8, 70])
def test_a_fold_holds_the_present_text_of_the_function_under_change(lines):
    script, _, old, new = changing(lines)
    for number in range(20):
        script.tool("read", module(f"other{number}"), path=f"src/other{number}.py")
    summary = unquoted(fold_of(script).summary)
    assert function("settle", lines).replace(f"{old}\n", f"{new}\n") in summary and f"{old}\n" not in summary


PATCH = "*** Begin Patch\n*** Update File: a.py\n@@\n-    limit = old_ceiling\n+    limit = new_ceiling\n*** End Patch"
OLD, NEW = (f"def size():\n    limit = {name}_ceiling\n    return limit" for name in ("old", "new"))


@pytest.mark.parametrize(
    ("tool", "arguments"),
    [
        ("edit", {"path": "./a.py", "oldText": "old_ceiling", "newText": "new_ceiling"}),
        ("Edit", {"file_path": "a.py", "old_string": "old_ceiling", "new_string": "new_ceiling"}),
        ("edit", {"path": "a.py", "edits": '[{"oldText": "old_ceiling", "newText": "new_ceiling"}]'}),
        ("write", {"path": "a.py", "content": NEW}),
        ("apply_patch", {"input": PATCH}),
        ("bash", {"command": f"cat > a.py <<'EOF'\n{NEW}\nEOF"}),
    ],
)
@pytest.mark.parametrize("ending", ["\n", "\r\n"])
def test_a_fold_never_shows_a_replaced_line(tool, arguments, ending):
    script = Script()
    script.tool("read", OLD.replace("\n", ending), path="a.py")
    script.tool("bash", "a.py:2:    limit = old_ceiling\nb.py:7:    other_ceiling = 3", command="grep -rn ceiling")
    script.tool(tool, "Done.", **arguments)
    script.reads(4)
    quoted = [line for line in fold_of(script).summary.split("\n") if line.startswith("|")]
    assert NEW in unquoted("\n".join(quoted)) and not any("old_ceiling" in line for line in quoted)


def test_the_reason_for_a_cut_is_a_reason_to_cut():
    script = Script("Repair src/dates.py")
    read = script.tool("read", output(1, 9000), path="src/dates.py")
    script.reads(1, 200)
    case = case_of(script)
    assert cuts_of(case)[read].reason == "old read"


@pytest.mark.parametrize("log", LOGS, ids=lambda log: log.name)
def test_a_failure_buried_in_a_real_log_stays_whole(log):
    digest = digest_of("\n".join(log.lines), command=log.command)
    assert "\n".join(log.lines[log.failure.start : log.failure.stop]) in digest
    assert len(digest) < len("\n".join(log.lines)) / 2


def test_instructions_stand_in_a_fold_once():
    script = Script()
    for tool, arguments in [("read", {"path": "AGENTS.md"}), ("bash", {"command": "cat ./AGENTS.md"})]:
        script.tool(tool, "# Rules\n\nAlways run make_check first.", **arguments)
    script.reads(4)
    assert fold_of(script).summary.count("make_check") == 1
