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
from jev_tidy.policy.case import Candidate, Case
from jev_tidy.policy.digest.mentions import Mentions
from jev_tidy.policy.digest.names import COINED, spaced, weight
from jev_tidy.policy.digest.source import READ_TOOL, files_shown, is_whole_read
from jev_tidy.policy.files.follow import follow
from jev_tidy.policy.whole import kept_whole
from jev_tidy_protocol.entries import Block

FLAT_SPREAD = 0.1
"""Scores this close together say nothing: identical requests to Jev drift by up to 0.06."""
_JEV_MEDIAN = 0.25
_JEV_DOUBT = (0.5, 0.75)
"""As shares of the median. In published scores, outputs below the first were used a quarter as often as the others,
and above the second the score foretold nothing."""
_JEV_LEAST_FACTOR = 0.25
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
"""A note and the least digest: cutting a small output frees little more."""
_BULK_POWER = 0.25
"""An output sixteen times as long is worth half as much for each token."""
_REPEATED_SHARE = 0.95
"""A file that is read again after a small edit still counts as a repeat."""
_REMEMBERED_LINES = 100_000
"""More than a million-token context holds. It bounds memory."""
_SAMPLE_CHARS = 1200
_TYPICAL_NAMES = 0.015
"""Distinct coined names for each character of source code."""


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
    jev_factor: float = 1


def rank(case: Case, by_files: bool = True) -> list[Ranked]:
    """First to go first. `by_files` favours the files under change, and lets old copies of what is kept whole go."""
    signals = _Signals(case.view, case.cwd, by_files)
    ranking = [signals.weigh(call) for call in case.candidates]
    scores = {call.id: score[0] for call in case.candidates if case.by_jev and (score := case.scores.get(call.id))}
    if scores and round(max(scores.values()) - min(scores.values()), 6) > FLAT_SPREAD:
        # Another question or model shifts all scores, so they are read against the pass's own middle.
        middle, sure = max(median(scores.values()), _JEV_MEDIAN), max(_JEV_SURE, min(scores.values()) + _JEV_LEAD)
        ranking = [_moved(ranked, scores.get(ranked.candidate.id, middle), middle, sure) for ranked in ranking]
    return sorted(ranking, key=lambda ranked: (ranked.tier, ranked.worth))


def _moved(ranked: Ranked, score: float, middle: float, sure: float) -> Ranked:
    low, high = (share * middle for share in _JEV_DOUBT)
    # Above the doubtful scores Jev does little more than break ties.
    factor = 1 + (score - high) / 2 if score >= high else max(_JEV_LEAST_FACTOR, (score - low) / (high - low))
    moved = replace(ranked, worth=ranked.worth * factor, jev_factor=factor)
    if score >= sure and ranked.tier < Tier.WANTED_BY_JEV:
        return replace(moved, reason="Jev wants it kept", tier=Tier.WANTED_BY_JEV)
    return replace(moved, reason="Jev scores it low") if factor < 0.5 and ranked.tier == Tier.ORDINARY else moved


class _Signals:
    def __init__(self, view: Projection, cwd: str, by_files: bool) -> None:
        pairs = view.pairs if by_files else []
        self._overtaken = dict.fromkeys(kept_whole(pairs).outdated, "a later copy stands") | _overtaken(view)
        self._repeated = _repeated_shares(view)
        self._file_of = follow(pairs, cwd)[1]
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
        changing = 1 / (1 + (self._now - file.changed_at) / _HALF_CHANGE_MESSAGES) if file and file.changes else 0
        worth = (
            (1 if files or pair.failed else _OUTPUT_WORTH)
            * (1 + heat + _CHANGE_WORTH * changing)
            * max(1 - repeated, _SPENT_WORTH)
            / (1 + age_tokens / _HALF_WORTH_TOKENS)
            * ((1 + _name_density(pair.text) / _TYPICAL_NAMES) / 2) ** 0.5
            * (1 + _NOTE_TOKENS / tokens)
            * (1000 / tokens) ** _BULK_POWER
        )
        if asked:
            return Ranked(call, "the latest request names this file", worth, Tier.ASKED_FOR)
        if file and file.may_be_refused and file.text().was_refused and call.id == file.text().read_id:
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


def _name_density(text: str) -> float:
    """A digest can hold all the names of a log, but only a quarter of a listing's. A sample tells the two apart."""
    sample = text[max(0, len(text) - _SAMPLE_CHARS) // 2 :][:_SAMPLE_CHARS]
    return sum(map(weight, set(spaced(sample).split()))) / COINED / max(1, len(sample))
