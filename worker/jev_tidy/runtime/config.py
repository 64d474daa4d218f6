"""A session's settings: the host's, and what commands have changed since."""

from collections.abc import Mapping
from pathlib import Path

import msgspec

from jev_tidy.policy.presets import PRESETS, preset_of
from jev_tidy.policy.settings import Values, resolve
from jev_tidy_protocol.events import Settings


class Config:
    """Never changed: a command or a new branch makes another."""

    def __init__(self, settings: Settings, env: Mapping[str, str], stored: Values) -> None:
        from_file, unreadable = _settings_file(settings)
        resolved = resolve(settings, env, from_file, stored)
        self.settings, self.options, self.chosen = settings, resolved.options, resolved.chosen
        self.problems, self.withheld = unreadable + resolved.problems, next(iter(unreadable), resolved.withheld)
        self.preset = preset_of(self.options)


def _settings_file(settings: Settings) -> tuple[object, list[str]]:
    for flag in (preset.settings.file_flag for preset in PRESETS.values()):
        if isinstance(path := settings.flags.get(flag), str):
            try:
                return msgspec.json.decode(Path(path).read_text(encoding="utf-8-sig")), []
            except (OSError, ValueError, RecursionError, msgspec.DecodeError) as error:
                cause = error.strerror if isinstance(error, OSError) else "it is not valid JSON"
                return None, [f"--{flag} {path} is ignored: {cause}"]
    return None, []
