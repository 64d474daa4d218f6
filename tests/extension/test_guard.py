"""No tool writes a note or a gap mark in place of the text that it stands for, and nothing else is stopped."""

import json
import re
import shlex

import pytest

from extension.asking import FOLDER, ask, recall, text
from extension.scenes import READS_TO_CROSS, fold_in, fold_now, notes_in
from jev_tidy_protocol.marks import FOLD_OPENING, gap_mark
from pi_harness import Session, call, reads, source_text
from pi_harness.tools import ROOT

TOOL = """export default (pi) => pi.registerTool({
  name: "other", label: "other", description: "Any tool.", parameters: { type: "object", properties: {} },
  execute: async () => ({ content: [{ type: "text", text: "done" }] }),
});"""
STORED = ROOT / "tests/formats/v1-folds/session.jsonl"
STOPPED = "jev-tidy stopped this call"
FOLDS_ID = "the id that the fold gives"
READ_ON = "Read the rest"

OPENING = f"{FOLD_OPENING}: a record of earlier work; tidy_recall returns any of it]"
TYPED = f"Put this in the letter:\n{gap_mark('3 pages')}\nYours faithfully"
PASTE = f"row 1 of the table\n{gap_mark('412 chars id=0badc0de')}\nrow 1700 of the table"
SAID = f">First I chose the blue design.\n{gap_mark()}\n>So the red one is out."
OUTPUT = f"|collected 103 items\n{gap_mark('99 lines like the one above')}\n|2 failed"
HEAD_NOTE = "[Showing lines 1-200 of 900. Use offset=201 to continue.]"
FOLD = "\n".join(
    [OPENING, "## User", TYPED, PASTE, "## Assistant", SAID, "- bash pytest id=0000aaaa", OUTPUT, HEAD_NOTE]
)


def with_other_tool(pi):
    (pi.folder / "other.ts").write_text(TOOL)
    pi.extensions += [pi.folder / "other.ts", FOLDER]
    # The calls under test would otherwise fill the window.
    pi.window = 1_000_000


def write(content, path="out.txt"):
    return "write", {"path": path, "content": content}


def edit(old, new, path="out.txt"):
    return "edit", {"path": path, "edits": [{"oldText": old, "newText": new}]}


def bash(command):
    return "bash", {"command": command}


def ways_to_write(body):
    lines = body.split("\n")
    escaped = shlex.quote(body.replace("\n", "\\n"))
    return [
        write(body),
        write(body, "new.md"),
        write(body.replace("\n", "\r\n")),
        write(body.replace("…", "...")),
        write(re.sub(r"(?m)^\[(.+ .+)\]$", r"  # \1", body.replace("… ", "... "))),
        edit("intact", body),
        bash(f"cat > out.txt <<'EOF'\n{body}\nEOF"),
        bash(f"printf {escaped} > out.txt"),
        bash(f"grep -q x out.txt; echo -e {escaped} | tee out.txt"),
        bash(f"printf '%s\\n' {shlex.join(lines)} > out.txt"),
        ("other", {"patch": "*** Begin Patch\n*** Add File: out.txt\n" + "\n".join(f"+{line}" for line in lines)}),
        ("other", {"files": [{"path": "out.txt", "change": {"lines": lines}}]}),
        ("other", {"code": f"open('out.txt', 'w').write({json.dumps(body)})"}),
    ]


def around_a_gap(excerpt):
    return re.search(r".+\n\[… .*\]\n.+", excerpt)[0]


def unquoted(body):
    return re.sub(r"(?m)^[|>]", "", body)


def assert_stopped(rpc, pi, calls, hint):
    (pi.project / "out.txt").write_text("intact")
    answers = [text(result) for result in ask(rpc, pi, *calls)]
    pairs = zip(calls, answers, strict=True)
    assert [each for each, answer in pairs if not (answer.startswith(STOPPED) and hint in answer)] == []
    assert (pi.project / "out.txt").read_text() == "intact"


def assert_allowed(rpc, pi, calls):
    answers = [text(result) for result in ask(rpc, pi, *calls)]
    assert [answer for answer in answers if answer.startswith(STOPPED)] == []


@pytest.fixture
def folded(pi, model):
    """A session whose fold is FOLD."""
    (pi.project / "fold.txt").write_text(FOLD)
    with_other_tool(pi)
    model.script(*reads(pi.project, 5))
    with pi.rpc() as rpc:
        rpc.prompt(TYPED)
        rpc.send("compact")
        yield rpc


def test_no_tool_writes_a_folds_marks(pi, folded):
    for body in (OPENING, SAID, unquoted(SAID), OUTPUT, unquoted(OUTPUT)):
        assert_stopped(folded, pi, ways_to_write(body), FOLDS_ID)
    assert_stopped(folded, pi, ways_to_write(PASTE), "tidy_recall with id=0badc0de,")
    assert_stopped(folded, pi, ways_to_write(HEAD_NOTE), READ_ON)


def test_a_mark_stays_guarded_once_the_guard_and_recall_have_repeated_it(pi, folded):
    assert_stopped(folded, pi, [write(OPENING)], FOLDS_ID)
    [found] = ask(folded, pi, recall(query=OPENING))
    assert OPENING in text(found)
    assert_stopped(folded, pi, [write(OPENING)], FOLDS_ID)


def test_a_mark_may_be_searched_for_mentioned_removed_or_kept(pi, folded):
    mark = gap_mark("99 lines like the one above")
    mention = (
        f"Gaps look like {mark} or `{gap_mark()}`, and a fold opens with `{FOLD_OPENING}`.\n"
        f"She wrote:\n{gap_mark()}\nand so on.\n{gap_mark('2 lines')}\n"
        "[jev-tidy cut 123 chars of this read result; tidy_recall id=0badc0de returns it]\n"
        "[Showing lines 1-5 of 9. Use offset=6 to continue.]\n"
    )
    (pi.project / "spoiled.txt").write_text(OUTPUT)
    calls = [
        write(mention, "notes.md"),
        write(OUTPUT.replace(mark, "(99 lines like the one above are left out here)"), "BUG.md"),
        bash(f"grep -nF '{mark}' *.py > hits.txt; cat part0.py | grep -cF '{HEAD_NOTE}'"),
        ("other", {"pattern": mark}),
        ("other", {"patch": f"@@ -1 +1 @@\n-{mark}\n+the real text"}),
        edit(mark, f"{mark}\nmore", "spoiled.txt"),
    ]
    assert_allowed(folded, pi, calls)
    assert (pi.project / "notes.md").read_text() == mention
    assert f"{mark}\nmore" in (pi.project / "spoiled.txt").read_text()


def test_what_the_user_or_a_file_said_may_be_written_though_it_looks_like_a_mark(pi, folded):
    manual = f"A gap:\n{gap_mark('99 lines like the one above')}\nA note:\n\n{HEAD_NOTE}\n"
    (pi.project / "manual.md").write_text(manual)
    ask(folded, pi, ("read", {"path": "manual.md"}))
    assert_allowed(folded, pi, [write(TYPED), write(manual, "copy.md")])
    assert_stopped(folded, pi, [write(OUTPUT)], FOLDS_ID)


def test_no_tool_writes_a_cuts_marks_and_the_answer_says_how_to_get_the_text(pi, model):
    (pi.project / "report.sh").write_text(f"printf %s {shlex.quote(source_text(90))}")
    model.script(call("bash", command="sh report.sh"), *reads(pi.project, READS_TO_CROSS - 1))
    assert pi.run("Read the parts.").status == 0
    entry_id = notes_in(model.turns[-1])["call_1"]
    note, _, excerpt = model.turns[-1].results["call_1"].partition("\n")
    mark = around_a_gap(excerpt).split("\n")[1]

    with_other_tool(pi)
    with pi.rpc("--continue") as rpc:
        hint = f"the bash result (sh report.sh). Call tidy_recall with id={entry_id},"
        for body in (note, around_a_gap(excerpt)):
            assert_stopped(rpc, pi, ways_to_write(body), hint)
        assert_stopped(rpc, pi, [bash(f"echo '{mark}' >> out.txt")], mark)


def test_a_truncated_read_or_output_is_not_written_back(pi):
    rows = "".join(f"row {number}\n" for number in range(3000))
    (pi.project / "rows.txt").write_text(rows)
    (pi.project / "wide.txt").write_text("x" * 60_000)
    with_other_tool(pi)
    looks = [
        ("read", {"path": "rows.txt"}),
        ("read", {"path": "rows.txt", "limit": 10}),
        ("read", {"path": "wide.txt"}),
        bash("cat rows.txt"),
        bash("seq 2500; false"),
    ]
    with pi.rpc() as rpc:
        shown = [text(result) for result in ask(rpc, pi, *looks)]
        assert_stopped(rpc, pi, [write(each, "rows.txt") for each in shown], READ_ON)
        assert_stopped(rpc, pi, ways_to_write(shown[0][-100:]), "the read result (rows.txt)")
    assert (pi.project / "rows.txt").read_text() == rows


def test_a_pastes_excerpt_is_not_saved_as_a_document(pi):
    paste = "".join(f"| row {number} | {number * 7919 % 1009} | of the specification |\n" for number in range(3000))
    with pi.rpc() as rpc:
        rpc.prompt(f"Keep this:\n{paste}")
        excerpt = around_a_gap(fold_in(fold_now(rpc, pi)))
        assert "of the specification" in excerpt
        assert_stopped(rpc, pi, [write(excerpt, "spec.md")], "should say so in words")
    assert not (pi.project / "spec.md").exists()


def test_a_fold_is_guarded_while_it_is_pending(pi):
    entries = Session(STORED).entries
    at = next(at for at, each in enumerate(entries) if each.get("customType") == "jev-tidy-held")
    entries[at]["data"]["fold"]["summary"] = FOLD
    with open_stored(pi, entries[: at + 1]) as rpc:
        assert_stopped(rpc, pi, ways_to_write(unquoted(OUTPUT)), FOLDS_ID)
    assert OUTPUT in fold_in(pi.model.turns[0])


def open_stored(pi, entries):
    header = Session(STORED).header | {"cwd": str(pi.project)}
    copy = pi.folder / "sessions/stored.jsonl"
    copy.parent.mkdir()
    copy.write_text("".join(f"{json.dumps(each)}\n" for each in [header, *entries]))
    with_other_tool(pi)
    return pi.rpc("--session", copy)


def test_a_fold_that_an_earlier_release_stored_is_guarded(pi):
    stored = Session(STORED)
    fold = stored.compactions[0]["summary"]
    with open_stored(pi, stored.entries) as rpc:
        for body in (fold.partition("\n")[0], unquoted(around_a_gap(fold))):
            assert_stopped(rpc, pi, ways_to_write(body), "left out of the fold")
