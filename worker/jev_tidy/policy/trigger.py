"""Whether a pass is due, and why.

Under every trigger there must be a message newer than the watermark, the last message that a pass saw. A pass that is
applied, skipped or failed moves the watermark; a cancelled one does not. The rest is the preset's `Trigger.why`.
"""

from typing import Literal

import msgspec

from jev_tidy.policy.options import Options
from jev_tidy_protocol.events import Boundary, Model

Reason = Literal["line", "overflow", "limit", "pays", "cold", "pressure", "cadence", "manual"]
_LEAST_TURNS, _RESTING_TURNS = 2, 10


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
    def size(self) -> float:
        return self.load or self.tokens

    @property
    def scale(self) -> float:
        """What the provider counts for each token of the estimate."""
        return self.load / self.tokens if self.load and self.tokens else 1


class Progress(msgspec.Struct, frozen=True, gc=False):
    """What has happened on this branch since the last pass."""

    watermark: str | None = None
    served_task_id: str | None = None
    turns: int = 0
    failures: int = 0
    """In a row."""
    was_applied: bool = False

    def has_news(self, moment: Moment) -> bool:
        return moment.newest_id != (moment.recorded_id if self.watermark is None else self.watermark)

    def was_fruitless(self, moment: Moment) -> bool:
        """Whether a pass has been tried at this very message, and changed nothing."""
        return self.watermark == moment.newest_id and not self.was_applied

    @property
    def is_resting(self) -> bool:
        """After a pass that changed nothing, one that is not needed yet waits, and longer after each failure."""
        if not self.watermark:
            return False
        return self.turns < (_LEAST_TURNS if self.was_applied else _RESTING_TURNS << min(self.failures, 4))

    def after_pass(self, moment: Moment, failed: bool, applied: bool = False) -> "Progress":
        return Progress(moment.newest_id, moment.task_id, 0, self.failures + 1 if failed else 0, applied)


class Trigger:
    """This one waits for a command."""

    name = "manual"
    scores_ahead = False
    passes_early = False
    """Whether policy/timing.py may bring a pass sooner."""

    def why(self, boundary: Boundary, moment: Moment, options: Options, progress: Progress) -> Reason | None:
        return None

    def wake_tokens(self, model: Model) -> int | None:
        """Up to this usage, the end of a turn brings no pass. None: it never does."""
        return None

    def next_pass(self, model: Model, options: Options, progress: Progress) -> str:
        return ""


class AtLine(Trigger):
    """At the end of a turn, when pi would otherwise summarise."""

    name = "line"
    scores_ahead = True

    def __init__(self, at_any_time: bool = False) -> None:
        """`at_any_time`: also after an interrupted turn, and between turns, as after a switch to a smaller model."""
        self._at_any_time = self.passes_early = at_any_time

    def why(self, boundary: Boundary, moment: Moment, options: Options, progress: Progress) -> Reason | None:
        in_time = (
            boundary.kind != "request" if self._at_any_time else boundary.can_commit and boundary.outcome == "completed"
        )
        return "line" if in_time and moment.model.compaction and (moment.load or 0) > moment.model.line else None

    def wake_tokens(self, model: Model) -> int | None:
        return model.line

    def next_pass(self, model: Model, options: Options, progress: Progress) -> str:
        return "at the line" if model.compaction else "on /jev-tidy now only, as pi's compaction is off"
