import json
import subprocess
import sys
from typing import NamedTuple

import pytest

from jev_tidy.commands import cli
from worker_harness import Script
from worker_harness.stand_in import StandIn


class Ran(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def lines(self):
        return [json.loads(line) for line in self.out.split("\n") if line]


@pytest.fixture
def jev_tidy(monkeypatch, capsys):
    """Runs the program in this process."""

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["jev-tidy", *map(str, arguments)])
        with pytest.raises(SystemExit) as ended:
            cli.main()
        return Ran(ended.value.code, *capsys.readouterr())

    return run


@pytest.fixture
def piped():
    """Runs the program in a process of its own, with bytes on its standard input."""

    def run(data, *arguments):
        done = subprocess.run(
            [sys.executable, "-m", "jev_tidy", *arguments], input=data, capture_output=True, timeout=60
        )
        return Ran(done.returncode, done.stdout.decode(), done.stderr.decode())

    return run


@pytest.fixture
def jev(monkeypatch):
    with StandIn(key="made-up-key-0123") as stand_in:
        monkeypatch.setenv("TYPESAFE_API_KEY", stand_in.key)
        monkeypatch.setenv("TYPESAFE_BASE_URL", stand_in.url)
        yield stand_in


@pytest.fixture
def script():
    script = Script()
    script.reads(36)
    return script


@pytest.fixture
def session(script, tmp_path):
    return script.save(tmp_path / "session.jsonl")
