"""Merges the layers of settings into Options. A bad value is named and ignored; a project can only narrow."""

import difflib
import re
from collections.abc import Collection, Iterator, Mapping
from typing import Any, get_args

import msgspec
from msgspec.structs import replace

from jev_tidy.policy.failure import PassFailed
from jev_tidy.policy.narrowing import PROJECT_MAY_SET, may_change
from jev_tidy.policy.options import Options
from jev_tidy.policy.presets import PRESETS, Preset
from jev_tidy_protocol.events import Settings

SECTION = "jevTidy"
ADDRESS_KEYS = ("route", "baseUrl", "model")
"""Only the user's global settings say where Jev is."""

_GUARDS = (*ADDRESS_KEYS, "judge", "enabled", "preset", "evidence", "scoreAhead", "pinPaths", "pinTools")
"""The default of each may send what the user meant to hold back, so a mistake in one stops all requests."""
_OURS_ALONE = ("scoreAhead", "pinPaths", "pinTools")
"""Other extensions may well have an `enabled` or a `judge` in their own settings, but hardly one of these."""
_MOST_DEPTH = 4
"""A misplaced setting is looked for this deep."""
_LOCAL_DEADLINE_MS = 120_000
"""For a Jev on the user's own machine, which may have only a CPU."""

Values = dict[str, Any]
_PLAIN = {"float": "a number", "int": "a whole number", "bool": "true or false", "str": "text", "array": "a list"}
_FIELDS = {field.encode_name: field for field in msgspec.structs.fields(Options)}


class Resolved(msgspec.Struct, frozen=True):
    options: Options
    chosen: Values
    """What was set, as opposed to left at its default."""
    problems: list[str]
    withheld: str = ""
    """The one of `problems` that leaves the user's wishes in doubt. While there is one, nothing may be sent to Jev."""


def resolve(
    settings: Settings, env: Mapping[str, str], override_file: object = None, stored: Values | None = None
) -> Resolved:
    """Later wins: global settings, variables, the project's settings, `stored`, `override_file`, flags, commands.

    `stored` is what commands set earlier in the session. A session file may come from anyone, so it can only narrow.
    `override_file` is what that file holds, or why it cannot be read.
    """
    layers = _Layers(settings, env)
    quietly = _Layers(replace(settings, project={SECTION: stored or {}}), env)
    values = layers.own(quietly.preset_name(layers.preset_name()))
    preset = PRESETS[values["preset"]]
    for whose, file in (("setting", settings.user), ("the project's setting", settings.project)):
        others = {name: value for name, value in file.items() if name not in (preset.section, SECTION)}
        for path in _misplaced(others):
            layers.note(f'{whose} {path} is ignored: settings go inside "{SECTION}": {{…}}, at the top level', True)
    for section in filter(None, (preset.section, SECTION)):
        values = layers.narrowed(values, section)
    values = quietly.narrowed(values, SECTION)
    if isinstance(override_file, PassFailed):
        layers.note(str(override_file), True)
    elif preset.file_flag and override_file is not None:
        from_file = layers.checked(override_file, f"--{preset.file_flag}: ", preset, _GUARDS)
        values |= {key: value for key, value in from_file.items() if key not in (*ADDRESS_KEYS, "preset")}
    if settings.flags.get(preset.on_flag):
        values["enabled"] = True
    if settings.flags.get(f"no-{preset.on_flag}"):
        values["enabled"] = False
    values |= layers.checked(settings.session, "", preset)
    return Resolved(_options(values), values, list(dict.fromkeys(layers.problems)), layers.withheld)


def parsed(key: str, value: object, preset: Preset, strict: bool = True) -> Any:
    """Raises ValueError, saying what is wrong. Without `strict`, text is read as a number or a truth value."""
    if key not in _FIELDS:
        similar = difflib.get_close_matches(key, _FIELDS, 1)
        raise ValueError("no such setting" + "".join(f" (did you mean {name}?)" for name in similar))
    kind = _FIELDS[key].type
    try:
        result = msgspec.convert(value, kind, strict=strict)
    except msgspec.ValidationError as error:
        choices = [str(choice) for choice in get_args(kind) if isinstance(choice, str | int)]
        expected = re.sub(r"`(\w+)[^`]*`", lambda name: _PLAIN.get(name[1], name[1]), str(error).partition(", got")[0])
        raise ValueError(f"expected one of {', '.join(choices)}" if choices else expected.lower()) from None
    if key in preset.ceilings and result > preset.ceilings[key]:
        raise ValueError(f"expected a number <= {preset.ceilings[key]}")
    return result


def _options(values: Values) -> Options:
    local = {"deadlineMs": _LOCAL_DEADLINE_MS} if "://" in values.get("route", "") else {}
    return msgspec.convert({**PRESETS[values["preset"]].defaults, **local, **values}, Options)


def _may_switch(own: Values, wanted: Values) -> bool:
    """Returns whether a project may switch between these presets: only to a quieter one that sends no outputs."""
    before = _options(own)
    after = _options(wanted)
    asks_less = after.preset in PRESETS[before.preset].quieter
    # A preset's own pins guard the outputs that it sends. The user's must hold under any preset.
    before = replace(before, preset=after.preset, pin_paths=own.get("pinPaths", ()))
    narrows = all(may_change(key, _value(before, key), _value(after, key)) for key in _FIELDS)
    return asks_less and narrows and after.evidence == "none"


def _value(options: Options, key: str) -> Any:
    return getattr(options, _FIELDS[key].name)


def _meant(key: str, value: object) -> str:
    """The setting that a key stands for, even if it is misspelt or only its value tells."""
    if isinstance(value, dict) and any(_misplaced(value)):
        return "judge"
    names = {name.lower(): name for name in _FIELDS}
    if similar := difflib.get_close_matches(key.lower().rpartition(".")[2], names, 1, 0.75):
        return names[similar[0]]
    if value == "rules":
        return "judge"
    return "route" if str(value).startswith(("http://", "https://")) else key


def _misplaced(members: Values, depth: int = 0) -> Iterator[str]:
    """Yields the path of each member that seems meant for us, among settings that are not ours."""
    for name, value in members.items():
        key = name.rpartition(".")[2]
        is_guard = depth == 0 and name in _GUARDS and name != "model"  # A stray `model` is meant for pi.
        is_section = _is_like_our_section(name) and (depth == 0 or "." in name or isinstance(value, dict))
        if is_guard or is_section or key in _OURS_ALONE or (key, value) in (("judge", "rules"), ("evidence", "none")):
            yield name[:60]
        elif isinstance(value, dict) and depth < _MOST_DEPTH:
            yield from (f"{name[:60]}.{path}" for path in _misplaced(value, depth + 1))


def _is_like_our_section(name: str) -> bool:
    letters = re.sub("[^a-z]", "", name[:60].lower())
    if letters.startswith(("jevtidy", "jevcompact")):
        return name != "jevCompact"
    start = name[:60].lower().partition(".")[0]
    return start == "jev" or bool(difflib.get_close_matches(start, ["jevtidy"], 1, 0.7))


class _Layers:
    def __init__(self, settings: Settings, env: Mapping[str, str]) -> None:
        self.problems: list[str] = []
        self.withheld = ""
        self._settings = settings
        self._env = env
        if settings.unreadable:
            self.note(settings.unreadable, True)

    def preset_name(self, chosen: str | None = None) -> str:
        tidy = PRESETS["tidy"]
        typed = self.checked(self._settings.session, "", tidy).get("preset")
        name: str = typed or chosen or self._users(SECTION, tidy).get("preset", "tidy")
        wanted = None if typed else self._projects(SECTION, tidy).get("preset")
        if wanted and wanted != name and not _may_switch(self.own(name), self.own(wanted)):
            self._refuse(SECTION, "preset")
            return name
        return wanted or name

    def own(self, name: str) -> Values:
        """The user's own choices for a preset."""
        preset = PRESETS[name]
        values: Values = {}
        for section in filter(None, (preset.section, SECTION)):
            values |= self._users(section, preset)
        for variable, key in preset.variables.items():
            if text := self._env.get(variable, "").strip():
                try:
                    values[key] = parsed(key, text, preset, strict=False)
                except ValueError as error:
                    self.note(f"{variable} is ignored: {error}", key in _GUARDS)
        return values | {"preset": name}

    def narrowed(self, values: Values, section: str) -> Values:
        project = self._projects(section, PRESETS[values["preset"]])
        project.pop("preset", None)
        for key, value in project.items():
            old = _value(_options(values), key)
            new = tuple(dict.fromkeys(old + value))[:1000] if isinstance(old, tuple) else value
            if may_change(key, old, new):
                values = values | {key: new}
            else:
                self._refuse(section, key)
        return values

    def checked(self, layer: object, where: str, preset: Preset, guards: Collection[str] = ()) -> Values:
        if not isinstance(layer, dict):
            self.note(f"{where.rstrip('.: ')} is ignored: expected an object", bool(guards))
            return {}
        values = {}
        for key, value in layer.items():
            try:
                values[key] = parsed(key, value, preset)
            except ValueError as error:
                self.note(f"{where}{key[:60]} is ignored: {error}", _meant(key[:60], value) in guards)
        return values

    def _users(self, section: str, preset: Preset) -> Values:
        return self.checked(self._settings.user.get(section, {}), f"setting {section}.", preset, _GUARDS)

    def _projects(self, section: str, preset: Preset) -> Values:
        layer = self._settings.project.get(section, {})
        guards = PROJECT_MAY_SET.keys() & _GUARDS
        return self.checked(layer, f"the project's setting {section}.", preset, guards)

    def note(self, problem: str, withholds: bool) -> None:
        self.problems.append(problem)
        if withholds:
            self.withheld = self.withheld or problem

    def _refuse(self, section: str, key: str) -> None:
        self.problems.append(
            f"the project's setting {section}.{key} is ignored: a project can neither redirect Jev nor show it more"
        )
