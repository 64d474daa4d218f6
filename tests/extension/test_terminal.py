"""What the user sees in pi's terminal UI, driven through tmux."""

import contextlib
import re
import shlex
import shutil
import subprocess

import pytest

from jev_tidy.sim.stand_in import Fault
from pi_harness import reads, say, text_of, wait_until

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


@contextlib.contextmanager
def opened(pi, *args):
    terminal = Terminal(pi)
    command = ["env", "-i", "TERM=xterm-256color", *[f"{name}={value}" for name, value in pi.env.items()]]
    terminal.tmux("new-session", "-d", "-x80", "-y120", "-c", pi.project, shlex.join(command + pi.command(*args)))
    try:
        yield terminal
    finally:
        terminal.tmux("kill-server")


@pytest.fixture
def terminal(pi, jev):
    pi.settings["jevTidy"] = {"scoreAhead": False, "onJevFailure": "fail"}
    with opened(pi) as terminal:
        yield terminal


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
    screen = terminal.wait_for("read part20.py")
    assert (screen.count("jev-tidy: "), "Jev refused the key" in screen, "onJevFailure" in screen) == (1, True, True)


def test_a_fold_is_one_line_in_the_transcript(pi, model, terminal):
    terminal.wait_for("jev-tidy · jev")
    model.script(*reads(pi.project, 5))
    terminal.enter("Read the parts.")
    terminal.wait_for("Done.")
    terminal.enter("/jev-tidy fold")
    terminal.wait_for("[compaction]")
    terminal.enter("Go on.")
    assert terminal.wait_for("[jev-tidy] folded").count("[jev-tidy] folded") == 1


def test_having_no_key_is_said_at_the_first_start_only_and_in_status(pi, model):
    with opened(pi) as terminal:
        terminal.wait_for("jev-tidy: no key for Jev")
        model.script(*reads(pi.project, 5))
        terminal.enter("Read the parts.")
        terminal.wait_for("Done.")
    with pi.rpc("--continue") as rpc:
        rpc.command("/jev-tidy handoff")
        assert "TYPESAFE_API_KEY" in rpc.command("/jev-tidy status")
        assert sum("no key for Jev" in str(notice) for notice in rpc.notices()) == 1
    assert len(pi.sessions) == 2


def test_a_pass_says_why_and_what_it_cost_on_the_scale_of_pis_gauge(pi, model):
    model.usage_multiplier, model.caches = 1.5, True
    pi.shape = {"cost": {"input": 3, "output": 15, "cacheRead": 0.3, "cacheWrite": 3.75}}
    with opened(pi) as terminal:
        terminal.wait_for("local rules decide")
        model.script(*reads(pi.project, 11), say("All read."))
        terminal.enter("Read the parts.")
        terminal.wait_for("All read.")
        terminal.enter("/jev-tidy status")
        screen = terminal.wait_for("where pi alone would have spent")
    (record,) = pi.session.records
    before, after = (int(each.replace(",", "")) for each in re.search(r": (\S+) → (\S+) tokens", screen).groups())
    assert record["before"] < 47_616 < before and after == pytest.approx(model.turns[-1].tokens * 1.5, rel=0.05)
    tokens = int(re.search(r"([\d,]+) tokens, [\d.]+% of the model's", screen)[1].replace(",", ""))
    assert abs(tokens - round(640 * float(re.search(r"([\d.]+)%/64k", screen)[1]))) <= 32  # Half of its last digit.
    assert f"It cost about ${record['costUsd']:.2f}." in screen and "Saved so far" not in screen
    assert "The context was nearly full." in screen
    assert re.search(rf"{(before - after) / 1000:.0f}k freed · about -?\$\d\.\d\d saved", screen)


def test_neither_a_cancelled_compaction_nor_a_summary_goes_unexplained(pi, model):
    pi.settings["compaction"]["enabled"] = False
    model.script(*reads(pi.project, 18))
    pi.run("Read the parts.")
    pi.settings["compaction"]["enabled"] = True
    with opened(pi, "--continue") as terminal:
        terminal.wait_for("jev-tidy · rules")
        terminal.enter("/jev-tidy now")
        terminal.wait_for("[jev-tidy] pending")
        terminal.enter("Go on.")
        screen = terminal.wait_for("[jev-tidy] cut")
        assert ("room is already made" in screen, "Auto-compaction cancelled" in screen) == (True, False)

        terminal.enter("/jev-tidy off")
        terminal.wait_for("jev-tidy · off")
        model.script(*reads(pi.project, 7, first=18), say("All read."))
        terminal.enter("Read the rest.")
        screen = terminal.wait_for("All read.")
    assert "[compaction]" in screen and screen.count("pi summarises, because jev-tidy is off") == 1


def test_a_long_text_scrolls_in_a_narrow_terminal_and_a_handoff_leaves_its_goal_in_the_editor(pi, model, terminal):
    terminal.wait_for("jev-tidy · jev")
    model.script(*reads(pi.project, 5))
    terminal.enter("Read the parts.")
    terminal.wait_for("Done.")
    terminal.enter("/jev-tidy handoff Write the note")
    terminal.wait_for("─\nWrite the note\n")
    terminal.tmux("send-keys", "Enter")
    wait_until(lambda: text_of(model.turns[-1].messages[-1]) == "Write the note", "the goal to be sent")

    terminal.tmux("resize-window", "-x40", "-y12")
    terminal.enter(f"/jev-tidy show {pi.session.messages('toolResult')[0]['id']}")
    assert "handle_0_0" in terminal.wait_for(" 1-10 of ")
    terminal.tmux("send-keys", "Space", "Down")
    assert "handle_0_0(" not in terminal.wait_for(" 12-21 of ")
    terminal.tmux("send-keys", "q")
    terminal.wait_for("jev-tidy · jev")
