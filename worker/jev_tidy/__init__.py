"""jev-tidy folds the pi coding agent's context without a summary, and finds what has left it."""

__version__ = "0.4.0"
