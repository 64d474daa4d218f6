"""Small parts of the text that people read."""

MOST_LISTED = 30


def printable(text: str) -> str:
    """One line that is safe for a terminal, whatever `text` holds."""
    return "".join(char if char.isprintable() else " " for char in text)


def tagged(text: str) -> str:
    return f"jev-tidy: {printable(text)}"


def counted(number: int, one: str, many: str = "") -> str:
    return f"{number:,} {one if number == 1 else many or one + 's'}"
