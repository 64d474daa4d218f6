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
        raise first_error(group) from None


def first_error(error: BaseException) -> BaseException:
    return first_error(error.exceptions[0]) if isinstance(error, BaseExceptionGroup) else error
