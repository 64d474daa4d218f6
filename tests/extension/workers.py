"""Starts the worker through a script that notes each process id, so that tests can watch or kill it."""

import os
import shlex
import signal
import subprocess

from pi_harness import wait_until
from pi_harness.tools import WORKER

REAL = f'exec {shlex.quote(str(WORKER))} "$@"'


class Workers:
    def __init__(self, pi):
        self._script = pi.folder / "worker"
        self._log = pi.folder / "worker-pids"
        self._log.touch()
        self._session_dir = pi.session_dir
        self.become(REAL)
        pi.env["JEV_TIDY_WORKER"] = str(self._script)

    def become(self, shell):
        """What the workers started from now on will run."""
        self._script.write_text(f"#!/bin/sh\necho $$ >> {shlex.quote(str(self._log))}\n{shell}\n")
        self._script.chmod(0o755)

    def start_after(self, words):
        """The workers started from now on hold back until pi has stored these words in the session."""
        stored = shlex.join(["grep", "-qrsF", words, str(self._session_dir)])
        self.become(f"for _ in $(seq 1200); do {stored} && break; sleep 0.05; done\n{REAL}")

    @property
    def started(self):
        return [int(pid) for pid in self._log.read_text().split()]

    @property
    def running(self):
        """Also counts what a worker started, which is in its process group."""
        table = subprocess.run(["ps", "-A", "-o", "pgid=,stat="], capture_output=True, text=True, check=True).stdout
        groups = {int(group) for group, state in map(str.split, table.splitlines()) if not state.startswith("Z")}
        return [pid for pid in self.started if pid in groups]

    def kill(self):
        pid = self.started[-1]
        os.kill(pid, signal.SIGKILL)
        wait_until(lambda: pid not in self.running, "the worker to die")
