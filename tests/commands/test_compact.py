"""jev-tidy compact."""

import json

import pytest

from jev_tidy.context.branch import Branch
from jev_tidy.formats.files import read_recording
from jev_tidy.sim.stand_in import Fault
from worker_harness import Script, output


def tokens(path):
    return Branch.of(read_recording(path, print).branch).tokens


@pytest.mark.parametrize(("flags", "share"), [((), 0.4), (("--target", 0.1), 0.1), (("--target", 0.5), 0.5)])
def test_new_holds_the_old_entries_then_the_edits_and_the_record(jev_tidy, session, tmp_path, flags, share):
    old, new = session.read_bytes(), tmp_path / "new.jsonl"
    (line,) = jev_tidy("compact", session, "-o", new, "--json", *flags).lines
    header, *rest = new.read_bytes().splitlines()
    assert (session.read_bytes(), rest[:73]) == (old, old.splitlines()[1:])
    assert [json.loads(entry)["type"] for entry in rest[73:]] == ["context_edit"] * line["cut"] + ["custom"]
    assert json.loads(header)["parentSession"] == str(session)
    assert (tokens(session), tokens(new)) == (line["before"], line["after"])
    assert 1 - line["after"] / line["before"] == pytest.approx(share, abs=0.02)


def test_what_stays_of_an_edited_message_is_carried_over_whole(jev_tidy, jev, tmp_path):
    script, kept = Script(), {"type": "text", "text": "Look \ud83d", "fromTheFuture": 1}
    for n in range(16):
        script.tool("read", output(n), kept, path=f"f{n}")
    jev.score = lambda *_: 0.0
    jev_tidy("compact", script.save(tmp_path / "old"), "-o", tmp_path / "new", "--preset", "cx")
    contents = [
        e["replacement"]["content"]
        for e in map(json.loads, (tmp_path / "new").read_bytes().splitlines())
        if e.get("replacement")
    ]
    assert contents[0] == [kept, {"type": "text", "text": "[cx-jev-tidy dropped this read call and its result: f0]"}]


def test_a_version_1_session_with_a_summary_comes_out_in_the_current_format(jev_tidy, shared_data, tmp_path):
    old, new = shared_data / "sessions" / "pimono-before-compaction.jsonl", tmp_path / "new"
    (line,) = jev_tidy("compact", old, "-o", new, "--json").lines
    assert (read_recording(new, print).version, tokens(old), tokens(new)) == (3, line["before"], line["after"])


def test_a_second_run_cuts_other_results_and_a_replay_ignores_both(jev_tidy, session, tmp_path):
    once, twice = tmp_path / "once", tmp_path / "twice"
    (first,) = jev_tidy("compact", session, "-o", once, "--json").lines
    (second,) = jev_tidy("compact", once, "-o", twice, "--json").lines
    assert not {edit["targetId"] for edit in first["edits"]} & {edit["targetId"] for edit in second["edits"]}
    assert tokens(twice) == second["after"]
    assert jev_tidy("replay", twice, "--window", 64_000, "--json") == jev_tidy(
        "replay", session, "--window", 64_000, "--json"
    )


def test_with_nothing_worth_freeing_or_after_a_failure_nothing_is_written(
    jev_tidy, jev, session, tmp_path, monkeypatch
):
    new = tmp_path / "new"
    ran = jev_tidy("compact", session, "-o", new, "--keep-recent", 100_000)
    assert (ran.status, "was not written" in ran.out, jev.request_count) == (0, True, 0)
    jev.fault = lambda *_: Fault.REDIRECT
    monkeypatch.setenv("PI_CODING_AGENT_DIR", str(tmp_path))
    (tmp_path / "settings.json").write_text('{"jevTidy": {"onJevFailure": "fail"}}')
    ran = jev_tidy("compact", session, "-o", new, "--report", tmp_path / "r.html")
    assert (ran.status, ran.err.count("\n"), new.exists(), (tmp_path / "r.html").exists()) == (1, 1, False, True)


@pytest.mark.parametrize("flags", [("-o", "session.jsonl"), ("-o", "taken"), ("-o", "new", "--target", "nan"), ()])
def test_no_file_is_overwritten_and_no_nonsense_accepted(jev_tidy, session, monkeypatch, flags):
    monkeypatch.chdir(session.parent)
    (session.parent / "taken").write_text("mine")
    before = {path: path.read_bytes() for path in session.parent.iterdir()}
    ran = jev_tidy("compact", session, *flags)
    assert (ran.status, ran.err.count("\n")) == (2, 1)
    assert {path: path.read_bytes() for path in session.parent.iterdir()} == before


def test_the_report_tells_of_the_one_pass_and_of_no_course_that_never_was(jev_tidy, session, tmp_path):
    (line,) = jev_tidy("compact", session, "-o", tmp_path / "new", "--json", "--report", tmp_path / "r.html").lines
    page = (tmp_path / "r.html").read_text().partition("<body>")[2].partition("<script>")[0]
    assert f"The context is {1 - line['after'] / line['before']:.0%} smaller" in page.partition("</header>")[0]
    assert not [word for word in ("summaries", "pi alone", "without jev-tidy", "<polyline") if word in page]


def test_a_fold_is_written_as_pis_compaction_and_a_replay_leaves_it_out(jev_tidy, session, tmp_path):
    new, again = tmp_path / "new", tmp_path / "again"
    (line,) = jev_tidy("compact", session, "-o", new, "--fold", "--json").lines
    fold, record = map(json.loads, new.read_bytes().splitlines()[74:])
    assert (line["kind"], line["trigger"], record["data"]["kind"]) == ("fold", "manual", "fold")
    assert fold["summary"].startswith("[jev-tidy fold") and "Repair the date parser" in fold["summary"]
    assert (tokens(session), tokens(new)) == (line["before"], line["after"])
    (second,) = jev_tidy("compact", new, "-o", again, "--fold", "--window", "32k", "--json").lines
    assert tokens(again) == second["after"] < line["after"]
    assert jev_tidy("replay", again, "--window", "64k", "--json") == jev_tidy(
        "replay", session, "--window", "64k", "--json"
    )
    assert jev_tidy("compact", session, "-o", tmp_path / "no", "--fold", "--preset", "cx").status == 2
