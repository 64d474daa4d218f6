"""jev-tidy prunes the pi coding agent's context before pi has to summarise it."""

__version__ = "0.3.0"
