"""Runs `jev-tidy load` in this process, which saves a start; its workers are real ones. Every plan is audited too."""

import json
import sys
from typing import NamedTuple

import pytest

from jev_tidy.commands.cli import main
from jev_tidy.sim.load import trial
from worker_harness import audit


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
    check = trial.Host._check

    def audited(host, reply):
        check(host, reply)
        if trial.proposes(reply):
            audit.check_plan(host._scenario.preset, trial._messages(host._pi.track.branch.project().slots), reply)
        if reply.fold:
            branch = trial._messages(map(trial.Slot.of, host._pi.entries))
            audit.check_fold(branch, reply.fold, host._hello.model.line)

    monkeypatch.setattr(trial.Host, "_check", audited)

    def run(line):
        monkeypatch.setattr(sys, "argv", ["jev-tidy", *line.split()])
        with pytest.raises(SystemExit) as exit_:
            main()
        return Done(exit_.value.code, *capsys.readouterr())

    return run
