"""jev-tidy replay."""

import json

import pytest

from jev_tidy.sim.stand_in import Fault
from worker_harness import Script, output

SMALL = ("--window", "64k", "--keep-recent", 8000)


def test_the_table_shows_each_pass_and_the_summaries_with_and_without(jev_tidy, session):
    before = session.read_bytes()
    ran = jev_tidy("replay", session, *SMALL)
    assert (ran.status, ran.err, session.read_bytes()) == (0, "", before)
    assert ran.out.count("applied") == len(jev_tidy("replay", session, *SMALL, "--json").lines) >= 3
    assert "pi's summaries: 0 with jev-tidy, 2 without" in ran.out
    assert "No pass" in jev_tidy("replay", session).out


@pytest.mark.parametrize("preset", ["tidy", "cx", "compact", "prune", "curator"])
@pytest.mark.parametrize("judge", ["jev", "rules"])
def test_every_preset_replays_with_either_judge(jev_tidy, jev, session, preset, judge):
    ran = jev_tidy("replay", session, *SMALL, "--preset", preset, "--judge", judge, "--json")
    applied = [line for line in ran.lines if line["outcome"] == "applied"]
    assert (ran.status, bool(applied), bool(jev.request_count)) == (0, True, judge == "jev")
    assert all(line["after"] < line["before"] and line["cut"] + line["dropped"] for line in applied)
    assert {line["judge"] for line in applied} == {judge}


def test_every_public_recording_replays(jev_tidy, shared_data):
    outcomes = set()
    for path in sorted(shared_data.glob("s*/*.jsonl")):
        ran = jev_tidy("replay", path, "--window", 64_000, "--json")
        assert (ran.status, ran.err) == (0, ""), path
        outcomes |= {line["outcome"] for line in ran.lines}
    assert "applied" in outcomes


def test_a_failed_pass_is_one_line_exit_1_and_still_gets_a_report(jev_tidy, jev, session, tmp_path, monkeypatch):
    jev.fault = lambda *_: Fault.BAD_KEY
    monkeypatch.setenv("PI_CODING_AGENT_DIR", str(tmp_path))
    (tmp_path / "settings.json").write_text('{"jevTidy": {"onJevFailure": "fail"}}')
    ran = jev_tidy("replay", session, *SMALL, "--json", "--report", tmp_path / "r.html")
    assert (ran.status, {line["outcome"] for line in ran.lines}) == (1, {"failed"})
    assert [line.startswith("jev-tidy: ") for line in ran.err.splitlines()] == [True] * len(ran.lines)
    report = (tmp_path / "r.html").read_text()
    assert "401" in report
    assert jev.key not in report + ran.out + ran.err


def test_recorded_usage_is_scaled_to_the_pruned_context(jev_tidy, tmp_path):
    script = Script()
    for turn in range(36):
        script.reads(1, tokens=1000)
        script.raw[-2]["message"]["usage"] = {"totalTokens": 3 * (14 + 1008 * turn)}
    lines = jev_tidy("replay", script.save(tmp_path / "s"), "--window", 64_000, "--keep-recent", 2000, "--json").lines
    assert [line["outcome"] for line in lines] == ["applied"] * 3
    assert all(15_000 < line["before"] < 17_500 for line in lines)


def as_stream(raw):
    events = [{"type": "message_end", "message": json.loads(line)["message"]} for line in raw.splitlines()[1:]]
    return "".join(json.dumps(event) + "\n" for event in [{"type": "agent_start"}, *events]).encode()


def as_version_1(raw):
    rows = [json.loads(line) for line in raw.splitlines()]
    return "\n".join(
        json.dumps({k: v for k, v in r.items() if k not in ("id", "parentId", "version")}) for r in rows
    ).encode()


@pytest.mark.parametrize(
    "saved",
    [
        lambda raw: b"\xef\xbb\xbf" + raw,
        lambda raw: raw.replace(b"\n", b"\r\n"),
        lambda raw: b"\n \n" + raw.replace(b"\n", b"\n\n"),
        lambda raw: raw.rstrip(),
        lambda raw: raw.replace(b'{"type"', b'{"new": [1], "type"'),
        lambda raw: raw.replace(b'"version": 3', b'"version": 3.0'),
        as_stream,
        as_version_1,
    ],
)
def test_the_way_a_session_is_saved_changes_no_result(jev_tidy, session, saved):
    def figures():
        ran = jev_tidy("replay", session, *SMALL, "--json")
        return ran.status, ran.err, [(line["turn"], line["before"], line["after"], line["cut"]) for line in ran.lines]

    clean = figures()
    session.write_bytes(saved(session.read_bytes()))
    assert figures() == clean


def test_a_broken_line_is_named_and_passed_over(jev_tidy, piped, session):
    clean = jev_tidy("replay", session, *SMALL, "--json")
    ran = piped(session.read_bytes() + b'{"type": "mess', "replay", "-", *map(str, SMALL), "--json")
    assert (ran.status, ran.out) == (0, clean.out)
    assert ran.err == "jev-tidy: standard input: line 75 is not valid JSON; passed over.\n"


def test_an_entry_of_an_unknown_shape_is_named_and_keeps_the_branch_whole(jev_tidy, session):
    session.write_bytes(session.read_bytes().replace(b'"input": 0', b'"input": "0"', 1))
    ran = jev_tidy("replay", session, *SMALL)
    assert (ran.status, "35 turns" in ran.out, ran.err.count("\n"), "line 3 has a shape" in ran.err) == (
        0,
        True,
        1,
        True,
    )


def test_a_broken_line_that_held_an_entry_ends_the_branch_as_in_pi_and_that_is_said(jev_tidy, session):
    session.write_bytes(session.read_bytes().replace(b'"id": "e0000060"', b"?"))
    ran = jev_tidy("replay", session, *SMALL)
    assert (ran.status, "6 turns" in ran.out) == (0, True)
    assert ["line 62" in ran.err, "only the entries after it count" in ran.err] == [True, True]


def test_a_lone_surrogate_and_an_emoji_at_the_cut_spoil_neither_request_nor_edit(jev_tidy, jev, tmp_path):
    script = Script("Fix it \ud83d")
    for n in range(16):
        script.tool("bash", "x" * 299 + "😀\ud83d\n" + output(n), command="y" * 265 + "😀\udc00" * 200)
    jev.score = lambda question, state: 0.9 if "made the call" in question["instructions"] else 0.1
    for preset in ("tidy", "cx"):
        (line,) = jev_tidy("replay", script.save(tmp_path / "s"), *SMALL, "--preset", preset, "--json").lines
        assert (line["outcome"], line["judge"]) == ("applied", "jev")
        assert json.dumps(line["edits"], ensure_ascii=False).encode()


@pytest.mark.parametrize(
    ("content", "says"),
    [
        (None, "No such file"),
        (b"", "is empty"),
        (b"\n\n", "is empty"),
        (b"name,price\ntea,3\n", "is not a pi session"),
        (b'{"type": "feature"}\n', "is not a pi session"),
        (b"[1, 2]\n", "is not a pi session"),
        (bytes(range(256)) * 9, "is not a pi session"),
        (b'{"type": "hello"}\n', "is not a pi session"),
        (b'{"type": "session", "version": 4}\n', "format v4"),
        (b'{"type": "session"}\n' + b"[" * 9999, "line 2 is nested deeper"),
    ],
    ids=range(10),
)
def test_a_missing_empty_or_foreign_file_gets_one_sentence_and_exit_2(jev_tidy, tmp_path, content, says):
    if content is not None:
        (tmp_path / "file").write_bytes(content)
    ran = jev_tidy("replay", tmp_path / "file")
    assert (ran.status, ran.out, ran.err.count("\n")) == (2, "", 1)
    assert says in ran.err


@pytest.mark.parametrize(
    ("flags", "says"),
    [
        (("--window", "wide"), "--window"),
        (("--window", 8000), "must exceed --reserve"),
        (("--keep-recent", -1), "--keep-recent"),
        (("--preset", "best"), "--preset"),
        (("--judge", "jev"), "TYPESAFE_API_KEY"),
        (("--judge", "recorded"), "event log"),
        (("--report", "session.jsonl"), "no HTML file"),
        (("--report", "-"), "standard output"),
        (("--report", "nowhere/r.html"), "folder does not exist"),
        (("--fast",), "--fast"),
    ],
)
def test_a_nonsense_flag_gets_one_line_and_exit_2(jev_tidy, session, monkeypatch, flags, says):
    monkeypatch.chdir(session.parent)
    ran = jev_tidy("replay", session, *flags)
    assert (ran.status, ran.out, ran.err.count("\n")) == (2, "", 1)
    assert says in ran.err


def test_a_key_saved_in_pi_serves_the_commands_too(piped, jev, session, tmp_path, monkeypatch):
    (tmp_path / "auth.json").write_text(json.dumps({"typesafe": {"type": "api_key", "key": jev.key}}))
    monkeypatch.setenv("PI_CODING_AGENT_DIR", str(tmp_path))
    monkeypatch.delenv("TYPESAFE_API_KEY")
    ran = piped(session.read_bytes(), "replay", "-", "--window", "64000", "--json")
    assert (ran.status, ran.lines[0]["judge"]) == (0, "jev")
