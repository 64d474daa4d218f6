"""A fold says nothing false about a file."""

import pytest

from policy.passes import bash, edit, failed, fold_in, fold_of, function, module
from worker_harness import Script, call, hosted

LINES = [f"setting_{number} = {number}" for number in range(1, 201)]
OLD, NEW = (f"def size():\n    limit = {name}_ceiling\n    return limit" for name in ("old", "new"))
PATCH = "*** Begin Patch\n*** Update File: a.py\n@@\n-    limit = old_ceiling\n+    limit = new_ceiling\n*** End Patch"


def part(first, last):
    return "\n".join(LINES[first - 1 : last])


def quoted(text):
    return [f"|{line}" for line in text.split("\n")]


PARTS = [
    (
        "read",
        {"path": "a.py", "offset": 41, "limit": 8},
        41,
        "\n\n[152 more lines in file. Use offset=49 to continue.]",
    ),
    ("read", {"path": "a.py", "limit": 8}, 1, "\n\n[192 more lines in file. Use offset=9 to continue.]"),
    ("read", {"path": "a.py:41-48"}, 41, ""),
    ("bash", {"command": "head -8 a.py"}, 1, "\n"),
    ("bash", {"command": "sed -n '41,48p' a.py"}, 41, "\n"),
]


@pytest.mark.parametrize("is_edited", [True, False])
@pytest.mark.parametrize(("tool", "arguments", "first", "ending"), PARTS)
async def test_a_file_known_in_part_has_a_mark_at_each_end_that_is_missing(tool, arguments, first, ending, is_edited):
    script, text = Script(), part(first, first + 7)
    script.tool(tool, text + ending, **arguments)
    if is_edited:
        edit(script, "a.py", LINES[first + 2], "edited = True")
        text = text.replace(LINES[first + 2], "edited = True")
    marked = [*["[… lines 1-40]"] * (first > 1), *quoted(text), f"[… line {first + 8} to the end]"]
    assert "\n".join([")" * is_edited, *marked]) in (await fold_of(script)).text


async def test_the_gap_between_two_known_parts_follows_an_edit_that_adds_lines():
    script = Script()
    script.tool("read", part(1, 3), path="a.py", limit=3)
    script.tool("read", part(199, 200), path="a.py", offset=199)
    edit(script, "a.py", LINES[1], "one = 1\ntwo = 2")
    start = quoted(f"{LINES[0]}\none = 1\ntwo = 2\n{LINES[2]}")
    assert (await fold_of(script)).file("a.py") == [*start, "[… lines 5-199]", *quoted(part(199, 200))]


async def test_an_edit_to_an_unread_file_stands_between_two_marks():
    script = Script()
    edit(script, "a.py", OLD, NEW)
    assert (await fold_of(script)).file("a.py") == ["[… other lines]", *quoted(NEW), "[… the rest of the file]"]


@pytest.mark.parametrize(
    ("tool", "arguments"),
    [
        ("edit", {"path": "./a.py", "oldText": "old_ceiling", "newText": "new_ceiling"}),
        ("Edit", {"file_path": "a.py", "old_string": "old_ceiling", "new_string": "new_ceiling"}),
        ("edit", {"path": "a.py", "edits": '[{"oldText": "old_ceiling", "newText": "new_ceiling"}]'}),
        ("write", {"path": "a.py", "content": NEW}),
        ("text_editor", {"command": "create", "path": "a.py", "file_text": NEW}),
        ("apply_patch", {"input": PATCH}),
    ],
)
@pytest.mark.parametrize("ending", ["\n", "\r\n"])
async def test_a_file_known_whole_stands_as_it_is_now_with_no_mark(tool, arguments, ending):
    script = Script()
    script.tool("read", OLD.replace("\n", ending), path="a.py")
    script.tool(tool, "Done.", **arguments)
    fold = await fold_of(script)
    assert fold.file(arguments.get("path", "a.py")) == quoted(NEW) and OLD not in fold.quoted


async def test_an_edit_in_the_recent_turns_reaches_the_text_in_the_fold():
    script = Script()
    script.tool("read", OLD, path="a.py")
    script.reads(12)
    edit(script, "a.py", "old_ceiling", "new_ceiling")
    fold = await fold_of(script, reads=0)
    assert fold.file("a.py") == quoted(NEW) and "old_ceiling" not in fold.text


async def test_an_edit_that_failed_changes_nothing_and_keeps_its_error():
    script = Script()
    script.tool("write", "Wrote it.", path="a.py", content=OLD)
    result = failed(script, "edit", "Found 2 occurrences.", path="a.py", oldText="limit", newText="bound")
    fold = await fold_of(script)
    assert fold.file("a.py") == quoted(OLD) and f"- edit a.py → FAILED id={result}\n|Found 2 occurrences." in fold.text


async def test_a_heredoc_in_another_folder_does_not_become_the_roots_file():
    script = Script()
    read = script.tool("read", "# Root\nUse tabs.", path="AGENTS.md")
    bash(script, "mkdir pkg && cd pkg && cat > AGENTS.md <<EOF\n# Package\nUse spaces.\nEOF")
    fold = await fold_of(script)
    assert f"- read AGENTS.md id={read}\n|# Root\n|Use tabs.\n" in fold.text and not fold.file("AGENTS.md")


@pytest.mark.parametrize("path", ["a.py", "AGENTS.md"])
@pytest.mark.parametrize("last_use", ["read", "edit", "cat"])
async def test_a_file_that_changed_on_disk_is_named_as_changed_and_not_quoted(path, last_use):
    script = Script()
    result = bash(script, f"cat {path}", OLD) if last_use == "cat" else script.tool("read", OLD, path=path)
    if last_use == "edit":
        result = edit(script, path, "old_ceiling", "new_ceiling")
    bash(script, "git stash")
    text = (await fold_of(script, changed=[(result, path)])).text
    assert f"- {path} (changed on disk" in text and "_ceiling" not in text


async def test_a_changed_file_that_is_read_again_stands_as_read():
    script = Script()
    stale = script.tool("write", "Wrote it.", path="a.py", content=OLD)
    script.tool("read", NEW, path="a.py")
    fold = await fold_of(script, changed=[(stale, "a.py")])
    assert fold.file("a.py") == quoted(NEW) and "changed on disk" not in fold.text


@pytest.mark.parametrize(
    ("nested", "shown"),
    [
        ({"arguments": {"path": "a.py", "oldText": "old_", "newText": "new_"}, "status": "ok"}, quoted(NEW)),
        ({"arguments": {"path": "a.py", "oldText": "old_", "newText": "new_"}, "status": "error"}, quoted(OLD)),
        ({"status": "ok"}, []),
    ],
    ids=["made", "failed", "not recorded"],
)
async def test_an_edit_inside_a_script_counts(nested, shown):
    script = Script()
    script.tool("write", "Wrote it.", path="a.py", content=OLD)
    script.assistant(call("codemode", code="await repair()"))
    calls = {"calls": [{"name": "edit", **nested}], "complete": "arguments" in nested}
    script.result("Done.", name="codemode", nestedCalls=calls)
    assert (await fold_of(script)).file("a.py") == shown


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
    assert (fold.file(edited) == quoted(NEW)) == is_same and fold.file(written) == ([] if is_same else quoted(OLD))


@pytest.mark.parametrize("flag", ["replace_all", "replaceAll"])
async def test_an_edit_of_every_occurrence_leaves_none(flag):
    script = Script()
    script.tool("read", OLD, path="a.py")
    script.tool("edit", "Done.", path="a.py", old_string="limit", new_string="bound", **{flag: True})
    assert (await fold_of(script)).file("a.py") == quoted(OLD.replace("limit", "bound"))


@pytest.mark.parametrize("form", ["{0:6}\t{1}", "{0}: {1}", "{1}  "])
async def test_an_edit_reaches_a_read_whose_lines_are_numbered_or_padded(form):
    script, lines = Script(), function("settle").split("\n")
    script.tool("read", "\n".join(form.format(*each) for each in enumerate(lines, 1)), path="a.py")
    edit(script, "a.py", "settle_part_3 += 3\n    ledger.settle_part_4 += 4", "carry_over(3)")
    text = (await fold_of(script)).text
    assert "carry_over(3)" in text and "settle_part_3" not in text and "settle_part_4" not in text


async def test_the_edits_of_one_call_do_not_land_in_each_other():
    script = Script()
    script.tool("read", "first = compute_alpha()\nsecond = compute_beta()", path="a.py")
    swap = [{"oldText": old, "newText": new} for old, new in [("_alpha", "_beta"), ("_beta", "_alpha")]]
    script.tool("edit", "Done.", path="a.py", edits=swap)
    assert (await fold_of(script)).file("a.py") == ["|first = compute_beta()", "|second = compute_alpha()"]


async def test_the_hunks_of_a_patch_to_two_files_apply_in_their_order():
    script, text = Script(), "def first():\n    prepare()\n    return {}\ndef second():\n    return {}"
    script.tool("read", text.format("the_value", "the_value"), path="a.py")
    hunks = "@@\n     prepare()\n-    return the_value\n+    return 1\n@@\n-    return the_value\n+    return 2\n"
    script.tool("apply_patch", "ok", input=f"*** Update File: a.py\n{hunks}*** Update File: b.py\n@@\n-x\n+y\n")
    assert (await fold_of(script)).file("a.py") == quoted(text.format(1, 2))


async def test_viewing_a_file_with_an_editor_does_not_change_it():
    script = Script()
    script.tool("write", "Wrote it.", path="a.py", content=OLD)
    script.tool("text_editor", OLD, command="view", path="a.py")
    assert (await fold_of(script)).file("a.py") == quoted(OLD)


async def test_the_files_last_touched_are_whole_and_the_others_only_named():
    script = Script()
    for number in range(8):
        script.tool("write", "Wrote it.", path=f"{number}.py", content=module(f"m{number}"))
    fold = await fold_of(script)
    assert fold.file("7.py") == quoted(module("m7")) and "- 0.py (not shown; id=" in fold.text
    assert "m0_step" not in fold.text
