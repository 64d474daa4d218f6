"""The order in which old tool results go."""

import msgspec

from jev_tidy.policy.case import Candidate, Case


class Ranked(msgspec.Struct, frozen=True, gc=False):
    candidate: Candidate
    reason: str


def rank(case: Case) -> list[Ranked]:
    """First to go first."""
    return [Ranked(candidate, "old") for candidate in case.candidates]
