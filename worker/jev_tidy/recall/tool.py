"""The model's tool, as every host offers it. Each request pays for these words."""

from typing import Annotated, Any

import msgspec
from msgspec import Meta

from jev_tidy_protocol.events import Scope

DESCRIPTION = "Get back anything cut, folded or summarised out of this conversation. No arguments: list it."
OLD_READ = "the file as it was then; it may have changed since"
PAGE_CHARS = 24_000
"""About 6,000 tokens: most outputs come back in one call, and one call cannot refill the context."""
_ID = "From a note or fold. ID.call gives the call's arguments, A..B a list, ID.. its neighbours"


class Arguments(msgspec.Struct, frozen=True):
    id: Annotated[
        str,
        Meta(description=_ID),
    ] = ""
    query: Annotated[str, Meta(description="Words to find, in any order. Best hits first")] = ""
    scope: Annotated[Scope, Meta(description="project adds earlier sessions; with no query, lists them")] = "branch"
    regex: bool = False
    path: Annotated[str, Meta(description="Only calls on this file or folder")] = ""
    lines: Annotated[str, Meta(description="Such as 12-40")] = ""
    page: int = 1


class Refusal(Exception):
    """Its message tells the model why there is no answer, and what to try."""


def cleaned(given: dict[str, Any]) -> Arguments:
    """Returns what a model meant. Some give null for what they leave out, the pattern as `regex`, a range as a list."""
    words = {
        name: ",".join(map(str, value)) if isinstance(value, list) else str(value)
        for name, value in given.items()
        if value is not None and (name, str(value)) not in (("page", "0"), ("lines", "0"))
    }
    words = {name: word for name, word in words.items() if word.strip()}
    if words.get("regex", "true").lower() not in ("true", "false"):
        words.update(query=words["regex"], regex="true")
    try:
        return msgspec.convert(words, Arguments, strict=False)
    except msgspec.ValidationError as error:
        raise Refusal(error) from None
