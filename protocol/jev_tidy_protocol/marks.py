"""The marks that stand for missing text. The extension's copies are generated from these.

Sessions store them, so none of them ever changes.
"""

import re

CUT_OPENING = "[jev-tidy cut "
CX_CUT_OPENING = "[cx-jev-tidy cut "
CX_DROP_OPENING = "[cx-jev-tidy dropped "
FOLD_OPENING = "[jev-tidy fold"
QUOTE = "|"
"""In a fold, it starts each line from a tool or an extension."""
MODEL_QUOTE = ">"
"""In a fold, it starts each line of a model's own words."""
CALL_SUFFIX = ".call"
"""After a result's id, it names the call instead."""

_GAP_OPENING = "[…"


def gap_mark(detail: str = "") -> str:
    """It stands on a line of its own. `detail` says what is missing, on one line and with no `]`."""
    return f"{_GAP_OPENING} {detail}]" if detail else f"{_GAP_OPENING}]"


def _literal(text: str) -> str:
    """`re.escape` also escapes spaces and hyphens, which only makes a pattern hard to read."""
    return re.sub(r"[\\^$.*+?()[\]{}|]", r"\\\g<0>", text)


# Both patterns mean the same in Python and in JavaScript.
GAP_PATTERN = _literal(_GAP_OPENING) + r"(?: [^\]\n]{1,400})?\]"
NOTE_PATTERN = (
    f"(?:{'|'.join(map(_literal, (CUT_OPENING, CX_CUT_OPENING, CX_DROP_OPENING, FOLD_OPENING)))})" + r"[^\n]{0,400}"
)
"""From a note's opening to the end of its line."""
