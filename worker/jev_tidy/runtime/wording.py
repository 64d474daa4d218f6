"""Small parts of the text that people read."""

import textwrap
from itertools import accumulate
from unicodedata import east_asian_width

MOST_LISTED = 30
WIDTH = 78
"""What pi leaves of a terminal of 80 columns."""


def printable(text: str) -> str:
    """One line that is safe for a terminal, whatever `text` holds."""
    return "".join(char if char.isprintable() else " " for char in text)


def tagged(text: str) -> str:
    return f"jev-tidy: {printable(text)}"


def counted(number: int, one: str, many: str = "") -> str:
    return f"{number:,} {one if number == 1 else many or one + 's'}"


def dollars(amount: float) -> str:
    """Returns it to the cent. extension/pi/render.ts writes the same."""
    return f"${amount:,.2f}"


def gain(saved_usd: float) -> str:
    return f"cost {dollars(-saved_usd)} more" if round(saved_usd, 2) < 0 else f"about {dollars(abs(saved_usd))} saved"


def table(rows: dict[str, str]) -> str:
    """A long value goes on under its own start. A row with no value is left out."""
    width = max(len(name) for name, value in rows.items() if value) + 2
    layout = textwrap.TextWrapper(WIDTH - width, break_long_words=False, break_on_hyphens=False)
    return "\n".join(
        name.ljust(width) + f"\n{'':{width}}".join(part for line in value.split("\n") for part in layout.wrap(line))
        for name, value in rows.items()
        if value
    )


def row(start: str, label: str, end: str = "") -> str:
    """One line of a list. A long label loses its middle, since a path ends in the file's name."""
    label = printable(label)
    room = max(WIDTH - len(start) - len(end), WIDTH // 4)
    if _fitting(label, room) != label:
        label = f"{_fitting(label, room // 3)}…{_fitting(label[::-1], room - room // 3 - 1)[::-1]}"
    return start + label + end


def _fitting(text: str, columns: int) -> str:
    widths = accumulate(2 if east_asian_width(char) in "WF" else 1 for char in text[:columns])
    return text[: sum(width <= columns for width in widths)]
