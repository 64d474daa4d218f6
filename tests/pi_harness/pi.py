"""A home folder, a project and a command line for real pi, wired to a scripted model."""

import json
import os
import subprocess
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from pi_harness.rpc import Rpc
from pi_harness.session import Session, read_lines
from pi_harness.tools import ROOT, WORKER, find_bun, find_node, find_pi_package, guard_variables

TIMEOUT_S = 120


@dataclass(frozen=True)
class Run:
    status: int
    stdout: str
    stderr: str

    @property
    def events(self):
        """What `--mode json` printed."""
        return read_lines(self.stdout)


class Pi:
    """Change `settings`, `env` or `extensions` at will: each start reads them. With no extensions it is pi alone."""

    def __init__(self, folder, model, *, window=64_000, keep_recent=8000, reserve=16_384):
        self.folder = Path(folder)
        self.model = model
        self.window = window
        self.shape = {}
        """More of the models' entries in models.json, such as `cost`."""
        self.home = self.folder / "home"
        self.agent_dir = self.home / ".pi" / "agent"
        self.project = self.folder / "project"
        self.session_dir = self.folder / "sessions"
        for each in (self.agent_dir, self.project):
            each.mkdir(parents=True, exist_ok=True)
        self.manifest = json.loads((find_pi_package() / "package.json").read_text())
        self.version = tuple(map(int, self.manifest["version"].split(".")))
        self.extensions = [ROOT]
        self.settings = {
            "defaultProvider": "scripted",
            "defaultModel": "one",
            "compaction": {"keepRecentTokens": keep_recent, "reserveTokens": reserve},
            "retry": {"enabled": False},
        }
        # Built from nothing, so that no key or proxy of the developer's can reach pi.
        self.env = {
            "PATH": os.pathsep.join([str(find_node().parent), os.environ["PATH"]]),
            "HOME": str(self.home),
            "LANG": "C.UTF-8",
            "PI_CODING_AGENT_DIR": str(self.agent_dir),
            "PI_OFFLINE": "1",
            "JEV_TIDY_WORKER": str(WORKER),
            **guard_variables(),
        }
        self._runtime = [find_node(), find_pi_package() / self.manifest["bin"]["pi"]]

    def use_bun(self):
        """Runs the entry point of pi's standalone build, on a Bun that fetches no package and reports no crash."""
        self._runtime = [find_bun(), "--no-install", find_pi_package() / "dist/bun/cli.js"]
        self.env["DO_NOT_TRACK"] = "1"

    def write_project_settings(self, settings):
        """pi reads them only if it is started with `--approve`."""
        (self.project / ".pi").mkdir()
        (self.project / ".pi" / "settings.json").write_text(json.dumps(settings))

    def command(self, *args):
        """Writes pi's configuration and returns the command line. Run it in `project`, with `env`."""
        shape = {"contextWindow": self.window, "maxTokens": 4096, "input": ["text", "image"]} | self.shape
        provider = {
            "baseUrl": self.model.url,
            "api": "openai-completions",
            "apiKey": "unused",
            "models": [{"id": name, **shape} for name in ("one", "two")],
        }
        (self.agent_dir / "models.json").write_text(json.dumps({"providers": {"scripted": provider}}))
        (self.agent_dir / "settings.json").write_text(json.dumps(self.settings))
        extensions = [word for path in self.extensions for word in ("-e", path)]
        return [str(word) for word in (*self._runtime, "--session-dir", self.session_dir, *extensions, *args)]

    def run(self, *prompts, args=(), mode="text"):
        """Print mode, or `mode="json"`. Each prompt is one run of the agent."""
        done = subprocess.run(
            self.command(*args, "--mode", mode, "-p", *prompts),
            cwd=self.project,
            env=self.env,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            encoding="utf-8",
            timeout=TIMEOUT_S,
        )
        return Run(done.returncode, done.stdout, done.stderr)

    @contextmanager
    def rpc(self, *args):
        rpc = Rpc(self.command(*args, "--mode", "rpc"), self.project, self.env)
        try:
            yield rpc
        finally:
            rpc.close()

    @property
    def sessions(self):
        """Oldest first."""
        return [Session(path) for path in sorted(self.session_dir.glob("*.jsonl"))]

    @property
    def session(self):
        return Session(max(self.session_dir.glob("*.jsonl")))
