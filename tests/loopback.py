"""Keeps the tests' own process from reaching anything but a server on loopback, and from the cx preset's default."""

import re
import sys

REFUSED_PORTS = {8081}
attempts = []
"""The product turns an error into a failed pass, which a test may expect. So each one is also noted."""


def _audit(event, arguments):
    address = arguments if event == "socket.getaddrinfo" else event == "socket.connect" and arguments[1]
    if not isinstance(address, tuple):
        return
    host, port = address[0].decode() if isinstance(address[0], bytes) else address[0], address[1]
    if not re.fullmatch(r"localhost|127\.[\d.]+|::1", host or "localhost") or port in REFUSED_PORTS:
        attempts.append(f"{host}:{port}")
        raise ConnectionRefusedError(f"a test may not reach {host}:{port}")


sys.addaudithook(_audit)
