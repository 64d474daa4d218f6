"""Keeps the tests and their children from reaching anything but a server on loopback, and from cx's default port.

A Python child runs this file at start-up, through a `.pth` file that does nothing outside the tests: the extension
withholds PYTHONPATH from the worker. A Node child runs loopback.cjs.
"""

import os
import re
import sys
from pathlib import Path

REFUSED_PORTS = "8081"
START_UP = (
    "import os; 'LOOPBACK_GUARD' in os.environ and exec(__import__('pathlib')"
    ".Path(os.environ['LOOPBACK_GUARD']).read_text(), {})\n"
)


def cover_children(folder):
    """Returns the variables that put a process under the guard."""
    import sysconfig

    hook = Path(sysconfig.get_path("purelib"), "jev_tidy_tests_loopback.pth")
    if not hook.exists() or hook.read_text() != START_UP:
        draft = hook.with_suffix(f".{os.getpid()}")
        draft.write_text(START_UP)
        draft.replace(hook)
    log = folder / "attempts"
    log.touch()
    return {
        "LOOPBACK_GUARD": __file__,
        "LOOPBACK_LOG": str(log),
        "LOOPBACK_REFUSED_PORTS": REFUSED_PORTS,
        "NODE_OPTIONS": f'--require "{Path(__file__).with_suffix(".cjs")}"',
    }


def take_attempts():
    """The product turns an error into a failed pass, which a test may expect. So each one is also noted."""
    log = Path(os.environ["LOOPBACK_LOG"])
    attempts = log.read_text().split()
    log.write_text("")
    return attempts


def _audit(event, arguments):
    address = arguments if event == "socket.getaddrinfo" else event == "socket.connect" and arguments[1]
    if not isinstance(address, tuple):
        return
    host, port = address[0].decode() if isinstance(address[0], bytes) else address[0], address[1]
    refused = os.environ.get("LOOPBACK_REFUSED_PORTS", REFUSED_PORTS).split()
    if not re.fullmatch(r"localhost|127\.[\d.]+|::1", host or "localhost") or str(port) in refused:
        with Path(os.environ.get("LOOPBACK_LOG", os.devnull)).open("a") as log:
            log.write(f"{host}:{port}\n")
        raise ConnectionRefusedError(f"a test may not reach {host}:{port}")


sys.addaudithook(_audit)
