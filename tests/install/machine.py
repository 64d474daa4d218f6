"""A user's machine: an empty home folder, and little more than pi and Python on PATH."""

import fcntl
import json
import os
import re
import shutil
import signal
import struct
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

from pi_harness import Pi, reads, say, wait_until
from pi_harness.tools import find_node

PYTHON = Path(sys._base_executable).resolve()
UV = shutil.which("uv", path=Path(sys.executable).parent) or shutil.which("uv")
# How this machine reaches its package indexes.
NETWORK = re.compile(r"^(PIP|UV|NPM_CONFIG)_|_PROXY$|CERT|_CA_", re.IGNORECASE)
FLOCK = "hhqqi"
"""Linux's `struct flock`."""
PIP_CONFIG = Path.home() / ".config" / "pip" / "pip.conf"


def run(*command, **options):
    done = subprocess.run(
        command, capture_output=True, encoding="utf-8", stdin=subprocess.DEVNULL, timeout=300, **options
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def network_settings():
    """With caches that outlast a test, so that nothing is downloaded twice, and no compiling ahead."""
    cache = Path(tempfile.gettempdir(), f"jev-tidy-test-cache-{os.getuid()}")
    own = {"UV_CACHE_DIR": str(cache / "uv"), "PIP_CACHE_DIR": str(cache / "pip")}
    own |= {"UV_COMPILE_BYTECODE": "0", "PIP_COMPILE": "0"}
    own |= {"PIP_CONFIG_FILE": str(PIP_CONFIG)} if PIP_CONFIG.exists() else {}
    return own | {name: value for name, value in os.environ.items() if NETWORK.search(name)}


def footers(rpc):
    return [event.get("statusText") or "" for event in rpc.events if event.get("method") == "setStatus"]


def wait_for_worker(rpc):
    """The footer is cleared where the set-up fails."""
    wait_until(lambda: footers(rpc) and "installing" not in footers(rpc)[-1], "the set-up")
    assert footers(rpc)[-1], rpc.notices()


class Machine(Pi):
    def __init__(self, folder, model):
        super().__init__(folder, model)
        self.extensions = []
        self.bin = self.folder / "bin"
        self.bin.mkdir()
        self.private = self.agent_dir / "jev-tidy"
        self.launcher = self.agent_dir / "bin" / "jev-tidy"
        self.env = {"PATH": str(self.bin), "HOME": str(self.home), "LANG": "C.UTF-8", "PI_OFFLINE": "1"}
        self.env |= network_settings()
        self.add(node=find_node(), python3=PYTHON)

    def add(self, **programs):
        for name, path in programs.items():
            assert path, f"{name} is missing: run scripts/setup"
            (self.bin / name).symlink_to(path)

    def script(self, path, body):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"#!/bin/sh\n{body}\n")
        path.chmod(0o755)

    def pi(self, *args):
        """A subcommand such as `install`, which changes pi's settings."""
        printed = run(*self.command()[:2], *args, cwd=self.project, env=self.env)
        self.settings = json.loads((self.agent_dir / "settings.json").read_text())
        return printed

    def long_task(self):
        self.model.script(*reads(self.project, 20), say("All read."))
        return "Read every part."

    @property
    def environments(self):
        return sorted(self.private.glob("env-*"))

    @property
    def ready(self):
        return [each for each in self.environments if (each / "ready.json").exists()]

    def set_up_pid(self):
        """The holder of this home folder's lock, as the system reports it."""
        with suppress(FileNotFoundError), (self.private / "lock").open() as lock:
            kind, *_, pid = struct.unpack(
                FLOCK, fcntl.fcntl(lock, fcntl.F_GETLK, struct.pack(FLOCK, fcntl.F_WRLCK, 0, 0, 0, 0))
            )
            return None if kind == fcntl.F_UNLCK else pid

    def kill_set_up(self):
        """With its pip, as a power cut would."""
        if pid := self.set_up_pid():
            with suppress(ProcessLookupError):
                os.killpg(pid, signal.SIGKILL)
