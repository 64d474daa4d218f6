"""In real pi: a held plan beside other changes, and Escape beside a stopped worker."""

import os
import signal
import time
from pathlib import Path

from extension.scenes import READS_TO_CROSS, converse, next_request, notes_in
from pi_harness import reads, wait_until


def test_a_held_plan_leaves_a_later_mask_and_gives_way_to_a_summary_on_a_smaller_model(pi, model):
    pi.settings["compaction"]["modelOverrides"] = {"scripted/two": {"reserveTokens": 50_000}}
    with pi.rpc("-e", str(Path(__file__).with_name("masker.ts"))) as rpc:
        converse(rpc, pi, 14)
        assert "Pending" in rpc.command("/jev-tidy now")
        rpc.command("/mask")
        for request in (next_request(rpc, pi), next_request(rpc, pi)):
            assert (next(iter(request.results.values())), bool(notes_in(request))) == ("masked", True)
        converse(rpc, pi, 4, first=14)
        rpc.command("/jev-tidy undo")
        rpc.send("set_model", provider="scripted", modelId="two")
        turns = len(model.turns)
        assert not model.summaries
        assert len(next_request(rpc, pi).results) < 10, f"request {turns} was sent without a summary"


def test_escape_does_not_wait_for_a_stopped_worker(pi, model, workers):
    pi.settings["jevTidy"] = {"deadlineMs": 600_000}  # Longer than the harness waits for anything.
    with pi.rpc() as rpc:
        converse(rpc, pi, 2)
        rpc.command("/jev-tidy status")
        os.kill(workers.started[-1], signal.SIGSTOP)
        model.script(*reads(pi.project, READS_TO_CROSS, first=2))
        start = rpc.start("Read on.")
        wait_until(lambda: rpc.context_tokens > 47_616)
        time.sleep(0.2)
        rpc.send("abort")
        rpc.settle(start)
    assert not pi.session.edits
