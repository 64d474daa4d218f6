"""The NDJSON and receipt readers, on input that nobody meant."""

import contextlib
import json

import trio
from hypothesis import given, settings
from hypothesis import strategies as st

from jev_tidy.policy.receipts import read_receipt
from jev_tidy_protocol.entries import Entry, Message
from jev_tidy_protocol.events import Entries
from jev_tidy_protocol.ndjson import MAX_DEPTH, BadLine, LineSplitter, PastLimit, decode_entry, decode_event, encode
from worker_harness import Script, hosted

ENTRY = {
    "type": "message",
    "id": "a",
    "message": {
        "role": "assistant",
        "content": [{"type": "text", "text": "é"}, {"type": "toolCall", "id": "c", "name": "read", "arguments": {}}],
        "usage": {"totalTokens": 5},
    },
}
LINE = json.dumps({"type": "entries", "entries": [ENTRY]}).encode()
AWKWARD = ["\ud800", "\udc00", "😀", "\\", '"', "\\ud800", "\u2028", "\n", "\r", "\0", "[", "{", "a"]
texts = st.lists(st.sampled_from(AWKWARD), max_size=8).map("".join)
values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | texts,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(["type", "text"]), inner),
    max_leaves=4,
)


def lines_of(*chunks):
    splitter = LineSplitter()
    return [line for chunk in [*filter(None, chunks), b""] for line in splitter.feed(chunk)]


def take_in(line):
    """What is decoded must also be fit for the worker to hold."""
    with contextlib.suppress(BadLine):
        decode_entry(line)
    with contextlib.suppress(BadLine):
        if isinstance(event := decode_event(line), Entries):
            encode(event)
            trio.run(hold, event.entries)


async def hold(entries):
    async with hosted(Script(None)) as pi:
        await pi.append(*entries)
        assert (await pi.boundary()).outcome == "idle"


def places(value):
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield value, key
        yield from places(value[key])


@given(
    st.lists(st.lists(st.sampled_from([b"\n", b"\r", b" ", b"a", b"\xef", b"\xbb\xbf", b"\xe2\x80\xa8"])).map(b"".join))
)
def test_where_the_chunks_end_makes_no_difference(chunks):
    whole = b"".join(chunks)
    expected = enumerate(whole.removeprefix(b"\xef\xbb\xbf").split(b"\n"), 1)

    assert lines_of(*chunks) == [(number, line) for number, line in expected if line.strip()]


@settings(max_examples=300)
@given(st.integers(0, len(LINE)), st.integers(0, 20), st.binary(max_size=6) | texts.map(lambda t: ascii(t).encode()))
def test_damaged_bytes_are_read_or_refused_as_a_bad_line(start, length, rubbish):
    take_in(LINE[:start] + rubbish + LINE[start + length :])


@settings(max_examples=300)
@given(st.data(), values)
def test_any_value_in_any_field_is_read_or_refused_as_a_bad_line(data, value):
    event = json.loads(LINE)
    spots = list(places(event))
    holder, key = spots[data.draw(st.integers(0, len(spots) - 1))]
    holder[key] = value

    take_in(json.dumps(event).encode())


@given(texts)
def test_any_text_that_pi_can_write_arrives_at_its_length(text):
    line = json.dumps(
        {"type": "entries", "entries": [{"type": "message", "message": {"role": "user", "content": text}}]}
    )
    mended = text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")

    assert decode_event(line.encode()) == Entries((Entry("message", message=Message("user", mended)),))


@given(st.integers(MAX_DEPTH - 3, MAX_DEPTH + 3), texts)
def test_only_brackets_outside_strings_count_as_nesting(depth, text):
    data = "[" * (depth - 1) + json.dumps(text * 100) + "]" * (depth - 1)
    try:
        decode_entry(f'{{"type": "custom", "id": {json.dumps(text)}, "data": {data}}}'.encode())
    except PastLimit:
        assert depth > MAX_DEPTH
    else:
        assert depth <= MAX_DEPTH


LANDED = ["fresh", "cached", "stale_served (3 days)"]
PIECES = [
    "\n",
    "  ",
    " ",
    "cost: ",
    "header: ",
    "  -> ",
    "/a",
    "x",
    "(",
    ")",
    '"paths"',
    '"served_from_tree"',
    "\ud800",
]


@settings(max_examples=300)
@given(st.lists(st.sampled_from([*PIECES, *LANDED, "\ncost: 1", "\nx  fresh  -> /a"]), max_size=14).map("".join))
def test_a_receipt_names_only_absolute_files_that_stand_in_it(output):
    receipt = read_receipt(output)

    assert all(file.startswith("/") and f"  -> {file}" in output for file in (receipt.files if receipt else ()))


@given(st.lists(st.sampled_from(LANDED) | st.from_regex(r"[a-z_,]{1,12}", fullmatch=True), min_size=1), st.booleans())
def test_a_receipt_is_certain_only_if_every_answer_landed(outcomes, as_json):
    files = tuple(f"/tenant/{number}.json" for number in range(len(outcomes)))
    answers = list(zip(outcomes, files, strict=True))
    paths = [{"outcome": {"kind": outcome.partition(" (")[0]}, "file": file} for outcome, file in answers]
    lines = [f"shop/item  {outcome}  Acme  -> {file}" for outcome, file in answers]
    output = json.dumps({"served_from_tree": True, "paths": paths}) if as_json else "\n".join([*lines, "cost: $1"])

    assert read_receipt(output).files == (files if set(outcomes) <= {*LANDED, "stale_served"} else ())


@given(values, values)
def test_a_json_receipt_of_another_shape_is_uncertain(outcome, file):
    output = json.dumps({"served_from_tree": True, "paths": [{"outcome": outcome, "file": file}]})

    assert read_receipt(output).files == ()
