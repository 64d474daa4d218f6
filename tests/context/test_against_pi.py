"""The projection, the estimate and the cut point, beside pi's own code."""

import json
import os
import random
import subprocess
from pathlib import Path

import pytest

from jev_tidy.context.branch import Branch
from jev_tidy.context.cut_point import cut_point
from jev_tidy.formats.files import read_recording
from jev_tidy.formats.pi import numbered_id
from worker_harness import Script, call

WINDOWS = (0, 1, 40, 300, 8000, 20_000, 10**7)
IMAGE = {"type": "image", "data": "AAAA", "mimeType": "image/png"}
WORDS = ("plain ", "😀", "é", "漢字", '"quoted\\"', "\n", "\u2028", "\x01", "\t")


def our_view(path):
    rows = [json.loads(line) for line in path.read_bytes().split(b"\n") if line][1:]
    places = {row.get("id", numbered_id(place + 1)): place for place, row in enumerate(rows)}
    branch = Branch.of(read_recording(path, print).branch)
    view = branch.project()
    assert (branch.tokens, len(branch)) == (view.tokens, len(view.slots))
    return {
        "slots": [[places[slot.id], slot.role, slot.tokens] for slot in view.slots],
        "tokens": view.tokens,
        "cutPoints": [cut_point(view.slots, tokens) for tokens in WINDOWS],
    }


def assert_agreement(node, pi_package, paths):
    command = [node, Path(__file__).with_name("pi_view.mjs"), pi_package, ",".join(map(str, WINDOWS)), *paths]
    lines = subprocess.run(command, check=True, stdout=subprocess.PIPE, timeout=120).stdout.splitlines()
    for path, line in zip(paths, lines, strict=True):
        assert our_view(path) == json.loads(line), path


def generated(seed):
    rng, script = random.Random(seed), Script()

    def text():
        return "".join(rng.choices(WORDS, k=rng.choice((0, 1, 5, 60))))

    def content():
        return rng.choice((text(), [{"type": "text", "text": text() + "\ud83d"}, IMAGE], []))

    def earlier(*roles):
        fitting = [e["id"] for e in script.raw if not roles or e.get("message", {}).get("role", e["type"]) in roles]
        return rng.choice(fitting[-rng.choice((2, 8, 99)) :] or ["missing"])

    def system():
        tools = [{"name": name, "description": text()} for name in rng.sample("abc", rng.randrange(3))]
        sections = {rng.choice("xy"): rng.choice((text(), None))}
        removed = [{"name": rng.choice("abc")}]
        return {"content": text(), "sections": sections, "toolsAdded": tools, "toolsRemoved": removed}

    def compaction():
        extra = {"systemMessage": {"role": "system", "timestamp": 0, **system()}} if rng.random() < 0.5 else {}
        script.add("compaction", summary=text(), firstKeptEntryId=earlier(), tokensBefore=1, **extra)

    def edit(target_id, replacement):
        script.add("context_edit", targetId=target_id, replacement=replacement)

    editable = ("user", "assistant", "toolResult", "custom_message", "bashExecution")
    moves = [
        lambda: script.user(content()),
        lambda: script.assistant(text(), {"type": "thinking", "thinking": text()}),
        *[lambda: script.tool("read", content(), path=text(), limit=[3, 0.5, None, True])] * 4,
        lambda: script.assistant(call("bash")),
        lambda: script.message("toolResult", toolCallId="x", content=None),
        lambda: script.message("bashExecution", command=text(), output=text(), excludeFromContext=rng.random() < 0.5),
        lambda: script.message("system", **system()),
        lambda: script.add("custom_message", customType="x", content=content(), display=True),
        lambda: script.add("branch_summary", summary=text(), fromId="x"),
        lambda: script.add(rng.choice(("label", "custom", "model_change", "from_the_future"))),
        lambda: edit(earlier(*editable), {"content": text()}),
        lambda: edit(earlier("user", "toolResult"), {"content": content()}),
        lambda: edit(earlier(*editable), None),
        lambda: edit(script.assistant(text(), stopReason="error"), None),
        lambda: setattr(script, "leaf", earlier()),
        compaction,
    ]
    for _ in range(rng.randrange(60)):
        rng.choice(moves)()
    return script


def test_the_public_sessions_look_the_same_to_pi(node, pi_package, shared_data):
    assert_agreement(node, pi_package, sorted((shared_data / "sessions").glob("*.jsonl")))


@pytest.mark.skipif(
    "PI_VERSION" in os.environ, reason="older pi counts the output of a `!!command`, which it never sends"
)
def test_sessions_with_branches_compactions_edits_and_images_look_the_same_to_pi(node, pi_package, tmp_path):
    assert_agreement(node, pi_package, [generated(seed).save(tmp_path / f"{seed}.jsonl") for seed in range(600)])
