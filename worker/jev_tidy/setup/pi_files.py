"""Reads pi's own settings and saved keys, so that a command behaves as a session would."""

import json
import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from jev_tidy.jev.route import HEADERS_VARIABLE, KEY_SOURCE_VARIABLE, KEY_VARIABLE, URL_VARIABLE

T = TypeVar("T")

_PROVIDERS = {"vercel": "vercel-ai-gateway"}
"""pi's name for a route's provider, where it differs."""
_REFERENCE = re.compile(r"\$(?:([$!])|\{([A-Za-z_]\w*)\}|([A-Za-z_]\w*))", re.ASCII)
_STRING = r'("(?:\\.|[^"\\])*")'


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
    """The key, headers and address that the extension would hand to a worker. Raises BadPiFile.

    Commands are not run. Where one gives the key, there is a source and an empty key.
    """
    if "://" in route:
        return {}
    name, folder = _PROVIDERS.get(route, route), agent_directory()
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
    """Empty where there is no file. A message never quotes the file, which may hold keys."""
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
