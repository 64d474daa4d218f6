"""What a boundary does instead of a pass: commit a held plan, or take back edits that the provider refuses."""

from jev_tidy.policy.failure import InvalidPlan
from jev_tidy.policy.undo import refused_response, restoring, unproven_passes
from jev_tidy.policy.validation import validated
from jev_tidy.runtime.delivery import RELEASE, Response, marking
from jev_tidy.runtime.state import State
from jev_tidy.runtime.wording import tagged
from jev_tidy_protocol.edits import Omit
from jev_tidy_protocol.events import Boundary
from jev_tidy_protocol.records import RECORD_VERSION, Mark
from jev_tidy_protocol.replies import Notice


def commit_held(state: State, boundary: Boundary) -> Response | None:
    held = state.held
    if not (held and state.is_pending and boundary.can_commit):
        return None
    try:
        validated(state.branch.project(boundary.drafts), held.edits)
    except InvalidPlan as error:
        return Response("failed", records=(RELEASE,), failure=tagged(f"the pending edits were given up: {error}"))
    return Response("applied", held.edits, (*held.records, RELEASE))


def undo_refused(state: State, boundary: Boundary) -> Response | None:
    """Some routes bind thinking to the whole prefix, and then answer 400 to every request after an edit."""
    if boundary.kind != "settle" or boundary.outcome != "error" or state.model.id in state.ledger.halted_models:
        return None
    view = state.branch.project(boundary.drafts)
    refusal, passes = refused_response(view), unproven_passes(view)
    filtered = state.held and state.held.freed_tokens != state.ledger.hidden_tokens_at_response
    if not refusal or not (passes or filtered):
        return None
    restores = restoring(view, passes)
    text = f"{state.model.id} refused the edited context; the edits are undone, and passes stop until /jev-tidy on"
    mark = Mark(
        RECORD_VERSION,
        text,
        undone_ids=tuple(standing.id for standing in passes),
        targets=(*(restore.target_id for restore in restores), refusal.id),
        halted_model=state.model.id,
    )
    records = (marking(mark), RELEASE) if filtered else (marking(mark),)
    return Response(
        "idle", (*restores, Omit(refusal.id)), records, notices=(Notice("warning", tagged(text)),), retry=True
    )
