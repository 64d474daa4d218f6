"""The command that starts a worker."""

import os
import sys


def worker_program() -> list[str]:
    named = os.environ.get("JEV_TIDY_WORKER", "").strip()
    return [named] if named else [sys.executable, "-P", "-m", "jev_tidy"]
