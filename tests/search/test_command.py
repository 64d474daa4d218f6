"""`jev-tidy search`."""

import re

import pytest

from search.searching import save, saying
from worker_harness import Script, output


@pytest.fixture
def session(tmp_path):
    return save(saying(*(f"Zebra number {number}" for number in range(12))), tmp_path / "2026_0123abcd.jsonl")


def test_a_hit_names_its_id_author_time_and_file_and_quotes_the_passage(jev_tidy, session):
    status, out, err = jev_tidy("search", "zebras 7", session)
    heading, origin, passage = out.split("\n")[:3]
    assert re.fullmatch(r"id=0123abcd/e0000007 \(assistant message, \d{4}-\d\d-\d\d \d\d:\d\d\)", heading)
    assert (status, err, passage) == (0, "", "|Zebra number 7") and origin.endswith(f"in {session}")


@pytest.mark.parametrize(("flags", "count"), [((), 10), (("--limit", 3), 3), (("--limit", 50), 12)])
def test_json_is_one_line_a_hit_up_to_the_limit_with_warnings_apart(jev_tidy, session, flags, count):
    session.with_name("damaged.jsonl").write_text("not a session")
    ran = jev_tidy("search", "zebra", session.parent, "--json", *flags)
    assert (ran.status, len(ran.lines)) == (0, count) and "damaged.jsonl" in ran.err
    assert set(ran.lines[0]) >= {"id", "kind", "time", "subject", "origin", "file", "text"}


def test_show_prints_the_whole_of_a_hit_by_its_long_or_short_id(jev_tidy, tmp_path):
    script, whole = Script(), f"{output(1)}\nzebra"
    script.tool("read", whole, path="log")
    path = save(script, tmp_path / "session.jsonl")
    (hit,) = jev_tidy("search", "zebra", path, "--json").lines
    assert hit["text"] != whole
    assert whole in jev_tidy("search", "--show", hit["id"], path).out
    assert [it["text"] for it in jev_tidy("search", "--show", script.leaf, path, "--json").lines] == [whole]


def test_list_names_each_session_and_show_opens_it_or_a_hits_neighbours(jev_tidy, session):
    assert jev_tidy("search", "--list", session).out.startswith("id=0123abcd/.. (2026-01-01")
    assert [it["file"] for it in jev_tidy("search", "--list", session, "--json").lines] == [str(session)]
    runs = ("0123abcd/..", "0123abcd/e0000001..", "0123abcd/e0000001..e0000003")
    assert [len(jev_tidy("search", "--show", run, session, "--json").lines) for run in runs] == [12, 7, 3]


def test_show_opens_nothing_that_search_would_not_find(jev_tidy, tmp_path):
    script = Script(None)
    masked = script.user("hunter2")
    script.edit(masked, "***")
    excluded = script.message("bashExecution", command="echo hunter2", output="hunter2", excludeFromContext=True)
    thought = script.assistant({"type": "thinking", "thinking": "hunter2"}, "Seen.")
    path = save(script, tmp_path / "session.jsonl")
    shown = [jev_tidy("search", "--show", each, path, "--json").lines for each in (masked, excluded, thought)]
    assert [[hit["text"] for hit in hits] for hits in shown] == [["***"], [], ["Seen."]]


def test_show_names_a_damaged_file_that_may_have_held_the_id(jev_tidy, tmp_path):
    (tmp_path / "damaged.jsonl").write_text("not a session")
    status, _, err = jev_tidy("search", "--show", "e0000000", tmp_path)
    assert status == 1 and "damaged.jsonl" in err


@pytest.mark.parametrize(
    ("words", "status", "cause"),
    [
        (["giraffe"], 1, "nothing was found"),
        (["--", "--force"], 1, "nothing was found"),
        (["zebra", "--sinse"], 2, "--sinse"),
        (["zebra", "--since", "soon"], 2, "soon"),
        (["zebra", "--since", "2026-02-01"], 1, "nothing was found"),
        ([" "], 1, "nothing was found"),
        (["--show", "ffffffff"], 1, "nothing was found"),
        (["--show", ""], 1, "nothing was found"),
        (["root", "cause"], 2, "put several WORDS in quotes"),
        (["zebra", "--limit", "0"], 2, "--limit"),
    ],
)
def test_no_hit_is_status_1_and_a_wrong_command_line_is_2(jev_tidy, session, words, status, cause):
    ran = jev_tidy("search", *words, session)
    assert (ran.status, ran.out) == (status, "") and cause in ran.err


def test_with_no_path_it_searches_the_current_folders_sessions_alone(jev_tidy, tmp_path, monkeypatch):
    monkeypatch.setenv("PI_CODING_AGENT_DIR", str(tmp_path))
    monkeypatch.chdir(tmp_path)
    ran = jev_tidy("search", "zebra")
    assert ran.status == 2 and "no sessions to search" in ran.err

    folder = tmp_path / "sessions" / f"--{'-'.join(tmp_path.parts[1:])}--"
    save(saying("zebra ours"), folder / "ours.jsonl", tmp_path)
    save(saying("zebra theirs", day=2), folder / "theirs.jsonl", "/other")
    assert [hit["text"] for hit in jev_tidy("search", "zebra", "--json").lines] == ["zebra ours"]


@pytest.mark.parametrize("words", [["zebra"], ["--show", "e0000002"]])
def test_control_characters_reach_the_terminal_as_text(jev_tidy, tmp_path, words):
    text = "zebra \x1b]0;title\x07 \x9b2J \r\x08\x00\u202e end"
    script = Script(text)
    script.tool("bash", f"{text}!", command=text)
    path = save(script, tmp_path / "\x1b]0;name\x07.jsonl")
    out = jev_tidy("search", *words, path).out
    assert "]0;title" in out and out.replace("\n", "").isprintable()
    assert f"{text}!" in [hit["text"] for hit in jev_tidy("search", *words, path, "--json").lines]
