"""Finds a project's sessions. A project is a git repository with its worktrees, and outside git a folder.

Git does not record where a checkout has been, so each worker notes which repository its folder is in.
"""

import json
import os
import re
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path

from jev_tidy.formats import hosts
from jev_tidy.formats.files import Stamp, stamp_of
from jev_tidy.recall.index import index_file
from jev_tidy_protocol.events import Search

_UNREADABLE = (OSError, ValueError, TypeError, KeyError, RecursionError)


def files_for(request: Search, cwd: str, notes: list[str], host: str = "pi") -> list[Path]:
    """Returns the session files in the request's scope."""
    files = [Path(request.file)] if request.file and request.scope != "branch" else []
    if request.scope == "project" and cwd:
        files += sessions_of(cwd, map(Path, filter(None, request.folders)), notes, host)
    return list(dict.fromkeys(files))


def sessions_of(cwd: str, folders: Iterable[Path], notes: list[str], host: str = "pi") -> Iterator[Path]:
    """Yields the project's sessions of one host. pi's are in these folders, and damaged ones are named in `notes`."""
    here = _real(cwd)
    git = _git_folder(here)
    ours = _identity(git) if git else str(here)
    worktrees = [_real(file.parent / _line(file)).parent for file in git.glob("worktrees/*/gitdir")] if git else []
    cloned = git and re.search(r" (\d+) \S+\tclone: ", _line(git / "logs/HEAD"))
    noted = _noted()

    @cache
    def history(folder: str) -> list[tuple[float, str]]:
        path = _real(folder)
        found = _git_folder(path, worktrees, git)
        return noted.get(str(path)) or [(0, _identity(found) if found else str(path))]

    stored = _pi_sessions(cwd, set(folders), notes) if host == "pi" else hosts.sessions(host)
    for file, folder in stored.items():
        try:
            owners = history(folder)
        except _UNREADABLE:
            continue
        changed_s = (stamp_of(file) or Stamp()).changed_ns / 1e9
        _, owner = max((each for each in owners if each[0] <= changed_s), default=owners[0])
        if owner == ours and not (cloned and changed_s < int(cloned[1])):
            yield file


def note_repository(cwd: str) -> None:
    """Notes the repository that `cwd` is in, unless that is known."""
    with suppress(*_UNREADABLE):
        here = _real(cwd)
        git = _git_folder(here)
        if not (cwd and git) or _identity(git) in [owner for _, owner in _noted()[str(here)][-1:]]:
            return
        file = index_file().with_name("checkouts")
        file.parent.mkdir(0o700, parents=True, exist_ok=True)
        file.touch(0o600)
        with file.open("a") as lines:
            print(json.dumps([str(here), time.time(), _identity(git)]), file=lines)


def _pi_sessions(cwd: str, roots: set[Path], notes: list[str]) -> dict[Path, str]:
    """Returns the sessions in these folders and their subfolders, each with the folder that it ran in."""
    own_name = "--" + re.sub(r"[/\\:]", "-", re.sub(r"^[/\\]", "", cwd)) + "--"
    files = {file for root in roots for pattern in ("*.jsonl", "*/*.jsonl") for file in root.glob(pattern)}
    found = {}
    for file in sorted(filter(os.path.isfile, files), key=str):
        try:
            found[file] = str(_real(json.loads(_line(file))["cwd"]))
        except _UNREADABLE:
            if file.parent in roots or file.parent.name == own_name:
                notes.append(f"Passed over: {str(file)!r} has a damaged header.")
    return found


def _noted() -> dict[str, list[tuple[float, str]]]:
    """Returns for each folder the repositories that it has been in, and since when."""
    noted = defaultdict(list)
    with suppress(OSError):
        for line in index_file().with_name("checkouts").read_bytes().splitlines():
            with suppress(*_UNREADABLE):
                folder, since_s, owner = json.loads(line)
                noted[folder].append((float(since_s), owner))
    return noted


def _git_folder(folder: Path, worktrees: Iterable[Path] = (), theirs: Path | None = None) -> Path | None:
    """Returns the git folder that all worktrees share. It is `theirs` for those of `worktrees` that lost their link."""
    for top in (folder, *folder.parents):
        git = top / ".git"
        if link := _line(git):
            git = top / link.removeprefix("gitdir: ")
        if _line(git / "HEAD"):
            # A repository of dotfiles does not make one project of all that is in the home folder.
            return None if top == Path.home() != folder else _real(git / _line(git / "commondir"))
        if top in worktrees and (link or not os.path.lexists(top)):
            return theirs
        # A folder that is gone may have been a repository of its own.
        if os.path.lexists(top / ".git") or not (os.path.lexists(top) or any(map(top.is_relative_to, worktrees))):
            return None
    return None


def _identity(git: Path) -> str:
    """Returns what a move keeps and a new repository lacks. Git writes `description` only once."""
    with suppress(OSError):
        status = (git / "description").stat()
        return f"{status.st_ino} {status.st_mtime_ns}"
    return str(git)


def _real(path: str | Path) -> Path:
    return Path(os.path.normcase(os.path.realpath(path)))


def _line(file: Path) -> str:
    """Returns the first line that is not blank, or nothing if the file cannot be read."""
    with suppress(OSError), file.open(encoding="utf-8-sig", errors="surrogateescape") as lines:
        return next(filter(None, map(str.strip, lines)), "")
    return ""
