"""The disk says whether a file's text still stands: what the worker is told, and what a fold then shows."""

import subprocess

import pytest

from extension.scenes import NEIGHBOUR, fold_in, fold_now
from pi_harness import Step, call, read_lines, say

CHANGED = "changed on disk"
GIT = "git -c user.name=Test -c user.email=test@example.com"
PATCHER = """import { appendFileSync } from "node:fs";
export default (pi) => pi.registerTool({
  name: "apply_patch", label: "patch", description: "Patches.", parameters: { type: "object", properties: {} },
  execute: async (_id, { patch }) => {
    appendFileSync(patch.match(/\\w+\\.py/)[0], "patched = True\\n");
    return { content: [{ type: "text", text: "done" }] };
  },
});"""


@pytest.fixture(autouse=True)
def log_events(pi):
    pi.env["JEV_TIDY_RECORD"] = str(pi.folder / "events.ndjson")
    pi.settings["defaultTools"] = ["+codemode"]


def create(pi, *paths):
    for path in paths:
        (pi.project / path).parent.mkdir(exist_ok=True)
        (pi.project / path).write_text(f"# the text of {path}\nfirst = 1\nsecond = 2\n")


def read(path):
    return call("read", path=path)


def edit(path, old="first = 1", new="first = 'edited'"):
    return call("edit", path=path, edits=[{"oldText": old, "newText": new}])


def bash(command):
    return call("bash", command=command)


def script(*steps):
    calls = (each for step in steps for each in step.calls)
    return call("codemode", code="\n".join(f"await tools.{name}({arguments!r});" for name, arguments in calls))


def together(*steps):
    return Step(calls=tuple(each for step in steps for each in step.calls))


def work(rpc, pi, *steps):
    pi.model.script(*steps, say())
    rpc.prompt("Work on the files.")


def events(pi, kind):
    return [event for event in read_lines((pi.folder / "events.ndjson").read_text()) if event["type"] == kind]


def changed(rpc, pi):
    """What the worker knows at a command, as (the result's number in the session, path)."""
    rpc.command("/jev-tidy status")
    numbers = {entry["id"]: number for number, entry in enumerate(pi.session.messages("toolResult"))}
    files = []
    for event in read_lines((pi.folder / "events.ndjson").read_text()):
        files = event.get("files", []) if event["type"] in ("disk", "branch") else files
    return sorted((numbers[file["id"]], file["path"]) for file in files)


@pytest.mark.parametrize("repeats_ids", [False, True], ids=["unique ids", "repeated ids"])
def test_only_a_change_that_no_edit_made_is_reported(pi, model, repeats_ids):
    model.repeats_ids = repeats_ids
    create(pi, "a.py", "b.py", "c.py", "src/d.py")
    with pi.rpc() as rpc:
        second = edit("a.py", "second = 2", "second = 'edited too'")
        work(rpc, pi, read("a.py"), together(edit("a.py"), read("./a.py"), second), read("b.py"), read("c.py"))
        work(rpc, pi, read("missing.py"), read("src"), read("bad\0name"), edit("b.py", "not there"))
        assert (changed(rpc, pi), events(pi, "disk")) == ([], [])

        work(rpc, pi, bash("echo more | tee -a b.* src/*"), edit("b.py"))
        assert changed(rpc, pi) == changed(rpc, pi) == [(4, "b.py"), (9, "b.py")]
        assert len(events(pi, "disk")) == 1

        (pi.project / "a.py").write_text("by the user's editor")
        assert changed(rpc, pi) == [(0, "a.py"), (1, "a.py"), (2, "./a.py"), (3, "a.py"), (4, "b.py"), (9, "b.py")]
    assert rpc.stderr == ""
    assert not [event for event in rpc.events if event["type"] == "extension_error"]


def test_commands_scripts_and_patches_touch_files_too(pi):
    (pi.folder / "patcher.ts").write_text(PATCHER)
    pi.extensions.append(pi.folder / "patcher.ts")
    create(pi, "a.py", "b.py", "c.py", "d.py", "Makefile")
    patches = [call("apply_patch", patch=f"{heading}c.py\n@@") for heading in ("*** Update File: ", "+++ b/")]
    with pi.rpc() as rpc:
        work(rpc, pi, bash("cat 'a.py' Makefile"), bash("sed -n 1,2p a.py; echo json.dumps"), edit("a.py"))
        work(rpc, pi, script(read("b.py"), edit("b.py")), read("c.py"), *patches)
        assert changed(rpc, pi) == []
        work(rpc, pi, read("d.py"), bash("echo more >> d.py"))
        assert changed(rpc, pi) == [(7, "d.py")]
        rpc.send("bash", command="rm a.py b.py c.py Makefile")
        paths = ["Makefile", "a.py", "a.py", "a.py", "b.py", "b.py", "c.py", "c.py", "c.py", "d.py"]
        assert changed(rpc, pi) == list(zip([0, 0, 1, 2, 3, 3, 4, 5, 6, 7], paths, strict=True))


def test_an_edit_on_another_branch_is_a_change_and_a_new_worker_is_told_again(pi, workers):
    pi.extensions.insert(0, NEIGHBOUR)
    create(pi, "a.py")
    with pi.rpc() as rpc:
        work(rpc, pi, read("a.py"), edit("a.py"))
        rpc.command(f"/goto {pi.session.messages('toolResult')[0]['id']}")
        assert changed(rpc, pi) == [(0, "a.py")]
        workers.kill()
        assert changed(rpc, pi) == [(0, "a.py")]
        rpc.command(f"/goto {pi.session.messages('toolResult')[1]['id']}")
        assert changed(rpc, pi) == []


def test_after_a_resume_a_file_stands_unless_it_is_newer_than_its_entry_or_gone(pi, model):
    create(pi, "same.py", "newer.py", "gone.py", "nested.py", "printed.py")
    reads = map(read, ("same.py", "newer.py", "gone.py"))
    model.script(*reads, script(read("nested.py")), bash("cat printed.py same.py no.py"), read("."))
    pi.run("Read them.")
    create(pi, "newer.py", "nested.py", "printed.py")
    (pi.project / "gone.py").unlink()
    with pi.rpc("--continue") as rpc:
        work(rpc, pi, edit("same.py"), edit("newer.py"))
        assert changed(rpc, pi) == [(1, "newer.py"), (2, "gone.py"), (3, "nested.py"), (4, "printed.py")]


def test_a_leading_at_sign_names_another_file_only_if_there_is_one(pi):
    create(pi, "types/a.ts", "@types/a.ts", "b.ts")
    with pi.rpc() as rpc:
        work(rpc, pi, read("types/a.ts"), bash("cat @types/a.ts"), read("@b.ts"))
        rpc.send("bash", command="echo more | tee -a @types/a.ts b.ts")
        assert changed(rpc, pi) == [(1, "@types/a.ts"), (2, "@b.ts")]
        work(rpc, pi, call("tidy_recall", query="the text of", path="@types/a.ts"))
    found = pi.session.results("tidy_recall")[0]["content"][0]["text"]
    assert "text of @types/a.ts" in found and "text of types/a.ts" not in found


def test_nothing_is_reported_where_folds_are_off(pi):
    pi.settings["jevTidy"] = {"fold": False}
    create(pi, "a.py")
    with pi.rpc() as rpc:
        work(rpc, pi, read("a.py"), bash("rm a.py"))
        assert changed(rpc, pi) == []


@pytest.mark.parametrize(
    "command",
    [
        f"{GIT} stash",
        "git reset --hard",
        "sh rewrite.sh",
        "rm -r src",
        "!git checkout .",
        "cat > src/a.py <<EOF\nthird = 3\nEOF\nfalse",
    ],
    ids=["stash", "reset", "script", "rm", "user", "heredoc"],
)
def test_a_fold_names_a_file_that_changed_on_disk_and_quotes_one_that_did_not(pi, command):
    create(pi, "src/a.py")
    subprocess.run(f"git init -q && git add . && {GIT} commit -qm First", shell=True, cwd=pi.project, check=True)
    create(pi, "kept.py")
    (pi.project / "rewrite.sh").write_text("echo 'third = 3' > src/a.py")
    with pi.rpc() as rpc:
        work(rpc, pi, read("src/a.py"), edit("src/a.py"), read("kept.py"), edit("kept.py", new="first = 'kept'"))
        if command.startswith("!"):
            rpc.send("bash", command=command[1:])
        else:
            work(rpc, pi, bash(command))
        request = fold_now(rpc, pi)
    assert f"src/a.py ({CHANGED}" in fold_in(request)
    assert "the text of src/a.py" not in str(request.messages) and "'edited'" not in str(request.messages)
    assert "|# the text of kept.py\n|first = 'kept'\n|second = 2\n" in fold_in(request)


def test_a_heredoc_in_another_folder_leaves_the_roots_file_as_it_was_read(pi):
    (pi.project / "AGENTS.md").write_text("Always use tabs.\nNever touch vendor/.\n")
    with pi.rpc() as rpc:
        work(rpc, pi, read("AGENTS.md"), bash("mkdir pkg && cd pkg && cat > AGENTS.md <<EOF\nUse spaces.\nEOF"))
        fold = fold_in(fold_now(rpc, pi))
    assert "|Always use tabs.\n|Never touch vendor/." in fold
    assert (fold.count("Use spaces."), CHANGED in fold) == (1, False)


def test_an_edit_made_in_a_script_shows_in_the_files_text(pi):
    create(pi, "a.py")
    with pi.rpc() as rpc:
        work(rpc, pi, read("a.py"), script(edit("a.py")))
        fold = fold_in(fold_now(rpc, pi))
    assert "|# the text of a.py\n|first = 'edited'\n|second = 2\n" in fold
    assert "\n|first = 1" not in fold
