"""Whatever left the context can be listed, searched and recalled."""

import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from jev_tidy.context.estimate import char_count
from jev_tidy.recall import matches
from jev_tidy.recall.pages import paginate
from jev_tidy.recall.tool import OLD_READ, PAGE_CHARS
from jev_tidy_protocol.entries import Image
from jev_tidy_protocol.marks import FOLD_OPENING
from pi_harness import source_text
from recall.asking import recalled
from worker_harness import Script

WRITTEN = 'Größe = "a\\b"\r\n\tsecond line 😀\n'
WIDE = f"needle one {'x' * 900} NEEDLE two {'y' * 900} Needle three"


def ids_in(found):
    return re.findall(r"(?m)^id=(\S+)", found.parts[0])


@pytest.mark.parametrize("summary", [f"{FOLD_OPENING}]\n| needle", "A summary."])
def test_results_calls_and_words_come_back(summary, monkeypatch):
    script, lines = Script(None), source_text(1).split("\n")
    user = script.user([{"type": "text", "text": "Never use Tabs."}, {"type": "image"}])
    write = script.tool("write", "Wrote it.", "I chose the Blue design.", path="new.txt", content=WRITTEN)
    assistant = script.raw[1]["id"]
    part = script.tool("read", "\n".join(lines[99:149]), path="src/a.py", offset=100, limit=50)
    wide = script.tool("read", WIDE, path="data.py")
    stale = script.tool("read", WRITTEN, path="new.txt")
    edit = script.tool("edit", "Done.", path="new.txt", edits=[{"oldText": "second", "newText": 'a "new"\nneedle'}])
    shell = script.tool("bash", "a" * 80 + "!", command="cat slow.txt")
    script.add("compaction", summary=summary, firstKeptEntryId=script.user("A zebra."))

    def one(**arguments):
        return recalled(script, arguments)[0]

    write_call = f"write call\npath: new.txt\ncontent: {WRITTEN}"
    assert one(id=write).parts == ["Wrote it.", write_call]
    assert 'edits.0.newText: a "new"\nneedle' in one(id=edit).parts[1]
    assert one(id=shell).parts == ["a" * 80 + "!"]
    assert one(id=f"{shell}.call").parts == ["bash call\ncommand: cat slow.txt"]
    assert one(id=assistant).parts == ["I chose the Blue design.", write_call]
    assert one(id=user).parts == ["Never use Tabs.", Image(user, 0)]
    assert one(id=wide).parts == [WIDE, f"[{OLD_READ}]"]

    assert ids_in(one(query="use tabs")) == [user]
    assert ids_in(one(query="BLUE")) == [assistant]
    assert ids_in(one(query="GRÖ", regex=True)) == [stale, f"{write}.call"]
    found = one(regex="needle")
    assert ids_in(found) == [f"{edit}.call", wide]
    assert all(each in found.parts[0] for each in ("needle one", "NEEDLE two", "Needle three", OLD_READ))
    assert "x" * 500 not in found.parts[0]
    assert set(ids_in(one(query="needle", path="/project/data.py"))) == {wide}
    assert ids_in(one(query=r"^needle \w+ x", regex="true")) == ids_in(one(regex="needle t(wo|hree)")) == [wide]
    assert "Invalid regular expression" in one(query="(", regex=True).parts[0]
    assert "still in sight" in one(query="zebra").parts[0]
    assert OLD_READ in one(query="three needle").parts[0].partition("\n")[0]

    assert one(id=part, lines="110-112").parts == ["\n".join(lines[109:112]), f"[{OLD_READ}]"]
    assert one(path="a.py", lines=[110, 111]).parts == ["\n".join(lines[109:111]), f"[{OLD_READ}]"]
    assert f"\n111: {lines[110]}\n" in one(id=part, query="+ 110 ").parts[0]
    assert all(one(id=part, lines=bad).is_error for bad in ("5-9", "112-110", "some"))

    assert ids_in(one()) == [shell, edit, stale, wide, part, write, assistant, user]
    assert one(id=" ", query=" ", scope="", regex="", path=" ", lines=" ", page=0) == one()
    assert ids_in(one(path="src")) == [part]

    monkeypatch.setattr(matches, "REGEX_S", 0.05)
    assert "took over" in one(query="(a|aa)+$", regex=True, path="slow.txt").parts[0]


def test_a_request_that_has_no_answer_is_told_why():
    script = Script()
    first, second = script.reads(2, tokens=8000)
    requests = [{"id": "0badc0de"}, {"id": first, "page": 3}, {"id": "call_0"}, {"lines": "3"}]
    assert [(found.is_error, *found.parts) for found in recalled(script, *requests)] == [
        (True, 'Nothing has the id "0badc0de". Use one from a note, a fold or a search.'),
        (True, "There is no page 3: the answer has 2, counted from 1."),
        (True, f"Several calls have that id. Oldest first, they are: {first}, {second}."),
        (True, "`lines` needs an id or a path."),
    ]
    assert all(found.is_error for found in recalled(script, {"scope": "world"}, {"page": "next"}))


@settings(max_examples=40)
@given(st.lists(st.text("abB.*( ", max_size=6), min_size=1, max_size=30), st.text("ab.*(", min_size=1, max_size=2))
def test_in_one_original_a_query_finds_exactly_the_lines_that_hold_it(lines, query):
    script = Script()
    [found] = recalled(script, {"id": script.tool("bash", "\n".join(lines)), "query": query})

    quoted = re.findall(r"(?m)^(\d+)([:-]) (.*)$", found.parts[0])
    matched = [number for number, line in enumerate(lines, 1) if query in line.lower()]
    nearby = [number for number in range(1, len(lines) + 1) if any(abs(number - match) <= 2 for match in matched)]
    assert quoted == [(str(number), ":" if number in matched else "-", lines[number - 1]) for number in nearby]


@given(st.lists(st.builds(str.__mul__, st.text("a\n😀", max_size=4), st.sampled_from([1, 13_000])), max_size=3))
def test_pages_are_bounded_and_join_again(texts):
    pages = ["".join(page) for page in paginate(texts)]
    assert "".join(pages) == "".join(texts) and max(map(char_count, pages)) <= PAGE_CHARS


def test_the_list_and_searches_of_a_long_branch_come_in_bounded_pages():
    script = Script(None)
    for at in range(9000):
        script.tool("read", f"first line\nvalue {at};\nlast line", path=f"part{at}.py")
    script.add("compaction", summary="A summary.", firstKeptEntryId="none")
    requests = [{}, {"regex": "VALUE"}, {"regex": "value 7;"}, {"path": "part8.py"}]

    listed, common, rare, one_file = (found.parts for found in recalled(script, *requests))

    assert listed[0].startswith("9000 out of sight")
    for page, hint in (listed, common):
        assert len(page) <= PAGE_CHARS
        assert page.index("part8999.py") < page.index("part8998.py")
        assert "page=2" in hint
    assert int(re.search(r"of (\d+)", common[1])[1]) <= 41
    assert re.findall(r"part\d+", rare[0] + one_file[0]) == ["part7", "part8"]
