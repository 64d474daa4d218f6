"""No tool writes a note or a gap mark in place of the text that it stands for, and nothing else is stopped."""

import json
import re

import pytest

from jev_tidy.policy.guard import SIGN_OF_MARK
from jev_tidy_protocol.marks import FOLD_OPENING, gap_mark
from recall.asking import objections
from recall.marks import (
    FOLD,
    FOLDS_ID,
    HEAD_NOTE,
    OPENING,
    OUTPUT,
    PASTE,
    READ_ON,
    SAID,
    STOPPED,
    TYPED,
    bash,
    edit,
    unquoted,
    ways_to_write,
    write,
)
from worker_harness import Script


@pytest.fixture
def folded():
    script = Script(TYPED)
    script.add("compaction", summary=FOLD, firstKeptEntryId=script.assistant("Go on."))
    return script


def assert_stopped(script, calls, hint):
    for call, objection in zip(calls, objections(script, calls), strict=True):
        assert re.search(SIGN_OF_MARK, json.dumps(call[1], ensure_ascii=False)), call
        assert objection and objection.startswith(STOPPED) and hint in objection, call


def test_no_tool_writes_a_folds_marks(folded):
    for body in (OPENING, SAID, unquoted(SAID), OUTPUT, unquoted(OUTPUT)):
        assert_stopped(folded, ways_to_write(body), FOLDS_ID)
    assert_stopped(folded, ways_to_write(PASTE), "tidy_recall with id=0badc0de,")
    assert_stopped(folded, ways_to_write(HEAD_NOTE), READ_ON)


def test_a_mark_may_be_searched_for_mentioned_removed_or_kept(folded):
    mark = gap_mark("99 lines like the one above")
    mention = (
        f"Gaps look like {mark} or `{gap_mark()}`, and a fold opens with `{FOLD_OPENING}`.\n"
        f"She wrote:\n{gap_mark()}\nand so on.\n{gap_mark('2 lines')}\n"
        "[jev-tidy cut 123 chars of this read result; tidy_recall id=0badc0de returns it]\n"
        "[Showing lines 1-5 of 9. Use offset=6 to continue.]\n"
    )
    calls = [
        write(mention, "notes.md"),
        write(OUTPUT.replace(mark, "(99 lines like the one above are left out here)"), "BUG.md"),
        bash(f"grep -nF '{mark}' *.py > hits.txt; cat part0.py | grep -cF '{HEAD_NOTE}'"),
        ("other", {"pattern": mark}),
        ("other", {"patch": f"@@ -1 +1 @@\n-{mark}\n+the real text"}),
        edit(mark, f"{mark}\nmore", "spoiled.txt"),
    ]
    assert not any(objections(folded, calls))


def test_what_the_user_or_a_file_said_may_be_written_though_it_looks_like_a_mark(folded):
    manual = f"A gap:\n{gap_mark('99 lines like the one above')}\nA note:\n\n{HEAD_NOTE}\n"
    folded.tool("read", manual, path="manual.md")
    assert not any(objections(folded, [write(TYPED), write(manual, "copy.md")]))
    assert_stopped(folded, [write(OUTPUT)], FOLDS_ID)


def test_the_note_on_a_users_truncated_command_is_not_written_back():
    script = Script()
    script.message("bashExecution", command="seq 9999", output="9999", truncated=True, fullOutputPath="/tmp/out.log")
    assert_stopped(script, [write("9999\n\n[Output truncated. Full output: /tmp/out.log]")], READ_ON)
