"""The event loop that live sessions, replays and load tests all feed."""
