"""Drives `pi --mode rpc`."""

import json
import subprocess
import tempfile
import threading
import time
from contextlib import suppress

TIMEOUT_S = 60


def wait_until(condition, what="the condition"):
    """Polls, and returns the first true value."""
    deadline_s = time.monotonic() + TIMEOUT_S
    while not (value := condition()):
        if time.monotonic() > deadline_s:
            raise TimeoutError(f"gave up waiting for {what}")
        time.sleep(0.005)
    return value


class Rpc:
    """`events` holds every line that pi has printed. A confirmation dialog is answered with `confirm`."""

    def __init__(self, command, cwd, env):
        self.events = []
        self.confirm = True
        self.stderr = ""
        """Complete once pi has been closed."""
        self._last_id = 0
        self._errors = tempfile.TemporaryFile()  # noqa: SIM115 - closed with the process
        self.process = subprocess.Popen(
            command, cwd=cwd, env=env, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=self._errors
        )
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()

    def send(self, kind, **fields):
        """Waits for pi's response, and returns its data."""
        self._last_id += 1
        request_id, start = str(self._last_id), len(self.events)
        self._write({"id": request_id, "type": kind, **fields})
        response = self.wait_for(lambda event: event["type"] == "response" and event.get("id") == request_id, start)
        if not response["success"]:
            raise RuntimeError(f"pi refused {kind}: {response['error']}")
        return response.get("data")

    def start(self, message):
        """Starts a run, and returns where its events begin."""
        start = len(self.events)
        self.send("prompt", message=message)
        return start

    def settle(self, start):
        self.wait_for(lambda event: event["type"] == "agent_settled", start)

    def prompt(self, message):
        self.settle(self.start(message))

    def command(self, line):
        """Runs a slash command, and returns the notifications that it caused."""
        return "\n".join(self.notices(self.start(line)))

    def wait_for(self, matches, start=0):
        def look():
            ended = not self._reader.is_alive()
            found = next(filter(matches, self.events[start:]), None)
            if ended and not found:
                self.close()
                raise RuntimeError(f"pi ended early: {self.stderr}")
            return found

        return wait_until(look, "an event from pi")

    def wait_for_worker(self):
        """The footer appears when the worker is ready."""
        self.wait_for(lambda event: event.get("method") == "setStatus" and event.get("statusText"))

    def notices(self, start=0):
        return [event["message"] for event in self.events[start:] if event.get("method") == "notify"]

    @property
    def context_tokens(self):
        """What pi's context indicator shows."""
        return self.send("get_session_stats")["contextUsage"]["tokens"]

    def close(self):
        if self._errors.closed:
            return
        with suppress(BrokenPipeError):
            self.process.stdin.close()
        try:
            self.process.wait(TIMEOUT_S)
        finally:
            self.process.kill()
            self._reader.join(TIMEOUT_S)
            self.process.stdout.close()
            with self._errors:
                self._errors.seek(0)
                self.stderr = self._errors.read().decode()

    def _write(self, value):
        self.process.stdin.write(json.dumps(value).encode() + b"\n")
        self.process.stdin.flush()

    def _read(self):
        for line in self.process.stdout:
            event = json.loads(line)
            self.events.append(event)
            if event.get("method") == "confirm":
                self._write({"type": "extension_ui_response", "id": event["id"], "confirmed": self.confirm})
