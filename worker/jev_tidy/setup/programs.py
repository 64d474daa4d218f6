"""Checks the programs that jev-tidy needs, by running them."""

import os
import platform
import re
import shutil
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

import msgspec

from jev_tidy import __version__
from jev_tidy.setup.finding import Finding
from jev_tidy_protocol import PROTOCOL_VERSION
from jev_tidy_protocol.events import Hello, Model, Settings
from jev_tidy_protocol.ndjson import encode

OLDEST_PI = (0, 99, 1)
"""As in extension/jev-tidy.ts."""
ANSWER_S = 20
_GET_PI = "npm install -g @earendil-works/pi-coding-agent (it needs Node 22.19 or newer)"


class _Versions(msgspec.Struct):
    """The part of `ready` that every version of the protocol has."""

    protocol: int
    version: str


def check_python() -> Finding:
    """The package does not install on a Python that is too old, so this only says which one runs it."""
    return Finding("ok", "Python", f"{platform.python_version()} at {sys.executable}")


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


def check_worker() -> Finding:
    named = os.environ.get("JEV_TIDY_WORKER", "").strip()
    program = [named] if named else [sys.executable, "-P", "-c", "from jev_tidy.commands.cli import main; main()"]
    name = f"{named} (JEV_TIDY_WORKER)" if named else "this program"
    fix = f"unset that variable, or point it at jev-tidy {__version__}" if named else "install jev-tidy again"
    hello = Hello(PROTOCOL_VERSION, Model("doctor", 200_000), Settings(user={"jevTidy": {"judge": "rules"}}))
    try:
        first_line = _output([*program, "serve"], encode(hello).decode()).partition("\n")[0]
        ready = msgspec.json.decode(first_line, type=_Versions)
    except msgspec.DecodeError:
        return Finding("FAIL", "Worker", f"{name} does not answer as a worker; {fix}")
    except ValueError as error:
        return Finding("FAIL", "Worker", f"{name} does not start ({error}); {fix}")
    if ready.protocol != PROTOCOL_VERSION:
        return Finding("FAIL", "Worker", f"{name} speaks protocol {ready.protocol}, not {PROTOCOL_VERSION}; {fix}")
    return Finding("ok", "Worker", f"{name} answers as jev-tidy {ready.version}, protocol {ready.protocol}")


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
