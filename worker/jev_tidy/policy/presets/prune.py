"""Jev Compact: under pressure, old calls are left out of requests until the next task."""

from jev_tidy.context.projection import Projection
from jev_tidy.policy.candidates import Scope, calls_before, newest_messages
from jev_tidy.policy.case import Candidate
from jev_tidy.policy.options import Options
from jev_tidy.policy.presets.parts import Decider, Delivery, Evidence, OwnCommand, OwnSettings, Preset
from jev_tidy.policy.presets.thresholds import drop_whole
from jev_tidy.policy.trigger import Moment, Progress, Reason, Trigger
from jev_tidy_protocol.events import Boundary, Model

_HIGH_PRESSURE = 0.9


class UnderPressure(Trigger):
    """Before a request, past `pressureThreshold` of the window: once a task, or again past 90%."""

    name = "pressure"

    def why(self, boundary: Boundary, moment: Moment, options: Options, progress: Progress) -> Reason | None:
        pressure = moment.size / max(1, moment.model.context_window)
        again = moment.task_id != progress.served_task_id or pressure >= _HIGH_PRESSURE
        in_time = boundary.kind == "request" and boundary.outcome == "completed"
        return "pressure" if in_time and pressure >= options.pressure_threshold and again else None

    def next_pass(self, model: Model, options: Options, progress: Progress) -> str:
        return f"at {options.pressure_threshold:.0%} of the window, dropping under {options.keep_threshold:g}"


def older_unpaid_calls(view: Projection, scope: Scope) -> list[Candidate]:
    """Calls before the newest messages that may be dropped whole."""
    return [call for call in calls_before(view, scope, newest_messages(view, scope)) if not call.paid_files]


PRESET = Preset(
    description="Behave as Jev Compact",
    when=UnderPressure(),
    candidates=older_unpaid_calls,
    evidence=Evidence({"call": ("relevance", "evidence")}, shows_conversation=True, without_jev="idle"),
    decision=Decider(drop_whole),
    delivery=Delivery("task"),
    settings=OwnSettings(
        {
            "keepThreshold": 0.2,
            "minReductionRatio": 0,
            "evidence": "full",
            "pinPaths": ("**/AGENTS.md", "**/.env", "**/.env.*"),
        },
        ceilings={"keepThreshold": 0.5},
        section="jevCompact",
        on_flag="jev-prune",
        file_flag="jev-prune-config",
    ),
    command=OwnCommand(
        "jev-prune",
        "Filter old tool calls out of outgoing requests",
        {"status": "Last outcome and counts", "on": "Start filtering", "off": "Stop filtering"},
    ),
)
