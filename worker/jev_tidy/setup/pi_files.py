"""Reads pi's settings, saved keys and models, so that a command behaves as a session would."""

import functools
import json
import os
import re
import shutil
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from jev_tidy.formats.recording import RecordedModel
from jev_tidy.jev.route import HEADERS_VARIABLE, KEY_SOURCE_VARIABLE, KEY_VARIABLE, URL_VARIABLE, WITHHELD_VARIABLE
from jev_tidy.policy.options import Options
from jev_tidy_protocol.events import Model

T = TypeVar("T")

_PROVIDERS = {"vercel": "vercel-ai-gateway"}
"""pi's name for a route's provider, where it differs."""
_REFERENCE = re.compile(r"\$(?:([$!])|\{([A-Za-z_]\w*)\}|([A-Za-z_]\w*))", re.ASCII)
_STRING = r'("(?:\\.|[^"\\])*")'

_CURATOR_FILE = "~/.pi/curator-jev.json"
"""The curator preset shares this file, and the key in it, with pi-jev-context-curator."""

USUAL_WINDOWS = (64_000, 128_000, 200_000, 272_000, 1_000_000)
ASSUMED = "assumed"
_CATALOGUE = "node_modules/@earendil-works/pi-ai/dist/providers/data"


class _Provider(msgspec.Struct, rename="camel"):
    """In models.json."""

    base_url: str = ""
    api_key: str = ""
    headers: dict[str, str] = {}


class _Login(msgspec.Struct):
    """In auth.json."""

    key: str = ""
    access: str = ""
    """OpenRouter's OAuth login gives a key that does not expire."""
    env: dict[str, str] = {}


class BadPiFile(Exception):
    """One line that names the file and the fix."""


def agent_directory() -> Path:
    return Path(os.environ.get("PI_CODING_AGENT_DIR") or "~/.pi/agent").expanduser()


def provider_variables(route: str, env: Mapping[str, str]) -> dict[str, str]:
    """Returns the key, headers and address that the extension would hand to a worker. Raises BadPiFile.

    Commands are not run. Where one gives the key, there is a source and an empty key.
    """
    if "://" in route:
        return {}
    name = _PROVIDERS.get(route, route)
    folder = agent_directory()
    login = _member(read_object(folder / "auth.json"), name, _Login, folder / "auth.json")
    models = read_object(folder / "models.json", comments=True)
    provider = _member(models.get("providers") if models else {}, name, _Provider, folder / "models.json")
    env = {**env, **login.env}
    if any(value.startswith("!") for value in provider.headers.values()):
        raise BadPiFile(f"a header for {name} in pi's models.json comes from a command, which only pi runs")
    headers = {
        header: _expanded(value, env, "a header in pi's models.json") for header, value in provider.headers.items()
    }
    variables = {URL_VARIABLE: provider.base_url, HEADERS_VARIABLE: json.dumps(headers)}
    if key := login.access or login.key or provider.api_key:
        variables[KEY_SOURCE_VARIABLE] = "pi's /login" if login.access or login.key else "pi's models.json"
        variables[KEY_VARIABLE] = login.access or ("" if key[0] == "!" else _expanded(key, env, "the key saved in pi"))
    return variables


def _member(providers: object, name: str, kind: type[T], file: Path) -> T:
    try:
        return msgspec.convert(msgspec.convert(providers, dict[str, Any]).get(name, {}), kind)
    except msgspec.ValidationError:
        raise BadPiFile(f"{file} is not in the form that pi expects; correct its providers, or {name} there") from None


def _expanded(text: str, env: Mapping[str, str], what: str) -> str:
    def value_of(reference: re.Match[str]) -> str:
        if value := reference[1] or env.get(reference[2] or reference[3]):
            return value
        raise BadPiFile(f"{what} names a variable that is not set; set it")

    return _REFERENCE.sub(value_of, text)


def read_object(path: Path, comments: bool = False) -> dict[str, Any]:
    """Returns {} where there is no file. A message never quotes the file, which may hold keys."""
    try:
        text = path.read_text("utf-8-sig", errors="replace").rstrip() or "{}"
        for extra in (r"//.*", r",(?=\s*[}\]])") if comments else ():  # pi allows a trailing comma along with them.
            text = re.sub(f"{_STRING}|{extra}", r"\1", text)
        content = json.loads(text)
    except (FileNotFoundError, NotADirectoryError):
        return {}
    except OSError as error:
        raise BadPiFile(f"{path} cannot be read ({error.strerror}); check its permissions") from None
    except (ValueError, RecursionError) as error:
        raise BadPiFile(f"{path} is not valid JSON; correct line {getattr(error, 'lineno', 1)}") from None
    if not isinstance(content, dict):
        raise BadPiFile(f"{path} holds no JSON object; start it with {{ and end it with }}")
    return content


def curator_variables(options: Options, env: Mapping[str, str]) -> dict[str, str]:
    """Returns the curator preset's own access to Jev, which takes the place of pi's. Raises BadPiFile."""
    if options.preset != "curator":
        return {}
    saved = read_object(Path(_CURATOR_FILE).expanduser())
    if str(saved.get("mode")).strip().lower() == "semif":
        return {WITHHELD_VARIABLE: f'{_CURATOR_FILE} chooses a local judge (mode "semif")'}
    if options.route != "typesafe":
        return {}
    if env.get("TYPESAFE_API_KEY", "").strip():
        return {KEY_VARIABLE: "", KEY_SOURCE_VARIABLE: ""}
    key = saved.get("apiKey")
    return {KEY_VARIABLE: key, KEY_SOURCE_VARIABLE: _CURATOR_FILE} if isinstance(key, str) and key.strip() else {}


class _Listed(msgspec.Struct, rename="camel"):
    id: str = ""
    context_window: int = 0


class _Models(msgspec.Struct, rename="camel"):
    models: list[_Listed] = []
    model_overrides: dict[str, _Listed] = {}


class _Reserve(msgspec.Struct, rename="camel"):
    enabled: bool = True
    reserve_tokens: int | None = None
    model_overrides: dict[str, "_Reserve"] = {}


def default_model(user: dict[str, Any], project: dict[str, Any]) -> Model | None:
    """Returns the model that pi starts with under these settings, if its window is listed."""
    settings = user | project
    named = RecordedModel(str(settings.get("defaultProvider")), str(settings.get("defaultModel")))
    window = next((window for window, _ in Windows().listed(named) if window), 0)
    model = Model(f"{named.provider}/{named.id}", window)
    try:
        given = msgspec.convert(user.get("compaction", {}) | project.get("compaction", {}), _Reserve)
    except (TypeError, msgspec.ValidationError):
        return None
    reserve = given.model_overrides.get(model.id, given).reserve_tokens or given.reserve_tokens or model.reserve_tokens
    return Model(model.id, window, reserve, compaction=given.enabled) if window else None


class Windows:
    """Finds a recorded model's window. Each file is read once, and one that pi could not read either is passed over."""

    def __init__(self) -> None:
        self._read = functools.cache(read_object)

    def of(self, model: RecordedModel) -> tuple[int, str]:
        """Returns the window and its source. An unknown model gets the least usual window that held the session."""
        for window, source in ((model.window, "the log"), *self.listed(model)):
            if Model(model.id, window).line > 0:
                return window, source
        return next((each for each in USUAL_WINDOWS if each >= model.peak_tokens), model.peak_tokens), ASSUMED

    def listed(self, model: RecordedModel) -> Iterator[tuple[int, str]]:
        def windows(provider: Any, source: str) -> list[tuple[int, str]]:
            found = msgspec.convert(provider, _Models)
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
