"""The commands that a user types in pi."""

from collections.abc import Callable, Iterable

import msgspec
from msgspec.structs import replace

from jev_tidy.policy.failure import PassFailed
from jev_tidy.policy.options import Options
from jev_tidy.policy.presets import PRESETS
from jev_tidy.policy.settings import parsed
from jev_tidy.policy.undo import Standing, committed_passes, recorded_passes, restoring
from jev_tidy.runtime import status
from jev_tidy.runtime.bench import NO_KEY
from jev_tidy.runtime.delivery import RELEASE, Response, Way, holding, line, marking
from jev_tidy.runtime.state import State
from jev_tidy.runtime.story import Pass, counted
from jev_tidy_protocol.edits import Restore
from jev_tidy_protocol.events import Command
from jev_tidy_protocol.records import RECORD_VERSION, Custom, Held, Mark
from jev_tidy_protocol.replies import Notice

_MOST_LISTED = 30


class Order(msgspec.Struct, frozen=True):
    """A pass that the user asked for."""

    options: Options
    way: Way
    with_report: bool = False


class WriteReport(msgspec.Struct, frozen=True):
    pass


class Refusal(Exception):
    """A command that changes nothing, with one line that says why."""


Result = Response | Order | WriteReport


def run_command(state: State, command: Command) -> Result:
    try:
        return _Command(state, command).run()
    except (Refusal, PassFailed) as error:
        return Response(notices=(Notice("warning", line(str(error))),))


def told(text: str) -> tuple[Notice, ...]:
    return (Notice("info", text),) if text else ()


def outcome_text(result: Pass, way: Way) -> str:
    """For a pass that the user asked for, and that did not fail."""
    if result.outcome == "skipped":
        return f"No edits: {result.reason}."
    text = result.headline + "."
    if way == "preview":
        changes = [d for d in result.decisions if d.action != "keep"]
        rows = (_row(d.action, d.freed_tokens, d.candidate.label, d.reason) for d in changes)
        return "\n".join([f"Preview, nothing changed: {text}", *_listed(rows)])
    return f"{text} Pending until the next turn." if way == "hold" else text


def _row(action: str, tokens: int, label: str, reason: str) -> str:
    return f"{action:<4} {tokens:>7,}  {label} ({reason})"


def _listed(rows: Iterable[str]) -> list[str]:
    every = list(rows)
    hidden = len(every) - _MOST_LISTED
    return [f"… {hidden:,} earlier ones are in /jev-tidy report", *every[hidden:]] if hidden > 0 else every


class _Command:
    def __init__(self, state: State, command: Command) -> None:
        self._state = state
        self._command = command

    def run(self) -> Result:
        state, name = self._state, self._command.name
        if name != "jev-tidy" and name != state.preset.command:
            raise Refusal(f"/{name} belongs to another preset; this session uses {state.options.preset}")
        if name == "jev-compact":
            return self._compact(self._command.args.split())
        plain: dict[str, Callable[[], Result]] = {
            "status": lambda: Response(
                notices=told(status.status_text(state, state.moment(self._command.position.usage)))
            ),
            "on": lambda: self._set("enabled", True, "jev-tidy is on for this session."),
            "off": lambda: self._set("enabled", False, "jev-tidy is off for this session."),
        }
        valued: dict[str, Callable[[str], Result]] = {}
        if name == "jev-tidy":
            plain |= {
                "now": lambda: self._order(state.options, "task" if state.preset.delivery == "task" else "hold"),
                "preview": lambda: self._order(state.options, "preview"),
                "undo": self._undo,
                "removed": self._removed,
                "report": WriteReport,
            }
            valued = {"pin": self._pin, "preset": self._preset}
        elif name == "jev-context-curator":
            plain |= {
                "stats": lambda: Response(notices=told(status.stats_text(state))),
                "cost": lambda: Response(notices=told(status.cost_text(state))),
                "removed": self._removed,
                "reset": self._reset,
            }
            valued = {
                "threshold": lambda text: self._number("threshold", "keepThreshold", text),
                "min-tokens": lambda text: self._number("min-tokens", "minTokens", text),
                "frequency": lambda text: self._number("frequency", "frequency", text),
            }
        word, _, rest = (self._command.args.strip() or "status").partition(" ")
        if word in valued:
            return valued[word](rest.strip())
        if word not in plain:
            raise Refusal(f'/{name} has no subcommand "{word[:40]}"; use {", ".join([*plain, *valued])}')
        if rest:
            raise Refusal(f"/{name} {word} takes no argument")
        return plain[word]()

    def _order(self, options: Options, way: Way, with_report: bool = False) -> Order:
        state = self._state
        if state.bench.judge is None:
            raise Refusal(NO_KEY)
        if way != "preview":
            if state.model.id in state.ledger.halted_models:
                raise Refusal(f"{state.model.id} refused an edited context, so it gets no more passes")
            if state.held and state.held.until == "commit" and (state.held.records or way == "task"):
                raise Refusal("edits are already pending until the next turn")
            if way == "task" and not options.enabled:
                raise Refusal("the prune preset filters requests only while it is on")
        return Order(options, way, with_report)

    def _compact(self, words: list[str]) -> Order:
        if unknown := [word for word in words if word not in ("report", "text")]:
            raise Refusal(f'/jev-compact has no option "{unknown[0][:40]}"; use report, text or both')
        options = self._state.options
        options = replace(options, score_assistant_text=options.score_assistant_text or "text" in words)
        return self._order(options, "preview" if "report" in words else "new_session", with_report=True)

    def _set(self, key: str, value: object, text: str) -> Response:
        state = self._state
        before, filtering = status.opening_notices(state), state.held and state.held.until == "task"
        state.override({key: value})
        state.trigger.rearm()
        notices = tuple(notice for notice in status.opening_notices(state) if notice not in before)
        records = (RELEASE,) if filtering and not state.filters_requests else ()
        return Response(records=records, notices=told(text) + notices, overrides=state.settings.session)

    def _number(self, word: str, key: str, text: str) -> Response:
        try:
            value = parsed(key, text, self._state.preset, strict=False)
        except ValueError as error:
            raise Refusal(f'{word} "{text[:40]}" is ignored: {error}') from None
        return self._set(key, value, f"The {word} is {value:g} for this session.")

    def _preset(self, name: str) -> Response:
        if not name:
            return Response(notices=told(f"The preset is {self._state.options.preset}. Presets: {', '.join(PRESETS)}."))
        if name not in PRESETS:
            raise Refusal(f'there is no preset "{name[:40]}"; use {", ".join(PRESETS)}')
        return self._set("preset", name, f"The preset is {name} for this session.")

    def _pin(self, what: str) -> Response:
        state = self._state
        if not what:
            pins = [*state.options.pin_paths, *state.ledger.pinned_paths, *sorted(state.ledger.pinned_ids)]
            return Response(
                notices=told("\n".join(["Pinned:" if pins else "Nothing is pinned.", *pins[:_MOST_LISTED]]))
            )
        is_id = what in state.branch
        path = what.strip("\"'").removeprefix("@").removeprefix("./")
        try:
            parsed("pinPaths", [path], state.preset)
        except ValueError as error:
            raise Refusal(f"pin is ignored: {error}") from None
        text = f"pinned {what}: later passes leave it alone"
        mark = Mark(RECORD_VERSION, text, pinned_ids=(what,) * is_id, pinned_paths=(path,) * (not is_id))
        return Response(records=(marking(mark),))

    def _removed(self) -> Response:
        items = [item for standing in recorded_passes(self._state.view()) for item in standing.record.items]
        rows = _listed(_row(item.action, item.freed_tokens, f"{item.id}  {item.label}", item.reason) for item in items)
        return Response(notices=told("\n".join(rows) or "Nothing has been removed from this context."))

    def _undo(self) -> Response:
        held = self._state.held
        if held and (held.records or held.until == "task"):
            restores = tuple(edit for edit in held.edits if isinstance(edit, Restore))
            ids = tuple(edit.target_id for edit in held.edits if held.until == "task")
            mark = Mark(RECORD_VERSION, "undid the held edits", pinned_ids=ids)
            return Response(records=(marking(mark), self._holding(restores)))
        if passes := committed_passes(self._state.view()):
            return self._take_back(passes[-1:], "undid the last pass", pin=True)
        raise Refusal("there is no pass to undo in this context")

    def _reset(self) -> Response:
        state = self._state
        if state.held and state.held.records:
            raise Refusal("edits are pending until the next turn; /jev-tidy undo gives them up")
        state.bench.forget_scores()
        state.trigger.rearm()
        passes = [standing for standing in committed_passes(state.view()) if standing.record.preset == "curator"]
        return self._take_back(passes, "cleared every judgment", pin=False)

    def _take_back(self, passes: list[Standing], what: str, pin: bool) -> Response:
        state = self._state
        restores = restoring(state.view(), passes)
        targets = tuple(restore.target_id for restore in restores)
        mark = Mark(
            RECORD_VERSION,
            f"{what}: {counted(len(targets), 'message')} restored{' and pinned' * pin}",
            pinned_ids=targets if pin else (),
            undone_ids=tuple(standing.id for standing in passes),
            targets=targets,
        )
        earlier = tuple(edit for edit in (state.held.edits if state.held else ()) if isinstance(edit, Restore))
        return Response(records=(marking(mark), self._holding(earlier + restores)))

    def _holding(self, restores: tuple[Restore, ...]) -> Custom:
        view = self._state.branch.project()
        return holding(Held(RECORD_VERSION, "commit", restores, (), view.tokens - view.edited(restores).tokens))
