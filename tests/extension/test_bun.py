"""pi's standalone build runs on Bun, and jev-tidy works there as it does on Node."""

import pytest

from extension.asking import ask, recall, text
from extension.scenes import READS_TO_CROSS, fold_in, fold_now, notes_in
from pi_harness import reads, source_text, wait_until


def test_under_bun_one_worker_cuts_and_folds_and_ends_with_pi(pi, model, workers):
    pi.use_bun()
    model.script(*reads(pi.project, READS_TO_CROSS))
    run = pi.run("Read the parts.")
    assert (run.status, len(workers.started), workers.running) == (0, 1, [])
    cut = notes_in(model.turns[-1])["call_1"]

    with pi.rpc("--continue") as rpc:
        whole, found = ask(rpc, pi, recall(id=cut), recall(query=r"handle_0_4\d\(", regex=True))
        assert "Read the parts." in fold_in(fold_now(rpc, pi))
    assert text(whole) == source_text(0)
    assert "def handle_0_40(order):" in text(found)
    assert (rpc.stderr, workers.running, model.summaries) == ("", [], [])


def test_under_bun_a_worker_that_reads_nothing_does_not_keep_pi_from_exiting(pi, model, workers):
    pi.use_bun()
    pi.window = 1_000_000
    workers.become("exec sleep 600")
    model.script(*reads(pi.project, 8, tokens=10_000))
    assert pi.run("Read the parts.").status == 0
    assert workers.started
    assert workers.running == []


BREAKS_A_START = """import { ChildProcess } from "node:child_process";
import { appendFileSync } from "node:fs";
export default () => {
  ChildProcess.prototype.unref = function () {
    appendFileSync("../worker-pids", `${this.pid}\\n`);
    throw new Error("not on this runtime");
  };
};"""


@pytest.mark.parametrize("bun", [False, True])
def test_a_start_that_throws_leaves_no_process(pi, model, workers, bun):
    if bun:
        pi.use_bun()
    (pi.folder / "breaks.ts").write_text(BREAKS_A_START)
    pi.extensions.insert(0, pi.folder / "breaks.ts")
    with pi.rpc() as rpc:
        assert "not on this runtime" in rpc.command("/jev-tidy status")
        assert workers.started
        wait_until(lambda: not workers.running, "the workers to end")
