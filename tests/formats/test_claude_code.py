"""Claude Code's transcripts, all made up."""

import pytest

from jev_tidy.context.messages import text_of
from jev_tidy.formats.files import read_recording
from worker_harness.transcript import Transcript


@pytest.fixture
def made():
    return Transcript()


@pytest.fixture
def read(made, tmp_path):
    return lambda: read_recording(made.save(tmp_path / "s.jsonl"), pytest.fail)


def texts(recording, role=None):
    return [text_of(it.message) for it in recording.branch if it.message and role in (None, it.message.role)]


def test_a_response_over_several_rows_is_one_message_with_all_its_parallel_results(made, read):
    made.user("go")
    first, second = made.call("r", "a"), made.call("r", "b")
    made.result("b", "B", parentUuid=second["uuid"])
    made.result("a", "A", parentUuid=first["uuid"])
    made.say("done")
    recording = read()
    assert texts(recording) == ["go", "", "A", "B", "done"]
    assert [block.id for block in recording.branch[1].message.content] == ["a", "b"]
    assert recording.host_ids[recording.branch[1].id] == first["uuid"]


def test_rewound_turns_side_chains_errors_and_unknown_rows_are_left_out(made, read):
    made.user("go")
    answer = made.say("one")
    made.user("undone")
    made.say("undone too")
    made.add("novelty", parentUuid=answer["uuid"])
    made.user("again")
    made.say("API Error")["message"]["model"] = "<synthetic>"
    made.user("a subagent's task", isSidechain=True, parentUuid=None)
    assert texts(read()) == ["go", "one", "again"]


def test_the_originals_reach_behind_every_compaction_once_and_keep_their_ids(made, read):
    made.user("the rule")
    kept = [made.call("r", "a"), made.result("a", "A"), made.user("more")]
    before = read().branch
    for _ in range(2):
        made.compact("[jev-tidy fold] the rule")
        kept = [made.copy(row) for row in kept]
    recording = read()
    assert recording.branch[:4] == before
    assert [(it.summary, it.first_kept_entry_id) for it in recording.branch[4:]] == [
        ("[jev-tidy fold] the rule", before[1].id)
    ] * 2
    assert (len(before[1].id), recording.host_ids[before[1].id]) == (8, kept[0]["uuid"])
    made.compact("The host's summary", isCompactSummary=True)
    made.user("[jev-tidy fold] is what I pasted")
    assert texts(read(), "user") == ["the rule", "more", "[jev-tidy fold] is what I pasted"]


@pytest.mark.parametrize(
    ("stored", "own"),
    [
        ("<system-reminder>\nx\n</system-reminder>\nhello", ["hello"]),
        ("one\n<system-reminder>x</system-reminder>\ntwo", ["one\ntwo"]),
        ("what is <system-reminder>x</system-reminder>?", ["what is <system-reminder>x</system-reminder>?"]),
        (
            "<command-message>a</command-message>\n<command-name>/a</command-name><command-args>b</command-args>",
            ["/a b"],
        ),
        ("    indented", ["    indented"]),
        ("<local-command-stdout>Copied</local-command-stdout>", []),
        ("<user-prompt-submit-hook>x</user-prompt-submit-hook>\nhello", ["hello"]),
        ("<ide_opened_file>a.py</ide_opened_file>\nhello", ["hello"]),
        ("<task-notification>\n<result>x</result>\n</task-notification>", []),
        ("<bash-stdout>x</bash-stdout><bash-stderr></bash-stderr>", []),
        ("[Request interrupted by user for tool use]", []),
    ],
)
def test_the_hosts_own_lines_are_not_the_users(made, read, stored, own):
    made.user(stored)
    assert texts(read(), "user") == own


def test_a_queued_prompt_is_the_users_and_a_meta_message_or_a_results_reminder_is_not(made, read):
    made.user("A skill's text", isMeta=True)
    made.call("r", "a")
    made.result("a", "A\n\n<system-reminder>\nx\n</system-reminder>\n")
    made.add("attachment", attachment={"type": "queued_command", "prompt": "also this"})
    recording = read()
    assert (recording.branch[0].content, texts(recording)) == ("A skill's text", ["", "A", "also this"])


def test_a_broken_line_or_a_last_one_cut_short_loses_only_itself(made, tmp_path):
    for text in ("one", "lost", "three", "cut short"):
        made.user(text)
    file = made.save(tmp_path / "s.jsonl")
    file.write_text(file.read_text().replace('"lost"', "?")[:-20])
    warnings = []
    assert (texts(read_recording(file, warnings.append)), len(warnings)) == (["one", "three"], 2)
