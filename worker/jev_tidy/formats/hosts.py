"""The hosts other than pi. Each module says where its `store` is, and lists the `sessions` there with their folders."""

from pathlib import Path

from jev_tidy.formats import claude_code

HOSTS = {"claude-code": claude_code}


def sessions(host: str) -> dict[Path, str]:
    return dict(HOSTS[host].sessions(HOSTS[host].store()))


def find(host: str, session_id: str) -> Path | None:
    return next((path for path in sessions(host) if path.stem == session_id), None)
