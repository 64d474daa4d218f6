"""Where scripts/setup puts Node, pi and the worker."""

import os
import shutil
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
TOOLS = ROOT / ".tools"
WORKER = Path(sys.executable).with_name("jev-tidy")


def find_node():
    found = shutil.which("node", path=TOOLS / "node" / "bin") or shutil.which("node")
    if not found:
        raise FileNotFoundError("Node is missing: run scripts/setup")
    return Path(found)


def find_bun():
    for found in TOOLS.glob("node_modules/@oven/bun-*/bin/bun"):
        return found
    raise FileNotFoundError("Bun is missing: run scripts/setup")


def guard_variables():
    """Returns what keeps a child under the guard of tests/loopback.py, if this process is under it."""
    if "LOOPBACK_GUARD" not in os.environ:
        return {}
    return {name: value for name, value in os.environ.items() if name.startswith("LOOPBACK_") or name == "NODE_OPTIONS"}


def find_pi_package():
    """The pinned pi, or the one that PI_VERSION names."""
    version = os.environ.get("PI_VERSION")
    package = (TOOLS / f"pi-{version}" if version else TOOLS) / "node_modules" / "@earendil-works" / "pi-coding-agent"
    if not package.is_dir():
        raise FileNotFoundError("pi is missing: run scripts/setup")
    return package
