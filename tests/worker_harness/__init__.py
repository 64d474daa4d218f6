"""Builds sessions, and drives a worker in the test's own process."""

from worker_harness.host import FakeJev, hosted
from worker_harness.script import Script, call, output

__all__ = ["FakeJev", "Script", "call", "hosted", "output"]
