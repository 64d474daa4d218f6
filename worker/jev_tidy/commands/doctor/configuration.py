"""Checks the settings, the key and Jev, each as the worker would get it from pi."""

import json
import string
import time
from collections.abc import Generator, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import anyio

from jev_tidy.commands import flags
from jev_tidy.commands.doctor.finding import Finding
from jev_tidy.commands.running import run
from jev_tidy.jev import errors
from jev_tidy.jev.client import JevClient
from jev_tidy.jev.inquiry import Inquiry, Question, Subject
from jev_tidy.jev.route import Route
from jev_tidy.policy.options import Options
from jev_tidy.policy.presets import preset_of
from jev_tidy.policy.settings import resolve
from jev_tidy.runtime.bench import route_for
from jev_tidy_protocol.events import Settings

_PROVIDERS = {"vercel": "vercel-ai-gateway"}
"""pi's name for a route's provider, where it differs."""
_QUESTION = Question("Is the `text` of `subject` a greeting?", "It greets someone", "It does not")
_INQUIRY = Inquiry({}, {}, (Subject("check", "a check", {"text": "Hello"}, (_QUESTION,)),))


class _Unreadable(Exception):
    pass


def check(env: Mapping[str, str]) -> Iterator[Finding]:
    agent_folder = flags.agent_directory()
    try:
        options = yield from _check_settings(agent_folder, env)
    except _Unreadable as error:
        yield Finding("FAIL", "Settings", str(error))
        return
    if options.judge == "rules":
        yield Finding("ok", "Key", "not needed: the settings choose the rules as judge, so Jev is never asked")
        return
    try:
        route = yield from _check_key(options, agent_folder, env)
    except (_Unreadable, errors.Misconfigured) as error:
        yield Finding("FAIL", "Key", str(error))
        return
    if route:
        yield run(_check_jev(route, options.deadline_ms / 1000))


def _check_settings(agent_folder: Path, env: Mapping[str, str]) -> Generator[Finding, None, Options]:
    files = agent_folder / "settings.json", Path(".pi", "settings.json").absolute()
    resolved = resolve(Settings(*map(_read_object, files)), env)
    options = resolved.options
    for problem in resolved.problems:
        file = files[problem.startswith("the project's")]
        yield Finding(
            "FAIL", "Settings", f"{problem}; correct it {f'in {file}' if 'setting ' in problem else 'or unset it'}"
        )
    if not options.enabled:
        yield Finding("note", "Settings", f"preset {options.preset}, but off: set enabled to true to turn it on")
    elif not resolved.problems:
        yield Finding("ok", "Settings", f"preset {options.preset}, judge {options.judge}, evidence {options.evidence}")
    return options


def _check_key(options: Options, agent_folder: Path, env: Mapping[str, str]) -> Generator[Finding, None, Route | None]:
    saved, source = _saved_key(options, agent_folder, env)
    if saved.startswith("!"):
        yield Finding("note", "Key", "pi gets it from a command, which this check does not run")
        route = route_for(options, env)
    else:
        route = route_for(options, {**env, "JEV_TIDY_KEY": saved, "JEV_TIDY_KEY_SOURCE": source} if saved else env)
        if not route:
            yield _no_key(options)
    if route:
        yield Finding("ok", "Key", f"from {route.key_source}" if route.key else "none is sent to a local server")
    return route


def _no_key(options: Options) -> Finding:
    variable = "TYPESAFE_API_KEY" if options.route == "typesafe" else f"the usual variable for {options.route}"
    fix = f"save one with pi's /login, or set {variable}"
    if options.judge == "auto" and preset_of(options).without_jev == "rules":
        return Finding("note", "Key", f"none, so the local rules judge; to use Jev, {fix}")
    return Finding("FAIL", "Key", f"none, and these settings need Jev; {fix}")


def _saved_key(options: Options, agent_folder: Path, env: Mapping[str, str]) -> tuple[str, str]:
    """The key that the extension would hand to the worker, with its source. A command starts with `!`."""
    if options.preset == "curator" and options.route == "typesafe":
        if env.get("TYPESAFE_API_KEY", "").strip():
            return "", ""
        with suppress(_Unreadable):
            if key := _read_object(Path.home() / ".pi" / "curator-jev.json").get("apiKey"):
                return str(key), "~/.pi/curator-jev.json"
    match _read_object(agent_folder / "auth.json").get(_PROVIDERS.get(options.route, options.route)):
        case {"key": str(key), **rest}:
            own = rest.get("env")
            try:
                return string.Template(key).substitute({**env, **(own if isinstance(own, dict) else {})}), "pi's /login"
            except KeyError:
                raise _Unreadable("the key saved in pi names a variable that is not set; set it, or /login") from None
            except ValueError:
                return key, "pi's /login"
    return "", ""


async def _check_jev(route: Route, deadline_s: float) -> Finding:
    reach = "check the network, any proxy, and the address"
    async with JevClient(route) as client:
        await client.warm()
        started = time.monotonic()
        try:
            with anyio.fail_after(deadline_s):
                await client.ask(_INQUIRY)
        except TimeoutError:
            return Finding(
                "FAIL", "Jev", f"no answer from {route.host} in {deadline_s:g} s; {reach}, or raise deadlineMs"
            )
        except errors.JevFailed as error:
            fix = (
                reach if isinstance(error, errors.Unreachable) else "check the route and the model, or try again later"
            )
            return Finding("FAIL", "Jev", str(error) if "; " in str(error) else f"{error}; {fix}")
        spend = client.take_spend()
    model = spend.model if spend else route.model
    return Finding("ok", "Jev", f"{model} at {route.host} answered in {(time.monotonic() - started) * 1000:.0f} ms")


def _read_object(path: Path) -> dict[str, Any]:
    """Empty where there is no file. A message never quotes the file, which may hold keys."""
    try:
        content = json.loads(path.read_text("utf-8-sig", errors="replace").rstrip() or "{}")
    except (FileNotFoundError, NotADirectoryError):
        return {}
    except OSError as error:
        raise _Unreadable(f"{path} cannot be read ({error.strerror}); check its permissions") from None
    except (ValueError, RecursionError) as error:
        raise _Unreadable(f"{path} is not valid JSON; correct line {getattr(error, 'lineno', 1)}") from None
    if not isinstance(content, dict):
        raise _Unreadable(f"{path} holds no JSON object; start it with {{ and end it with }}")
    return content
