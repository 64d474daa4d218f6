"""What the model is given of another session."""

import pytest

from search.searching import save, saying, search, texts
from worker_harness import Script

NOTHING = saying("Hello.", day=28)
SECRET = "walnut7cake"
READABLE = "commit 9fceb02d0ae598e95dc970b74767f19372d61af8 at https://example.com/v2/items: parse_date(row[0])"


def mark(script, **fields):
    script.add("custom", customType="jev-tidy-mark", data={"version": 1, "text": "", **fields})


@pytest.mark.parametrize("excluded", [False, True])
def test_a_secret_is_masked_wherever_it_recurs_in_hits_subjects_and_titles(excluded, tmp_path):
    script = Script(f"{'Zebra ' * 7}{SECRET} fails")
    script.tool("bash", f"zebra refused {SECRET}\n{READABLE}", command=f"zebra {'x' * 66} {SECRET}")
    script.message("bashExecution", command="cat .env", output=f"DB_PASSWORD={SECRET}", excludeFromContext=excluded)
    save(script, tmp_path / "earlier.jsonl")
    found = search(NOTHING, "zebra", "project", folder=tmp_path)
    assert len(found.hits) == 3 and READABLE in repr(found)
    assert "waln" not in repr(found)
    assert not texts(NOTHING, SECRET[:8], "project", folder=tmp_path)


def test_a_key_that_is_longer_than_a_passage_is_masked_in_each(tmp_path):
    lines = "\n".join(["MIIEvQIBADANBgkq", *["quagga/line"] * 300])
    save(saying(f"-----BEGIN PRIVATE KEY-----\n{lines}\n-----END PRIVATE KEY-----"), tmp_path / "earlier.jsonl")
    assert not texts(NOTHING, "quagga", "project", folder=tmp_path)


def test_what_was_dropped_is_found_in_no_fork_with_its_call_and_names_no_session(tmp_path):
    script = Script("zebra private")
    result = script.tool("bash", "zebra private output", command="zebra private call")
    pinned = script.user("zebra pinned")
    save(script, tmp_path / "parent.jsonl", changed_s=2000)
    mark(script, droppedIds=[script.raw[0]["id"], result, pinned])
    mark(script, pinnedIds=[pinned])
    own = save(script, tmp_path / "fork.jsonl", changed_s=1000)
    found = search(NOTHING, "zebra", "project", folder=tmp_path)
    assert [hit.text for hit in found.hits] == ["zebra pinned"] and "private" not in repr(found)
    assert len(texts(script, "private", "project", file=own, folder=tmp_path)) == 3
