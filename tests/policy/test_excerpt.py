"""An excerpt keeps errors with their frames, the last lines and the lines that differ, with a mark at each gap."""

import json
import re
from itertools import product
from pathlib import Path

import pytest
from hypothesis import given, seed, settings
from hypothesis import strategies as st

from jev_tidy.context.estimate import char_count
from jev_tidy.policy.excerpt import MARK_CHARS, excerpt, shortened
from jev_tidy_protocol.marks import GAP_PATTERN

LOGS = Path(__file__).with_name("logs")
"""Output of real tools, each with one failure among over a hundred lines that pass. Only the paths are changed."""
NAMES = list(product(["parse", "load", "save", "merge", "sort", "copy"], ["cart", "price", "user", "date", "tax"]))


def chatter(count, start=0):
    return [f"step {number} went by without anything to report" for number in range(start, start + count)]


def buried(*lines):
    return "\n".join([*chatter(150), *lines, *chatter(150, 150)])


def real_log(name):
    return (LOGS / f"{name}.txt").read_bytes().decode()


def quoted(text):
    return "|" + text.replace("\n", "\n|")


def test_a_text_that_fits_is_whole():
    assert excerpt("one\ntwo", 7) == ("one\ntwo", 7)
    assert excerpt("one\ntwo", 9, quote=quoted) == ("|one\n|two", 7)


def test_lines_alike_but_for_their_numbers_are_counted_and_the_one_that_differs_is_kept():
    kept, _ = excerpt(buried("using the old schema"), 1000)
    gap = "[… 149 similar lines]"
    assert kept.split("\n") == [*chatter(1), gap, "using the old schema", gap, *chatter(1, 299)]


@pytest.mark.parametrize(
    "form",
    [
        "=== RUN   Test{0}{1}\n--- PASS: Test{0}{1} (0.0{2}s)",
        "test {0}::{1} ... ok",
        "  ✓ can {0} a {1} ({2} ms)",
        "tests/test_{0}_{1}.py ....s......x..   [ {2}%]",
        "........................................ [ {2}%]",
        "Downloading {0}-{1}.whl ━━━━━━━╸   {2}/30 MB",
    ],
)
def test_passes_dots_and_bars_do_not_fill_the_room(form):
    lines = [form.format(verb.title(), noun, number) for number, (verb, noun) in enumerate(NAMES * 3)]
    kept, _ = excerpt("\n".join([*lines, "90 passed in 2s"]), 1000)
    assert len(kept.split("\n")) <= 4 and kept.endswith("similar lines]\n90 passed in 2s")


@pytest.mark.parametrize(
    "error",
    ["E   assert 28 == 29", "panic: it broke", "✗ it broke", "error[E0308]: mismatch", "KeyError: 'a'", "3 failed"],
)
def test_an_error_is_kept_among_lines_that_all_differ(error):
    lines = [f"we {verb} the {noun}" for verb, noun in NAMES]
    assert error in excerpt("\n".join([*lines, error, *lines]), 120)[0]


@pytest.mark.parametrize("line", ["tests/test_dates.py::test_error_case PASSED", "0 failed, 800 passed"])
def test_a_passing_line_that_names_an_error_is_not_one(line):
    lines = [f"we {verb} the {noun}" for verb, noun in NAMES]
    assert line not in excerpt("\n".join([*lines, line, *lines]), 300)[0]


def test_an_error_that_repeats_does_not_crowd_out_the_next():
    repeats = [line for start in range(0, 500, 5) for line in [f"ERROR no route {start}", *chatter(5, 1000 + start)]]
    kept, _ = excerpt(buried(*repeats, "KeyError: 'a'"), 2000)
    assert "KeyError: 'a'" in kept and kept.count("no route") <= 3


def test_many_errors_leave_room_for_the_first_frame_and_the_totals():
    lines = [f"error: cannot {verb} the {noun}\n  --> {verb}/{noun}.rs:1" for verb, noun in NAMES]
    kept, _ = excerpt("\n".join([*lines, "gave up after 9s"]), 300)
    assert lines[0] in kept and kept.endswith("gave up after 9s")


def test_a_traceback_is_whole_though_its_lines_are_alike():
    stack = [f'  File "{noun}.py", line 1, in {verb}_{noun}\n    self.{verb}_next()' for verb, noun in NAMES]
    traceback = "\n".join(["Traceback (most recent call last):", *stack, "KeyError: 'a'"])
    assert traceback in excerpt(buried(traceback), 2500)[0]


@pytest.mark.parametrize("line", ["[main 3f2a9c1] Round prices", "Preview at https://example.com/p/7"])
def test_a_hash_or_an_address_is_kept_in_little_room(line):
    lines = [f"we {verb} the {noun}" for verb, noun in NAMES]
    assert line in excerpt("\n".join([*lines, line, *lines]), 120)[0]


def test_a_paste_keeps_its_sentences_and_counts_its_rows():
    rows = [f"{number},{noun},{verb},{number * 7}" for number, (verb, noun) in enumerate(NAMES * 20)]
    sentences = ["Here are the orders.", "Never round the last column.", "Which ones are late?"]
    text = "\n".join([sentences[0], *rows, sentences[1], *rows, sentences[2]])
    kept, _ = excerpt(text, 900, lambda line: " " in line)
    assert all(sentence in kept for sentence in sentences) and "[… 600 similar lines]" in kept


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
def test_an_excerpt_of_a_real_log_holds_its_failure_and_its_totals(name, telling):
    log = real_log(name)
    kept, _ = excerpt(log, 700)
    assert kept.rstrip().endswith(log.rstrip().rpartition("\n")[2])
    assert [text for text in telling if text not in kept] == []


def test_more_room_is_not_spent_on_passes():
    kept, _ = excerpt(real_log("go"), 5000)
    assert "got 43" in kept and kept.count("--- PASS") <= 5


def test_one_huge_line_keeps_its_ends_and_counts_the_characters_between():
    text = json.dumps([{"first": 1}, *[{"note": "nothing to see in this row"}] * 400, {"next_page": "abc"}])
    kept, kept_chars = excerpt(text, 2000)
    head, count, tail = re.split(r"\n\[… (\d+) chars\]\n", kept)
    assert text.startswith(head) and text.endswith(tail) and kept_chars == len(head + tail) == len(text) - int(count)
    assert "first" in head and "next_page" in tail


def test_shortened_prose_keeps_its_ends_and_its_note():
    kept = shortened("Start " + "word " * 200 + "end.", 200, note=" id=7")
    assert re.fullmatch(r"Start[ word]+\n\[… \d+ chars id=7\]\n[ word]+end\.", kept) and len(kept) <= 200


LINES = st.text("ab_./:-# \t\r{(中😀é\u2028\ud83d", max_size=40) | st.sampled_from(
    ["", "error: no", "  at here", "ok 1", "y " * 700, "😀" * 200 + "y" * 200]
)


@seed(1)
@settings(max_examples=300, deadline=None)
@given(st.lists(LINES, max_size=8), st.integers(1, 12), st.integers(MARK_CHARS, 1500), st.sampled_from([str, quoted]))
def test_any_excerpt_fits_quotes_in_order_and_counts_every_gap(lines, times, most_chars, quote):
    text = "\n".join(f"{line}{row if line else ''}" for row, line in enumerate(lines * times))
    kept, kept_chars = excerpt(text, most_chars, quote=quote)
    assert char_count(kept) <= most_chars and kept_chars <= char_count(text)
    rest = text + "\n"
    for line in kept.split("\n"):
        if not re.fullmatch(GAP_PATTERN, line):
            verbatim = line.removeprefix(quote(""))
            assert rest.startswith(verbatim)
            rest = rest.removeprefix(verbatim).removeprefix("\n")
        elif line.endswith("chars]"):
            units = rest.encode("utf-16-le", "surrogatepass")[2 * int(line.split()[1]) :]
            rest = units.decode("utf-16-le", "surrogatepass").removeprefix("\n")
        else:
            rest = rest.split("\n", int(line.split()[1]))[-1]
    assert rest in ("", "\n")
