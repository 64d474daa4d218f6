"""The index on disk: what it keeps, what it forgets, and how search gets by without it."""

import sqlite3
from contextlib import closing

import pytest

from jev_tidy.recall import index, library, shelf
from jev_tidy.recall.index import Index, index_file
from search.searching import replies, save, saying, search, texts
from worker_harness import Script

NOTHING = saying("Hello.", day=28)


def found(folder, query="zebra"):
    return texts(NOTHING, query, "project", folder=folder)


def on_disk():
    return b"".join(file.read_bytes() for file in index_file().parent.iterdir())


def run(statement):
    with closing(sqlite3.connect(index_file())) as database:
        database.executescript(statement)


def test_a_new_worker_reads_no_session_that_is_indexed(tmp_path, monkeypatch):
    save(saying("zebra"), tmp_path / "a.jsonl")
    assert found(tmp_path) == ["zebra"]
    monkeypatch.delattr(shelf, "read_recording")
    assert found(tmp_path) == ["zebra"]


def test_of_a_session_that_has_grown_only_the_new_texts_are_indexed(tmp_path, monkeypatch):
    save(saying("zebra one"), tmp_path / "a.jsonl")
    found(tmp_path)
    save(saying("zebra one", "zebra two"), tmp_path / "a.jsonl")
    indexed, words = [], index._words
    monkeypatch.setattr(index, "_words", lambda row, text: indexed.append(text.body) or words(row, text))
    assert found(tmp_path) == ["zebra two", "zebra one"] and "zebra one" not in indexed


def test_only_the_user_can_read_the_index_and_its_journal(tmp_path):
    save(saying("zebra"), tmp_path / "a.jsonl")
    found(tmp_path)
    with closing(sqlite3.connect(index_file())) as database:
        database.execute("DELETE FROM texts")
        assert [file.stat().st_mode & 0o777 for file in index_file().parent.iterdir()] == [0o600, 0o600]


@pytest.mark.parametrize("how", ["deleted", "dropped", "masked"])
def test_what_is_gone_leaves_no_word_on_disk(how, tmp_path):
    save(saying(*(f"zebra {number}" for number in range(300)), day=2), tmp_path / "other.jsonl")
    script = Script("quokkaxq DB_PASSWORD=walnut7cake")
    path = save(script, tmp_path / "a.jsonl")
    assert found(tmp_path, "quokkaxq") and on_disk().count(b"uokkaxq") >= 2
    if how == "masked":
        script.edit(script.leaf, "***")
    else:
        script.add("custom", customType="jev-tidy-mark", data={"version": 1, "text": "", "droppedIds": [script.leaf]})
    save(script, path)
    if how == "deleted":
        path.unlink()
    assert found(tmp_path) and b"uokkaxq" not in on_disk() and b"alnut7" not in on_disk()


SPOILERS = {
    "deleted": lambda: index_file().unlink(),
    "overwritten": lambda: index_file().write_bytes(b"no database" * 999),
    "cut short": lambda: index_file().write_bytes(index_file().read_bytes()[:9000]),
    "a bad text": lambda: run("UPDATE bodies SET json = '['"),
    "another version": lambda: run("PRAGMA user_version = 99; DELETE FROM texts"),
}


@pytest.mark.parametrize("how", SPOILERS)
def test_a_spoilt_index_is_rebuilt(how, tmp_path):
    save(saying("zebra"), tmp_path / "a.jsonl")
    found(tmp_path)
    SPOILERS[how]()
    assert found(tmp_path) == ["zebra"] and b'"zebra"' in on_disk()


def test_search_works_where_the_index_cannot_be_made(tmp_path):
    index_file().parent.touch()
    save(saying("zebra"), tmp_path / "a.jsonl")
    assert found(tmp_path) == ["zebra"]


@pytest.mark.parametrize("pragma", ["max_page_count = 1", "query_only = ON"], ids=["full", "read-only"])
def test_search_works_where_the_index_cannot_be_written(pragma, tmp_path, monkeypatch):
    def limited(file=None):
        opened = Index(file)
        if file:
            opened._run(f"PRAGMA {pragma}")
        return opened

    monkeypatch.setattr(library, "Index", limited)
    save(saying("giraffe " * 9000, "zebra"), tmp_path / "a.jsonl")
    assert found(tmp_path) == ["zebra"] and b"zebra" not in on_disk()


@pytest.mark.parametrize("deletes", [False, True])
def test_workers_share_the_indexing_even_if_the_index_is_deleted_meanwhile(deletes, tmp_path, monkeypatch):
    monkeypatch.setattr(library, "_STEP_S", -1)
    monkeypatch.setattr(index, "_WRITE_S", 0)
    save(saying("zebra one", "zebra two", "zebra three"), tmp_path / "a.jsonl")
    one = replies(NOTHING, "zebra", "project", folder=tmp_path)
    while b"zebra" not in (next(one) and on_disk()):
        pass
    if deletes:
        index_file().unlink()
    assert len(found(tmp_path)) == len(list(one)[-1].hits) == 3


def test_a_search_gives_progress_while_another_worker_writes(tmp_path, monkeypatch):
    monkeypatch.setattr(library, "_STEP_S", -1)
    save(saying("zebra"), tmp_path / "a.jsonl")
    found(tmp_path)
    waiting = replies(NOTHING, "zebra", "project", folder=tmp_path)
    with closing(sqlite3.connect(index_file())) as other:
        other.execute("BEGIN EXCLUSIVE")
        assert next(waiting).progress == "waiting for the index"
    assert len(list(waiting)[-1].hits) == 1


def test_a_session_that_is_not_yet_saved_is_searched_without_complaint(tmp_path):
    save(saying("zebra earlier"), tmp_path / "a.jsonl")
    answer = search(saying("zebra now", day=2), "zebra", "project", file=tmp_path / "unsaved.jsonl", folder=tmp_path)
    assert len(answer.hits) == 2 and not answer.notes
