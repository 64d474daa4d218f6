"""Whatever was cut comes back byte for byte, after any history of passes, undos, other edits and summaries."""

import json
import re
from pathlib import Path

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from pi_harness import Pi, ScriptedModel

PAGE_UNITS = 24_000
ANY_CHARACTER = st.one_of(st.sampled_from('ab \n\r\u2028😀字\ud800\udfff\\"\x00'), st.characters())
TEXT = st.builds(
    lambda head, unit, times: {"type": "text", "text": head + unit * times},
    st.text(ANY_CHARACTER, max_size=3),
    st.text(ANY_CHARACTER, max_size=8),
    st.sampled_from([1, 30, 13_000]),
)
IMAGE = st.builds(lambda data: {"type": "image", "data": data.hex(), "mimeType": "image/png"}, st.binary(max_size=4))
OUTPUTS = st.lists(st.lists(TEXT | IMAGE, max_size=3), min_size=3, max_size=3)
# "lose" is a cut whose record is missing.
ACTIONS = st.sampled_from(["cut", "cut", "drop", "lose", "hold", "undo", "redact", "summarise"])
STEPS = st.lists(st.tuples(ACTIONS, st.integers(0, 2)), min_size=1, max_size=8)
REDACTED = [{"type": "text", "text": "redacted"}]


@pytest.fixture(scope="module")
def rpc(tmp_path_factory):
    with ScriptedModel() as model:
        pi = Pi(tmp_path_factory.mktemp("probe"), model)
        pi.extensions = [Path(__file__).with_name("probe.ts")]
        with pi.rpc() as rpc:
            yield rpc


@pytest.fixture(scope="module")
def play(rpc):
    def run(outputs, steps):
        history = {"outputs": outputs, "steps": [{"action": action, "target": target} for action, target in steps]}
        rpc.events.clear()
        return json.loads(rpc.command(f"/probe {json.dumps(history)}"))

    return run


def units(text):
    return text.encode("utf-16-le", "surrogatepass")


def flatten(blocks):
    return b"".join(units(block["text"] if block["type"] == "text" else f"<image {block['data']}>") for block in blocks)


def without_hints(pages):
    if len(pages) == 1:
        return pages
    assert all(page[-1]["text"].startswith(f"[page {at} of {len(pages)}") for at, page in enumerate(pages, 1))
    return [page[:-1] for page in pages]


def follow(outputs, steps):
    """The steps that are possible, and what each output holds but for jev-tidy's edits."""
    possible, expected, dropped, first_kept = [], list(outputs), set(), 0
    for action, target in steps:
        if target < first_kept or (target in dropped and action in ("cut", "lose", "drop")):
            continue
        if action == "drop":
            dropped.add(target)
        elif action in ("undo", "redact"):
            dropped.discard(target)
        possible.append((action, target))
        if action == "summarise":
            first_kept = target
        elif action == "redact":
            expected[target] = REDACTED
    return possible, expected


@settings(max_examples=80)
@given(OUTPUTS, STEPS)
@example([[{"type": "text", "text": "a" + "😀" * 30_000}], [], []], [("cut", 0), ("drop", 0), ("summarise", 2)])
@example([[{"type": "text", "text": "a"}], [], []], [("cut", 0), ("drop", 0), ("undo", 0), ("drop", 0)])
def test_whatever_was_cut_is_recalled_byte_for_byte(play, outputs, steps):
    steps, expected = follow(outputs, steps)

    played = play(outputs, steps)

    for target, pages in enumerate(played["byId"]):
        pages = without_hints(pages)
        assert b"".join(map(flatten, pages)) == flatten(expected[target])
        texts = [[block.get("text", "") for block in page] for page in pages]
        assert all(len(units("".join(page))) <= 2 * PAGE_UNITS for page in texts)
        assert lone_surrogates(text for page in texts for text in page) == lone_surrogates(
            block.get("text", "") for block in expected[target]
        )
    for held, committed in played["heldAndCommitted"]:
        assert held == committed


def lone_surrogates(texts):
    return sum(len(re.findall("[\ud800-\udfff]", units(text).decode("utf-16-le", "surrogatepass"))) for text in texts)
