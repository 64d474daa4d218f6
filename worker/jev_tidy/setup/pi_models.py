"""The window of a recorded model, from pi's own files."""

import functools
import shutil
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec

from jev_tidy.setup.pi_files import BadPiFile, agent_directory, read_object
from jev_tidy.sim.prices import RecordedModel
from jev_tidy_protocol.events import Model

USUAL_WINDOWS = (64_000, 128_000, 200_000, 272_000, 1_000_000)
ASSUMED = "assumed"
_CATALOGUE = "node_modules/@earendil-works/pi-ai/dist/providers/data"


class _Listed(msgspec.Struct, rename="camel"):
    id: str = ""
    context_window: int = 0


class _Provider(msgspec.Struct, rename="camel"):
    models: list[_Listed] = []
    model_overrides: dict[str, _Listed] = {}


class Windows:
    """Each file is read once. One that pi could not read either is passed over."""

    def __init__(self) -> None:
        self._read = functools.cache(read_object)

    def of(self, model: RecordedModel) -> tuple[int, str]:
        """With its source. For an unknown model, the least of the usual windows that held the session."""
        for window, source in ((model.window, "the log"), *self._listed(model)):
            if Model(model.id, window).line > 0:
                return window, source
        return next((each for each in USUAL_WINDOWS if each >= model.peak_tokens), model.peak_tokens), ASSUMED

    def _listed(self, model: RecordedModel) -> Iterator[tuple[int, str]]:
        def windows(provider: Any, source: str) -> list[tuple[int, str]]:
            found = msgspec.convert(provider, _Provider)
            listed = [found.model_overrides.get(model.id), *(each for each in found.models if each.id == model.id)]
            return [(each.context_window, source) for each in listed if each]

        broken = suppress(BadPiFile, msgspec.ValidationError, AttributeError)
        with broken:
            providers = self._read(agent_directory() / "models.json", True).get("providers", {})
            yield from windows(providers.get(model.provider, {}), "pi's models.json")
        with broken:
            stored = self._read(agent_directory() / "models-store.json")
            yield from windows(stored.get(model.provider, {}), "pi's catalogue")
        pi = shutil.which("pi")
        folders = (folder / _CATALOGUE for folder in (Path(pi).resolve().parents if pi else ()))
        for file in (file for folder in folders for file in folder.glob("*.json") if file.stem == model.provider):
            with broken:
                models = [each for by_api in self._read(file).values() for each in by_api.values()]
                yield from windows({"models": models}, "pi's catalogue")
