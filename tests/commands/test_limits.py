"""Input past a limit is refused by a process that has little memory and little CPU time to spend on it."""

import contextlib
import subprocess
import sys

import pytest

from pi_harness import read_lines
from pi_harness.tools import WORKER

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces a cap on memory")

CAPPED = ["sh", "-c", 'ulimit -d 250000; ulimit -t 20; exec "$@"', "sh", WORKER]
"""250 MB of data and 20 s of CPU."""
HELLO = b'{"type":"hello","protocol":1,"model":{"id":"m","contextWindow":64000}}\n'
BOUNDARY = b'{"type":"boundary","id":1,"kind":"turn_end","position":{"leafId":null,"contextEntries":0}}\n'
HUGE = [b'{"type":"custom","data":"', *[b"x" * 2**20] * 260, b'"}\n']
DEEP = [b'{"type":"custom","data":', b"[" * 5_000_000, b"]" * 5_000_000, b"}\n"]


def run(arguments, chunks):
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen([*CAPPED, *arguments], bufsize=0, **pipes) as process:
        with contextlib.suppress(BrokenPipeError):
            process.stdin.writelines(chunks)
        stdout, stderr = process.communicate(timeout=60)
    return process.returncode, stdout.decode(), stderr.decode().splitlines()


def test_a_worker_passes_over_a_line_that_is_too_long_or_too_deep_and_goes_on():
    status, stdout, stderr = run(["serve"], [HELLO, *HUGE, *DEEP, BOUNDARY])

    assert stderr == [
        "jev-tidy: line 2 is longer than the limit of 64 MiB; passed over",
        "jev-tidy: line 3 is nested deeper than the limit of 500 levels; passed over",
    ]
    assert (status, read_lines(stdout)[-1]["outcome"]) == (0, "idle")


@pytest.mark.parametrize(("line", "limit"), [(HUGE, "64 MiB"), (DEEP, "500 levels")], ids=["size", "nesting"])
def test_replay_refuses_a_file_with_such_a_line(line, limit):
    status, stdout, (complaint,) = run(["replay", "-"], [b'{"type":"session","version":3}\n', *line])

    assert (status, stdout) == (2, "")
    assert "line 2" in complaint and limit in complaint
