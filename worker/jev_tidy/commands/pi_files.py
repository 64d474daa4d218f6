"""Reads pi's own settings and saved keys, so that a command behaves as a session would."""

import json
import os
import string
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from jev_tidy.policy.options import Options

_PROVIDERS = {"vercel": "vercel-ai-gateway"}
"""pi's name for a route's provider, where it differs."""


class BadPiFile(Exception):
    """One line that names the file and the fix."""


def agent_directory() -> Path:
    return Path(os.environ.get("PI_CODING_AGENT_DIR") or "~/.pi/agent").expanduser()


def saved_key(options: Options, env: Mapping[str, str]) -> tuple[str, str]:
    """The key that the extension would hand to the worker, with its source. A command starts with `!`."""
    if options.preset == "curator" and options.route == "typesafe":
        if env.get("TYPESAFE_API_KEY", "").strip():
            return "", ""
        with suppress(BadPiFile):
            if key := read_object(Path.home() / ".pi" / "curator-jev.json").get("apiKey"):
                return str(key), "~/.pi/curator-jev.json"
    match read_object(agent_directory() / "auth.json").get(_PROVIDERS.get(options.route, options.route)):
        case {"key": str(key), **rest}:
            own = rest.get("env")
            try:
                return string.Template(key).substitute({**env, **(own if isinstance(own, dict) else {})}), "pi's /login"
            except KeyError:
                raise BadPiFile("the key saved in pi names a variable that is not set; set it, or /login") from None
            except ValueError:
                return key, "pi's /login"
    return "", ""


def read_object(path: Path) -> dict[str, Any]:
    """Empty where there is no file. A message never quotes the file, which may hold keys."""
    try:
        content = json.loads(path.read_text("utf-8-sig", errors="replace").rstrip() or "{}")
    except (FileNotFoundError, NotADirectoryError):
        return {}
    except OSError as error:
        raise BadPiFile(f"{path} cannot be read ({error.strerror}); check its permissions") from None
    except (ValueError, RecursionError) as error:
        raise BadPiFile(f"{path} is not valid JSON; correct line {getattr(error, 'lineno', 1)}") from None
    if not isinstance(content, dict):
        raise BadPiFile(f"{path} holds no JSON object; start it with {{ and end it with }}")
    return content
