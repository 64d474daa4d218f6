"""The model of a host other than pi."""

from jev_tidy.runtime.running import run
from jev_tidy.sim.recording import read_recording
from jev_tidy.sim.simulation import simulate
from jev_tidy_protocol.events import Model, Settings
from worker_harness import Script


def test_another_host_folds_at_its_line_although_pis_recent_window_is_not_full(tmp_path):
    script = Script("Repair the date parser")
    script.reads(45)
    branch = read_recording(script.save(tmp_path / "session.jsonl"), print).branch
    model = Model("m", 64_000, keep_recent_tokens=55_000)
    timeline = run(simulate("session", branch, model, Settings({"jevTidy": {"judge": "rules"}}), host="claude-code"))
    assert timeline.passes[0].turn == next(point.turn for point in timeline.curve if point.tokens > model.line)
