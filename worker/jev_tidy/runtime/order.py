"""A pass that is to be run."""

from typing import Literal

import msgspec

from jev_tidy.policy.options import Options
from jev_tidy.policy.overflow import Overflow
from jev_tidy.policy.presets.parts import Destination
from jev_tidy.policy.trigger import Reason
from jev_tidy_protocol.records import PassTrigger


class Order(msgspec.Struct, frozen=True):
    options: Options
    destination: Destination
    with_report: bool = False
    reason: Reason = "manual"
    fold: Literal["if_better", "only", "everything"] = "if_better"
    """Where folds are on. `everything` keeps no recent window."""
    overflow: Overflow | None = None
    """The refused request that the pass answers."""

    @property
    def trigger(self) -> PassTrigger | None:
        """For the record, which has no word for the older presets' reasons."""
        return None if self.reason in ("pressure", "cadence") else self.reason

    @property
    def is_at_line(self) -> bool:
        """Whether a project's compaction settings can have brought it on sooner."""
        return self.reason in ("line", "overflow")
