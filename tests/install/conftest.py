"""The package as a user gets it, and machines that have never seen it."""

import functools
import shutil
import sys
import threading
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

from install.machine import Machine, run
from pi_harness import ScriptedModel
from pi_harness.tools import ROOT


@pytest.fixture(scope="session")
def repository(tmp_path_factory):
    """A git repository of the working tree, so that what is not yet committed is tested too."""
    folder = tmp_path_factory.mktemp("source") / "jev-tidy"
    folder.mkdir()
    run("git", "init", "--quiet", "--initial-branch=main", cwd=folder)
    run("git", "--work-tree", ROOT, "add", "--all", cwd=folder)
    run(
        "git", "-c", "user.name=test", "-c", "user.email=test@example.com", "commit", "--quiet", "-m", "All", cwd=folder
    )
    run("git", "checkout", "--quiet", "--", ".", cwd=folder)
    return folder


@pytest.fixture
def folder(repository, tmp_path):
    """A copy to change at will."""
    return shutil.copytree(repository, tmp_path / "a copy é" / "jev-tidy")


@pytest.fixture
def git_url(repository, tmp_path):
    """pi takes no file:// URL, so git's plain HTTP protocol is served on loopback."""
    bare = tmp_path / "served" / "owner" / "jev-tidy.git"
    run("git", "clone", "--quiet", "--bare", repository, bare)
    run("git", "update-server-info", cwd=bare)
    handler = functools.partial(SimpleHTTPRequestHandler, directory=tmp_path / "served")
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/owner/jev-tidy.git"
        server.shutdown()


@pytest.fixture
def machine(tmp_path):
    if sys.platform != "linux":
        pytest.skip("the set-up's process is found through Linux's record of a file lock")
    with ScriptedModel() as model:
        machine = Machine(tmp_path / "a machine", model)
        yield machine
        machine.kill_set_up()
