"""Which sessions a search reaches, and what stays out of it."""

import copy

import pytest

from jev_tidy.recall import library
from jev_tidy.recall.library import Library
from search.searching import replies, save, saying, search, texts
from worker_harness import Script, call

NOTHING = saying("Hello.", day=28)


def test_each_scope_adds_its_own_and_says_where_a_hit_is_from(tmp_path):
    tree = saying("zebra here")
    here = copy.deepcopy(tree)
    tree.leaf = None
    tree.assistant("zebra on a branch")
    own = save(tree, tmp_path / "own.jsonl")
    earlier = Script("Name an animal")
    earlier.assistant("zebra earlier")
    earlier.raw[0]["timestamp"] = earlier.raw[1]["timestamp"] = "2025-06-15T12:00:00Z"
    save(earlier, tmp_path / "2025_0123abcd.jsonl")

    def found(scope):
        hits = search(here, "zebra", scope, file=own, folder=tmp_path).hits
        return sorted((hit.text, hit.id, hit.origin.partition(",")[0]) for hit in hits)

    assert found("branch") == [("zebra here", "e0000000", "")]
    assert found("session") == [*found("branch"), ("zebra on a branch", "e0000001", "another branch")]
    assert found("project") == [
        ("zebra earlier", "0123abcd/e0000001", "the session “Name an animal”"),
        *found("session"),
    ]


@pytest.mark.parametrize("scope", ["branch", "session", "project"])
def test_masked_text_excluded_commands_and_thinking_are_absent(scope, tmp_path):
    script = Script(None)
    script.edit(script.tool("read", "hunter2 in a result", path="key"), "zebra, masked")
    script.edit(script.user("hunter2 in a removed message"), None)
    caller = script.assistant(call("bash", command="login hunter2"))
    script.result("zebra logged in", name="bash")
    script.edit(caller, [call("bash", command="login ***")])
    script.message("bashExecution", command="echo hunter2", output="hunter2", excludeFromContext=True)
    script.message("bashExecution", command="ls", output="zebra.txt")
    script.assistant({"type": "thinking", "thinking": "hunter2, I think"}, "zebra said")
    path = save(script, tmp_path / "stored.jsonl")
    present = script if scope == "branch" else NOTHING
    place = {"file": path} if scope == "session" else {"folder": tmp_path}

    assert not texts(present, "hunter2", scope, **place)
    found = search(present, "zebra", scope, **place)
    assert len(found.hits) == 4 and "hunter2" not in repr(found)


@pytest.mark.parametrize("masked_s", [1000, 3000], ids=["older", "newer"])
def test_what_is_masked_in_one_copy_of_a_forked_session_is_found_in_neither(masked_s, tmp_path):
    script = Script("zebra hunter2")
    script.assistant("zebra shared")
    save(script, tmp_path / "plain.jsonl", changed_s=2000)
    script.edit(script.raw[0]["id"], "zebra ***")
    save(script, tmp_path / "masked.jsonl", changed_s=masked_s)
    found = search(NOTHING, "zebra", "project", folder=tmp_path)
    assert sorted(hit.text for hit in found.hits) == ["zebra ***", "zebra shared"] and "hunter2" not in repr(found)


@pytest.mark.parametrize("content", [b"", b"\xff\x00 not a session", b"[1]\n", b'{"type":"sess', b"[" * 100_000])
def test_a_damaged_file_is_named_and_passed_over(content, tmp_path):
    save(saying("zebra"), tmp_path / "sound.jsonl")
    (tmp_path / "damaged.jsonl").write_bytes(content)
    found = search(NOTHING, "zebra", "project", folder=tmp_path)
    (note,) = found.notes
    assert [hit.text for hit in found.hits] == ["zebra"] and note.startswith("Passed over") and "damaged.jsonl" in note


def test_a_broken_line_is_named_and_the_rest_of_its_session_is_searched(tmp_path):
    path = save(saying("zebra before", "lost", "zebra after"), tmp_path / "torn.jsonl")
    path.write_text(path.read_text().replace('"lost"', '"lo'))
    found = search(NOTHING, "zebra", "project", folder=tmp_path)
    assert {hit.text for hit in found.hits} == {"zebra before", "zebra after"} and "torn.jsonl: line 3" in found.notes[
        0
    ]


def test_a_deleted_session_is_forgotten_a_changed_one_is_read_again_and_nothing_is_written_beside_them(tmp_path):
    same = {"folder": tmp_path, "library": Library()}
    deleted, changed = save(saying("zebra deleted"), tmp_path / "a.jsonl"), tmp_path / "b.jsonl"
    save(saying("zebra old", day=2), changed)
    assert set(texts(NOTHING, "zebra", "project", **same)) == {"zebra deleted", "zebra old"}
    deleted.unlink()
    save(saying("zebra changed", day=2), changed)
    assert texts(NOTHING, "zebra", "project", **same) == ["zebra changed"]
    assert list(tmp_path.iterdir()) == [changed]


def test_past_the_size_limit_only_the_newest_are_searched_and_the_answer_says_so(tmp_path, monkeypatch):
    paths = [save(saying(f"zebra {day}", day=day), tmp_path / f"{-day % 3}.jsonl", changed_s=day) for day in (1, 2, 3)]
    monkeypatch.setattr(library, "MOST_BYTES", 2 * paths[0].stat().st_size)
    found = search(NOTHING, "zebra", "project", folder=tmp_path)
    assert {hit.text for hit in found.hits} == {"zebra 2", "zebra 3"}
    assert found.notes[0].startswith("Only the newest 2 of 3 sessions were searched")


def test_a_long_search_gives_its_progress_and_one_that_is_left_spoils_no_other(tmp_path, monkeypatch):
    monkeypatch.setattr(library, "_STEP_S", -1)
    save(saying("zebra", "giraffe", "okapi"), tmp_path / "earlier.jsonl")
    same = {"folder": tmp_path, "library": Library()}
    left = replies(NOTHING, "zebra", "project", **same)
    assert [next(left).progress, next(left).progress] == 2 * ["indexing session 1 of 1"]
    assert texts(NOTHING, "okapi", "project", **same) == ["okapi"]
