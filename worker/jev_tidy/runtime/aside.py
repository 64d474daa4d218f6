"""Why pi gets to summarise, and the setting that would change that."""

from msgspec.structs import replace

from jev_tidy.runtime.judge_choice import NO_KEY
from jev_tidy.runtime.state import State
from jev_tidy.runtime.timeline import Pass
from jev_tidy.runtime.wording import tagged
from jev_tidy_protocol.events import Boundary
from jev_tidy_protocol.replies import Reply

_WITHOUT_JEV = ' Set jevTidy.onJevFailure to "rules" to make room without Jev.'


def why_pi_summarises(state: State) -> str:
    """For the host to show, should pi start a summary as things stand."""
    return tagged(f"pi summarises, because {_cause(state)}")


def with_consequence(reply: Reply, state: State, boundary: Boundary, result: Pass) -> Reply:
    """A failure leaves one line only, so that line also says what follows. A host of 0.1 gets the bare cause."""
    is_recent_host = state.folds or boundary.at is not None
    if result.outcome != "failed" or not is_recent_host:
        return reply
    if not (state.model.compaction and result.before * result.scale > state.model.line):
        return replace(reply, failure=f"{reply.failure}; nothing was changed")
    return replace(reply, failure=f"{reply.failure}; pi summarises instead.{_WITHOUT_JEV * result.judge_failed}")


def _cause(state: State) -> str:
    options = state.options
    if not options.enabled:
        return "jev-tidy is off. /jev-tidy on, or jevTidy.enabled, turns it on."
    if state.is_halted:
        return f"{state.model.id} refused a shortened context earlier. /jev-tidy on tries again."
    if state.judges.judge is None:
        return f'there is {NO_KEY}. Set jevTidy.judge to "rules" to do without one.'
    last = state.last_pass if state.progress.watermark == state.ledger.newest_id else None
    if last and last.outcome == "failed":
        return f"{last.failure}.{_WITHOUT_JEV * last.judge_failed}"
    skipped = last and last.reason
    if not state.preset.decision.folds:
        cause = skipped or f"the {options.preset} preset has not made enough room"
        return f'{cause}. Set jevTidy.preset to "tidy" to fold old turns instead.'
    if not state.folds:
        cause = skipped or "cutting old outputs has not made enough room"
        return f"{cause}. Set jevTidy.fold to true to fold old turns instead."
    cause = skipped or "jev-tidy could not make enough room"
    return f"{cause}. A lower compaction.reserveTokens in pi's settings leaves more room."
