"""The hosts other than pi. Each module says where its `store` is, and lists the `sessions` there with their folders."""

from pathlib import Path

from jev_tidy.formats import claude_code, opencode

HOSTS = {"claude-code": claude_code, "opencode": opencode}


def sessions(host: str) -> dict[Path, str]:
    return dict(HOSTS[host].sessions(HOSTS[host].store()))


def find(host: str, session_id: str) -> Path | None:
    if host == "opencode":  # It lists no subagent's session, but can read one.
        return opencode.store() / session_id
    return next((path for path in sessions(host) if path.stem == session_id), None)
