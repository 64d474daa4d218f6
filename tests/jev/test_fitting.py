"""Requests stay within limits as the stand-in counts them, and are few."""

import base64
import json
import random
import uuid
from pathlib import Path

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from jev.inquiries import NEEDED, PROSE, inquiry, subject
from jev_tidy.jev.fitting import SHORTENED, estimate_tokens, pack
from jev_tidy.jev.route import Limits, resolve_route
from worker_harness.contract import count_tokens
from worker_harness.services import SERVICES, evidence_of

RANDOM = random.Random(0)
# Each kind of text, with the characters a token that are reported for Jev or, for the last three, usual.
TEXTS = {
    "english": (PROSE * 30, 3.9),
    "code": (Path(json.decoder.__file__).read_text(), 3.5),
    "json": (json.dumps([{"id": n, "ok": True, "tags": ["a", "b"]} for n in range(80)], separators=(",", ":")), 2.2),
    "chinese": ("请修复日期解析器，然后运行测试。" * 100, 1.0),
    "russian": ("Исправь разбор дат и запусти тесты. " * 60, 2.5),
    "hex": (RANDOM.randbytes(1500).hex(), 1.5),
    "uuid": (" ".join(str(uuid.UUID(bytes=RANDOM.randbytes(16))) for _ in range(80)), 1.4),
    "base64": (base64.b64encode(RANDOM.randbytes(2000)).decode(), 1.3),
}
texts = st.builds(
    lambda kind, chars: (TEXTS[kind][0] * 100)[:chars],
    st.sampled_from(list(TEXTS)),
    st.sampled_from([0, 50, 2_000, 20_000, 70_000]),
)


def bodies(asked, limits=None, model="jev-latest"):
    return [json.loads(batch.body(model)) for batch in pack(asked, limits or Limits())]


@pytest.mark.parametrize("kind", TEXTS)
def test_the_estimate_is_high_but_not_wasteful(kind):
    text, chars_a_token = TEXTS[kind]
    estimate = estimate_tokens(msgspec.json.encode(text))
    assert max(len(text) / chars_a_token, count_tokens(text)) <= estimate <= 2.5 * len(text) / chars_a_token


@settings(max_examples=30)
@given(
    st.sampled_from(["typesafe", "vercel", "http://localhost"]),
    texts,
    texts,
    st.lists(st.tuples(texts, st.booleans(), st.integers(1, 3)), max_size=5),
)
def test_each_subject_is_asked_once_beside_its_evidence_within_the_limits(name, task, latest, drawn):
    route = resolve_route({"JEV_TIDY_KEY": "k"}, route=name)
    subjects = [
        subject(number, text, whole=whole, questions=(NEEDED,) * questions)
        for number, (text, whole, questions) in enumerate(drawn)
    ]
    seen = []
    for batch in pack(inquiry(subjects, task=task, latest=latest), route.limits):
        body = SERVICES[route.name].parse(batch.body(route.model))
        SERVICES[route.name].billed_tokens(body)
        assert body["state"]["task"][:10] == task[:10]
        seen += [evidence_of(question, body["state"]) for question in body["questions"].values()]
    for one in subjects:
        shown = [evidence for evidence in seen if evidence["number"] == one.evidence["number"]]
        assert len(shown) == len(one.questions) or (one.whole and not shown and len(one.evidence["text"]) > 2_000)
        assert all(evidence == one.evidence or (SHORTENED in evidence["text"] and not one.whole) for evidence in shown)


def test_a_question_names_its_evidence_and_its_label():
    (body,) = bodies(inquiry(2))
    assert body["questions"]["c1_0"]["instructions"] == (
        "About `candidates.c1` (read src/1.py): Will `task` need the output of `candidates.c1` again?"
    )


def test_a_thousand_subjects_take_few_full_requests():
    *full, _ = bodies(inquiry([subject(number, PROSE * 12) for number in range(1000)]))
    assert len(full) <= 12
    assert all(count_tokens(body["state"]) > 0.7 * 32_000 for body in full)


def test_an_inquirys_own_limits_and_the_routes_count_of_questions_hold():
    subjects = [subject(number, PROSE * 5) for number in range(70)]
    assert max(count_tokens(body["state"]) for body in bodies(inquiry(subjects, max_state_tokens=2000))) <= 2000
    assert max(map(count_tokens, bodies(inquiry(subjects, max_request_tokens=2000)))) <= 2000
    assert [len(body["questions"]) for body in bodies(inquiry(subjects), Limits(questions=64))] == [64, 6]


def test_the_lean_state_stands_in_for_one_that_is_too_large():
    assert "latest" not in bodies(inquiry(1, latest=PROSE * 2000))[0]["state"]
    (body,) = bodies(inquiry([subject(0, PROSE * 900, whole=True)], latest=PROSE * 400))
    assert "latest" not in body["state"]


def test_evidence_of_many_short_strings_is_shortened_too():
    (body,) = bodies(inquiry([subject(0, [f"line {number}" for number in range(20_000)])]))
    assert SHORTENED in body["state"]["candidates"]["c0"]["text"]
