import sys

import pytest

from jev_tidy.commands import cli
from worker_harness.script import Script, output


@pytest.fixture
def run_eval(monkeypatch, capsys):
    """Returns the exit status, stdout and stderr."""

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["jev-tidy", "eval", *map(str, arguments)])
        with pytest.raises(SystemExit) as ended:
            cli.main()
        return ended.value.code, *capsys.readouterr()

    return run


@pytest.fixture
def session(tmp_path):
    """Long enough for a pass at 64k. The model ends on a name from the middle of its first read."""
    script = Script()
    script.tool("read", f"{output('a', 1500)}\nlimit = retry_budget\n{output('b', 1500)}", path="limits.py")
    script.reads(18)
    script.tool("bash", "none", command="grep retry_budget")
    (tmp_path / "sessions" / "project").mkdir(parents=True)
    return script.save(tmp_path / "sessions" / "project" / "one.jsonl")
