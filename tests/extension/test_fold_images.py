"""The user's images and pinned ones follow a fold as images, in every request."""

import base64
import json

import pytest

from extension.asking import FOLDER
from extension.scenes import converse, fold_in, fold_now, next_request, starts_with
from pi_harness import call, say, text_of
from pi_harness.files import PIXEL

IMAGE = {"type": "image", "data": base64.b64encode(PIXEL).decode(), "mimeType": "image/png"}


def show(rpc, pi, count=1):
    """The id of a prompt with images."""
    start = len(rpc.events)
    rpc.send("prompt", message="Build it like this mock-up.", images=[IMAGE] * count)
    rpc.settle(start)
    return pi.session.messages("user")[-1]["id"]


def labels(*ids):
    return "".join(f"[image id={each}, from the fold above]" for each in ids)


def test_images_follow_a_held_fold_a_committed_one_and_a_resume_with_no_worker(pi, model, workers):
    pi.extensions.append(FOLDER)
    for name in ("pinned.png", "other.png"):
        (pi.project / name).write_bytes(PIXEL)
    with pi.rpc() as rpc:
        given = show(rpc, pi)
        model.script(call("read", path="pinned.png"), call("read", path="other.png"), say())
        rpc.prompt("Look at these.")
        pinned = pi.session.messages("toolResult")[0]["id"]
        rpc.command(f"/jev-tidy pin {pinned}")
        held = fold_now(rpc, pi)
        committed = next_request(rpc, pi)
    assert (held.images, text_of(held.messages[1]), rpc.stderr) == (2, labels(given, pinned), "")
    assert held.messages[1]["content"][1]["image_url"]["url"].endswith(IMAGE["data"])
    assert pi.session.compactions[0]["details"] == {"images": [{"id": each, "index": 0} for each in (given, pinned)]}
    assert starts_with(committed, held)

    workers.become("exit 1")
    with pi.rpc("--continue") as rpc:
        assert starts_with(next_request(rpc, pi), committed)
        rpc.command(f"/replace {json.dumps([given, 'masked'])}")
        masked = next_request(rpc, pi)
        assert (masked.images, text_of(masked.messages[1])) == (1, labels(pinned))
        converse(rpc, pi, 4, first=20)
        rpc.send("compact")
        summarised = next_request(rpc, pi)
        assert (summarised.images, fold_in(summarised)) == (0, "")


@pytest.mark.parametrize("limits", [{"maxPerRequest": 2, "maxPerMessage": 5}, {"maxPerMessage": 2}], ids=str)
def test_a_fold_between_turns_keeps_the_newest_images_that_the_provider_takes(pi, model, limits):
    pi.window, pi.shape = 200_000, {"inputLimits": {"images": limits}}
    with pi.rpc() as rpc:
        ids = [show(rpc, pi, 2), show(rpc, pi)]
        converse(rpc, pi, 18)
    pi.window = 64_000
    pi.settings["compaction"]["keepRecentTokens"] = 40_000
    with pi.rpc("--continue") as rpc:
        request = next_request(rpc, pi)
    (compaction,) = pi.session.compactions
    assert compaction["details"] == {"images": [{"id": ids[0], "index": 1}, {"id": ids[1], "index": 0}]}
    assert [event["aborted"] for event in rpc.events if event["type"] == "compaction_end"] == [False]
    assert (request.images, text_of(request.messages[1]), model.summaries) == (2, labels(*ids), [])
