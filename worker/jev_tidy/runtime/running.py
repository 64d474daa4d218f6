"""Runs a command's async part."""

from collections.abc import Awaitable
from typing import TypeVar

import anyio

T = TypeVar("T")


def run(work: Awaitable[T]) -> T:
    """Ctrl-C and a closed pipe come out bare, not in a task group's wrapping, so that click ends quietly."""

    async def main() -> T:
        return await work

    try:
        return anyio.run(main, backend="trio")
    except BaseExceptionGroup as group:
        error: BaseException = group
        while isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]
        raise error from None
