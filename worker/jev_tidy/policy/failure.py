"""The one family of errors that ends a pass."""


class PassFailed(Exception):
    """The pass proposes nothing. The message names the cause, and holds no secret and no session text."""

    lasting = False
    """Whether trying again cannot help until the user does something."""


class InvalidPlan(PassFailed):
    """A plan would break a promise."""
