"""A finished pass: its record, and the reply that takes it to the host."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Literal

import msgspec
from msgspec.structs import astuple, replace

from jev_tidy.context.estimate import text_tokens
from jev_tidy.context.hold import NO_PLAN, holding
from jev_tidy.context.ledger import Ledger
from jev_tidy.context.slot import Slot
from jev_tidy.jev.exchange import Exchange
from jev_tidy.policy.job import Decision, Destination, Failed, Job, Outcome, Plan, Scores, Skipped, Verdicts
from jev_tidy.policy.presets import PRESETS, preset_of
from jev_tidy.policy.ranking import are_flat
from jev_tidy.policy.timing import pass_usd
from jev_tidy.runtime.wording import counted, tagged
from jev_tidy_protocol.edits import Edit, FoldDraft
from jev_tidy_protocol.records import RECORD_VERSION, Held, Item, Record
from jev_tidy_protocol.replies import NewSession, Notice, Reply, Status

answer = partial(Reply, id=0, outcome="idle", status=Status("", "", 0, None, False))
"""A reply whose id and status the worker fills in as it sends it."""


class Pass(Record, frozen=True, kw_only=True):
    """A record, with what only the worker that made the pass has seen. Only an applied pass's record is stored."""

    outcome: Literal["applied", "skipped", "failed"]
    turn: int = 0
    """The number of model responses before it."""
    reason: str = ""
    """Why it was skipped."""
    failure: str | None = None
    """Why it failed, or why the rules finished it."""
    judge_failed: bool = False
    is_preview: bool = False
    decisions: tuple[Decision, ...] = ()
    """One for each candidate or, with a fold, for each cut in the turns that it keeps."""
    edits: tuple[Edit, ...] = ()
    fold: FoldDraft | None = None
    folded_slots: tuple[Slot, ...] = ()
    """The messages that the fold took out of the context."""
    threshold: float | None = None
    prose_threshold: float | None = None
    task: str = ""
    """As Jev was given it."""
    exchanges: tuple[Exchange, ...] = ()
    seconds: float = 0

    @property
    def record(self) -> Record:
        """A cut's scores are stored with its items."""
        record = Record(*astuple(self)[: len(Record.__struct_fields__)])
        return record if self.fold else replace(record, scores={})

    @property
    def questions(self) -> Mapping[str, tuple[str, ...]]:
        """By kind of candidate, the short name of each score."""
        return PRESETS[self.preset].questions if self.preset in PRESETS else {}

    def count(self, action: str) -> int:
        return sum(decision.action == action for decision in self.decisions) if self.outcome == "applied" else 0

    @property
    def headline(self) -> str:
        if self.outcome != "applied":
            return f"{self.outcome}: {self.reason or self.failure}"
        if self.kind == "fold":
            done = f"{counted(self.folded, 'message')} folded" + (f", {self.cut} cut" if self.edits else "")
        elif self.threshold is None:
            done = f"{counted(self.cut, 'old output')} cut"
        else:
            done = f"{self.cut} cut, {self.dropped} dropped, {self.count('keep')} kept, judged by {self.judge}"
        return f"{shrinking(self.before, self.after, self.scale)}: {done}"


def shrinking(before: int, after: int, scale: float) -> str:
    """On the provider's scale."""
    share = f" ({1 - after / before:.0%} smaller)" if after < before else ""
    return f"{before * scale:,.0f} → {after * scale:,.0f} tokens{share}"


def pass_of(
    job: Job, outcome: Outcome, verdicts: Verdicts, ledger: Ledger, exchanges: Sequence[Exchange], seconds: float
) -> Pass:
    plan = outcome if isinstance(outcome, Plan) else Plan(job.view.tokens, (), ())
    threshold = preset_of(job.options).threshold(job.options)
    scores = verdicts.by_jev if threshold is None else verdicts.scores
    changes = [decision for decision in plan.decisions if decision.action != "keep"]
    dropped = [decision for decision in changes if decision.action == "drop"]
    result = Pass(
        version=RECORD_VERSION,
        before=job.view.tokens,
        after=plan.after_tokens,
        cut=len(changes) - len(dropped),
        dropped=len(dropped),
        stub_tokens=sum(text_tokens(decision.text) for decision in dropped),
        judge=verdicts.judge,
        preset=job.options.preset,
        targets=tuple(edit.target_id for edit in plan.edits),
        items=tuple(_item(decision, scores) for decision in changes),
        flat_scores=are_flat(verdicts.by_jev),
        jev_failure=verdicts.failure,
        held=job.destination == "task",
        kind="fold" if plan.fold else "cut",
        trigger=None if job.reason in ("pressure", "cadence") else job.reason,
        folded=plan.folded,
        scale=round(job.now.scale, 7),
        kept=plan.kept,
        outcome="applied",
        turn=ledger.turns,
        failure=verdicts.failure,
        is_preview=job.destination == "preview",
        decisions=plan.decisions,
        edits=plan.edits,
        fold=plan.fold,
        folded_slots=tuple(job.view.slots[at] for at in job.view.spoken[: plan.folded]),
        scores=scores,
        threshold=threshold,
        prose_threshold=job.options.text_keep_threshold,
        task=msgspec.json.decode(exchanges[-1].request)["state"]["task"] if exchanges else "",
        exchanges=tuple(exchanges),
        seconds=seconds,
    )
    return _concluded(result, job, outcome, ledger.bill.saved_usd)


def _concluded(result: Pass, job: Job, outcome: Outcome, saved_usd: float) -> Pass:
    """Returns the pass with why it changed nothing, or else with what it costs."""
    if isinstance(outcome, Failed):
        return replace(result, outcome="failed", failure=outcome.cause, judge_failed=outcome.by_judge)
    if isinstance(outcome, Skipped):
        return replace(result, outcome="skipped", reason=outcome.reason, decisions=outcome.decisions)
    now = replace(job.now, is_cold=job.reason == "cold")
    if not (prices := now.model.paid):
        return result
    untouched_tokens = 0 if result.fold else job.view.tokens_before(result.targets)
    cost_usd = pass_usd(now, prices, result.after * now.scale, untouched_tokens * now.scale)
    return replace(result, cost_usd=round(cost_usd, 4), saved_usd=round(saved_usd, 4))


def _item(decision: Decision, scores: Scores) -> Item:
    candidate = decision.candidate
    assert decision.action != "keep"
    its_scores = scores.get(candidate.id, ())
    return Item(candidate.id, decision.action, candidate.label, decision.freed_tokens, decision.reason, its_scores)


def changes_of(result: Pass) -> Held:
    """Returns all that the pass adds to the session."""
    records = PRESETS[result.preset].records(result.record, result.decisions) if result.outcome == "applied" else ()
    return Held(RECORD_VERSION, "commit", result.edits, records, result.before - result.after, result.fold)


def delivered(result: Pass, plan: Held, destination: Destination, held: Held | None) -> Reply:
    """`held` is the plan for this task that the pass was made on top of."""
    reply = answer(outcome=result.outcome, failure=failure_line(result))
    match destination if result.outcome == "applied" else None:
        case "commit":
            return replace(reply, edits=plan.edits, records=plan.records, fold=plan.fold)
        case "summary" if plan.edits:
            cuts = replace(plan, fold=None, freed_tokens=sum(decision.freed_tokens for decision in result.decisions))
            return replace(reply, records=(holding(cuts),), fold=plan.fold)
        case "summary":
            return replace(reply, records=plan.records, fold=plan.fold)
        case "pending":
            return replace(reply, records=(holding(plan),))
        case "task":
            held = held or NO_PLAN
            both = Held(RECORD_VERSION, "task", held.edits + plan.edits, (), held.freed_tokens + plan.freed_tokens)
            return replace(reply, records=(*plan.records, holding(both)))
        case "new_session":
            question = "" if plan.fold else f"{result.headline}. Continue in a new session? This one stays as it is."
            return replace(reply, new_session=NewSession(question, plan.edits, plan.records, plan.fold))
        case "preview":
            return replace(reply, outcome="idle")
    return reply


def failure_line(result: Pass) -> str | None:
    if result.failure:
        return tagged(
            result.failure if result.outcome == "failed" else f"{result.failure}; the rules finished the pass"
        )
    line = PRESETS[result.preset].skip_line(result.reason) if result.outcome == "skipped" and result.decisions else None
    return line and tagged(line)


def told(text: str) -> tuple[Notice, ...]:
    return (Notice("info", text),) if text else ()


def warned(text: str) -> tuple[Notice, ...]:
    return (Notice("warning", tagged(text)),) if text else ()


def saying(text: str) -> Reply:
    return answer(notices=told(text))
