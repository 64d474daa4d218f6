"""Jev Compact: under pressure, old calls are left out of requests until the next task."""

from jev_tidy.policy.candidates import calls_before, newest_messages
from jev_tidy.policy.job import Candidate, Decision, Job, Verdicts
from jev_tidy.policy.options import Options
from jev_tidy.policy.presets.base import OwnCommand, Preset
from jev_tidy.policy.presets.thresholds import drop_whole
from jev_tidy.policy.timing import Moment, Reason
from jev_tidy_protocol.events import Boundary

_HIGH_PRESSURE = 0.9


class Prune(Preset):
    description = "Behave as Jev Compact"
    questions = {"call": ("relevance", "evidence")}
    destination = "task"
    without_jev = "idle"
    defaults = {
        "keepThreshold": 0.2,
        "minReductionRatio": 0,
        "evidence": "full",
        "pinPaths": ("**/AGENTS.md", "**/.env", "**/.env.*"),
    }
    ceilings = {"keepThreshold": 0.5}
    section = "jevCompact"
    on_flag = "jev-prune"
    file_flag = "jev-prune-config"
    command = OwnCommand(
        "jev-prune",
        "Filter old tool calls out of outgoing requests",
        {"status": "Last outcome and counts", "on": "Start filtering", "off": "Stop filtering"},
    )

    def due(self, boundary: Boundary, now: Moment) -> Reason | None:
        """Before a request, past `pressureThreshold` of the window: once a task, or again past 90%."""
        pressure = now.size / max(1, now.model.context_window)
        again = now.task_id != now.since.served_task_id or pressure >= _HIGH_PRESSURE
        in_time = boundary.kind == "request" and boundary.outcome == "completed"
        return "pressure" if in_time and pressure >= now.options.pressure_threshold and again else None

    def next_pass(self, now: Moment) -> str:
        return f"at {now.options.pressure_threshold:.0%} of the window, dropping under {now.options.keep_threshold:g}"

    def candidates(self, job: Job) -> list[Candidate]:
        return [call for call in calls_before(job, newest_messages(job)) if not call.paid_files]

    def shows_conversation(self, options: Options) -> bool:
        return options.evidence == "full"

    def decide(self, job: Job, verdicts: Verdicts) -> list[Decision]:
        return drop_whole(job, verdicts.scores)
