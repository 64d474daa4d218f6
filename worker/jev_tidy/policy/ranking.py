"""The order in which old tool results go: by local signals, moved by Jev's scores."""

import posixpath
from enum import IntEnum
from itertools import accumulate
from statistics import median

import msgspec
from msgspec.structs import replace

from jev_tidy.context.estimate import as_json
from jev_tidy.context.messages import call_paths
from jev_tidy.context.projection import Projection
from jev_tidy.policy.calls import READ_TOOL, files_shown, is_whole_read
from jev_tidy.policy.case import Candidate, Case, Scores
from jev_tidy.policy.files.follow import follow
from jev_tidy.policy.mentions import Mentions
from jev_tidy.policy.sizes import PREFERENCE
from jev_tidy.policy.whole import kept_whole
from jev_tidy_protocol.entries import Block

FLAT_SPREAD = 0.1
"""Scores this close together say nothing: identical requests to Jev drift by up to 0.06."""
_JEV_MEDIAN = 0.25
_JEV_DOUBT = (0.5, 0.75)
"""As shares of the median. In published scores, outputs below the first were used a quarter as often as the others,
and above the second the score foretold nothing."""
_JEV_LEAST_FACTOR, _JEV_LOW_FACTOR = 0.25, 0.5
_JEV_SURE, _JEV_LEAD = 0.7, 0.3
"""A score this high, and this far above the lowest of its pass, is taken at its word."""

# The local signals multiply. They are round guesses: on recorded sessions the loss is not sensitive to them.
_SPENT_WORTH = 0.02
_OUTPUT_WORTH = 0.5
"""Beside 1 for a file's text, which the model edits and copies from, and for a failure that still stands."""
_HALF_WORTH_TOKENS = 60_000
_CHANGE_WORTH, _HALF_CHANGE_MESSAGES = 4, 40
"""For a file that has just been changed. Most edits that quote old text are to a file already edited."""
_NOTE_TOKENS = 150
"""A note and the least excerpt: cutting a small output frees little more."""
_BULK_POWER = 0.25
"""An output sixteen times as long is worth half as much for each token."""
_REPEATED_SHARE = 0.95
"""A file that is read again after a small edit still counts as a repeat."""
_REMEMBERED_LINES = 100_000
"""More than a million-token context holds. It bounds memory."""


class Tier(IntEnum):
    """No worth lifts a result over one in a higher tier."""

    SPENT = 0
    ORDINARY = 1
    WANTED_BY_JEV = 2
    ASKED_FOR = 3


class Ranked(msgspec.Struct, frozen=True, gc=False):
    candidate: Candidate
    reason: str
    worth: float
    """Of each token, to the rest of the session. Only ratios mean anything."""
    tier: Tier = Tier.ORDINARY
    plea: str = ""
    """For an ordinary result `reason` says why it would go, and this why it might stay."""


def rank(case: Case) -> list[Ranked]:
    """First to go first."""
    signals = _Signals(case.view, case.cwd, case.home)
    ranking = [signals.weigh(call) for call in case.candidates]
    scores = {call.id: case.scores[call.id] for call in case.candidates if case.by_jev and call.id in case.scores}
    factors = _jev_factors(scores)
    ranking = [_moved(ranked, *factors.get(ranked.candidate.id, (1, False))) for ranked in ranking]
    return sorted(ranking, key=lambda ranked: (ranked.tier, ranked.worth))


def jev_weights(scores: Scores) -> dict[str, float]:
    """By result id, for a fold: more than 1 where Jev wants it kept, and less where Jev scores it low."""
    return {
        result_id: PREFERENCE if is_sure else 1 / PREFERENCE if factor < _JEV_LOW_FACTOR else 1
        for result_id, (factor, is_sure) in _jev_factors(scores).items()
    }


def _jev_factors(scores: Scores) -> dict[str, tuple[float, bool]]:
    """By result id, what its score multiplies its worth by, and whether Jev is sure that it is needed."""
    values = {result_id: score[0] for result_id, score in scores.items() if score}
    if not values or round(max(values.values()) - min(values.values()), 6) <= FLAT_SPREAD:
        return {}
    # Another question or model shifts all scores, so they are read against their own middle.
    low, high = (share * max(median(values.values()), _JEV_MEDIAN) for share in _JEV_DOUBT)
    sure = max(_JEV_SURE, min(values.values()) + _JEV_LEAD)

    def factor(score: float) -> float:
        """Above the doubtful scores Jev does little more than break ties."""
        return 1 + (score - high) / 2 if score >= high else max(_JEV_LEAST_FACTOR, (score - low) / (high - low))

    return {result_id: (factor(score), score >= sure) for result_id, score in values.items()}


def _moved(ranked: Ranked, factor: float, is_sure: bool) -> Ranked:
    moved = replace(ranked, worth=ranked.worth * factor)
    if is_sure and ranked.tier < Tier.WANTED_BY_JEV:
        return replace(moved, reason="Jev wants it kept", tier=Tier.WANTED_BY_JEV)
    is_low = factor < _JEV_LOW_FACTOR and ranked.tier == Tier.ORDINARY
    return replace(moved, reason="Jev scores it low") if is_low else moved


class _Signals:
    def __init__(self, view: Projection, cwd: str, home: str) -> None:
        self._overtaken = dict.fromkeys(kept_whole(view.pairs).outdated, "a later copy stands") | _overtaken(view)
        self._repeated = _repeated_shares(view)
        self._file_of = {result_id: files[0] for result_id, files in follow(view.pairs, cwd, home)[1].items()}
        self._now = len(view.slots)
        self._mentions = Mentions(view)
        self._tokens_so_far = list(accumulate(slot.tokens for slot in view.slots))

    def weigh(self, call: Candidate) -> Ranked:
        pair = call.pairs[0]
        if call.id in self._overtaken:
            return Ranked(call, self._overtaken[call.id], _SPENT_WORTH, Tier.SPENT)
        files, repeated = files_shown(pair), self._repeated.get(call.id, 0)
        heat, asked = self._mentions.of(files, pair.call_position)
        if repeated > _REPEATED_SHARE and not asked:
            return Ranked(call, "shown again later", _SPENT_WORTH, Tier.SPENT)
        age_tokens = self._tokens_so_far[-1] - self._tokens_so_far[pair.result_position]
        tokens = max(call.tokens, 1)
        file = self._file_of.get(call.id)
        changed_at = file.changed_at if file else -1
        changing = 1 / (1 + (self._now - changed_at) / _HALF_CHANGE_MESSAGES) if changed_at >= 0 else 0
        worth = (
            (1 if files or pair.failed else _OUTPUT_WORTH)
            * (1 + heat + _CHANGE_WORTH * changing)
            * max(1 - repeated, _SPENT_WORTH)
            / (1 + age_tokens / _HALF_WORTH_TOKENS)
            * (1 + _NOTE_TOKENS / tokens)
            * (1000 / tokens) ** _BULK_POWER
        )
        if asked:
            return Ranked(call, "the latest request names this file", worth, Tier.ASKED_FOR)
        if file and file.was_refused and any(step.pair is pair for step in file.steps):
            return Ranked(call, "the model asked for it again and got no text", worth, Tier.ASKED_FOR)
        plea = "file being changed" if changing else "file named lately" if heat else ""
        plea = plea or "failure not yet fixed" * pair.failed
        if repeated > 0.5:
            return Ranked(call, "mostly shown again later", worth, plea=plea)
        old = "old output" if not files else "old read" if plea else "file not named lately"
        return Ranked(call, old, worth, plea=plea)


def _overtaken(view: Projection) -> dict[str, str]:
    """By result id, why a later call has made it out of date."""
    reasons = {}
    replaced: dict[str, str] = {}
    passed: set[str] = set()
    for pair in reversed(view.pairs):
        tool, paths = pair.call.name, [posixpath.normpath(path) for path in call_paths(pair.call)]
        aims = _aims(pair.call, paths)
        if pair.failed:
            if aims <= passed:
                reasons[pair.result.id] = "failure since fixed"
            continue
        passed |= aims
        for path in paths if len(paths) == 1 else ():
            if tool == READ_TOOL and path in replaced:
                reasons[pair.result.id] = replaced[path]
            elif tool == "write" or (is_whole_read(pair) and "\n" in pair.text.strip()):
                # One line may only say that the file is unchanged.
                replaced[path] = "file since rewritten" if tool == "write" else "file since read again"
    return reasons


def _aims(call: Block, paths: list[str]) -> set[str]:
    """What a call tries to do, less what a second try corrects: an edit's old text, a timeout, a range of lines."""
    arguments = call.arguments if isinstance(call.arguments, dict) else {"": call.arguments}
    edits = arguments["edits"] if isinstance(arguments.get("edits"), list) else [arguments]
    aims = [edit["newText"] for edit in edits if isinstance(edit, dict) and "newText" in edit]
    whole = arguments.get("command") or (call.name in (READ_TOOL, "write") and paths) or sorted(arguments.items())
    return {as_json((call.name, paths, aim)) for aim in aims or [whole]}


def _repeated_shares(view: Projection) -> dict[str, float]:
    """By result id, the share of its text that stands line for line in later results."""
    shares = {}
    later: set[str] = set()
    for pair in reversed(view.pairs):
        lines = set(pair.text.split("\n"))
        shares[pair.result.id] = sum(map(len, lines & later)) / max(1, sum(map(len, lines)))
        if len(later) > _REMEMBERED_LINES:
            later.clear()
        later |= lines
    return shares
