"""What only the commands of the older packages do. Their words are with their presets."""

from collections.abc import Callable

from msgspec.structs import replace

from jev_tidy.policy.failure import PassFailed
from jev_tidy.policy.presets.parts import OwnCommand
from jev_tidy.policy.settings import parsed
from jev_tidy.runtime import status
from jev_tidy.runtime.delivery import saying
from jev_tidy.runtime.schedule import Order
from jev_tidy.runtime.slash import undo
from jev_tidy.runtime.slash.tidy import change, order
from jev_tidy.runtime.state import State
from jev_tidy.runtime.wording import counted, table
from jev_tidy_protocol.events import Command
from jev_tidy_protocol.replies import Reply


def run(state: State, command: OwnCommand, typed: Command) -> Reply | Order | None:
    """None leaves it to `/jev-tidy`, whose words these commands share."""
    word, _, argument = typed.args.strip().partition(" ")
    if command.starts_pass:
        return _compact(state, typed.args.split())
    if word == "help":
        return saying(f"/{command.name} {', '.join(command.words)}")
    if word in command.settings:
        return _set_number(state, word, command.settings[word], argument.strip())
    is_own = word in _ACTIONS and word in command.words and not argument
    return _ACTIONS[word](state, typed.position.usage) if is_own else None


def _compact(state: State, words: list[str]) -> Order:
    if unknown := [word for word in words if word not in ("report", "text")]:
        raise PassFailed(f'/jev-compact has no option "{unknown[0][:40]}"; use report, text or both')
    options = state.options
    options = replace(options, score_assistant_text=options.score_assistant_text or "text" in words)
    return order(state, options, "preview" if "report" in words else "new_session", with_report=True)


def _set_number(state: State, word: str, key: str, text: str) -> Reply:
    try:
        value = parsed(key, text, state.preset, strict=False)
    except ValueError as error:
        raise PassFailed(f'{word} "{text[:40]}" is ignored: {error}') from None
    return change(state, key, value, f"The {word} is {value:g} for this session.")


def _stats(state: State, _: float | None) -> Reply:
    removed = state.ledger.saved.items
    last = next((result for result in reversed(state.passes) if result.decisions), None)
    kept = sum(decision.action == "keep" for decision in last.decisions) if last else 0
    judged = f"{counted(kept + removed, 'unit')}: {kept:,} kept, {removed:,} removed"
    rows = {"Judged": judged, "Removed": status.saved_text(state.ledger.saved), "Jev's cost": status.cost_text(state)}
    return saying(table(rows))


def _reset(state: State, usage: float | None) -> Reply:
    """Takes back every pass of the present preset, and forgets its scores."""
    if state.held and not undo.pending_undo(state):
        raise PassFailed("edits are pending until the next turn; /jev-tidy undo gives them up")
    passes = [standing for standing in undo.not_yet_undone(state) if standing.record.preset == state.options.preset]
    reply = undo.take_back(state, passes, usage, "cleared every judgment", pin=False)
    state.judges.forget_scores()
    state.override({})
    return reply


_ACTIONS: dict[str, Callable[[State, float | None], Reply]] = {
    "stats": _stats,
    "cost": lambda state, _: saying(status.cost_text(state)),
    "reset": _reset,
}
