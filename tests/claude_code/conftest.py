"""Claude Code is proprietary, so these tests run only with JEV_TIDY_TEST_CLAUDE_CODE=1."""

import fcntl
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from claude_code.host import ROOT, TOOLS, VERSION, Claude

IS_WANTED = os.environ.get("JEV_TIDY_TEST_CLAUDE_CODE") == "1"
WORKER = Path(sys.executable).with_name("jev-tidy")


@pytest.fixture(scope="session")
def installed(node):
    if not IS_WANTED:
        pytest.skip("set JEV_TIDY_TEST_CLAUDE_CODE=1 to install Claude Code and test in it")
    TOOLS.mkdir(parents=True, exist_ok=True)
    with (TOOLS / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        manifest = TOOLS / "node_modules/@anthropic-ai/claude-code/package.json"
        if not manifest.exists() or f'"version": "{VERSION}"' not in manifest.read_text():
            install = ["npm", "install", "--prefix", TOOLS, "--no-audit", f"@anthropic-ai/claude-code@{VERSION}"]
            # The tests' own NODE_OPTIONS keep Node on loopback, and npm needs its registry.
            subprocess.run(install, env=os.environ | {"NODE_OPTIONS": ""}, check=True)


@pytest.fixture
def plugin(tmp_path):
    """The host may write its types beside a plugin that it loads from a folder, so it gets a copy."""
    folder = tmp_path / "plugin"
    for part in (".claude-plugin", "extension/claude-code"):
        shutil.copytree(ROOT / part, folder / part)
    (folder / "worker").mkdir()
    for part in ("worker/bootstrap.py", "extension/protocol.ts"):
        shutil.copy(ROOT / part, folder / part)
    return folder


@pytest.fixture
def worker(tmp_path):
    """This script notes the process's id in `worker.pid` and becomes the worker. A test may rewrite or remove it."""
    script = tmp_path / "worker"
    script.write_text(f'#!/bin/sh\necho $$ > "$0.pid"\nexec "{WORKER}" "$@"\n')
    script.chmod(0o755)
    return script


@pytest.fixture
def claude(installed, tmp_path, plugin, worker):
    with Claude(tmp_path, plugin) as host:
        host.env["JEV_TIDY_WORKER"] = str(worker)
        host.env["PATH"] = f"{WORKER.parent}{os.pathsep}{os.defpath}"
        yield host
