"""Merges the layers of settings into Options. A bad value is named and ignored; a project can only narrow."""

import difflib
import re
from collections.abc import Mapping
from typing import Any, get_args

import msgspec
from msgspec.structs import replace

from jev_tidy.policy.options import Evidence, Options
from jev_tidy.policy.presets import PRESETS, Preset, preset_of
from jev_tidy_protocol.events import Settings

SECTION = "jevTidy"
ADDRESS_KEYS = ("route", "baseUrl", "model")
"""Only the user's global settings say where Jev is."""

_HOLDING_BACK = ("preserve_recent_messages", "pressure_threshold", "min_tokens", "frequency")
"""Lowering one of these shows Jev outputs that it would not have seen."""

Values = dict[str, Any]
_PLAIN = {"float": "a number", "int": "a whole number", "bool": "true or false", "str": "text", "array": "a list"}
_FIELDS = {field.encode_name: field for field in msgspec.structs.fields(Options)}


class Resolved(msgspec.Struct, frozen=True):
    options: Options
    chosen: Values
    """What was set, as opposed to left at its default."""
    problems: list[str]


def resolve(
    settings: Settings, env: Mapping[str, str], override_file: object = None, stored: Values | None = None
) -> Resolved:
    """Later wins: global settings, variables, the project's settings, `stored`, `override_file`, flags, commands.

    `stored` is what commands set earlier in the session. A session file may come from anyone, so it can only narrow.
    """
    layers, quietly = _Layers(settings, env), _Layers(replace(settings, project={SECTION: stored or {}}), env)
    values = layers.own(quietly.preset_name(layers.preset_name()))
    preset = PRESETS[values["preset"]]
    for section in filter(None, (preset.section, SECTION)):
        values = layers.narrowed(values, section)
    values = quietly.narrowed(values, SECTION)
    if preset.section and override_file is not None:
        from_file = layers.checked(override_file, "--jev-prune-config: ", preset)
        values |= {key: value for key, value in from_file.items() if key not in (*ADDRESS_KEYS, "preset")}
    if preset.command and settings.flags.get(preset.command):
        values["enabled"] = True
    if preset.command and settings.flags.get(f"no-{preset.command}"):
        values["enabled"] = False
    values |= layers.checked(settings.session, "", preset)
    return Resolved(_options(values), values, list(dict.fromkeys(layers.problems)))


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
    return msgspec.convert(PRESETS[values["preset"]].defaults | values, Options)


def _widens(before: Options, after: Options) -> bool:
    """Whether Jev would be asked elsewhere, asked where it was not, or shown more."""
    old, new = preset_of(before), preset_of(after)
    levels = get_args(Evidence)
    more_outputs = (
        after.preset != before.preset
        or not set(after.pin_paths) >= set(before.pin_paths)
        or any(getattr(after, name) < getattr(before, name) for name in _HOLDING_BACK)
    )
    return (
        (old.proxy, before.route, before.base_url, before.model)
        != (new.proxy, after.route, after.base_url, after.model)
        or after.enabled > before.enabled
        or (before.judge == "rules" and after.judge != "rules")
        or (old.trigger == "manual" and new.trigger != "manual")
        or levels.index(after.evidence) > levels.index(before.evidence)
        or after.score_assistant_text > before.score_assistant_text
        or (after.evidence != "none" and more_outputs)
    )


class _Layers:
    def __init__(self, settings: Settings, env: Mapping[str, str]) -> None:
        self.problems: list[str] = []
        self._settings = settings
        self._env = env

    def preset_name(self, chosen: str | None = None) -> str:
        tidy = PRESETS["tidy"]
        typed = self.checked(self._settings.session, "", tidy).get("preset")
        name: str = typed or chosen or self._section(self._settings.user, SECTION, "", tidy).get("preset", "tidy")
        wanted = None if typed else self._section(self._settings.project, SECTION, "the project's ", tidy).get("preset")
        if wanted and _widens(_options(self.own(name)), _options(self.own(wanted))):
            self._refuse(SECTION, "preset")
            return name
        return wanted or name

    def own(self, name: str) -> Values:
        """The user's own choices for a preset."""
        preset = PRESETS[name]
        values: Values = {}
        for section in filter(None, (preset.section, SECTION)):
            values |= self._section(self._settings.user, section, "", preset)
        for variable, key in preset.variables.items():
            if text := self._env.get(variable, "").strip():
                try:
                    values[key] = parsed(key, text, preset, strict=False)
                except ValueError as error:
                    self.problems.append(f"{variable} is ignored: {error}")
        return values | {"preset": name}

    def narrowed(self, values: Values, section: str) -> Values:
        project = self._section(self._settings.project, section, "the project's ", PRESETS[values["preset"]])
        project.pop("preset", None)
        for key, value in project.items():
            before = _options(values)
            trial = values | {
                key: tuple(dict.fromkeys(before.pin_paths + value))[:1000] if key == "pinPaths" else value
            }
            if _widens(before, _options(trial)):
                self._refuse(section, key)
            else:
                values = trial
        return values

    def checked(self, layer: object, where: str, preset: Preset) -> Values:
        if not isinstance(layer, dict):
            self.problems.append(f"{where.rstrip('.: ')} is ignored: expected an object")
            return {}
        values = {}
        for key, value in layer.items():
            try:
                values[key] = parsed(key, value, preset)
            except ValueError as error:
                self.problems.append(f"{where}{key[:60]} is ignored: {error}")
        return values

    def _section(self, file: Values, section: str, whose: str, preset: Preset) -> Values:
        return self.checked(file.get(section, {}), f"{whose}setting {section}.", preset)

    def _refuse(self, section: str, key: str) -> None:
        self.problems.append(
            f"the project's setting {section}.{key} is ignored: a project can neither redirect Jev nor show it more"
        )
