"""Finds and reads the sessions to score."""

import os
from collections.abc import Sequence
from pathlib import Path

from jev_tidy.commands import flags
from jev_tidy.commands.eval.progress import warn
from jev_tidy.commands.pi_files import agent_directory
from jev_tidy.sim.log_replay import last_branch
from jev_tidy.sim.recording import Session, Unreadable, read_recording
from jev_tidy_protocol.events import Hello


def own_sessions() -> Path:
    """Where pi keeps them."""
    chosen = os.environ.get("PI_CODING_AGENT_SESSION_DIR") or flags.global_settings().get("sessionDir")
    return Path(chosen).expanduser() if chosen and isinstance(chosen, str) else agent_directory() / "sessions"


def session_files(paths: Sequence[Path]) -> list[Path]:
    """Each file once, however many of `paths` lead to it."""
    found: dict[str, Path] = {}
    for path in paths:
        files = sorted(file for file in path.rglob("*.jsonl") if not file.is_dir()) if path.is_dir() else [path]
        if not files:
            warn(f"{path} holds no sessions (*.jsonl).")
        for file in files:
            found.setdefault(os.path.realpath(file), file)
    return list(found.values())


def read_session(path: Path, again: bool) -> Session | None:
    """None, with a warning, for a file that cannot be read. Broken lines are named the first time only."""
    try:
        recording = read_recording(path, (lambda _: None) if again else warn)
    except Unreadable as error:
        warn(str(error))
        return None
    if isinstance(recording, Session):
        return recording
    cwd = next((event.cwd for event in recording.events if isinstance(event, Hello)), "")
    return Session(last_branch(recording.events), cwd, None, [])
