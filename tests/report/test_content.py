"""What the file holds, and what it never holds."""

import html
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from jev_tidy.report import Table, page, write_report
from jev_tidy.report.excerpts import Excerpts
from jev_tidy.report.plot import MOST_POINTS, plot_of
from jev_tidy.sim.timeline import Point
from report.timelines import a_pass, decision, exchange, timeline


def test_the_file_is_private_also_where_one_stood_before(tmp_path):
    old, new = tmp_path / "old.html", tmp_path / "new.html"
    old.write_text("stale " * 100_000)
    old.chmod(0o644)
    for path in (old, new):
        write_report(path, "A session", [])
        assert path.stat().st_mode & 0o777 == 0o600
    assert old.read_bytes() == new.read_bytes()


def test_a_missing_folder_is_an_os_error(tmp_path):
    with pytest.raises(FileNotFoundError):
        write_report(tmp_path / "missing" / "report.html", "A session", [])


def test_a_failed_pass_shows_its_cause_and_every_attempt(words):
    attempts = (exchange('{"state":"first"}', b"<h1>Busy", 503, "HTTP 503"), exchange("{}", b"", None, "reset"))
    text = words(timeline(a_pass(outcome="failed", failure="Jev is down", exchanges=attempts)))
    assert "1 pass failed and changed nothing. Jev is down" in text
    for part in ("503 HTTP 503 250 ms", '"state": "first"', "<h1>Busy"):
        assert part in text
    assert "no reply reset" in text


def test_the_model_and_the_tokens_are_those_that_jev_reported(words):
    text = words(timeline(a_pass(exchanges=(exchange(), exchange()))))
    assert text.count('"model": "jev-1.14.0"') == text.count('"input_tokens": 4321') == 2


def test_what_a_skipped_pass_chose_is_not_shown_as_done(words):
    text = words(timeline(a_pass(decision("a", output="x" * 4000), outcome="skipped", reason="too little to free")))
    assert "skipped too little to free" in text
    assert "read src/a.py unapplied old" in text


def test_a_call_judged_twice_has_one_row_with_the_verdict_that_changed_it(words):
    kept, cut = decision("a", "keep", reason="young"), decision("a", output="x" * 4008)
    text = words(timeline(a_pass(kept, scores={"a": (0.8,)}), a_pass(cut)))
    assert text.count("src/a.py") == 1
    assert "cut old 1,008" in text and "pass 2: cut" in text and "young" not in text


@pytest.mark.parametrize("flat", [True, False])
def test_scores_that_say_little_get_a_warning(words, flat):
    text = words(timeline(a_pass(decision("a"), scores={"a": (0.15,)}, flat_scores=flat)))
    assert ("The scores are flat in 1 pass" in text) == flat


def test_a_given_secret_appears_nowhere(words):
    key = 'plain"words'
    one = a_pass(
        decision("a", input=key, output=key, digest=key, reason=key),
        task=key,
        failure=key,
        exchanges=(exchange(key, rb'{"model": "plain\"words"}', error=key),),
    )
    text = words(timeline(one, name=key), title=key, tables=[Table(key, [key], [[key]], key)], secrets=[key, ""])
    assert "plain" not in text and "[redacted]" in text


def test_no_part_of_a_secret_survives_the_shortening_of_a_label_or_a_digest(words):
    token, body = (
        "ghp_" + "Zq8xK2mW9vB4nR7tY1cL5pD3hF6jS0aGe4Uo",
        "MIIEvQIBADANBgkqhkiG9w0BAQEFAASCBKcwggSjAgEAAoIBAQC7",
    )
    output = f"first line\n-----BEGIN PRIVATE KEY-----\n{body}\n-----END PRIVATE KEY-----\nuse {token}"
    call = decision("a", input=f"{'x' * 108} {token}", output=output, digest=f"first line\n{body}\nuse {token[:12]}")
    text = words(timeline(a_pass(call)))
    assert "Zq8x" not in text and "MIIE" not in text
    assert "Excerpt first line [redacted]" in text


@pytest.mark.parametrize(
    "code",
    [
        "rgbTo256(r, g, b) under TERM=xterm-256color",
        "https://github.com/badlogic/pi-mono/commit/3f786850e387550fdab836ed7e6dc881de23001b",
        "uses: actions/checkout@de0fac2e4500dabe0009e67214ff5f5447ce83dd",
        "go get github.com/go-git/go-git/v6@v6.0.0-alpha.2",
        "--- PASS: TestRun_IntegrationAllRefs (0.00s)",
    ],
)
def test_ordinary_code_is_not_masked(words, code):
    assert "[redacted]" not in words(timeline(a_pass(decision("a", tool="bash", input=code, output=code))))


def test_the_type_of_a_secret_flag_is_not_masked_where_it_recurs(words):
    calls = decision("a", input="--bearer-token string"), decision("b", output="args []string")
    assert "args []string" in words(timeline(a_pass(*calls)))


def test_control_characters_and_lone_surrogates_do_not_spoil_the_page(words):
    assert "red ␀? end" in words(timeline(a_pass(decision("a", output="\x1b[31mred\x1b[0m \x00\ud83d end"))))


def test_rows_past_the_limit_are_counted_and_the_largest_stay(words, monkeypatch, tmp_path):
    monkeypatch.setattr(page, "MOST_BYTES", 150_000)
    monkeypatch.setattr(page, "MOST_MARKUP_BYTES", 100_000)
    calls = [decision(f"c{n}", output="x " * (200 + 10 * n)) for n in range(400)]
    text = words(timeline(a_pass(*calls, exchanges=(exchange(),) * 300)))
    assert (tmp_path / "report.html").stat().st_size < 151_000
    assert re.search(r"only the \d+ largest of 400 calls", text) and "of 300 requests are listed" in text
    assert "src/c399.py" in text and "src/c0.py" not in text


@given(st.lists(st.text("a<&é😀\n", max_size=400), max_size=8), st.integers(800, 4000))
def test_texts_share_the_budget_and_keep_their_own_start_and_end(texts, budget):
    excerpts = Excerpts([])
    added = [excerpts.add(text) for text in texts]
    excerpts.share(budget)
    assert sum(len(one.html.encode()) for one in added) <= budget
    for text, one in zip(texts, added, strict=True):
        assert text.startswith(one.head) and text.endswith(one.tail)
        assert len(one.head) + one.omitted_chars + len(one.tail) == len(text)
    if len(html.escape("".join(texts)).encode()) <= budget:
        assert not excerpts.shortened


def test_the_plot_marks_each_pass_and_summary_at_its_turn():
    passes = (a_pass(turn=10), a_pass(outcome="failed", turn=21))
    plot = plot_of(timeline(*passes, turns=101, summary_turns=(21,), summary_turns_alone=(15, 31)))
    assert [(mark.kind, mark.x) for mark in plot.tidied.marks] == [("applied", 9), ("failed", 20), ("summary", 20)]
    assert [mark.x for mark in plot.alone.marks] == [14, 30]
    assert plot.tidied.marks[0].y < plot.line_y


def test_a_limit_far_above_the_context_does_not_flatten_its_curve(words):
    assert min(float(point.split(",")[1]) for point in plot_of(timeline(line=983_616)).tidied.points.split()) < 20
    assert "compaction threshold" in words(timeline()) and "threshold" not in words(timeline(line=983_616))


def test_a_long_curve_is_thinned_without_losing_its_peak():
    curve = tuple(Point(turn, 90_000 if turn == 7_777 else 1_000 + turn % 7, 1_000) for turn in range(30_000))
    plot = plot_of(timeline(curve=curve))
    heights = [float(point.split(",")[1]) for point in plot.tidied.points.split()]
    assert len(heights) <= MOST_POINTS + 2 and min(heights) < plot.line_y


@pytest.mark.parametrize("turns", [0, 1])
def test_a_session_with_no_course_and_no_pass_says_so(words, turns):
    text = words(timeline(turns=turns, line=None))
    assert "No pass ran" in text and "Context" not in text


def test_the_callers_tables_come_before_the_sessions(words):
    text = words(
        timeline(name="one.jsonl"), tables=[Table("Loss", ["Judge", "Ratio"], [["rules", "0.21"]], "A proxy.")]
    )
    assert "Loss Judge Ratio rules 0.21 A proxy. Sessions one.jsonl" in text


def test_summaries_are_counted_only_where_the_story_has_any(words):
    assert "summar" not in words(timeline(a_pass()))
    assert "pi writes no summary instead of 2" in words(timeline(a_pass(), summary_turns_alone=(15, 31)))


def test_a_call_rebuilt_from_a_record_is_named_by_its_label(words):
    cut = decision("a")
    rebuilt = replace(cut, candidate=replace(cut.candidate, pairs=()))
    assert "read src/a.py cut" in words(timeline(a_pass(rebuilt)))
