"""No tool writes an excerpt or a mark in place of the text that it stands for, and nothing else is blocked."""

import json
import re
import shlex

import pytest

from extension.asking import FOLDER, ask, recall, text
from extension.scenes import READS_TO_CROSS, fold_in, fold_now, notes_in
from jev_tidy_protocol.marks import FOLD_OPENING, QUOTE, gap_mark
from pi_harness import Session, call, reads, source_text
from pi_harness.tools import ROOT

TOOL = """export default (pi) => pi.registerTool({
  name: "other", label: "other", description: "Any tool.", parameters: { type: "object", properties: {} },
  execute: async () => ({ content: [{ type: "text", text: "done" }] }),
});"""


def with_other_tool(pi):
    (pi.folder / "other.ts").write_text(TOOL)
    pi.extensions += [pi.folder / "other.ts", FOLDER]
    # The calls under test would otherwise fill the window.
    pi.window = 1_000_000


def write(content, path="out.txt"):
    return "write", {"path": path, "content": content}


def bash(command):
    return "bash", {"command": command}


def ways_to_write(body):
    lines = body.split("\n")
    escaped = shlex.quote(body.replace("\n", "\\n"))
    return [
        write(body),
        write(body.replace("\n", "\r\n")),
        ("edit", {"path": "out.txt", "edits": [{"oldText": "intact", "newText": body}]}),
        bash(f"cat > out.txt <<'EOF'\n{body}\nEOF"),
        bash(f"printf {escaped} > out.txt"),
        bash(f"grep -q x out.txt; echo -e {escaped} | tee out.txt"),
        bash(f"printf '%s\\n' {shlex.join(lines)} > out.txt"),
        ("other", {"patch": "*** Begin Patch\n*** Add File: out.txt\n" + "\n".join(f"+{line}" for line in lines)}),
        ("other", {"files": [{"path": "out.txt", "change": {"lines": lines}}]}),
        ("other", {"code": f"open('out.txt', 'w').write({json.dumps(body)})"}),
    ]


def around_a_gap(digest, mark):
    lines = digest.split("\n")[1:]
    at = next(at for at, line in enumerate(lines) if at and line.startswith(mark))
    return "\n".join(lines[at - 1 : at + 2])


def assert_blocked(rpc, pi, calls, hint):
    (pi.project / "out.txt").write_text("intact")
    results = ask(rpc, pi, *calls)
    assert [each for each, result in zip(calls, results, strict=True) if hint not in text(result)] == []
    assert all(result["isError"] for result in results)
    assert (pi.project / "out.txt").read_text() == "intact"


def assert_allowed(rpc, pi, calls):
    """A search can quote an earlier block, so only an error counts as one."""
    errors = [text(result) for result in ask(rpc, pi, *calls) if result["isError"]]
    assert [error for error in errors if "the real content" in error] == []


def test_no_tool_writes_a_digests_marks_but_mentions_and_searches_pass(pi, model):
    own_mark = f"The quotation starts here\n{gap_mark()}\nand the quotation ends here\n"
    (pi.project / "shown.py").write_text(own_mark + source_text(90))
    (pi.project / "wide.json").write_text(json.dumps({f"key_{number}": number for number in range(1500)}))
    cats = [call("bash", command=f"cat {name}") for name in ("shown.py", "wide.json")]
    model.script(*cats, *reads(pi.project, READS_TO_CROSS - 3))
    assert pi.run("Read the parts.").status == 0
    ids, shown = notes_in(model.turns[-1]), model.turns[-1].results
    note = shown["call_3"].partition("\n")[0]
    numbered = around_a_gap(shown["call_3"], "[… ")
    [mark] = [line for line in numbered.split("\n") if line.startswith("[…")]
    counted = around_a_gap(shown["call_1"][shown["call_1"].index("def handle") :], "[… ")
    within_a_line = around_a_gap(shown["call_2"], "[… ")

    with_other_tool(pi)
    with pi.rpc("--continue") as rpc:
        for call_id, body in [("call_1", counted), ("call_2", within_a_line), ("call_3", numbered)]:
            whole = write(shown[call_id].partition("\n")[2])
            assert_blocked(rpc, pi, [whole, *ways_to_write(body)], f"tidy_recall with id={ids[call_id]}")
        assert_blocked(rpc, pi, [*ways_to_write(note), bash(f"echo '{mark}' >> out.txt")], "tidy_recall with id=")

        (pi.project / "spoiled.txt").write_text(numbered)
        mention = (
            f"Gaps look like {mark} or `{gap_mark()}`.\n\nShe wrote:\n{gap_mark()}\nand so on.\n"
            f"{gap_mark('lines 1-2')}\n"
            "Notes look like [jev-tidy cut 123 chars of this read result; tidy_recall id=0badc0de returns it].\n"
        )
        allowed = [
            write(mention, "notes.md"),
            write(own_mark + source_text(90), "copy.py"),
            bash(f"grep -nF '{mark}' *.py > hits.txt; cat part0.py | grep -cF '{note}'"),
            recall(query=note),
            ("other", {"pattern": mark}),
            ("other", {"patch": f"@@ -1 +1 @@\n-{mark}\n+the real text"}),
            ("edit", {"path": "spoiled.txt", "edits": [{"oldText": numbered, "newText": f"{numbered}\nmore"}]}),
        ]
        assert_allowed(rpc, pi, allowed)
    assert (pi.project / "notes.md").read_text() == mention


def test_no_tool_writes_a_folds_marks_but_the_users_own_words_pass(pi, model):
    opening = f"{FOLD_OPENING}: a record of earlier work; tidy_recall returns any of it]"
    typed = f"Put this in the letter:\n{gap_mark('3 pages')}\nYours faithfully"
    bodies = [
        f"{QUOTE} def first_part():\n{gap_mark()}\n{QUOTE} def last_part():",
        f"{QUOTE} collected 103 items\n{gap_mark('101 passing lines')}\n{QUOTE} 2 failed",
    ]
    quoted_mark = f"{QUOTE} a file's own line\n{QUOTE} {gap_mark('7 more')}"
    (pi.project / "fold.txt").write_text("\n".join([opening, typed, *bodies, quoted_mark]))
    with_other_tool(pi)
    model.script(*reads(pi.project, 5))

    with pi.rpc() as rpc:
        rpc.prompt(typed)
        rpc.send("compact")
        for body in [opening, *bodies, *(body.replace(f"{QUOTE} ", "") for body in bodies)]:
            assert_blocked(rpc, pi, ways_to_write(body), "the id that the fold gives")
        mention = f"A fold opens with `{FOLD_OPENING}`.\n{FOLD_OPENING} ...]"
        assert_allowed(rpc, pi, [write(typed), write(mention), write(quoted_mark.replace(f"{QUOTE} ", ""))])


def test_the_known_part_of_a_file_is_not_written_back_from_a_fold(pi, model):
    (pi.project / "long.py").write_text(source_text(1))
    change = {"oldText": "total + 52 ", "newText": "total - 52 "}
    model.script(call("read", path="long.py", offset=50, limit=8), call("edit", path="long.py", edits=[change]))
    with pi.rpc() as rpc:
        rpc.prompt("Mend line 53.")
        fold = fold_in(fold_now(rpc, pi))
    lines = re.search(r"### long\.py.*\n((?:[|\[].*\n)+)", fold)[1].splitlines()
    assert (lines[0], len(lines), lines[-1]) == (gap_mark("lines 1-49"), 10, gap_mark("line 58 to the end"))
    opening = fold[fold.index(FOLD_OPENING) :].partition("\n")[0]
    bare = [line.removeprefix(QUOTE) for line in lines]

    with_other_tool(pi)
    with pi.rpc("--continue") as rpc:
        for body in (lines, bare, bare[:2], bare[-2:]):
            assert_blocked(rpc, pi, ways_to_write("\n".join(body)), "the id that the fold gives")
        assert_blocked(rpc, pi, [write(opening)], "the id that the fold gives")


def open_stored(pi, name):
    stored = Session(ROOT / "tests/formats" / name / "session.jsonl")
    copy = pi.folder / "sessions/stored.jsonl"
    copy.parent.mkdir()
    copy.write_text(
        "".join(f"{json.dumps(each)}\n" for each in [stored.header | {"cwd": str(pi.project)}, *stored.entries])
    )
    with_other_tool(pi)
    return stored, pi.rpc("--session", copy)


def test_the_marks_of_a_fold_that_release_0_2_stored_are_still_known(pi):
    stored, opened = open_stored(pi, "v1-folds")
    fold = stored.compactions[0]["summary"]
    with opened as rpc:
        for body in (fold.partition("\n")[0], around_a_gap(fold, "[… lines").replace(QUOTE, "")):
            assert_blocked(rpc, pi, ways_to_write(body), "jev-tidy's note for text that it cut")


def without_marks(excerpt):
    return "".join(f"{line.removeprefix(QUOTE)}\n" for line in excerpt.splitlines() if not line.startswith("["))


def assert_file_is_kept(rpc, pi, name, body):
    before = (pi.project / name).read_text()
    calls = [
        write(body, name),
        write(f"import os\n{body}".replace("\n", "\r\n"), str(pi.project / name)),
        bash(f"cat > {name} <<'EOF'\n{body}\nEOF"),
        bash(f"tee './{name}' <<'EOF'\n{body}\nEOF"),
        ("other", {"file_path": name, "file_text": body}),
    ]
    assert_blocked(rpc, pi, calls, "then write the real content")
    assert (pi.project / name).read_text() == before


def test_an_excerpt_does_not_replace_its_file_until_the_model_has_read_that_again(pi, model):
    (pi.project / "wide.json").write_text(json.dumps({f"key_{number}": number for number in range(1500)}))
    model.script(call("bash", command="cat wide.json"), *reads(pi.project, READS_TO_CROSS - 1))
    (pi.project / "part2.py").write_text("".join(f'say("word {number}", "to" + who)\n' for number in range(420)))
    assert pi.run("Read the parts.").status == 0
    ids, shown = notes_in(model.turns[-1]), model.turns[-1].results
    excerpt = shown["call_2"].partition("\n")[2]
    bare = without_marks(excerpt)

    with_other_tool(pi)
    with pi.rpc("--continue") as rpc:
        assert_file_is_kept(rpc, pi, "wide.json", without_marks(shown["call_1"]))
        assert_file_is_kept(rpc, pi, "part2.py", without_marks(shown["call_4"]))
        for form in (r"[... \1]", r"# … \1", r"// ... \1", "# the rest is unchanged", ""):
            assert_file_is_kept(rpc, pi, "part0.py", re.sub(r"\[… (.*)\]", form, excerpt))
        for form in (r"[... \1]", r"# … \1"):
            assert_blocked(rpc, pi, [write(re.sub(r"\[… (.*)\]", form, excerpt), "moved.py")], "jev-tidy's note")
        ask(rpc, pi, ("read", {"path": "part0.py", "limit": 30}))
        assert_file_is_kept(rpc, pi, "part0.py", bare)

        assert_allowed(rpc, pi, [bash(f"cat >> part0.py <<'EOF'\n{bare}EOF"), write("print('anew')\n", "part3.py")])
        ask(rpc, pi, ("read", {"path": "part0.py"}), recall(id=ids["call_3"]))
        shortened = {"part0.py": bare, "part1.py": without_marks(shown["call_3"])}
        assert_allowed(rpc, pi, [write(body, name) for name, body in shortened.items()])
    assert {name: (pi.project / name).read_text() for name in shortened} == shortened


def test_a_folds_part_of_a_file_does_not_replace_the_file(pi, model):
    (pi.project / "long.py").write_text(source_text(1))
    change = {"oldText": "total + 52 ", "newText": "total - 52 "}
    model.script(call("read", path="long.py", offset=50, limit=8), call("edit", path="long.py", edits=[change]))
    with_other_tool(pi)
    with pi.rpc() as rpc:
        rpc.prompt("Mend line 53.")
        part = re.search(r"### long\.py.*\n((?:[|\[].*\n)+)", fold_in(fold_now(rpc, pi)))[1]
        assert_file_is_kept(rpc, pi, "long.py", without_marks(part))


@pytest.mark.parametrize(("name", "number"), [("v1", 0), ("v1-folds", 1)])
def test_an_excerpt_that_an_earlier_release_stored_does_not_replace_its_file(pi, name, number):
    stored, opened = open_stored(pi, name)
    if stored.compactions:
        excerpt = re.search(r"### part1\.py.*\n((?:[|\[].*\n)+)", stored.compactions[0]["summary"])[1]
    else:
        excerpt = stored.edits[0]["replacement"]["content"][0]["text"]
    (pi.project / f"part{number}.py").write_text(source_text(number))
    with opened as rpc:
        assert_file_is_kept(rpc, pi, f"part{number}.py", without_marks(excerpt))


def test_a_document_may_quote_an_excerpt_of_a_log(pi, model):
    (pi.project / "server.log").write_text("".join(f"request {number} was served in time\n" for number in range(400)))
    model.script(call("read", path="server.log"), *reads(pi.project, READS_TO_CROSS - 1))
    with pi.rpc() as rpc:
        rpc.prompt("Read the log and the parts.")
        excerpt = model.turns[-1].results["call_1"]
        assert "\n[… " in excerpt
        report = f"# The server stalls\n\n```\n{excerpt}\n```\n"
        ask(rpc, pi, write(report, "BUG.md"), write(report, "bug.txt"), bash(f"cat > more.md <<'EOF'\n{report}EOF"))
        assert_blocked(rpc, pi, [write(report, "server.log")], "jev-tidy's note")
    assert [(pi.project / name).read_text() for name in ("BUG.md", "bug.txt", "more.md")] == [report] * 3
