"""Reads a pi session file."""

import json
from pathlib import Path


def read_lines(text):
    """Splits on LF alone, since U+2028 occurs inside strings."""
    return [json.loads(line) for line in text.split("\n") if line.strip()]


class Session:
    """The file as it was when this was made, all branches included."""

    def __init__(self, path):
        self.path = Path(path)
        self.header, *self.entries = read_lines(self.path.read_text(encoding="utf-8"))

    def of_type(self, kind):
        return [entry for entry in self.entries if entry["type"] == kind]

    def custom(self, custom_type):
        return [entry["data"] for entry in self.of_type("custom") if entry["customType"] == custom_type]

    def messages(self, role):
        return [entry for entry in self.of_type("message") if entry["message"]["role"] == role]

    def results(self, tool):
        return [entry["message"] for entry in self.messages("toolResult") if entry["message"]["toolName"] == tool]

    @property
    def edits(self):
        return self.of_type("context_edit")

    @property
    def compactions(self):
        return self.of_type("compaction")

    @property
    def records(self):
        return self.custom("jev-tidy")
