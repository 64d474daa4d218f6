"""Checks the settings, the key and Jev, each as the worker would get it from pi."""

import time
from collections.abc import Generator, Iterator, Mapping
from pathlib import Path

import anyio

from jev_tidy.jev import errors
from jev_tidy.jev.client import JevClient
from jev_tidy.jev.inquiry import Inquiry, Question, Subject
from jev_tidy.jev.route import KEY_SOURCE_VARIABLE, KEY_VARIABLE, WITHHELD_VARIABLE, Route
from jev_tidy.policy.options import Options
from jev_tidy.policy.presets import preset_of
from jev_tidy.policy.settings import Resolved, resolve
from jev_tidy.runtime.judge_choice import nothing_sent, route_for
from jev_tidy.runtime.running import run
from jev_tidy.setup.curator_file import curator_variables
from jev_tidy.setup.finding import Finding
from jev_tidy.setup.pi_files import BadPiFile, agent_directory, provider_variables, read_object
from jev_tidy_protocol.events import Settings

_QUESTION = Question("Is the `text` of `subject` a greeting?", "It greets someone", "It does not")
_INQUIRY = Inquiry({}, {}, (Subject("check", "a check", {"text": "Hello"}, (_QUESTION,)),))


def check(env: Mapping[str, str]) -> Iterator[Finding]:
    agent_folder = agent_directory()
    try:
        resolved = yield from _check_settings(agent_folder, env)
    except BadPiFile as error:
        yield Finding("FAIL", "Settings", nothing_sent(str(error)))
        return
    options = resolved.options
    if options.judge == "rules":
        yield Finding("ok", "Key", "not needed: the settings choose the rules as judge, so Jev is never asked")
        return
    try:
        route = yield from _check_key(options, env)
    except (BadPiFile, errors.Misconfigured) as error:
        yield Finding("FAIL", "Key", str(error))
        return
    if route and resolved.withheld:
        yield Finding("note", "Jev", nothing_sent("correct the settings first"))
    elif route:
        yield run(_check_jev(route, options.deadline_ms / 1000))


def _check_settings(agent_folder: Path, env: Mapping[str, str]) -> Generator[Finding, None, Resolved]:
    files = agent_folder / "settings.json", Path(".pi", "settings.json").absolute()
    resolved = resolve(Settings(read_object(files[0]), read_object(files[1])), env)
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
    return resolved


def _check_key(options: Options, env: Mapping[str, str]) -> Generator[Finding, None, Route | None]:
    variables = provider_variables(options.route, env) | curator_variables(options, env)
    if withheld := variables.get(WITHHELD_VARIABLE):
        yield Finding("note", "Key", nothing_sent(withheld))
        return None
    route = route_for(options, {**env, **variables})
    if variables.get(KEY_SOURCE_VARIABLE) and not variables[KEY_VARIABLE]:
        yield Finding("note", "Key", "pi gets it from a command, which this check does not run")
    elif not route:
        yield _no_key(options)
    if route:
        yield Finding("ok", "Key", f"from {route.key_source}" if route.key else "none is sent to a local server")
    return route


def _no_key(options: Options) -> Finding:
    variable = "TYPESAFE_API_KEY" if options.route == "typesafe" else f"the usual variable for {options.route}"
    fix = f"save one with pi's /login, or set {variable}"
    if options.judge == "auto" and preset_of(options).evidence.without_jev == "rules":
        return Finding("note", "Key", f"none, so the local rules judge; to use Jev, {fix}")
    return Finding("FAIL", "Key", f"none, and these settings need Jev; {fix}")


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
