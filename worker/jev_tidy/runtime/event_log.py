"""Writes the event log that `JEV_TIDY_RECORD` asks for."""

import io
from collections.abc import Callable

from msgspec.structs import replace

from jev_tidy.policy.settings import ADDRESS_KEYS, SECTION, Values
from jev_tidy.runtime.privacy import private_opener
from jev_tidy_protocol.events import Hello, Settings
from jev_tidy_protocol.ndjson import encode


class EventLog:
    """Appends, since a restarted worker goes on with the same file. After a failure it says so once and stops."""

    def __init__(self, path: str | None, secrets: list[str], warn: Callable[[str], None]) -> None:
        self._path = path
        self._secrets = [secret.encode() for secret in secrets]
        self._warn = warn
        self._file: io.FileIO | None = None

    def write_hello(self, hello: Hello, chosen: Values) -> None:
        """With the settings as they were resolved, so that a replay needs no variable or file. Addresses stay out."""
        values = {key: value for key, value in chosen.items() if key not in ADDRESS_KEYS}
        if self._has_content():  # The blank line ends whatever a killed worker left unfinished.
            self.write(b"\n")
        self.write(encode(replace(hello, settings=Settings({SECTION: values}))))

    def write(self, data: bytes) -> None:
        if not self._path:
            return
        for secret in self._secrets:
            data = data.replace(secret, b"*" * len(secret))
        try:
            self._file = self._file or io.FileIO(self._path, "a", opener=private_opener)
            while data:
                data = data[self._file.write(data) :]
        except OSError as error:
            self._warn(f"the event log {self._path} ends here: {error.strerror}")
            self._path = None

    def _has_content(self) -> bool:
        self.write(b"")
        return bool(self._path and self._file and self._file.seekable() and self._file.tell())
