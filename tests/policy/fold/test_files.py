"""A fold says what was done to a file, and never how it stands now."""

import pytest

from policy.passes import READ_AGAIN, bash, edit, failed, fold_after, fold_in, fold_of, module, work
from worker_harness import Script, call, hosted

OLD, NEW = (f"def size():\n    limit = {name}_ceiling\n    return limit" for name in ("old", "new"))
PATCH = "*** Begin Patch\n*** Update File: a.py\n@@\n-    limit = old_ceiling\n+    limit = new_ceiling\n*** End Patch"
CHANGED = "the file may have changed since"


@pytest.mark.parametrize(
    ("tool", "arguments"),
    [
        ("edit", {"path": "./a.py", "oldText": "old_ceiling", "newText": "new_ceiling"}),
        ("Edit", {"file_path": "a.py", "old_string": "old_ceiling", "new_string": "new_ceiling"}),
        ("edit", {"path": "a.py", "edits": '[{"oldText": "old_ceiling", "newText": "new_ceiling"}]'}),
        ("apply_patch", {"input": PATCH}),
        ("bash", {"command": "sed -i s/old_ceiling/new_ceiling/ a.py"}),
    ],
)
async def test_a_read_stands_as_it_was_with_a_warning_and_no_change_is_applied(tool, arguments):
    script = Script()
    read = script.tool("read", OLD, path="a.py")
    script.tool(tool, "Done.", **arguments)
    fold = await fold_of(script)
    assert f"- read a.py → {CHANGED} id={read}\n" in fold.text and OLD in fold.quoted
    assert "new_ceiling" in fold.text and NEW not in fold.quoted + fold.inputs


async def test_an_edit_in_the_recent_turns_brings_the_warning_too():
    script = Script()
    read = script.tool("read", OLD, path="a.py")
    script.reads(12)
    edit(script, "a.py", "old_ceiling", "new_ceiling")
    assert f"- read a.py → {CHANGED} id={read}\n" in (await fold_of(script, reads=0)).text


@pytest.mark.parametrize(
    ("tool", "arguments"),
    [("read", {"path": "a.py"}), ("bash", {"command": "cat a.py"}), ("write", {"path": "a.py", "content": NEW})],
)
async def test_only_a_files_last_whole_copy_is_shown(tool, arguments):
    script = Script()
    script.tool("read", OLD, path="a.py")
    script.tool(tool, "Wrote it." if tool == "write" else NEW, **arguments)
    text = (await fold_of(script)).text
    assert "new_ceiling" in text and "old_ceiling" not in text


async def test_a_read_of_some_lines_says_which_and_keeps_pis_note():
    script, text = Script(), f"{OLD}\n\n[152 more lines in file. Use offset=44 to continue.]"
    read = script.tool("read", text, path="a.py", offset=41, limit=3)
    fold = await fold_of(script)
    assert f"- read a.py, offset: 41, limit: 3 id={read}" in fold.own_lines and text in fold.quoted


async def test_what_an_edit_replaced_is_left_out_where_its_file_is_not_kept():
    script = Script()
    edit(script, "a.py", "old_ceiling", "new_ceiling")
    assert (await fold_of(script)).inputs == "oldText: […], newText: new_ceiling"


async def test_an_edit_that_failed_changes_nothing_and_keeps_its_error():
    script = Script()
    script.tool("read", OLD, path="a.py")
    result = failed(script, "edit", "Found 2 occurrences.", path="a.py", oldText="limit", newText="never_written")
    fold = await fold_of(script)
    assert f"- edit a.py → FAILED id={result}\n|Found 2 occurrences." in fold.story
    assert "never_written" not in fold.text and CHANGED not in fold.text and "Files edited" not in fold.standing


async def test_viewing_a_file_with_an_editor_does_not_change_it():
    script = Script()
    script.tool("read", OLD, path="a.py")
    script.tool("text_editor", OLD, command="view", path="a.py")
    fold = await fold_of(script)
    assert CHANGED not in fold.text and "Files edited" not in fold.standing


@pytest.mark.parametrize(("status", "is_changed"), [("ok", True), ("error", False)])
async def test_an_edit_inside_a_script_counts(status, is_changed):
    script = Script()
    script.tool("read", OLD, path="a.py")
    script.assistant(call("codemode", code="await repair()"))
    nested = {"name": "edit", "arguments": {"path": "a.py", "oldText": "old_", "newText": "new_"}, "status": status}
    result = script.result("Done.", name="codemode", nestedCalls={"calls": [nested], "complete": True})
    fold = await fold_of(script)
    assert (CHANGED in fold.text, f"- a.py id={result}" in fold.standing) == (is_changed, is_changed)


@pytest.mark.parametrize(
    ("cwd", "written", "edited", "is_same"),
    [
        ("/p", "/p/src/a.py", "src/a.py", True),
        ("/p", "~/src/a.py", "./src/../src/a.py", True),
        ("C:\\p", "C:\\p\\src\\a.py", "src/a.py", True),
        ("C:\\p", "/c/p/src/a.py", "c:/P/src/a.py", True),
        ("/p", "@types/a.ts", "types/a.ts", False),
        ("/p", "src/A.py", "src/a.py", False),
    ],
)
async def test_two_spellings_are_one_file_only_where_they_name_one(cwd, written, edited, is_same):
    script = Script()
    script.tool("write", "Wrote it.", path=written, content=OLD)
    edit(script, edited, "old_ceiling", "new_ceiling")
    script.reads(12)
    async with hosted(script, cwd=cwd, env={"HOME": "/p"}) as pi:
        fold = await fold_in(pi)
    assert (CHANGED in fold.story, "×2" in fold.standing) == (is_same, is_same)


async def test_a_write_is_whole_or_only_named():
    script, texts = Script(), [module(f"m{number}") for number in range(8)]
    for number, text in enumerate(texts):
        script.tool("write", "Wrote it.", path=f"{number}.py", content=text)
    fold = await fold_of(script, reads=3)
    are_whole = [text in fold.inputs for text in texts]
    assert are_whole == [f"m{number}_step" in fold.text for number in range(8)] == sorted(are_whole)
    assert are_whole[-1] and not are_whole[0] and "- 0.py id=" in fold.standing


@pytest.mark.parametrize("by_id", [True, False])
async def test_a_pinned_file_of_30_kb_stands_whole_and_is_followed_by_its_edit(by_id):
    script, text = Script(), module("pinned", 92)
    read = script.tool("read", text, path="a.py")
    edited = edit(script, "a.py", "pinned_step_3(", "third(")
    fold = await fold_after(script, 80, f"/jev-tidy pin {read if by_id else 'a.py'}")
    assert len(text) > 30_000 and text in fold.quoted
    assert f"- edit a.py id={edited}\n:oldText: pinned_step_3(, newText: third(\n" in fold.text


async def test_a_pinned_file_that_cannot_fit_is_named_however_many_prompts_follow():
    script = Script()
    read = script.tool("read", text := module("pinned", 400), path="a.py")
    for number in range(150):
        script.assistant("Done.")
        script.user(f"Request {number}. {'Mind the details. ' * 50}")
    fold = await fold_of(script, "/jev-tidy pin a.py")
    assert f"- read a.py id={read}\n[… {len(text)} chars]\n" in fold.text and "pinned_step" not in fold.text


async def test_a_pinned_file_too_large_for_part_1_comes_before_any_other_output():
    script, text = Script(), module("pinned", 225)
    script.tool("read", text, path="a.py")
    assert text in (await fold_of(script, "/jev-tidy pin a.py")).quoted


@pytest.mark.parametrize("path", ["PLAN.md", "AGENTS.md"])
async def test_a_ticked_list_stands_as_its_last_whole_copy_with_each_later_change(path):
    script, plan = Script(), "\n".join(f"- [ ] Move table {step}." for step in range(20))
    script.tool("read", "- [ ] An earlier_draft.\n- [ ] More.", path=path)
    script.tool("read", plan, path=path)
    for step in range(6):
        work(script, 10)
        edit(script, path, f"[ ] Move table {step}.", f"[x] Move table {step}.")
    command = bash(script, f"sed -i '7s/ ]/x]/' {path}")
    fold = await fold_after(script, 80)
    ticks = [f":oldText: [ ] Move table {step}., newText: [x] Move table {step}.\n" for step in range(6)]
    places = [fold.text.index(text) for text in ("|- [ ] Move table 19.", *ticks, f"{path} id={command}")]
    assert plan in fold.quoted and places == sorted(places) and "earlier_draft" not in fold.text


async def test_a_plan_that_the_model_wrote_binds_as_one_that_it_read():
    script, plan = Script(), "\n".join(f"- [ ] Move table {step}." for step in range(20))
    script.tool("write", "Wrote it.", path="PLAN.md", content=plan)
    edit(script, "PLAN.md", "[ ] Move table 0", "[x] Move table 0")
    inputs = (await fold_after(script, 260)).inputs
    assert f"{plan}\noldText: [ ] Move table 0, newText: [x] Move table 0" in inputs


async def test_a_plan_whose_changes_do_not_all_fit_must_be_read_again():
    script = Script()
    read = script.tool("read", module("plan", 2), path="PLAN.md")
    for number in range(12):
        edit(script, "PLAN.md", "ledger", module(f"later{number}", 30))
    text = (await fold_of(script)).text
    assert READ_AGAIN in text.partition(f"id={read}\n")[2].partition("\n")[0] and "plan_step" not in text
