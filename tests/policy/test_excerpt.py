"""An excerpt is the head, the wanted lines with their neighbours, and the tail, with a mark at each gap."""

import json
import re
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from jev_tidy.context.estimate import char_count
from jev_tidy.policy.excerpt import excerpt
from policy.passes import GAP

LOGS = Path(__file__).with_name("logs")
"""Output of real tools, each with one failure among over a hundred lines that pass. Only the paths are changed."""


def chatter(count, start=0):
    return [f"step {number} went by without anything to report" for number in range(start, start + count)]


def buried(*lines):
    return "\n".join([*chatter(150), *lines, *chatter(150, 150)])


def test_a_text_that_fits_is_whole():
    assert excerpt("one\ntwo", 7) == ("one\ntwo", 7)


def test_a_text_with_no_error_keeps_its_head_and_its_tail_and_counts_the_rest():
    head, count, tail = re.split(r"\n\[… (\d+) lines\]\n", excerpt(buried(), 1000)[0])
    heads, tails = head.split("\n"), tail.split("\n")
    assert heads == chatter(len(heads)) and tails == chatter(len(tails), 300 - len(tails))
    assert len(heads) + int(count) + len(tails) == 300 and abs(len(heads) - len(tails)) <= 1


@pytest.mark.parametrize(
    "error",
    ["E   assert 28 == 29", "panic: it broke", "✗ it broke", "error[E0308]: mismatch", "KeyError: 'a'", "3 failed"],
)
def test_an_error_is_kept_with_two_lines_on_each_side(error):
    assert "\n".join(["lines]", *chatter(2, 148), error, *chatter(2, 150), "[…"]) in excerpt(buried(error), 1500)[0]


@pytest.mark.parametrize("line", ["tests/test_dates.py::test_error_case PASSED", "0 failed, 800 passed"])
def test_a_passing_line_that_names_an_error_takes_no_room(line):
    assert line not in excerpt(buried(line), 1500)[0]


def test_an_error_that_repeats_does_not_crowd_out_the_next():
    repeats = [line for start in range(0, 500, 5) for line in ["ERROR no route", *chatter(5, 1000 + start)]]
    assert "KeyError: 'a'" in excerpt(buried(*repeats, "KeyError: 'a'"), 2000)[0]


@pytest.mark.parametrize(
    ("name", "telling"),
    [
        ("pytest", [">       assert total(prices) == 42", "E       assert 43 == 42", "test_cart.py:63"]),
        ("go", ["got 43", "want 42", "--- FAIL: TestDiscount"]),
        ("cargo", ["panicked at src/lib.rs:58", "wrong total", "left: 43", "110 passed; 1 failed"]),
        ("vitest", ["FAIL  cart.test.js > cart > discount", "expected { total: 43", "1 failed | 110 passed"]),
        ("jest", ["● cart › discount", "expect(received).toEqual(expected)", "1 failed, 110 passed"]),
        ("tsc", ["TS2322", "Type 'string' is not assignable to type 'number'", "Found 1 error"]),
        ("traceback", ["KeyError: 'price'", "ValueError: row 55 has no price"]),
    ],
)
def test_an_excerpt_of_a_real_log_holds_its_head_its_failure_and_its_totals(name, telling):
    log = (LOGS / f"{name}.txt").read_bytes().decode()
    kept, _ = excerpt(log, 1800)
    assert kept.startswith(log.partition("\n")[0]) and kept.rstrip().endswith(log.rstrip().rpartition("\n")[2])
    assert [text for text in telling if text not in kept] == []


def test_the_gaps_of_a_file_give_its_line_numbers_around_the_wanted_line():
    lines = buried("limit = 5").split("\n")
    kept, _ = excerpt("\n".join(lines), 1500, lambda line: "limit" in line, first_line=501)
    number = 501
    for line in kept.split("\n"):
        if gap := re.fullmatch(r"\[… lines (\d+)-(\d+)\]", line):
            assert int(gap[1]) == number
            number = int(gap[2])
        else:
            assert line == lines[number - 501]
        number += 1
    assert number == 501 + len(lines) and "\n".join(lines[148:153]) in kept


def test_one_huge_line_keeps_its_ends_and_counts_the_characters_between():
    text = json.dumps([{"first": 1}, *[{"note": "nothing to see in this row"}] * 400, {"next_page": "abc"}])
    head, count, tail = re.split(r"\n\[… (\d+) chars\]\n", excerpt(text, 2000)[0])
    assert text.startswith(head) and text.endswith(tail) and len(head) + int(count) + len(tail) == len(text)
    assert "first" in head and "next_page" in tail


LINES = st.text("ab_./:-# \t\r{(中😀é\u2028\ud83d", max_size=40) | st.sampled_from(["", "error: no", "y " * 700])


@settings(max_examples=150)
@given(st.lists(LINES, max_size=8), st.integers(1, 12), st.integers(30, 3000))
def test_any_excerpt_fits_quotes_in_order_and_marks_every_gap(lines, times, most_chars):
    text = "\n".join(f"{line}{row if line else ''}" for row, line in enumerate(lines * times))
    kept, kept_chars = excerpt(text, most_chars)
    pattern, in_passage = "", False
    for line in kept.split("\n"):
        is_gap = bool(GAP.fullmatch(line))
        pattern += ".+?" if is_gap else "\n" * in_passage + re.escape(line)
        in_passage = not is_gap
    assert re.fullmatch(pattern + "\n?", text, re.DOTALL)
    assert char_count(kept) <= most_chars and kept_chars <= char_count(text)
