"""Chooses how an event log is played: as it ran, or as a session."""

from collections.abc import Callable

from jev_tidy.policy.settings import ADDRESS_KEYS, SECTION, Values
from jev_tidy.runtime.judges import RecordedJudge
from jev_tidy.runtime.timeline import Pass, Timeline
from jev_tidy.sim.gauges import Gauge
from jev_tidy.sim.log_replay import last_branch, last_model, replay_log
from jev_tidy.sim.recording import LoggedEvents
from jev_tidy.sim.simulation import simulate
from jev_tidy_protocol.events import Answers, Hello, Model, Settings

SettingsFor = Callable[[str | None, str | None, Values], Settings]
"""From a preset and a judge, where they were named, and the user's settings."""


async def replay_events(
    name: str,
    log: LoggedEvents,
    model: Model,
    preset: str | None,
    judge: str | None,
    own_settings: Values,
    settings_for: SettingsFor,
    on_pass: Callable[[Pass], None],
    gauge: Gauge,
    anew: bool,
    with_losses: bool,
) -> Timeline:
    """If `anew`, or with another model or preset, the log's branch is played as a session and judged anew."""
    events = log.events
    answers = [event for event in events if isinstance(event, Answers)]
    last = next(event for event in reversed(events) if isinstance(event, Hello))
    logged = _logged(last, own_settings)
    verbatim = not anew and model == last_model(events) and preset in (None, logged.get("preset", "tidy"))
    judge = judge or ("recorded" if answers and verbatim else None)
    fixed = RecordedJudge(answers) if judge == "recorded" else None
    if not verbatim:
        settings = settings_for(preset, judge, {SECTION: logged})
        return await simulate(
            name, last_branch(events), model, settings, last.cwd, fixed, on_pass, gauge, with_losses=with_losses
        )

    def as_logged(hello: Hello) -> Settings:
        user = {SECTION: _logged(hello, own_settings)}
        return Settings(user, session=settings_for(None, judge, user).session)

    return await replay_log(name, events, as_logged, fixed, on_pass)


def _logged(hello: Hello, own_settings: Values) -> Values:
    """A log may come from anyone, so only the user's own settings say where Jev is."""
    logged, own = hello.settings.user.get(SECTION), own_settings.get(SECTION)
    kept = {key: value for key, value in logged.items() if key not in ADDRESS_KEYS} if isinstance(logged, dict) else {}
    return kept | ({key: own[key] for key in ADDRESS_KEYS if key in own} if isinstance(own, dict) else {})
