"""What only the commands of the older packages do. Their words are with their presets."""

from collections.abc import Callable

from msgspec.structs import replace

from jev_tidy.policy.failure import PassFailed
from jev_tidy.policy.job import Job
from jev_tidy.policy.presets.base import OwnCommand
from jev_tidy.policy.settings import parsed
from jev_tidy.runtime import status
from jev_tidy.runtime.passes import saying
from jev_tidy.runtime.session import Session
from jev_tidy.runtime.slash import undo
from jev_tidy.runtime.slash.tidy import change
from jev_tidy.runtime.slash.typed import Typed
from jev_tidy.runtime.wording import counted, table
from jev_tidy_protocol.replies import Reply


def run(typed: Typed, command: OwnCommand) -> Reply | Job | None:
    """None leaves it to `/jev-tidy`, whose words these commands share."""
    session, (word, _, argument) = typed.session, typed.event.args.strip().partition(" ")
    if command.starts_pass:
        return _compact(typed, typed.event.args.split())
    if word == "help":
        return saying(f"/{command.name} {', '.join(command.words)}")
    if word in command.settings:
        return _set_number(session, word, command.settings[word], argument.strip())
    is_own = word in _ACTIONS and word in command.words and not argument
    return _ACTIONS[word](typed) if is_own else None


def _compact(typed: Typed, words: list[str]) -> Job:
    if unknown := [word for word in words if word not in ("report", "text")]:
        raise PassFailed(f'/jev-compact has no option "{unknown[0][:40]}"; use report, text or both')
    options = typed.session.options
    options = replace(options, score_assistant_text=options.score_assistant_text or "text" in words)
    return typed.job("preview" if "report" in words else "new_session", options=options)


def _set_number(session: Session, word: str, key: str, text: str) -> Reply:
    try:
        value = parsed(key, text, session.preset, strict=False)
    except ValueError as error:
        raise PassFailed(f'{word} "{text[:40]}" is ignored: {error}') from None
    return change(session, key, value, f"The {word} is {value:g} for this session.")


def _stats(typed: Typed) -> Reply:
    session, removed = typed.session, typed.session.ledger.saved.items
    last = next((result for result in reversed(session.passes) if result.decisions), None)
    kept = sum(decision.action == "keep" for decision in last.decisions) if last else 0
    judged = f"{counted(kept + removed, 'unit')}: {kept:,} kept, {removed:,} removed"
    rows = {
        "Judged": judged,
        "Removed": status.saved_text(session.ledger.saved),
        "Jev's cost": status.cost_text(typed.scorers),
    }
    return saying(table(rows))


def _reset(typed: Typed) -> Reply:
    """Takes back every pass of the present preset, and forgets its scores."""
    session, usage = typed.session, typed.event.position.usage
    if session.held and not undo.pending_undo(session):
        raise PassFailed("edits are pending until the next turn; /jev-tidy undo gives them up")
    passes = [standing for standing in undo.not_yet_undone(session) if standing.record.preset == session.options.preset]
    reply = undo.take_back(session, passes, usage, "cleared every judgment", pin=False)
    session.clear_judgments()
    return reply


_ACTIONS: dict[str, Callable[[Typed], Reply]] = {
    "stats": _stats,
    "cost": lambda typed: saying(status.cost_text(typed.scorers)),
    "reset": _reset,
}
