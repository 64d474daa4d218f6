"""What a boundary does instead of a pass: commit a held plan, or take back edits that the provider refuses."""

from functools import reduce

from jev_tidy.context.hold import RELEASE, Hold
from jev_tidy.policy.failure import InvalidPlan
from jev_tidy.policy.refusal import remedy_for
from jev_tidy.policy.trigger import Moment
from jev_tidy.runtime.delivery import answer, marking, told, warned
from jev_tidy.runtime.state import State
from jev_tidy.runtime.wording import tagged
from jev_tidy_protocol.events import Boundary
from jev_tidy_protocol.replies import Reply


def commit_held(state: State, boundary: Boundary, moment: Moment) -> Reply | None:
    if not (state.held and state.is_pending):
        return None
    if boundary.kind == "summary" and (moment.load or moment.tokens) > state.model.line:
        return answer(records=(RELEASE,), notices=told("The pending edits are not enough, so pi summarises."))
    if not boundary.can_commit:
        return None
    view, hold = state.branch.project(boundary.drafts), reduce(Hold.after, boundary.drafts, state.ledger.hold)
    try:
        plan = state.still_wanted(state.held, view, hold.overtaken_ids)
    except InvalidPlan as error:
        return answer(outcome="failed", records=(RELEASE,), failure=tagged(f"the pending edits were given up: {error}"))
    return answer(outcome="applied" if plan.edits else "idle", edits=plan.edits, records=(*plan.records, RELEASE))


def undo_refused(state: State, boundary: Boundary) -> Reply | None:
    if boundary.kind != "settle" or boundary.outcome != "error" or boundary.overflow or state.is_halted:
        return None
    hold = state.ledger.hold if state.held else Hold()
    remedy = remedy_for(state.branch.project(boundary.drafts), hold, state.model.id)
    if not remedy:
        return None
    records = (marking(remedy.mark), RELEASE) if hold.plan and remedy.mark.halted_model else (marking(remedy.mark),)
    return answer(edits=remedy.edits, records=records, notices=warned(remedy.mark.text), retry=True)
