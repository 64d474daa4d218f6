import cProfile
import os
import pstats
import random
import subprocess
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from jev_tidy.policy.selection import select
from pi_harness.tools import ROOT
from policy.digest.cases import assert_faithful, case_of, cuts_of, freed_share
from worker_harness.script import Script, output


def source(seed, lines=100):
    draw = random.Random(seed)
    words = ("parse", "date", "token", "cache", "ledger", "retry", "limit", "route", "queue", "frame")
    rows = (f"    {'_'.join(draw.sample(words, 3))} = {'.'.join(draw.sample(words, 3))}({n})" for n in range(lines))
    return "\n".join(rows)


def coding(count):
    script = Script()
    for seed in range(count):
        script.tool("read", source(seed), path=f"src/part{seed}.py")
    return script


@pytest.mark.parametrize("target", [0.25, 0.4, 0.5])
def test_the_target_is_freed_and_little_more(target):
    assert min(target, 0.49) <= freed_share(case_of(coding(20), target)) <= min(target + 0.01, 0.5)


def test_many_small_outputs_do_not_overshoot_the_target():
    script = Script()
    for seed in range(200):
        script.tool("read", source(seed, 12), path=f"src/part{seed}.py")
    assert 0.4 <= freed_share(case_of(script)) <= 0.41


def test_every_candidate_gets_a_decision_with_a_reason():
    case = case_of(coding(20))
    decisions = select(case)
    assert [decision.candidate for decision in decisions] == case.candidates
    assert {decision.action for decision in decisions} == {"cut", "keep"}
    assert all(decision.reason for decision in decisions)


@pytest.mark.parametrize("count", range(12, 18))
def test_a_digest_is_a_quarter_of_its_output_at_most(count):
    for cut in cuts_of(case_of(coding(count))).values():
        assert len(cut.text.partition("\n")[2]) <= cut.candidate.tokens


@pytest.mark.parametrize("text", [source(0, 3000), "x" * 200_000, "\n" * 50_000], ids=["source", "one line", "blank"])
def test_one_giant_output_gets_a_longer_digest_rather_than_pass_the_half(text):
    script = Script()
    script.tool("read", text, path="giant")
    assert 0.399 <= freed_share(case_of(script)) <= 0.45


def test_images_that_would_pass_the_half_stay():
    script = Script()
    album = script.tool("shots", [{"type": "image", "data": "AA=="}] * 20)
    script.reads(6)
    case = case_of(script)
    assert album not in cuts_of(case) and 0.25 <= freed_share(case) <= 0.5


def test_digests_are_not_emptied_for_a_target_that_is_out_of_reach():
    script = coding(10)
    script.assistant("." * 90_000)
    case = case_of(script)
    cuts = cuts_of(case).values()
    assert len(cuts) == 10 and 0.25 < freed_share(case) < 0.4
    assert sum(len(cut.text) for cut in cuts) > 0.08 * 4 * sum(cut.candidate.tokens for cut in cuts)


def test_digests_are_tightened_rather_than_miss_a_quarter_or_the_line():
    script = coding(10)
    script.assistant("." * 128_000)
    case = case_of(script)
    bare_tokens = sum(candidate.tokens - 25 for candidate in case.candidates)
    assert 0.25 < bare_tokens / case.view.tokens < 0.27, "lean digests must be too long for this case"
    assert freed_share(case) >= 0.25
    assert freed_share(replace(case, needed_tokens=bare_tokens)) >= bare_tokens / case.view.tokens


def test_the_note_names_recall_only_where_the_model_has_it():
    case = case_of(coding(4))
    assert all(f"tidy_recall id={it}" in cut.text for it, cut in cuts_of(case).items())
    assert not any("tidy_recall" in cut.text for cut in cuts_of(replace(case, recall=False)).values())


def test_nothing_to_cut_is_no_decision():
    assert select(case_of(Script())) == []


LINES = st.text("ab_./:-# \t\r{(中😀é\u2028", max_size=40) | st.sampled_from(["", "error: no", "def f():", "y " * 700])
OUTPUTS = st.tuples(st.sampled_from(["read", "bash"]), st.lists(LINES, max_size=8), st.integers(1, 12), st.booleans())


@settings(max_examples=150)
@given(st.lists(OUTPUTS, max_size=6), st.integers(0, 9000), st.sampled_from([0.25, 0.4, 0.5]))
def test_any_pass_is_faithful_and_frees_half_at_most(outputs, prose_chars, target):
    script = Script()
    for number, (tool, lines, times, image) in enumerate(outputs):
        text = "\n".join(f"{line}{row if line else ''}" for row, line in enumerate(lines * times))
        script.tool(tool, [{"type": "text", "text": text}, *[{"type": "image"}] * image], path=f"{number}.py")
    script.assistant("." * prose_chars)
    case = case_of(script, target)
    cuts = cuts_of(case).values()
    assert sum(cut.freed_tokens for cut in cuts) <= case.most_tokens
    for cut in cuts:
        assert cut.freed_tokens > 0
        assert_faithful(cut)


def test_ten_times_the_session_takes_at_most_twelve_times_the_steps():
    def steps(count):
        script = Script()
        for seed in range(count):
            script.tool("read", f"{source(seed, 10)}\n{output(seed, 100)}", path=f"src/part{seed}.py")
        case, profile = case_of(script), cProfile.Profile()
        profile.runcall(select, case)
        return pstats.Stats(profile).total_calls

    assert steps(1000) <= 12 * steps(100)


def test_the_cuts_do_not_depend_on_the_hash_seed():
    program = "from policy.digest.test_selection import *; print([cut.text for cut in select(case_of(coding(20)))])"
    printed = {
        subprocess.check_output(
            [sys.executable, "-c", program], cwd=ROOT / "tests", env=os.environ | {"PYTHONHASHSEED": seed}
        )
        for seed in "12"
    }
    assert len(printed) == 1
