"""The sentence that opens a page."""

from collections.abc import Sequence
from typing import Literal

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


def dollars(amount: float) -> str:
    return f"${amount:,.2f}" if amount >= 0.1 or not amount else f"${amount:.3f}"


def bills(timelines: Sequence[Timeline]) -> tuple[float, float] | None:
    """With jev-tidy and without, over the sessions that have prices."""
    priced = [(it.bill, it.bill_alone) for it in timelines if it.bill is not None and it.bill_alone]
    return (sum(bill for bill, _ in priced), sum(alone for _, alone in priced)) if priced else None


def change(bill: float, alone: float) -> str:
    share = bill / alone - 1
    return "the same" if abs(share) < _SAME_BILL else f"{abs(share):.0%} {'lower' if share < 0 else 'higher'}"


def work_done(passes: Sequence[Pass]) -> str:
    kinds = [one.kind for one in passes if one.outcome == "applied"]
    return " and ".join(counted(kinds.count(kind), kind) for kind in ("fold", "cut") if kind in kinds)


def verdict_of(timelines: Sequence[Timeline]) -> Verdict | None:
    passes = [one for timeline in timelines for one in timeline.passes]
    if not timelines:
        return None
    if len(timelines) == len(passes) == 1 and not timelines[0].curve:
        return _of_one_pass(passes[0])
    if not (done := work_done(passes)):
        return _of_no_change(timelines, passes)
    summaries = sum(len(timeline.summary_turns) for timeline in timelines)
    alone = sum(len(timeline.summary_turns_alone) for timeline in timelines)
    gains, is_worse = [], summaries > alone
    if summaries or alone:
        written = counted(summaries, "summary", "summaries") if summaries else "no summary"
        gains.append(
            f"pi writes {written}" + (", as it does alone" if summaries == alone else f" instead of {alone:,}")
        )
    if both := bills(timelines):
        priced = sum(bills([timeline]) is not None for timeline in timelines)
        bill = "the bill" + f" for the {counted(priced, 'session')} with prices" * (priced < len(timelines))
        gains.append(f"{bill} is {change(*both)}: {dollars(both[0])} against {dollars(both[1])}")
        is_worse |= both[0] > both[1] * (1 + _SAME_BILL)
    freed = sum(round((one.before - one.after) * one.scale) for one in passes if one.outcome == "applied")
    joint = ", but " if is_worse and summaries < alone else ", and "
    sentence = f"With jev-tidy, {joint.join(gains)}." if gains else f"jev-tidy freed {freed:,} tokens of context."
    failed = sum(one.outcome == "failed" for one in passes)
    where = f" in {len(timelines):,} sessions" * (len(timelines) > 1)
    detail = f"It made {done}{where}." + f" {counted(failed, 'pass', 'passes')} failed." * (failed > 0)
    if measured := [(it.losses, it.losses_alone) for it in timelines if it.losses and it.losses_alone]:
        lost, lost_alone = (sum(both[at].lines_lost for both in measured) for at in (0, 1))
        blind, blind_alone = (sum(both[at].blind_edits for both in measured) for at in (0, 1))
        detail += (
            f" It lost {f'{lost:,}' if lost else 'none'} of your lines, where pi alone loses {lost_alone:,}."
            f" The model made {counted(blind, 'edit')} of lines that it could no longer see, against {blind_alone:,}."
        )
        turns, turns_alone = (sum(both[at].blind_turns for both in measured) for at in (0, 1))
        is_worse |= lost > lost_alone or blind > blind_alone or turns > turns_alone
    is_better = summaries < alone or bool(both and both[0] < both[1]) or not gains
    return Verdict(sentence, detail, "good" if is_better and not (is_worse or failed) else "plain")


def _of_one_pass(one: Pass) -> Verdict:
    if one.outcome == "failed":
        return Verdict("The pass failed and changed nothing.", tone="bad")
    if one.outcome == "skipped":
        return Verdict(f"jev-tidy changed nothing: {one.reason}.")
    sizes = f"from {round(one.before * one.scale):,} to {round(one.after * one.scale):,} tokens"
    steps = [
        (one.folded, f"folded {counted(one.folded, 'message')} into one record"),
        (one.count("cut"), f"shortened {counted(one.count('cut'), 'tool result')}"),
        (one.count("drop"), f"removed {counted(one.count('drop'), 'call or message', 'calls or messages')}"),
    ]
    done = " and ".join(words for count, words in steps if count)
    sentence = f"The context is {1 - one.after / max(1, one.before):.0%} smaller: it went {sizes}."
    return Verdict(sentence, f"jev-tidy {done}." if done else "", "good")


def _of_no_change(timelines: Sequence[Timeline], passes: Sequence[Pass]) -> Verdict:
    if failed := sum(one.outcome == "failed" for one in passes):
        return Verdict(f"jev-tidy changed nothing: {counted(failed, 'pass', 'passes')} failed.", tone="bad")
    if passes:
        return Verdict(f"jev-tidy changed nothing: {passes[-1].reason or 'no pass was worth making'}.")
    peak = max((point.tokens for timeline in timelines for point in timeline.curve), default=0)
    line = min((timeline.line for timeline in timelines if timeline.line), default=None)
    if peak and line and peak <= line:
        return Verdict(f"jev-tidy had nothing to do: the context peaks at {peak:,} tokens, and has room for {line:,}.")
    return Verdict("jev-tidy changed nothing.")
