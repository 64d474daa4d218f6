"""The worker's own diagnostics: JSON lines in the file that `JEV_TIDY_LOG` names, and nothing otherwise."""

import contextlib
import os
from collections.abc import Callable
from functools import cache

from jev_tidy.runtime.privacy import private_opener


def log(event: str, **fields: object) -> None:
    with contextlib.suppress(OSError):  # A full disk must not end a pass.
        if write := _writer():
            write(event, **fields)


@cache
def _writer() -> Callable[..., object] | None:
    path = os.environ.get("JEV_TIDY_LOG")
    if not path:
        return None
    import structlog

    file = open(path, "a", encoding="utf-8", opener=private_opener)  # noqa: SIM115
    steps: list[structlog.typing.Processor] = [
        structlog.processors.TimeStamper("iso"),
        structlog.processors.format_exc_info,
        structlog.processors.JSONRenderer(),
    ]
    write: Callable[..., object] = structlog.wrap_logger(structlog.WriteLogger(file), steps, pid=os.getpid()).info
    return write
