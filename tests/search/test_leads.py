"""Which hits come first, and what each leads to."""

import pytest

from jev_tidy.recall.library import Library
from search.searching import save, saying, search, texts
from worker_harness import Script, call

NOTHING = saying("Hello.", day=28)


def result_of(steps):
    try:
        while True:
            next(steps)
    except StopIteration as end:
        return end.value


def test_someones_words_come_with_the_next_message_masked(tmp_path):
    script = Script("Which zebra?")
    script.tool("bash", "DB_PASSWORD=walnut7cake", command="cat .env")
    script.assistant("The one called walnut7cake.")
    save(script, tmp_path / "a.jsonl")
    (hit,) = search(NOTHING, "zebra", "project", folder=tmp_path).hits
    assert hit.following.startswith("The one called") and "walnut" not in hit.following


def test_a_result_says_if_its_command_was_run_again(tmp_path):
    script = Script(None)
    script.tool("bash", "zebra failed", command="make")
    path = save(script, tmp_path / "a.jsonl")
    assert not search(NOTHING, "failed", "project", folder=tmp_path).hits[0].was_rerun
    script.tool("bash", "zebra passed", command="make")
    save(script, path)
    for found in search(script, "zebra"), search(NOTHING, "zebra", "project", folder=tmp_path):
        assert [(hit.text, hit.was_rerun) for hit in found.hits] == [("zebra passed", False), ("zebra failed", True)]


@pytest.mark.parametrize(
    ("query", "text"),
    [("commit 9f3ab21", "9f3ab21d0ae598e95dc970b74767f19372d61af8"), ("the error", "\x1b[1;31merror\x1b[0m: no")],
)
def test_the_start_of_a_hash_and_a_word_after_a_colour_code_are_found(query, text):
    assert text in texts(saying(text, "I made the commit."), query)


def test_the_question_that_led_to_a_search_is_no_hit():
    script = saying("The database is Postgres.")
    script.user("Which database?")
    script.assistant("I will look up the database.", call("tidy_recall", query="database"))
    assert texts(script, "database") == ["The database is Postgres."]


def test_of_hits_that_match_about_as_well_the_newer_is_first_and_since_leaves_out_the_older(tmp_path):
    old, new = "For the database we will go with SQLite", "For the database we will now go with Postgres"
    save(saying(old, day=1), tmp_path / "b.jsonl")
    save(saying(new, day=9), tmp_path / "a.jsonl")
    assert texts(NOTHING, "database", "project", folder=tmp_path) == [new, old]
    assert texts(NOTHING, "database", "project", folder=tmp_path, since=1767571200) == [new]  # 2026-01-05


def test_a_session_is_listed_by_its_first_real_prompt_or_its_name_and_opens_by_its_key(tmp_path):
    script = Script("Hi!")
    script.user("Mend the login, DB_PASSWORD=walnut7cake")
    script.tool("bash", "On branch fix/login\nnothing to commit", command="git status")
    script.tool("write", "Done", path="a.py", content="pass")
    files = [save(script, tmp_path / "2026_0123abcd.jsonl")]
    (session,) = result_of(Library().sessions(files))
    assert (session.key, session.branch, session.changed_files) == ("0123abcd", "fix/login", ["a.py"])
    assert session.title.startswith("Mend the login") and "walnut" not in session.title
    told = [text.told for text in result_of(Library().texts(session.key, files))]
    assert (told[0], told[-1]) == ("Hi!", "Done") and "walnut" not in str(told)
    script.add("session_info", name="Login")
    save(script, files[0])
    assert result_of(Library().sessions(files))[0].title == "Login"
