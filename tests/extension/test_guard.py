"""No tool writes a note or a gap mark in place of the text that it stands for, and nothing else is stopped."""

import json
import shlex

import pytest

from extension.asking import FOLDER, ask, recall, text
from extension.scenes import READS_TO_CROSS, fold_in, fold_now, notes_in
from jev_tidy_protocol.marks import FOLD_OPENING, gap_mark
from pi_harness import Session, call, reads, source_text
from pi_harness.tools import ROOT
from recall.marks import (
    FOLD,
    FOLDS_ID,
    OPENING,
    OUTPUT,
    READ_ON,
    STOPPED,
    TYPED,
    around_a_gap,
    bash,
    unquoted,
    ways_to_write,
    write,
)

TOOL = """export default (pi) => pi.registerTool({
  name: "other", label: "other", description: "Any tool.", parameters: { type: "object", properties: {} },
  execute: async () => ({ content: [{ type: "text", text: "done" }] }),
});"""
STORED = ROOT / "tests/formats/v1-folds/session.jsonl"


def with_other_tool(pi):
    (pi.folder / "other.ts").write_text(TOOL)
    pi.extensions += [pi.folder / "other.ts", FOLDER]
    # The calls under test would otherwise fill the window.
    pi.window = 1_000_000


def assert_stopped(rpc, pi, calls, hint):
    (pi.project / "out.txt").write_text("intact")
    answers = [text(result) for result in ask(rpc, pi, *calls)]
    pairs = zip(calls, answers, strict=True)
    assert [each for each, answer in pairs if not (answer.startswith(STOPPED) and hint in answer)] == []
    assert (pi.project / "out.txt").read_text() == "intact"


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


def test_with_the_worker_dead_an_exact_copy_of_a_note_or_a_numbered_gap_is_stopped(pi, workers, folded):
    workers.become("exit 1")
    workers.kill()
    assert_stopped(folded, pi, [write(OPENING), write(unquoted(OUTPUT))], "write the real content")
    mention = f"`{FOLD_OPENING}` opens one.\n{gap_mark()}\n{gap_mark('2 lines')}"
    ask(folded, pi, write(mention))
    assert (pi.project / "out.txt").read_text() == mention


def test_a_mark_stays_guarded_once_the_guard_and_recall_have_repeated_it(pi, folded):
    assert_stopped(folded, pi, [write(OPENING)], FOLDS_ID)
    [found] = ask(folded, pi, recall(query=OPENING))
    assert OPENING in text(found)
    assert_stopped(folded, pi, [write(OPENING)], FOLDS_ID)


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
