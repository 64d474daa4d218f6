"""The wire format between a host, such as the pi extension, and the jev-tidy worker."""

PROTOCOL_VERSION = 1
"""Also the version of an event log. Adding a field or an event type does not change it."""
