"""A pass that is to be run."""

from typing import Literal

import msgspec

from jev_tidy.policy.options import Options
from jev_tidy.policy.overflow import Overflow
from jev_tidy.policy.presets.parts import Destination
from jev_tidy.policy.trigger import Reason


class Order(msgspec.Struct, frozen=True):
    options: Options
    destination: Destination
    with_report: bool = False
    reason: Reason = "manual"
    fold: Literal["if_better", "only", "everything"] = "if_better"
    """Where folds are on. `everything` keeps no recent window."""
    overflow: Overflow | None = None
    """The refused request that the pass answers."""
