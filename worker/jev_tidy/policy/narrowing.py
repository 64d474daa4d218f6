"""What a project's settings, or those read back from a session, may change. Any other setting is global only."""

import math
import operator
from collections.abc import Callable
from typing import Any, get_args

from jev_tidy.policy.options import Evidence, tokens_of_size


def _freely(_old: object, _new: object) -> bool:
    return True


def _lower_ceiling(old: int | None, new: int | None) -> bool:
    return (new or math.inf) <= (old or math.inf)


def _higher_limit(old: float | str | None, new: float | str | None) -> bool:
    """A share and a number of tokens cannot be compared without a window."""
    if old is None or new is None:
        return new is None
    before = tokens_of_size(old)
    after = tokens_of_size(new)
    return (before <= 1) == (after <= 1) and after >= before


def _less_evidence(old: Evidence, new: Evidence) -> bool:
    return get_args(Evidence).index(new) <= get_args(Evidence).index(old)


_only_up, _only_down = operator.le, operator.ge

PROJECT_MAY_SET: dict[str, Callable[[Any, Any], bool]] = {
    # These say whether Jev is asked, how soon, and what it sees. False is below true.
    "enabled": _only_down,
    "judge": lambda old, _new: old != "rules",
    "scoreAhead": _only_down,
    "evidence": _less_evidence,
    "scoreAssistantText": _only_down,
    "maxStateTokens": _lower_ceiling,
    "maxRequestTokens": _lower_ceiling,
    "minReductionRatio": _only_up,
    "preserveRecentMessages": _only_up,
    "textMinChars": _only_up,
    "pressureThreshold": _only_up,
    "minTokens": _only_up,
    "frequency": _only_up,
    "pinPaths": lambda old, new: set(old) <= set(new),
    "pinTools": lambda old, new: set(old) <= set(new),
    "fold": _only_down,
    "timing": lambda _old, new: new == "line",
    "softLimit": _higher_limit,
    # These say how its answers are awaited and used.
    "onJevFailure": _freely,
    "deadlineMs": _freely,
    "concurrency": _freely,
    "target": _freely,
    "keepThreshold": _freely,
    "textKeepThreshold": _freely,
    "truncateHeadChars": _freely,
    "debug": _freely,
    # A summary spends the user's money.
    "summary": _only_down,
}
"""By setting, whether it may go from the user's value to another. A project's list is first added to the user's."""


def may_change(key: str, old: object, new: object) -> bool:
    return old == new or (key in PROJECT_MAY_SET and PROJECT_MAY_SET[key](old, new))
