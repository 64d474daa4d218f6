"""Runs the real opencode as a server against the scripted model, with a home of its own and nothing of the user's."""

import base64
import contextlib
import ctypes
import fcntl
import json
import os
import platform
import socket
import sqlite3
import struct
import subprocess
import sys
import urllib.request
from pathlib import Path

from pi_harness.model import text_of
from pi_harness.tools import ROOT, TOOLS, WORKER, guard_variables

PASSWORD = "made-up"
_NEW_NETWORK = 0x40000000
_SET_INTERFACE_FLAGS = 0x8914
_UP_AND_RUNNING = 0x41
_DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def find_opencode():
    """The package's own launcher is made by an install script, which scripts/setup does not run."""
    processor = "x64" if platform.machine() == "x86_64" else "arm64"
    program = TOOLS / f"opencode/node_modules/@opencode/cli-{sys.platform}-{processor}/bin/opencode"
    if not program.exists():
        raise FileNotFoundError("opencode is missing: run scripts/setup")
    return program


@contextlib.contextmanager
def loopback_alone():
    """Puts this thread, and what it starts, in a network with loopback alone, where one can be made."""
    if sys.platform != "linux":
        yield
        return
    libc = ctypes.CDLL(None)
    with Path("/proc/thread-self/ns/net").open() as usual:
        is_apart = libc.unshare(_NEW_NETWORK) == 0
        try:
            if is_apart:
                with socket.socket() as handle:
                    fcntl.ioctl(handle, _SET_INTERFACE_FLAGS, struct.pack("16sH22x", b"lo", _UP_AND_RUNNING))
            yield
        finally:
            if is_apart:
                assert libc.setns(usual.fileno(), _NEW_NETWORK) == 0


class Opencode:
    def __init__(self, folder, model, plugins=(str(ROOT),), window=60_000):
        self.model = model
        self.home = folder / "home"
        self.project = folder / "project"
        self.project.mkdir(parents=True, exist_ok=True)
        self.database = self.home / ".local/share/opencode/opencode.db"
        self.environment = {
            "HOME": str(self.home),
            "PATH": "/usr/bin:/bin",
            "OPENCODE_DISABLE_MODELS_FETCH": "1",
            "OPENCODE_DISABLE_AUTOUPDATE": "1",
            "OPENCODE_SERVER_PASSWORD": PASSWORD,
            "JEV_TIDY_WORKER": str(WORKER),
            **{name: value for name, value in guard_variables().items() if name != "NODE_OPTIONS"},
        }
        provider = {
            "package": "@opencode/ai/providers/openai-compatible",
            "settings": {"baseURL": model.url, "apiKey": "made-up"},
            "models": {"small": {"limit": {"context": window, "output": 4000}}},
        }
        settings = {
            "model": "scripted/small",
            "providers": {"scripted": provider},
            "plugins": ["-opencode.provider.*", "-opencode.websearch.*", "-opencode.models.dev", *plugins],
            "permissions": [{"action": "*", "resource": "*", "effect": "allow"}],
        }
        file = self.home / ".config/opencode/opencode.json"
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(json.dumps(settings))

    def start(self):
        self.process = subprocess.Popen(
            [find_opencode(), "serve", "--hostname", "127.0.0.1", "--port", "0"],
            cwd=self.project,
            env=self.environment,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            text=True,
        )
        self.url = self.process.stdout.readline().split()[-1]
        self.events = self.open("event")

    def stop(self):
        self.events.close()
        self.process.terminate()
        self.process.wait()
        self.process.stdout.close()

    def open(self, path, body=None):
        headers = {
            "Authorization": "Basic " + base64.b64encode(f"opencode:{PASSWORD}".encode()).decode(),
            "Content-Type": "application/json",
        }
        data = None if body is None else json.dumps(body).encode()
        return _DIRECT.open(urllib.request.Request(f"{self.url}/api/{path}", data, headers), timeout=120)

    def api(self, path, body=None):
        with self.open(path, body) as response:
            return json.loads(response.read() or "{}").get("data")

    def new_session(self):
        return self.api("session", {"title": "Test", "location": {"directory": os.fspath(self.project)}})["id"]

    def run(self, session, action, **body):
        self.api(f"session/{session}/{action}", body)
        self.api(f"experimental/session/{session}/wait", {})

    def prompt(self, session, text, *steps):
        """Returns the last request that the model got."""
        self.model.script(*steps)
        self.run(session, "prompt", text=text)
        return self.model.requests[-1]

    def next_notice(self):
        """Returns the next text that the plugin sends to the terminal, other than a first start's about the key."""
        notices = (line for line in self.events if b'"rpc.jev-tidy.notice"' in line)
        line = next(line for line in notices if b"jev-tidy: no key for Jev" not in line)
        return json.loads(line.removeprefix(b"data:"))["data"]["text"]

    def command(self, session, text):
        self.run(session, "command", name="jev-tidy", text=text)
        return self.next_notice()

    def compactions(self, session):
        query = "SELECT data FROM session_message WHERE session_id = ? AND type = 'compaction' ORDER BY seq"
        return [json.loads(data) for (data,) in self.query(query, session)]

    def query(self, query, *values):
        with contextlib.closing(sqlite3.connect(f"{self.database.as_uri()}?mode=ro", uri=True)) as database:
            return database.execute(query, values).fetchall()

    @property
    def summaries(self):
        """opencode asks for a summary with the session's tools, so only its words tell such a request."""
        return [request for request in self.model.requests if asks_for_summary(request)]


def asks_for_summary(request):
    return "<template>" in text_of(request.messages[-1])
