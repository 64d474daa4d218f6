"""What recall says across a project's sessions."""

import json
import re
from datetime import UTC, datetime, timedelta
from functools import partial

import pytest
import trio

from jev_tidy.recall.answers import answer
from jev_tidy.recall.library import Library
from jev_tidy_protocol.events import Command, Recall
from worker_harness import Script, hosted

QUESTION = "What did we decide about the database, SQLite or Postgres?"


class Project:
    """A checkout and a worktree, laid out as git does it, and the sessions that were held in them."""

    def __init__(self, root):
        self.root, self.main, self.tree = root, root / "main", root / "tree"
        files = {
            "main/.git/HEAD": "ref: refs/heads/main",
            "main/.git/worktrees/tree/HEAD": "ref: refs/heads/tree",
            "main/.git/worktrees/tree/commondir": "../..",
            "tree/.git": "gitdir: ../main/.git/worktrees/tree",
        }
        for name, text in files.items():
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            (root / name).write_text(text)

    def save(self, key, script, days_ago=1):
        stamp = (datetime.now(UTC) - timedelta(days_ago)).isoformat()
        lines = [{"type": "session", "version": 3, "id": key, "cwd": str(self.main)}, *script.raw]
        file = self.root / "sessions" / "main" / f"{key}.jsonl"
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text("".join(json.dumps({**line, "timestamp": stamp}) + "\n" for line in lines))
        return file

    def ask(self, typed="", *, cwd=None, script=None, file="", **arguments):
        """Returns the answer to a typed command, or else to the model's call."""

        async def exchange():
            async with hosted(script or Script(QUESTION), host={"search": partial(answer, Library())}) as pi:
                pi.worker.session.cwd = str(cwd or self.main)
                await pi.sync()
                places = {"position": pi.track.position(None), "file": file, "folders": (str(self.root / "sessions"),)}
                event = Command(1, "jev-tidy", typed, **places) if typed else Recall(1, arguments, **places)
                await pi.worker.handle(event)
                return pi.replies[-1]

        reply = trio.run(exchange)
        return reply.notices[0].text if typed else "\n".join(reply.found.parts)


@pytest.fixture
def project(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    project = Project(tmp_path)
    first = Script("Which database should we use?")
    first.assistant("SQLite is enough, so we decide on SQLite as the database.")
    first.tool("write", "Written.", path="db.py", content="import sqlite3")
    project.save("chosen", first, days_ago=9)
    second = Script("Changed my mind, go with Postgres")
    second.assistant("Fine, I will port the schema.")
    second.tool("bash", "error: undefined symbol frobnicate", command="make")
    second.tool("bash", "All built.", command="make")
    project.save("reversed", second, days_ago=2)
    return project


def hits(answer):
    return re.split(r"(?m)^id=", answer)[1:]


@pytest.mark.parametrize("checkout", ["main", "tree"])
def test_a_reversed_decision_is_among_the_first_three_hits_in_any_checkout(project, checkout):
    found = project.ask(query=QUESTION, scope="project", cwd=project.root / checkout)
    assert any("|Changed my mind, go with Postgres" in hit for hit in hits(found)[:3])


def test_a_hit_shows_what_follows_and_whether_its_command_was_run_again(project):
    assert "port the schema" in hits(project.ask(query="changed mind", scope="project"))[0]
    assert "run again" in project.ask(query="frobnicate", scope="project")
    assert "run again" not in project.ask(query="built", scope="project")


def test_a_hit_of_any_session_opens_with_its_neighbours_and_as_a_run(project):
    hit = hits(project.ask(query="schema", scope="project"))[0].split()[0]
    around = project.ask(id=f"{hit}..")
    assert around.index("go with Postgres") < around.index("port the schema") < around.index("make")
    first, second, *_ = (each.split()[0] for each in hits(around))
    for last in (second, second.removeprefix("reversed/")):
        assert hits(project.ask(id=f"{first}..{last}"))[1].startswith(second)
    assert "no run" in project.ask(id=f"{second}..{first}")


def test_the_project_with_no_query_lists_its_sessions_newest_first(project):
    for listed in (project.ask(scope="project", query=" ", id="", page=0), project.ask("sessions")):
        assert listed.index("Changed my mind") < listed.index("Which database") < listed.index("db.py")
    assert "port the schema" in project.ask(id=hits(listed)[0].split()[0])
    assert "Which database" not in project.ask("sessions --since 7d")


def test_since_narrows_a_typed_search_and_a_wrong_flag_is_named(project):
    assert "SQLite is enough" in project.ask("recall --project enough")
    assert project.ask("recall enough --since 7d --project") == "No match."
    assert "no flag --projcet" in project.ask("recall --projcet enough")
    assert '"soon"' in project.ask("recall --since soon enough")
    assert "|git push --force" in project.ask("recall -- --force", script=Script("git push --force"))


def test_a_miss_says_when_earlier_sessions_have_hits(project):
    assert 'scope="project"' in project.ask(query="frobnicate")
    assert "--project" in project.ask("recall frobnicate")
    assert project.ask(query="giraffe") == "No match."


def test_a_miss_leaves_a_large_project_unindexed_and_uses_an_index_that_is_there(project, monkeypatch):
    monkeypatch.setattr("jev_tidy.recall.answers._UNASKED_BYTES", 100)
    assert "were not searched" in project.ask(query="frobnicate")
    assert not (project.root / "cache").exists()
    project.ask(scope="project")
    assert "have hits" in project.ask(query="frobnicate")


def test_a_hit_from_a_second_pi_on_the_same_session_opens(project):
    theirs = Script(QUESTION)
    theirs.assistant("Zebra, says the other pi.")
    file = str(project.save("shared", theirs))
    hit = hits(project.ask(query="zebra", scope="session", file=file))[0].split()[0]
    assert project.ask(id=hit, file=file).startswith("Zebra, says the other pi.")
    assert "Zebra" in project.ask(id=f"{hit}..", file=file)
