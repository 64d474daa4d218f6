"""Builds the private environment that the extension runs the worker from. Standard library only.

The extension starts it with one argument, a Job as JSON. The system's lock on a file lets one run at a time and
cannot go stale. Each attempt has a new folder, which counts only once `ready.json` is in it, so whatever an
interrupted attempt left, its pip included, is in nobody's way.
"""

import contextlib
import importlib.util
import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import IO, NamedTuple

BUSY = 75
STEP_TIMEOUT_S = 900
"""Enough for a few megabytes on a very slow line. Nobody may be left to stop a step that hangs."""
SCRIPTS, EXE = ("Scripts", ".exe") if sys.platform == "win32" else ("bin", "")
PYTHON = str(Path(getattr(sys, "_base_executable", sys.executable)).resolve())
"""Not a link such as `python3`, which an upgrade points at another version, nor somebody's virtual environment."""


class Job(NamedTuple):
    source: str
    home: str
    fingerprint: str
    launcher: str
    uv: str | None
    obsolete: list[str]


def main(job: Job) -> int:
    home = Path(job.home)
    home.mkdir(parents=True, exist_ok=True)
    with (home / "lock").open("w") as lock:
        if not acquire(lock):
            return BUSY
        failure = home / "failure.txt"
        try:
            install_launcher(built_program(job) or build(job), Path(job.launcher))
            failure.unlink(missing_ok=True)
            for folder in job.obsolete:
                Path(folder, "ready.json").unlink(missing_ok=True)
        except (OSError, subprocess.SubprocessError) as error:
            cause = error if isinstance(error, OSError) else f"see {home / 'install.log'}"
            failure.write_text(f"the worker could not be installed ({cause})", encoding="utf-8")
            return 1
        finally:
            for unready in home.glob("env-*"):
                if not ready_of(unready):
                    shutil.rmtree(unready, ignore_errors=True)
    return 0


def acquire(lock: IO[str]) -> bool:
    try:
        if sys.platform == "win32":
            import msvcrt

            msvcrt.locking(lock.fileno(), msvcrt.LK_NBLCK, 1)
        else:
            import fcntl

            fcntl.lockf(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except (BlockingIOError, PermissionError):
        return False
    return True


def ready_of(folder: Path) -> dict[str, str]:
    try:
        return dict(json.loads((folder / "ready.json").read_bytes()))
    except (OSError, ValueError):
        return {}


def built_program(job: Job) -> Path | None:
    for ready in map(ready_of, Path(job.home).glob("env-*")):
        if ready.get("fingerprint") == job.fingerprint and all(Path(ready[k]).exists() for k in ("python", "program")):
            return Path(ready["program"])
    return None


def build(job: Job) -> Path:
    with Path(job.home, "install.log").open("w", encoding="utf-8") as log:
        if job.uv:
            os.environ.setdefault("UV_COMPILE_BYTECODE", "1")  # As pip does, so that the worker starts fast.
            # uv does not read pip's settings, so it can fail where pip knows the way to a package index.
            with contextlib.suppress(subprocess.CalledProcessError):
                return attempt(job, job.uv, log)
        return attempt(job, None, log)


def attempt(job: Job, uv: str | None, log: IO[str]) -> Path:
    folder = Path(tempfile.mkdtemp(prefix="env-", dir=job.home))
    python, program = (str(folder / SCRIPTS / (name + EXE)) for name in ("python", "jev-tidy"))
    venv = [PYTHON, "-I", "-m", "venv", str(folder)]
    install = ["install", "--no-user", "--no-input", "--disable-pip-version-check", job.source]
    if uv:
        # uv would otherwise reuse its build of this folder from before an update.
        options = ["--python", python, "--reinstall-package", "jev-tidy"]
        steps = [[*venv, "--without-pip"], [uv, "pip", "install", *options, job.source]]
    elif importlib.util.find_spec("ensurepip"):
        steps = [venv, [python, "-I", "-m", "pip", *install]]
    else:
        # Debian packages pip without the module that puts it into a new environment.
        steps = [[*venv, "--without-pip"], [sys.executable, "-I", "-m", "pip", "--python", python, *install]]
    for step in [*steps, [program, "--version"]]:
        print("$", *step, file=log, flush=True)
        no_window = getattr(subprocess, "CREATE_NO_WINDOW", 0)
        subprocess.run(step, stdout=log, stderr=log, check=True, timeout=STEP_TIMEOUT_S, creationflags=no_window)
    ready = {"fingerprint": job.fingerprint, "source": job.source, "python": PYTHON, "program": program}
    (folder / "ready.json").write_text(json.dumps(ready))
    return Path(program)


def install_launcher(program: Path, launcher: Path) -> None:
    """A copy works on every system, since the program names its interpreter by its full path."""
    launcher.parent.mkdir(exist_ok=True)
    Path(shutil.copy(program, launcher.with_suffix(".new"))).replace(launcher)


if __name__ == "__main__":
    sys.exit(main(Job(**json.loads(sys.argv[1]))))
