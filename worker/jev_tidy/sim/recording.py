"""Keeps the name under which the manual offers `read_recording`."""

from jev_tidy.formats.files import read_recording

__all__ = ["read_recording"]
