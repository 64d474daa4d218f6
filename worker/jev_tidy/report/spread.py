"""How a session's scores are spread, question by question."""

import statistics
from collections import Counter, defaultdict
from collections.abc import Iterable

import msgspec

from jev_tidy.report.calls import Choice
from jev_tidy.runtime.passes import Pass

BINS = 20
CONFIDENT_SCORE = 0.7
"""When a threshold decides and nothing reaches this, the task more often was described badly than all was worthless."""


class Spread(msgspec.Struct, frozen=True):
    judge: str
    kind: str
    question: str
    threshold: float | None
    counts: list[int]
    lowest: float
    median: float
    highest: float


def spreads_of(choices: Iterable[Choice]) -> list[Spread]:
    """Judges score on different scales, so each has its own."""
    groups = defaultdict(list)
    for choice in choices:
        for question, score in choice.scores:
            groups[choice.of.judge, choice.decision.candidate.kind, question, choice.threshold].append(score)
    return [
        Spread(*group, _histogram(scores), min(scores), statistics.median(scores), max(scores))
        for group, scores in groups.items()
    ]


def lacks_confidence(one: Pass) -> bool:
    scores = [score for scores in one.scores.values() for score in scores]
    return one.threshold is not None and bool(scores) and max(scores) < CONFIDENT_SCORE


def _histogram(scores: list[float]) -> list[int]:
    counts = Counter(min(BINS - 1, round(score * 100) * BINS // 100) for score in scores)
    return [counts[at] for at in range(BINS)]
