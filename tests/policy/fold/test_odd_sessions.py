"""A fold keeps its promises on sessions that are unusual but real."""

import pytest

from jev_tidy.policy.candidates import Scope
from policy.digest.cases import case_of, cuts_of
from policy.fold.folds import edit, fold_of, function, module, unquoted
from worker_harness.script import Script, output


def quoted_in_a_fold(script, scope=None):
    script.reads(4)
    return unquoted("\n".join(line for line in fold_of(script, scope).summary.split("\n") if line.startswith("|")))


@pytest.mark.parametrize("first", ["Repair it.", output("paste", 250_000)], ids=["typed", "pasted"])
def test_every_request_keeps_its_start_while_all_the_starts_fit(first):
    script = Script(first)
    requests = [f"Request {number}. " + "Mind the details. " * 50 for number in range(175)]
    for request in requests:
        script.user(request)
        script.assistant("Done.")
    script.reads(4)
    summary = fold_of(script).summary
    assert all(request[:300] in summary for request in [first, *requests])


def test_a_skill_gives_way_before_what_was_typed_with_it():
    script = Script()
    typed = "\n".join(f"{number}. `deploy --region=eu-{number}` (v2)" for number in range(60))
    steps = "Always check the state of the cluster first.\n" * 900
    script.user(f'<skill name="deploy" location="/s/SKILL.md">\n{steps}</skill>\n\n{typed}')
    script.user(output("paste", 9000))
    script.reads(4)
    summary = fold_of(script).summary
    assert typed in summary and '<skill name="deploy"' in summary


@pytest.mark.parametrize("flag", ["replace_all", "replaceAll"])
def test_an_edit_of_every_occurrence_leaves_none(flag):
    script = Script()
    script.tool("read", function("settle"), path="a.py")
    script.tool("edit", "Done.", path="a.py", old_string="ledger", new_string="book", **{flag: True})
    quoted = quoted_in_a_fold(script)
    assert function("settle").replace("ledger", "book") in quoted and "ledger" not in quoted


@pytest.mark.parametrize("path", ["a.py:10-20", "~/app/a.py", "/home/me/app/a.py"])
def test_an_edit_reaches_a_read_however_that_named_the_file(path):
    script = Script()
    script.tool("read", function("settle"), path=path)
    edit(script, "a.py", "settle_part_3 += 3", "carry_over(3)")
    quoted = quoted_in_a_fold(script, Scope(cwd="/home/me/app", home="/home/me"))
    assert "ledger.carry_over(3)" in quoted and "settle_part_3" not in quoted


@pytest.mark.parametrize("form", ["{0:6}\t{1}", "{0}: {1}", "{1}  "])
def test_an_edit_reaches_a_read_whose_lines_are_numbered_or_padded(form):
    script = Script()
    lines = function("settle").split("\n")
    script.tool("read", "\n".join(form.format(*each) for each in enumerate(lines, 1)), path="a.py")
    edit(script, "a.py", "settle_part_3 += 3\n    ledger.settle_part_4 += 4", "carry_over(3)")
    quoted = quoted_in_a_fold(script)
    assert "carry_over(3)" in quoted and "settle_part_3" not in quoted and "settle_part_4" not in quoted


def test_every_file_that_one_command_writes_is_followed_to_its_end():
    script = Script()
    script.tool("read", function("stale"), path="b.py")
    first = f"{function('first')}\nEOF_MARK = first_marker"
    script.tool("bash", "", command=f"cat > a.py <<EOF\n{first}\nEOF\ncat > b.py <<EOF\n{function('second')}\nEOF")
    quoted = quoted_in_a_fold(script)
    assert first in quoted and function("second") in quoted and "stale" not in quoted


@pytest.mark.parametrize("tool", ["agent_browser", "mcp__oracle__run_sql", "get_task_logs", "terraform_plan"])
def test_an_ordinary_tool_with_a_like_name_may_be_cut(tool):
    script = Script()
    result = script.tool(tool, output(1), target="one")
    assert result in [call.id for call in case_of(script).candidates]


def test_the_edits_of_one_call_do_not_land_in_each_other():
    script = Script()
    script.tool("read", "first = compute_alpha()\nsecond = compute_beta()", path="a.py")
    swap = [{"oldText": old, "newText": new} for old, new in [("_alpha", "_beta"), ("_beta", "_alpha")]]
    script.tool("edit", "Done.", path="a.py", edits=swap)
    assert "first = compute_beta()\nsecond = compute_alpha()" in quoted_in_a_fold(script)


def test_a_pinned_part_of_a_file_too_large_for_the_fold_is_whole():
    script = Script()
    pinned = script.tool("read", module("wanted", 10), path="a.py", limit=98)
    for part in range(1, 5):
        script.tool("read", module(f"other{part}", 120), path="a.py", offset=2000 * part)
    assert module("wanted", 10) in quoted_in_a_fold(script, Scope(pinned_ids=frozenset([pinned])))


def test_two_reports_that_the_same_call_brought_both_stay():
    script = Script()
    reports = [output(name, 300) for name in ("first", "second")]
    for report in reports:
        script.tool("wait_agent", report)
    quoted = quoted_in_a_fold(script)
    assert all(report in quoted for report in reports)


def test_viewing_a_file_with_an_editor_does_not_change_it():
    script = Script()
    script.tool("text_editor", function("seen"), command="view", path="a.py")
    script.tool("text_editor", "Done.", command="create", path="b.py", file_text=function("made"))
    script.reads(4)
    summary = fold_of(script).summary
    assert "## Files changed\n- b.py" in summary and "- a.py" not in summary and "### b.py" in summary


@pytest.mark.parametrize(("path", "old"), [("a.py", "limit = 5"), ("~/app/a.py", "limit = old_ceiling")])
def test_a_cut_leaves_out_a_replaced_line_however_short_and_wherever_read(path, old):
    script = Script()
    text = "\n\n".join([module("before"), f"{function('settle')}\n    {old}\n    return limit", module("after")])
    read = script.tool("read", text, path=path)
    edit(script, "a.py", f"{old}\n    return limit", "limit = 9\n    return limit")
    script.assistant("." * 35_000)
    digest = cuts_of(case_of(script, cwd="/home/me/app", home="/home/me"))[read].text
    assert function("settle") in digest and old not in digest
