"""What comes before the usual pass at a boundary: committing a held plan, and answering a provider's refusal."""

from functools import reduce
from typing import Literal

from msgspec.structs import replace

from jev_tidy.context.hold import RELEASE, Hold
from jev_tidy.context.projection import Projection
from jev_tidy.policy.failure import InvalidPlan
from jev_tidy.policy.overflow import Overflow, overflow_in
from jev_tidy.policy.refusal import is_fold_first_declined, is_pass_refused, remedy_for, was_retried
from jev_tidy.policy.selection import image_cuts
from jev_tidy.policy.trigger import Moment
from jev_tidy.policy.validation import validated
from jev_tidy.runtime.delivery import answer, marking, told, warned
from jev_tidy.runtime.folding import scope_of, still_wanted
from jev_tidy.runtime.schedule import Order
from jev_tidy.runtime.state import State
from jev_tidy.runtime.timeline import Pass
from jev_tidy.runtime.wording import tagged
from jev_tidy_protocol.edits import Omit, Replace
from jev_tidy_protocol.events import Boundary
from jev_tidy_protocol.records import RECORD_VERSION, Mark
from jev_tidy_protocol.replies import Outcome, Reply

_MOST_RESCUES = 4
"""Passes for one request. After that the refusal is pi's to handle."""
_DECLINED = (
    "the provider declined this request for its content, and the fold of the earlier turns is new in it;"
    " to go on from before the fold, open /tree and pick the last message above the compaction"
)


def recover(state: State, boundary: Boundary, moment: Moment) -> Reply | Order | None:
    if not boundary.waiting:
        return None
    return (
        _commit_held(state, boundary, moment)
        or _retry_rescued(state, boundary)
        or _rescue(state, boundary, moment)
        or _answer_refusal(state, boundary, moment)
    )


def _commit_held(state: State, boundary: Boundary, moment: Moment) -> Reply | None:
    if not (state.held and state.is_pending):
        return None
    if boundary.kind == "summary" and state.folds and state.is_on:
        return None
    if boundary.kind == "summary" and moment.size > state.model.line:
        return answer(records=(RELEASE,), notices=told("The pending edits are not enough, so pi summarises."))
    if not boundary.can_commit:
        return None
    view, hold = state.branch.project(boundary.drafts), reduce(Hold.after, boundary.drafts, state.ledger.hold)
    try:
        plan = still_wanted(state, state.held, view, hold.overtaken_ids)
    except InvalidPlan as error:
        return answer(outcome="failed", records=(RELEASE,), failure=tagged(f"the pending edits were given up: {error}"))
    outcome: Outcome = "applied" if plan.edits or plan.fold else "idle"
    return answer(outcome=outcome, edits=plan.edits, records=(*plan.records, RELEASE), fold=plan.fold)


def _answer_refusal(state: State, boundary: Boundary, moment: Moment) -> Reply | Order | None:
    """A 400 just after a pass may have another cause, so the request is first sent again as it is."""
    if boundary.kind != "settle" or boundary.outcome != "error" or boundary.overflow or state.is_halted:
        return None
    view, hold = state.branch.project(boundary.drafts), state.ledger.hold if state.held else Hold()
    if is_fold_first_declined(view):
        return answer(notices=warned(_DECLINED))
    if state.ledger.rescues >= _MOST_RESCUES or not is_pass_refused(view, hold):
        return None
    if not was_retried(view):
        return answer(edits=(Omit(view.last.id),), retry=True)
    if state.folds and state.is_on:
        fold = Order(state.options, "commit", reason="overflow", fold="everything", overflow=Overflow(view.last.id))
        return None if state.progress.was_fruitless(moment) else fold
    if not (remedy := remedy_for(view, hold, state.model.id)):
        return None
    mark = marking(remedy.mark)
    records = (mark, RELEASE) if hold.plan and remedy.mark.halted_model else (mark,)
    return answer(edits=remedy.edits, records=records, notices=warned(remedy.mark.text), retry=True)


def _retry_rescued(state: State, boundary: Boundary) -> Reply | None:
    """pi ends its run at an error, and can be told to go on only as it settles."""
    ledger = state.ledger
    if boundary.kind != "settle" or boundary.outcome != "error" or not ledger.rescues:
        return None
    view = state.view(boundary.drafts, brief=True)
    is_waiting = ledger.recorded_id == ledger.newest_id and view.last.role != "assistant"
    return answer(retry=True) if is_waiting else None


def _rescue(state: State, boundary: Boundary, moment: Moment) -> Order | None:
    """The pass after which a refused request is worth sending again."""
    if not (boundary.can_commit and boundary.outcome == "error" and state.folds and state.is_on):
        return None
    if not state.model.compaction or state.ledger.rescues >= _MOST_RESCUES or state.progress.was_fruitless(moment):
        return None
    view = state.branch.project(boundary.drafts)
    if overflow := overflow_in(view, boundary.overflow, moment.model, state.model, moment.size):
        # What the user pasted, only a fold can take out.
        kind: Literal["if_better", "only"] = "if_better" if overflow.most_images is None else "only"
        return Order(state.options, "commit", reason="overflow", fold=kind, overflow=overflow)
    return None


def without_refusal(state: State, overflow: Overflow, view: Projection, moment: Moment) -> tuple[Projection, Moment]:
    """The context as it will be sent again, under the limit that the refusal taught."""
    if overflow.limit_tokens:
        moment = replace(moment, model=state.fitted_model({state.model.id: overflow.limit_tokens}))
    return view.edited([Omit(overflow.error_id)]), moment


def without_images(state: State, order: Order, view: Projection) -> Pass | None:
    """Where old images are the cause and cutting them is enough. Nothing is ranked, so no judge is asked."""
    if not order.overflow or order.overflow.most_images is None:
        return None
    decisions = image_cuts(view, scope_of(state, order.options, None), order.overflow.most_images, state.model.recall)
    if not decisions:
        return None
    edits = tuple(Replace(decision.candidate.id, (decision.text,)) for decision in decisions)
    after = validated(view, edits, results_only=True).tokens
    cut = Pass(outcome="applied", preset=order.options.preset, judge="rules", before=view.tokens, after=after)
    return replace(cut, decisions=tuple(decisions), edits=edits)


def rescued(reply: Reply, overflow: Overflow, boundary: Boundary, model_id: str) -> Reply:
    """With what was learnt. Once the error has left the context, pi starts no recovery of its own."""
    if limit := overflow.limit_tokens:
        text = f"{model_id} takes only about {limit:,} tokens; passes keep under that, until /jev-tidy on"
        reply = replace(reply, records=(*reply.records, marking(Mark(RECORD_VERSION, text, limits={model_id: limit}))))
    if reply.outcome != "applied":
        return reply
    return replace(reply, edits=(*reply.edits, Omit(overflow.error_id)), retry=boundary.kind == "settle")
