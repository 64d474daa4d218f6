"""`jev-tidy doctor`: checks the set-up, and says how to fix what is wrong."""

import os
import platform
import re
import shutil
import sqlite3
import subprocess
import sys
import time
from collections.abc import Generator, Iterator, Mapping
from itertools import chain
from pathlib import Path
from typing import Literal, NamedTuple

import anyio
import click
import msgspec

from jev_tidy import __version__
from jev_tidy.jev import errors
from jev_tidy.jev.client import JevClient
from jev_tidy.jev.inquiry import Inquiry, Question, Subject
from jev_tidy.jev.route import KEY_SOURCE_VARIABLE, KEY_VARIABLE, WITHHELD_VARIABLE, Route
from jev_tidy.policy.options import Options
from jev_tidy.policy.presets import preset_of
from jev_tidy.policy.settings import resolve
from jev_tidy.recall.index import Index, index_file
from jev_tidy.runtime.judge_choice import nothing_sent, route_for
from jev_tidy.runtime.running import run
from jev_tidy.runtime.status import reserve_advice
from jev_tidy.runtime.wording import printable
from jev_tidy.setup.pi_files import (
    BadPiFile,
    agent_directory,
    curator_variables,
    default_model,
    provider_variables,
    read_object,
)
from jev_tidy.setup.program import worker_program
from jev_tidy_protocol import PROTOCOL_VERSION
from jev_tidy_protocol.events import Hello, Model, Settings
from jev_tidy_protocol.ndjson import encode

OLDEST_PI = (0, 99, 1)
"""As in extension/pi/jev-tidy.ts."""
ANSWER_S = 20
_GET_PI = "npm install -g @earendil-works/pi-coding-agent (it needs Node 22.19 or newer)"

_QUESTION = Question("Is the `text` of `subject` a greeting?", "It greets someone", "It does not")
_INQUIRY = Inquiry({}, {}, (Subject("check", "a check", {"text": "Hello"}, (_QUESTION,)),))


class Finding(NamedTuple):
    verdict: Literal["ok", "note", "FAIL"]
    topic: str
    text: str
    """What was found and, for a failure, how to fix it. Never a key."""


class _Versions(msgspec.Struct):
    """The part of `ready` that every version of the protocol has."""

    protocol: int
    version: str


def check_pi() -> Iterator[Finding]:
    pi = shutil.which("pi")
    if not pi:
        yield Finding("FAIL", "pi", f"not on PATH; run {_GET_PI}")
        return
    try:
        found = re.search(r"(\d+)\.(\d+)\.(\d+)", _output([pi, "--version"]))
        if not found:
            raise ValueError("it gave no version")
        if tuple(map(int, found.groups())) < OLDEST_PI:
            oldest = ".".join(map(str, OLDEST_PI))
            yield Finding("FAIL", "pi", f"{found[0]} is older than {oldest}; run {_GET_PI}")
            return
        yield Finding("ok", "pi", f"{found[0]} at {pi}")
        folders = [Path(line.strip()) for line in _output([pi, "list"]).splitlines()]
    except ValueError as error:
        yield Finding("FAIL", "pi", f"{pi} does not work ({error}); run {_GET_PI}")
        return
    package = next((each for each in folders if each.is_absolute() and (each / "worker" / "jev_tidy").is_dir()), None)
    if package:
        yield Finding("ok", "Package", f"pi loads it from {package}")
    else:
        yield Finding("note", "Package", "pi does not list jev-tidy; run pi install with its git URL or folder")


def check_worker() -> Iterator[Finding]:
    named = os.environ.get("JEV_TIDY_WORKER", "").strip()
    name = f"{named} (JEV_TIDY_WORKER)" if named else "this program"
    fix = f"unset that variable, or point it at jev-tidy {__version__}" if named else "install jev-tidy again"
    hello = Hello(PROTOCOL_VERSION, Model("doctor", 200_000), Settings(user={"jevTidy": {"judge": "rules"}}))
    try:
        first_line = _output([*worker_program(), "serve"], encode(hello).decode()).partition("\n")[0]
        ready = msgspec.json.decode(first_line, type=_Versions)
    except msgspec.DecodeError:
        fault = "does not answer as a worker"
    except ValueError as error:
        fault = f"does not start ({error})"
    else:
        if ready.protocol == PROTOCOL_VERSION:
            yield Finding("ok", "Worker", f"{name} answers as jev-tidy {ready.version}, protocol {ready.protocol}")
            return
        fault = f"speaks protocol {ready.protocol}, not {PROTOCOL_VERSION}"
    yield Finding("FAIL", "Worker", f"{name} {fault}; {fix}")


def check_index() -> Iterator[Finding]:
    try:
        Index()
    except sqlite3.Error:
        yield Finding("FAIL", "Search", "this Python's SQLite lacks FTS5; install jev-tidy with another Python")
    else:
        yield Finding("ok", "Search", f"the index is kept at {index_file()}, and can be deleted at any time")


def _output(command: list[str], stdin: str = "") -> str:
    """Raises ValueError with the cause. The child gets no key, so its words can be shown, and no log to overwrite."""
    env = {name: value for name, value in os.environ.items() if not re.search(r"_KEY$|^JEV_TIDY_(RECORD|LOG)$", name)}
    try:
        done = subprocess.run(
            command, input=stdin, capture_output=True, encoding="utf-8", errors="replace", env=env, timeout=ANSWER_S
        )
    except OSError as error:
        raise ValueError(error.strerror) from None
    except subprocess.TimeoutExpired:
        raise ValueError(f"no answer in {ANSWER_S} s") from None
    if done.returncode and not done.stdout:
        raise ValueError(done.stderr.strip().rpartition("\n")[2][:200] or f"exit status {done.returncode}")
    return done.stdout


def check_configuration(env: Mapping[str, str]) -> Iterator[Finding]:
    """Checks the settings, the key and Jev, each as the worker would get it from pi."""
    user_file = agent_directory() / "settings.json"
    project_file = Path(".pi/settings.json").absolute()
    try:
        user = read_object(user_file)
        project = read_object(project_file)
    except BadPiFile as error:
        yield Finding("FAIL", "Settings", nothing_sent(str(error)))
        return
    resolved = resolve(Settings(user, project), env)
    options = resolved.options
    for problem in resolved.problems:
        file = project_file if problem.startswith("the project's") else user_file
        where = f"in {file}" if "setting " in problem else "or unset it"
        yield Finding("FAIL", "Settings", f"{problem}; correct it {where}")
    if not options.enabled:
        yield Finding("note", "Settings", f"preset {options.preset}, but off: set enabled to true to turn it on")
    elif not resolved.problems:
        yield Finding("ok", "Settings", f"preset {options.preset}, judge {options.judge}, evidence {options.evidence}")
    if (model := default_model(user, project)) and (advice := reserve_advice(model)):
        yield Finding("note", "Window", advice)
    route = yield from _check_key(options, env)
    if route and resolved.withheld:
        yield Finding("note", "Jev", nothing_sent("correct the settings first"))
    elif route:
        yield run(_check_jev(route, options.deadline_ms / 1000))


def _check_key(options: Options, env: Mapping[str, str]) -> Generator[Finding, None, Route | None]:
    if options.judge == "rules":
        yield Finding("ok", "Key", "not needed: the settings choose the rules as judge, so Jev is never asked")
        return None
    try:
        variables = provider_variables(options.route, env) | curator_variables(options, env)
        if withheld := variables.get(WITHHELD_VARIABLE):
            yield Finding("note", "Key", nothing_sent(withheld))
            return None
        route = route_for(options, {**env, **variables})
    except (BadPiFile, errors.Misconfigured) as error:
        yield Finding("FAIL", "Key", str(error))
        return None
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
    if options.judge == "auto" and preset_of(options).without_jev == "rules":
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
            silence = f"no answer from {route.host} in {deadline_s:g} s"
            return Finding("FAIL", "Jev", f"{silence}; {reach}, or raise deadlineMs")
        except errors.JevFailed as error:
            retry = "check the route and the model, or try again later"
            fix = reach if isinstance(error, errors.Unreachable) else retry
            return Finding("FAIL", "Jev", str(error) if "; " in str(error) else f"{error}; {fix}")
        spend = client.take_spend()
    model = spend.model if spend else route.model
    return Finding("ok", "Jev", f"{model} at {route.host} answered in {(time.monotonic() - started) * 1000:.0f} ms")


@click.command("doctor")
def command() -> int:
    """Check the set-up, and say how to fix what is wrong.

    It looks at Python, pi, the worker, search, the settings and the key. Where Jev is configured it sends one tiny
    request, which holds nothing of yours. The exit status is 1 if a check fails.

    \b
    Examples:
      jev-tidy doctor
      TYPESAFE_API_KEY=... jev-tidy doctor
    """
    failed = False
    # The package does not install on a Python that is too old, so this only says which one runs it.
    python = Finding("ok", "Python", f"{platform.python_version()} at {sys.executable}")
    for finding in chain([python], check_pi(), check_worker(), check_index(), check_configuration(os.environ)):
        failed |= finding.verdict == "FAIL"
        click.echo(f"{finding.verdict:5}{finding.topic:10}{printable(finding.text)}")
    return int(failed)
