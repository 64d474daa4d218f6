"""When a pass runs.

Under every trigger there must be a message newer than the watermark, the last message that a pass saw. A pass that is
applied, skipped or failed moves the watermark; a cancelled one does not. Then:

line      at the end of a turn or just before a summary, pi's compaction is on and the load is past pi's line
pressure  before a request, the load is past `pressureThreshold` of the window, once a task, or past 90%
cadence   at the end of every `frequency`th turn, or of the turn after a first failure, above `minTokens`
manual    never
"""

import msgspec

from jev_tidy.policy.options import Options
from jev_tidy.policy.presets import preset_of
from jev_tidy_protocol.events import Boundary, Model

_HIGH_PRESSURE = 0.9


class Moment(msgspec.Struct, frozen=True, gc=False):
    model: Model
    tokens: int
    """pi's estimate."""
    load: float | None
    """On the provider's scale; None where pi does not know."""
    newest_id: str
    recorded_id: str
    """The newest message when the branch's last record was written: the watermark of a worker that has just started."""
    task_id: str

    @property
    def scale(self) -> float:
        """What the provider counts for each token of the estimate."""
        return self.load / self.tokens if self.load and self.tokens else 1


class Trigger:
    def __init__(self) -> None:
        self._watermark: str | None = None
        self._served_task_id: str | None = None
        self._turns = 0
        self._failures = 0

    def turns_to_go(self, options: Options) -> int:
        return max(1, options.frequency - self._turns)

    def is_due(self, options: Options, boundary: Boundary, moment: Moment) -> bool:
        """To be called once for each boundary."""
        preset = preset_of(options)
        self._turns += boundary.kind == "turn_end"
        watermark = moment.recorded_id if self._watermark is None else self._watermark
        if moment.newest_id == watermark or not boundary.waiting:
            return False
        if boundary.outcome != "completed" and not preset.after_interruption:
            return False
        match preset.trigger:
            case "line":
                in_time = boundary.can_commit or (boundary.kind == "summary" and preset.before_summary)
                return in_time and moment.model.compaction and (moment.load or 0) > moment.model.line
            case "pressure":
                pressure = (moment.load or moment.tokens) / max(1, moment.model.context_window)
                again = moment.task_id != self._served_task_id or pressure >= _HIGH_PRESSURE
                return boundary.kind == "request" and pressure >= options.pressure_threshold and again
            case "cadence":
                on_time = self._turns >= options.frequency or self._failures == 1
                return boundary.kind == "turn_end" and on_time and moment.tokens > options.min_tokens
            case "manual":
                return False

    def passed(self, moment: Moment, failed: bool) -> None:
        self._watermark = moment.newest_id
        self._served_task_id = moment.task_id
        self._turns = 0
        self._failures = self._failures + 1 if failed else 0

    def rearm(self) -> None:
        """After the user changes what a pass would do."""
        self._watermark, self._served_task_id = "", None
