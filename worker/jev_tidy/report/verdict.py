"""The sentence that opens a page."""

from collections.abc import Sequence
from operator import attrgetter
from typing import Literal, NamedTuple

import msgspec

from jev_tidy.runtime.passes import Pass
from jev_tidy.runtime.wording import counted
from jev_tidy.sim.timeline import Timeline

_SAME_BILL = 0.005
"""A smaller difference would read as 0%."""


class Verdict(msgspec.Struct, frozen=True):
    sentence: str
    detail: str = ""
    tone: Literal["good", "plain", "bad"] = "plain"


class _Finding(NamedTuple):
    """How one figure compares with pi alone's. It has no words where there is nothing to compare."""

    words: str = ""
    is_better: bool = False
    is_worse: bool = False


def dollars(amount: float) -> str:
    return f"${amount:,.2f}" if amount >= 0.1 or not amount else f"${amount:.3f}"


def bills(timelines: Sequence[Timeline]) -> tuple[float, float] | None:
    """Returns the bill with jev-tidy and without, over the sessions that have prices."""
    priced = [(it.bill, it.bill_alone) for it in timelines if it.bill is not None and it.bill_alone]
    return (sum(bill for bill, _ in priced), sum(alone for _, alone in priced)) if priced else None


def change(bill: float, alone: float) -> str:
    share = bill / alone - 1
    if abs(share) < _SAME_BILL:
        return "the same"
    return f"{abs(share):.0%} {'lower' if share < 0 else 'higher'}"


def work_done(passes: Sequence[Pass]) -> str:
    kinds = [one.kind for one in passes if one.outcome == "applied"]
    return " and ".join(counted(kinds.count(kind), kind) for kind in ("fold", "cut") if kind in kinds)


def verdict_of(timelines: Sequence[Timeline]) -> Verdict | None:
    if not timelines:
        return None
    passes = [one for timeline in timelines for one in timeline.passes]
    verdict = _of_passes(timelines, passes)
    if causes := [one.failure for one in passes if one.failure and one.outcome != "failed"]:
        warning = f"Jev failed in {counted(len(causes), 'pass', 'passes')}, which the rules finished: {causes[-1]}."
        return Verdict(verdict.sentence, f"{warning} {verdict.detail}", "bad")
    return verdict


def _of_passes(timelines: Sequence[Timeline], passes: Sequence[Pass]) -> Verdict:
    if len(timelines) == len(passes) == 1 and not timelines[0].curve:
        return _of_one_pass(passes[0])
    failed = sum(one.outcome == "failed" for one in passes)
    failures = f" {counted(failed, 'pass', 'passes')} failed." if failed else ""
    if done := work_done(passes):
        where = f" in {len(timelines):,} sessions" if len(timelines) > 1 else ""
        gains, losses = _gains(timelines, passes), _losses(timelines)
        is_good = gains.is_better and not (gains.is_worse or losses.is_worse or failed)
        return Verdict(gains.words, f"It made {done}{where}.{failures}{losses.words}", "good" if is_good else "plain")
    if failed:
        return Verdict(f"jev-tidy changed nothing:{failures}", tone="bad")
    return _of_no_change(timelines, passes)


def _gains(timelines: Sequence[Timeline], passes: Sequence[Pass]) -> _Finding:
    summaries, bill = _summaries(timelines), _bill(timelines)
    joint = ", but " if summaries.is_better and bill.is_worse else ", and "
    if words := joint.join(filter(None, (summaries.words, bill.words))):
        is_better = summaries.is_better or bill.is_better
        return _Finding(f"With jev-tidy, {words}.", is_better, summaries.is_worse or bill.is_worse)
    last = [one for one in passes if one.outcome == "applied"][-1]
    return _Finding(f"jev-tidy last took the context {_sizes(last)}.", is_better=True)


def _sizes(one: Pass) -> str:
    return f"from {round(one.before * one.scale):,} to {round(one.after * one.scale):,} tokens"


def _summaries(timelines: Sequence[Timeline]) -> _Finding:
    ours = sum(len(it.summary_turns) for it in timelines)
    alone = sum(len(it.summary_turns_alone) for it in timelines)
    if not ours and not alone:
        return _Finding()
    written = counted(ours, "summary", "summaries") if ours else "no summary"
    compared = ", as it does alone" if ours == alone else f" instead of {alone:,}"
    return _Finding(f"pi writes {written}{compared}", ours < alone, ours > alone)


def _bill(timelines: Sequence[Timeline]) -> _Finding:
    if not (both := bills(timelines)):
        return _Finding()
    ours, alone = both
    priced = sum(bills([it]) is not None for it in timelines)
    which = f" for the {counted(priced, 'session')} with prices" if priced < len(timelines) else ""
    words = f"the bill{which} is {change(ours, alone)}: {dollars(ours)} against {dollars(alone)}"
    return _Finding(words, ours < alone, ours > alone * (1 + _SAME_BILL))


def _losses(timelines: Sequence[Timeline]) -> _Finding:
    measured = [it for it in timelines if it.losses and it.losses_alone]
    if not measured:
        return _Finding()

    def total(figure: str) -> int:
        return sum(map(attrgetter(figure), measured))

    lines, lines_alone = total("losses.lines_lost"), total("losses_alone.lines_lost")
    edits, edits_alone = total("losses.blind_edits"), total("losses_alone.blind_edits")
    turns, turns_alone = total("losses.blind_turns"), total("losses_alone.blind_turns")
    words = (
        f" It lost {f'{lines:,}' if lines else 'none'} of your lines, where pi alone loses {lines_alone:,}."
        f" The model made {counted(edits, 'edit')} of lines that it could no longer see, against {edits_alone:,}."
    )
    if turns > turns_alone:
        words += f" It missed a name or a line at {counted(turns, 'turn')}, against {turns_alone:,}."
    return _Finding(words, is_worse=lines > lines_alone or edits > edits_alone or turns > turns_alone)


def _of_one_pass(one: Pass) -> Verdict:
    """The pass's own row stands open below it, and says what was done."""
    if one.outcome == "failed":
        return Verdict("The pass failed and changed nothing.", tone="bad")
    if one.outcome == "skipped":
        return Verdict(f"jev-tidy changed nothing: {one.reason}.")
    share = 1 - one.after / max(1, one.before)
    return Verdict(f"The context is {share:.0%} smaller: it went {_sizes(one)}.", tone="good")


def _of_no_change(timelines: Sequence[Timeline], passes: Sequence[Pass]) -> Verdict:
    if passes:
        return Verdict(f"jev-tidy changed nothing: {passes[-1].reason or 'no pass was worth making'}.")
    peak = max((point.tokens for timeline in timelines for point in timeline.curve), default=0)
    line = min((timeline.line for timeline in timelines if timeline.line), default=None)
    if peak and line and peak <= line:
        return Verdict(f"jev-tidy had nothing to do: the context peaks at {peak:,} tokens, and has room for {line:,}.")
    return Verdict("jev-tidy changed nothing.")
