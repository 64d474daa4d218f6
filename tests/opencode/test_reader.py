"""The reader of opencode's database, on a small made-up one that is still open for writing."""

import json
import sqlite3
from contextlib import closing

import pytest

from jev_tidy.formats import opencode
from jev_tidy.formats.recording import Unreadable

SCHEMA = """
PRAGMA journal_mode = WAL;
CREATE TABLE session_v2 (id, parent_id, directory, title, revert, time_created DEFAULT 1, time_updated DEFAULT 1);
CREATE TABLE session_message (id, session_id, type, seq INTEGER PRIMARY KEY, time_created, time_updated, data);
CREATE TABLE session_part (message_id, session_id, ordinal, data);
INSERT INTO session_v2 (id, parent_id, directory) VALUES ('a', NULL, '/a'), ('b', NULL, '/b'), ('child', 'a', '/a');
"""
MODEL = {"providerID": "acme", "id": "small"}


@pytest.fixture
def store(tmp_path):
    return tmp_path / "odd ?#% name.db"


@pytest.fixture
def database(store):
    with closing(sqlite3.connect(store, isolation_level=None)) as connection:
        connection.executescript(SCHEMA)
        yield connection


def add(database, message_id, kind, session="a", **data):
    row = message_id, session, kind, json.dumps(data)
    database.execute("INSERT INTO session_message VALUES (?, ?, ?, NULL, 5, 5, ?)", row)


def tool(call_id, status, **state):
    return {"type": "tool", "id": call_id, "name": "shell", "state": {"status": status, "input": {}, **state}}


def said(path):
    return [entry.message.content[0].text for entry in opencode.read(path).branch if entry.message]


def test_each_session_has_its_own_messages_and_a_child_is_not_listed(database, store):
    for session in ("a", "b", "child"):
        add(database, f"m-{session}", "user", session, text=f"for {session}")

    assert opencode.sessions(store) == {store / "a": "/a", store / "b": "/b"}
    assert [said(store / session) for session in ("a", "child")] == [["for a"], ["for child"]]


def test_a_response_gives_its_finished_calls_with_their_results(database, store):
    content = [
        tool("c1", "completed", content=[{"type": "text", "text": "ok"}], metadata={"exit": 0}),
        tool("c2", "completed", content=[{"type": "text", "text": "FAILED"}], metadata={"exit": 1}),
        tool("c3", "error", error={"message": "no such file"}),
        tool("c4", "running"),
    ]
    tokens = {"input": 10, "output": 2, "reasoning": 3, "cache": {"read": 100, "write": 0}}
    add(database, "m1", "assistant", model=MODEL, content=content, tokens=tokens, cost=0.1)

    response, *results = (entry.message for entry in opencode.read(store / "a").branch)

    assert [block.id for block in response.content] == [each.tool_call_id for each in results] == ["c1", "c2", "c3"]
    assert [each.content[0].text for each in results] == ["ok", "FAILED", "no such file"]
    assert [each.is_error for each in results] == [False, True, True]
    assert (response.usage.output, response.usage.cache_read) == (5, 100)


def test_parts_in_a_table_of_their_own_are_the_content(database, store):
    add(database, "m1", "assistant", model=MODEL, content=[])
    database.execute("INSERT INTO session_part VALUES ('m1', 'a', 0, ?)", ['{"type": "text", "text": "Hello"}'])

    assert said(store / "a") == ["Hello"]


def test_only_what_the_user_wrote_is_the_users(database, store):
    add(database, "m1", "user", text="mine", skills=[{"text": "a skill"}])
    add(database, "m2", "synthetic", text="a reminder")
    add(database, "m3", "system", text="new instructions")
    add(database, "m4", "compaction", status="completed", summary="\n````\n[jev-tidy fold]\n````\n")
    add(database, "m5", "compaction", status="running", summary="")

    assert said(store / "a") == ["mine"]
    assert [entry.type for entry in opencode.read(store / "a").branch] == ["message", "custom_message", "compaction"]
    assert opencode.read(store / "a").branch[-1].summary == "[jev-tidy fold]"


def test_unknown_and_broken_rows_are_passed_over(database, store):
    add(database, "m1", "hologram", text="new")
    add(database, "m2", "assistant", content=7)
    database.execute("INSERT INTO session_message VALUES ('m3', 'a', 'user', NULL, 5, 5, '{')")
    add(database, "m4", "user", text="half \ud83d a pair")

    assert said(store / "a") == ["half \ufffd a pair"]


def test_what_was_undone_is_left_out_and_changes_the_stamp(database, store):
    add(database, "m1", "user", text="kept")
    add(database, "m2", "user", text="undone")
    before = opencode.stamp(store / "a")
    add(database, "m3", "user", "b", text="elsewhere")
    assert opencode.stamp(store / "a") == before

    database.execute("UPDATE session_v2 SET revert = ? WHERE id = 'a'", ['{"messageID": "m2"}'])

    assert said(store / "a") == ["kept"]
    assert opencode.stamp(store / "a") != before


def test_a_write_in_progress_is_neither_seen_nor_waited_for(database, store):
    add(database, "m1", "user", text="stored")
    database.execute("BEGIN IMMEDIATE")
    add(database, "m2", "user", text="not yet")

    assert said(store / "a") == ["stored"]


def test_a_missing_database_is_not_created(store):
    with pytest.raises(Unreadable, match="cannot read"):
        opencode.read(store / "a")

    assert (opencode.sessions(store), opencode.stamp(store / "a"), store.exists()) == ({}, None, False)
