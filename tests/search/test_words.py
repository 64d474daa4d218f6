"""What a query finds on the present branch, and in which order."""

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from jev_tidy.recall.library import Library
from search.searching import saying, search, texts
from worker_harness import Script, output

CAUSE = "Root cause found: hard-wrapped list continuations"
OTHERS = ("The tests pass.", "Nothing else changed.", "Shall I commit?", "It is done.", "Next comes the lexer.")


@pytest.mark.parametrize("query", ["root cause hard-wrapped", "WRAPPED root", "continuation wrapping", "causes"])
def test_words_are_found_in_any_order_case_and_inflection(query):
    assert texts(saying(CAUSE, *OTHERS), query) == [CAUSE]


def test_the_text_as_typed_comes_first_then_its_words_in_a_row_then_any_of_them():
    padding = ", as the long log of last night's build on the slow machine shows"
    best_first = [f"The cache misses{padding}{padding}", f"A cached miss{padding}", "Misses: cache", "One cache"]
    assert texts(saying(*best_first, *OTHERS), "cache misses") == best_first


@pytest.mark.parametrize("query", ["parse date", "parseDate", "parse_date", "ParseDate()"])
def test_a_name_is_found_by_its_parts_however_either_is_written(query):
    names = {"Call parseDate here", "Call parse_date there", "We parse dates"}
    assert set(texts(saying(*names, *OTHERS), query)) == names


@pytest.mark.parametrize(
    ("query", "text"),
    [
        ("데이터베이스 연결", "연결이 끊어져서 데이터베이스를 다시 시작했습니다"),
        ("连接数据库", "因为数据库的连接超时，所以重试了"),
        ("库", "因为数据库的连接超时，所以重试了"),
        ("किताब", "यह किताब नई है"),
        ("redis", "我们用Redis做缓存"),
        ("github", "Pushed to GitHub"),
        ("http server", "class HTTPServer:"),
        ("resume", "Her résumé"),
        ("=>", "const f = () => 1"),
        ("ntinuatio", CAUSE),
    ],
)
def test_other_scripts_symbols_and_parts_of_words_are_found(query, text):
    assert texts(saying(text, "파일을 저장했습니다", "文件已经保存", *OTHERS), query) == [text]


def test_a_hit_is_the_passage_that_matches_with_its_id_its_author_and_its_call():
    script = Script(None)
    result_id = script.tool("bash", f"{output(1)}\n{CAUSE}\n{output(2)}", command="make lint")
    (hit,) = search(script, "continuations").hits
    assert (hit.id, hit.kind, hit.subject, hit.origin) == (result_id, "bash result", "make lint", "")
    assert CAUSE in hit.text and len(hit.text) <= 802
    assert [(hit.id, hit.kind) for hit in search(script, "lint").hits] == [(f"{result_id}.call", "bash call")]


def test_what_was_said_comes_before_an_output_that_matches_as_well():
    script = saying(*OTHERS)
    script.user("zebra one")
    script.tool("read", "zebra two", path="a")
    assert texts(script, "zebra") == ["zebra one", "zebra two"]


def test_duplicates_stand_once_as_the_newest():
    script = Script(None)
    ids = [script.tool("read", CAUSE, path="notes.md") for _ in range(3)]
    assert [hit.id for hit in search(script, "cause").hits] == ids[-1:]


def test_earlier_searches_and_their_results_are_not_searched():
    script = saying(CAUSE)
    script.tool("tidy_recall", "An answer about the root cause", query="root cause")
    assert texts(script, "root cause") == [CAUSE]


def test_within_leaves_only_those_ids_though_another_has_the_same_text():
    script = saying(CAUSE, CAUSE, "Another cause")
    first_id = script.raw[0]["id"]
    assert [hit.id for hit in search(script, "cause", within=(first_id,)).hits] == [first_id]


def test_a_later_search_follows_new_entries_and_new_masks():
    script, library = saying("zebra hunter2"), Library()
    assert texts(script, "zebra", library=library) == ["zebra hunter2"]
    script.edit(script.leaf, "zebra ***")
    script.user("a new zebra")
    assert set(texts(script, "zebra", library=library)) == {"zebra ***", "a new zebra"}
    assert not texts(script, "hunter2", library=library)


def test_a_very_long_query_is_shortened_and_the_answer_says_so():
    found = search(saying("zebra", "giraffe"), f"zebra {'x ' * 500} giraffe")
    assert [hit.text for hit in found.hits] == ["zebra"]
    assert found.notes == ("Only the first 1,000 characters of the query count.",)


SYNTAX = [*"\"'*^:(){}+-,\\ \n\0\ud800\udfff", '""', " AND ", " OR ", " NOT ", "NEAR(", "words:", "한", "“", "\u0301"]


@given(st.lists(st.sampled_from(SYNTAX) | st.text(st.characters(exclude_categories=()), max_size=4)).map("".join))
@example("")
@example('" NOT "')
def test_any_text_is_a_valid_query_and_hides_no_word_beside_it(noise):
    script, library = saying("zebra", *OTHERS), Library()
    assert not search(script, noise, library=library).progress
    assert "zebra" in texts(script, f"{noise} zebra {noise}", library=library)


@pytest.mark.parametrize("query", ["“zebra”", "zebra—giraffe", "giraffe，zebra", "giraffe…zebra", "giraffe→zebra"])
def test_punctuation_of_any_script_parts_the_words_of_a_query(query):
    assert texts(saying("One zebra", *OTHERS), query) == ["One zebra"]
