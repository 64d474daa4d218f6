"""Runs `jev-tidy load` in this process, which saves a start; its workers are real ones."""

import json
import sys
from typing import NamedTuple

import pytest

from jev_tidy.commands.cli import main


class Done(NamedTuple):
    status: int
    stdout: str
    stderr: str

    @property
    def figures(self):
        return json.loads(self.stdout)


@pytest.fixture
def jev_tidy(monkeypatch, capsys, tmp_path):
    monkeypatch.chdir(tmp_path)

    def run(line):
        monkeypatch.setattr(sys, "argv", ["jev-tidy", *line.split()])
        with pytest.raises(SystemExit) as exit_:
            main()
        return Done(exit_.value.code, *capsys.readouterr())

    return run
