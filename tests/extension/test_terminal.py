"""What the user sees in pi's terminal UI, driven through tmux."""

import shlex
import shutil
import subprocess

import pytest

from jev_tidy.sim.stand_in import Fault
from pi_harness import reads, wait_until

pytestmark = pytest.mark.skipif(not shutil.which("tmux"), reason="tmux is not installed")


class Terminal:
    def __init__(self, pi):
        self._pi = pi

    def tmux(self, *args):
        # A socket's path has a low limit of length, so it is named from inside its folder.
        command = ["tmux", "-u", "-f", "/dev/null", "-S", "tmux.socket", *args]
        return subprocess.run(command, cwd=self._pi.folder, capture_output=True, text=True, check=True).stdout

    def wait_for(self, text):
        """Returns the screen."""
        return wait_until(lambda: text in (screen := self.tmux("capture-pane", "-p")) and screen, repr(text))

    def enter(self, line):
        """Pasted, so that Enter cannot land on a list of completions."""
        self.tmux("set-buffer", line, ";", "paste-buffer", "-p")
        self.tmux("send-keys", "Enter")


@pytest.fixture
def terminal(pi, jev):
    pi.settings["jevTidy"] = {"scoreAhead": False}
    terminal = Terminal(pi)
    command = ["env", "-i", "TERM=xterm-256color", *[f"{name}={value}" for name, value in pi.env.items()]]
    terminal.tmux("new-session", "-d", "-x120", "-y120", "-c", pi.project, shlex.join(command + pi.command()))
    yield terminal
    terminal.tmux("kill-server")


def test_a_pass_is_one_line_that_expands_and_a_failure_outlasts_pis_redraw(pi, model, jev, terminal):
    terminal.wait_for("jev-tidy · jev")
    model.script(*reads(pi.project, 10))
    terminal.enter("Read the parts.")
    terminal.wait_for("Done.")

    jev.fault = lambda *_: Fault.STALL
    terminal.enter("/jev-tidy now")
    terminal.wait_for("jev-tidy is working")
    jev.fault = None
    terminal.tmux("send-keys", "Escape")
    wait_until(lambda: "is working" not in terminal.tmux("capture-pane", "-p"), "the spinner to go")

    terminal.enter("/jev-tidy now")
    terminal.wait_for("[jev-tidy] pending")
    terminal.enter("Go on.")
    assert "[jev-tidy] pending" not in terminal.wait_for("[jev-tidy] cut")
    terminal.tmux("send-keys", "C-o")
    terminal.wait_for(f"{pi.session.edits[0]['targetId']} cut")
    terminal.tmux("send-keys", "C-o")

    jev.fault = lambda *_: Fault.BAD_KEY
    model.script(*reads(pi.project, 11, first=10))
    terminal.enter("Read the rest.")
    terminal.wait_for("[compaction]")
    assert terminal.wait_for("read part20.py").count("jev-tidy: Jev refused the key") == 1


def test_a_fold_is_one_line_in_the_transcript(pi, model, terminal):
    terminal.wait_for("jev-tidy · jev")
    model.script(*reads(pi.project, 5))
    terminal.enter("Read the parts.")
    terminal.wait_for("Done.")
    terminal.enter("/jev-tidy fold")
    terminal.wait_for("[jev-tidy] pending: a fold")
    terminal.enter("Go on.")
    assert terminal.wait_for("[jev-tidy] folded").count("[jev-tidy] folded") == 1
