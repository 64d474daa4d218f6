"""The order in which a cut takes old results: by tier, and within a tier the oldest first."""

import posixpath
import re
from collections.abc import Hashable
from enum import IntEnum
from statistics import median

import msgspec

from jev_tidy.context.actions import aims
from jev_tidy.context.messages import own_words
from jev_tidy.context.projection import Pair, Projection
from jev_tidy.policy.files import Files, files_shown
from jev_tidy.policy.job import Candidate, Job, Scores
from jev_tidy.policy.sizes import LINE_CHARS, PREFERENCE
from jev_tidy.policy.whole import kept_whole

FLAT_SPREAD = 0.1
"""Scores this close together say nothing: identical requests to Jev drift by up to 0.06."""
_JEV_LOW_SHARE = 0.5
"""In published scores, outputs under this share of the median were used a quarter as often as the others."""
_JEV_LOW = 0.15
"""Beside a sure score, this is low whatever the median: 1 of 28 published outputs under it was used later."""
_JEV_SURE = 0.7
"""Between the low scores and this, a score foretold nothing."""


class Tier(IntEnum):
    SPENT = 0
    DOUBTED_BY_JEV = 1
    ORDINARY = 2
    IN_USE = 3
    WANTED_BY_JEV = 4
    ASKED_FOR = 5


class Ranked(msgspec.Struct, frozen=True, gc=False):
    candidate: Candidate
    tier: Tier
    reason: str


def rank(job: Job, scores: Scores) -> list[Ranked]:
    """Returns every candidate, the first to go first."""
    view = job.view
    outdated = kept_whole(view.pairs).outdated
    passed_at = {aim: pair.result_position for pair in view.pairs if not pair.failed for aim in _aims(pair)}
    all_files = Files(view.pairs, job.cwd, job.home)
    request_position, request = _standing_request(view)
    weights = jev_weights(scores)

    def why_spent(pair: Pair) -> str:
        if pair.failed and all(passed_at.get(aim, 0) > pair.result_position for aim in _aims(pair)):
            return "failure since fixed"
        is_replaced = pair.result.id in outdated or (files_shown(pair) and all_files.is_outdated(pair))
        return "a later copy stands" if is_replaced else ""

    def why_asked_for(pair: Pair) -> str:
        if pair.call_position < request_position and any(_names(request, path) for path in files_shown(pair)):
            return "the latest request names this file"
        was_refused = any(file.was_refused for file in all_files.of(pair))
        return "the model asked for it again and got no text" if was_refused else ""

    def place(call: Candidate) -> tuple[Tier, str]:
        pair = call.pairs[0]
        weight = weights.get(call.id, 1)
        if reason := why_spent(pair):
            return Tier.SPENT, reason
        if reason := why_asked_for(pair):
            return Tier.ASKED_FOR, reason
        if weight > 1:
            return Tier.WANTED_BY_JEV, "Jev wants it kept"
        if weight < 1:
            return Tier.DOUBTED_BY_JEV, "Jev scores it low"
        if pair.failed:
            return Tier.IN_USE, "failure not yet fixed"
        if any(file.changes for file in all_files.of(pair)):
            return Tier.IN_USE, "file being changed"
        return Tier.ORDINARY, "old read" if files_shown(pair) else "old output"

    return sorted((Ranked(call, *place(call)) for call in job.candidates), key=lambda ranked: ranked.tier)


def jev_weights(scores: Scores) -> dict[str, float]:
    """Returns by result id more than 1 where Jev is sure that it is needed, and less where Jev scores it low.

    Another question or model shifts all scores, so they are read against their own middle.
    """
    values = {result_id: score[0] for result_id, score in scores.items() if score}
    if not values or round(max(values.values()) - min(values.values()), 6) <= FLAT_SPREAD:
        return {}
    low = _JEV_LOW_SHARE * median(values.values())
    sure = max(_JEV_SURE, min(values.values()) + FLAT_SPREAD)
    if max(values.values()) >= sure:
        low = max(low, _JEV_LOW)
    doubted = {it: 1 / PREFERENCE if score < low else 1 for it, score in values.items()}
    return doubted | {it: PREFERENCE for it, score in values.items() if score >= sure}


def are_flat(scores: Scores) -> bool:
    values = [answers[-1] for answers in scores.values() if answers]
    return len(values) > 2 and max(values) - min(values) <= FLAT_SPREAD


def _standing_request(view: Projection) -> tuple[int, str]:
    """Returns the position of the user's latest message, and their last words, so that "ok" hides no request."""
    words = ""
    for slot in reversed(view.slots):
        if slot.role == "user" and len(words) < LINE_CHARS:
            words += own_words(slot.message).replace("\\", "/") + "\n"
    return view.latest("user"), words


def _names(text: str, path: str) -> bool:
    """`data.py` is not `a.py`, and `web/index.ts` is not `api/index.ts`."""
    folder, name = map(re.escape, ["", *path.replace("\\", "/").split("/")][-2:])
    return re.search(rf"(?:(?<![\w/-])|{folder}/|\./){name}(?![\w-])", text, re.ASCII) is not None


def _aims(pair: Pair) -> list[Hashable]:
    paths = tuple(map(posixpath.normpath, pair.action.paths))
    return [(pair.call.name, paths, aim) for aim in aims(pair.call)]
