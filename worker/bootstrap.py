"""Finds or builds the private environment that a host runs the worker from. Standard library only.

    python3 -I bootstrap.py find|install FOLDER HOST_PID [UV]
    python3 -I bootstrap.py serve

Environments go in FOLDER/jev-tidy, and the command-line program in FOLDER/bin. `install` builds one if need be, and
removes those that are obsolete. `find` is quick, and fails if this Python could not build one that is missing.
Both print JSON: the worker's `program` if there is one, and whether `install` `hasWork`. A failed `install` leaves one
line in FOLDER/jev-tidy/failure.txt, which the host shows and deletes. `serve` does both, and then becomes the
worker, for a host that can start only one child.

The system's lock on a file lets one `install` run at a time and cannot go stale. Each attempt has a new folder, which
counts only once `ready.json` is in it, so whatever an interrupted attempt left, its pip included, is in nobody's way.
Other sessions change these files at any moment, and the folder may be read-only, so any use of one may fail.
"""

from __future__ import annotations

import hashlib
import json
import os
import platform
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path
from typing import IO

SOURCE = Path(__file__).parents[1]
UNUSED_S = 30 * 24 * 3600
"""Another copy of the package may own an environment, so that one goes only after a month without a session."""
STEP_TIMEOUT_S = 900
"""Enough for a few megabytes on a very slow line. Nobody may be left to stop a step that hangs."""
PATIENCE_S = 6
"""`serve` waits this long for a build, which is within a host's time for a hook."""
SCRIPTS, EXE = ("Scripts", ".exe") if sys.platform == "win32" else ("bin", "")
PYTHON = str(Path(getattr(sys, "_base_executable", sys.executable)).resolve())
"""Not a link such as `python3`, which an upgrade points at another version, nor somebody's virtual environment."""


class Environments:
    def __init__(self, folder: str, host_pid: str, uv: str = "") -> None:
        self.home = Path(folder, "jev-tidy")
        self.launcher = Path(folder, "bin", "jev-tidy" + EXE)
        self.host_pid = host_pid
        self.uv = uv
        self.fingerprint = fingerprint()

    def find(self) -> dict[str, object]:
        """Returns the answer to print. It keeps the environment from removal for as long as the host runs."""
        if folder := self.current():
            with suppress(OSError):
                for claim in folder.glob("session-*"):
                    if not is_live(claim):
                        claim.unlink()
                (folder / f"session-{self.host_pid}-").touch()
            return {"program": program_in(folder), "hasWork": any(self.obsolete()) or not self.launcher.exists()}
        if sys.version_info < (3, 11) or not (self.uv or find_spec("ensurepip") or find_spec("pip")):
            sys.exit("jev-tidy: the worker needs Python 3.11 or newer with venv.")
        return {}

    def install(self) -> None:
        failure = self.home / "failure.txt"
        self.home.mkdir(parents=True, exist_ok=True)
        with (self.home / "lock").open("w") as lock:
            while not acquire(lock):
                if not is_running(self.host_pid):
                    return
                time.sleep(1)
            try:
                # A copy works on every system, since the program names its interpreter by its full path.
                program = program_in(self.current() or self.build())
                self.launcher.parent.mkdir(exist_ok=True)
                Path(shutil.copy(program, self.launcher.with_suffix(".new"))).replace(self.launcher)
                failure.unlink(missing_ok=True)
                for folder in self.obsolete():
                    (folder / "ready.json").unlink()
            except (OSError, subprocess.SubprocessError) as error:
                cause = error if isinstance(error, OSError) else f"see {self.home / 'install.log'}"
                if not self.current():
                    failure.write_text(f"the worker could not be installed ({cause})", encoding="utf-8")
            finally:
                for folder in self.home.glob("env-*"):
                    if not ready_of(folder):
                        shutil.rmtree(folder, ignore_errors=True)

    def current(self) -> Path | None:
        return next(filter(self.is_current, self.home.glob("env-*")), None)

    def is_current(self, folder: Path) -> bool:
        """An upgrade of the system can take away the interpreter that an environment was made from."""
        ready = ready_of(folder)
        is_same = ready.get("fingerprint") == self.fingerprint
        return is_same and Path(ready["python"]).exists() and Path(ready["program"]).exists()

    def obsolete(self) -> Iterator[Path]:
        """Yields those that an update replaced or that nobody starts any more, unless a host is running on them."""
        for folder in self.home.glob("env-*"):
            with suppress(OSError, KeyError):
                source = Path(ready_of(folder)["source"])
                is_unused = source == SOURCE or not source.exists() or time.time() - folder.stat().st_mtime > UNUSED_S
                if is_unused and not self.is_current(folder) and not any(map(is_live, folder.glob("session-*"))):
                    yield folder

    def build(self) -> Path:
        with (self.home / "install.log").open("w", encoding="utf-8") as log:
            if self.uv:
                os.environ.setdefault("UV_COMPILE_BYTECODE", "1")  # As pip does, so that the worker starts fast.
                # uv does not read pip's settings, so it can fail where pip knows the way to a package index.
                with suppress(subprocess.CalledProcessError):
                    return self.attempt(self.uv, log)
            return self.attempt("", log)

    def attempt(self, uv: str, log: IO[str]) -> Path:
        folder = Path(tempfile.mkdtemp(prefix="env-", dir=self.home))
        python, program, source = program_in(folder, "python"), program_in(folder), str(SOURCE)
        venv = [PYTHON, "-I", "-m", "venv", str(folder)]
        install = ["install", "--no-user", "--no-input", "--disable-pip-version-check", source]
        if uv:
            # uv would otherwise reuse its build of this folder from before an update.
            options = ["--python", python, "--reinstall-package", "jev-tidy"]
            steps = [[*venv, "--without-pip"], [uv, "pip", "install", *options, source]]
        elif find_spec("ensurepip"):
            steps = [venv, [python, "-I", "-m", "pip", *install]]
        else:
            # Debian packages pip without the module that puts it into a new environment.
            steps = [[*venv, "--without-pip"], [sys.executable, "-I", "-m", "pip", "--python", python, *install]]
        for step in [*steps, [program, "--version"]]:
            print("$", *step, file=log, flush=True)
            no_window = getattr(subprocess, "CREATE_NO_WINDOW", 0)
            subprocess.run(step, stdout=log, stderr=log, check=True, timeout=STEP_TIMEOUT_S, creationflags=no_window)
        ready = {"fingerprint": self.fingerprint, "source": source, "python": PYTHON, "program": program}
        (folder / "ready.json").write_text(json.dumps(ready))
        return folder


def fingerprint() -> str:
    """Returns a hash of the contents: an update can keep the version, and a package manager can keep the times."""
    digest = hashlib.sha256(f"{sys.platform} {platform.machine()}".encode())
    for file in sorted([SOURCE / "pyproject.toml", *SOURCE.glob("protocol/**/*"), *SOURCE.glob("worker/**/*")]):
        name = f"/{file.relative_to(SOURCE).as_posix()}"
        if file.is_file() and "/." not in name and "/__pycache__/" not in name:
            digest.update(os.fsencode(f"\0{name}\0") + file.read_bytes())
    return digest.hexdigest()


def program_in(folder: Path, name: str = "jev-tidy") -> str:
    return str(folder / SCRIPTS / (name + EXE))


def is_live(claim: Path) -> bool:
    return is_running(claim.name.split("-")[1])


def is_running(pid: str) -> bool:
    try:
        if sys.platform == "win32":
            import _winapi  # There, os.kill would send the process a Ctrl-C.

            _winapi.CloseHandle(_winapi.OpenProcess(_winapi.SYNCHRONIZE, False, int(pid)))
        else:
            os.kill(int(pid), 0)
    except (OSError, ValueError):
        return False
    return True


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


def private_program() -> str:
    """Returns the worker's program. If it is not built in time, this exits with one line, and the build goes on."""
    folder = str(Path(os.environ.get("XDG_DATA_HOME") or Path.home() / ".local/share", "jev-tidy"))
    uv = shutil.which("uv") or ""
    if not Path.home().is_relative_to(Path.cwd()) and Path(uv).absolute().is_relative_to(Path.cwd()):
        uv = ""  # A project's own programs are not run.
    environments = Environments(folder, str(os.getpid()), uv)
    found = environments.find()
    if found.get("hasWork", True):
        install = [sys.executable, "-I", __file__, "install", folder, environments.host_pid, uv]
        null = subprocess.DEVNULL
        build = subprocess.Popen(install, stdin=null, stdout=null, stderr=null, cwd=os.sep, start_new_session=True)
        try:
            build.wait(0 if found else PATIENCE_S)
        except subprocess.TimeoutExpired:
            if not found:
                sys.exit("jev-tidy: the worker is still being installed, which happens once after an update")
    if program := environments.find().get("program"):
        return str(program)
    sys.exit(f"jev-tidy: the worker could not be installed (see {environments.home / 'install.log'})")


if __name__ == "__main__" and sys.argv[1] == "serve":
    # The host can blank a variable but not remove it. Python's own could lead the worker to import from the project.
    for name, value in os.environ.copy().items():
        if not value or name.startswith("PYTHON"):
            del os.environ[name]
    worker = [os.environ.get("JEV_TIDY_WORKER", "").strip() or private_program(), "serve"]
    try:
        if sys.platform == "win32":  # There, `exec` starts another process, and the host would see this one end.
            sys.exit(subprocess.call(worker))
        os.execvp(worker[0], worker)
    except OSError as error:
        sys.exit(f"jev-tidy: {worker[0]} could not be started ({error.strerror})")
elif __name__ == "__main__":
    environments = Environments(*sys.argv[2:])
    if sys.argv[1] == "install":
        environments.install()
    print(json.dumps(environments.find()))
