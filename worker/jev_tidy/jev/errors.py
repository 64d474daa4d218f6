"""The ways that asking Jev fails. A message is one line, with no key and no text from the session or the server."""

from jev_tidy.policy.failure import PassFailed


class JevFailed(PassFailed):
    """Jev gave no usable answer."""


class Misconfigured(JevFailed):
    """The key, the address, the route, or the environment's proxy or certificates cannot be used."""

    lasting = True


class Denied(JevFailed):
    """Jev refuses the key, the account, the region or the model."""

    lasting = True


class Rejected(JevFailed):
    """The server found fault with the request, or sent it elsewhere."""


class BadReply(JevFailed):
    """The reply is not JSON, is too long, or holds no valid answer."""


class TooLarge(JevFailed):
    """A smaller request may pass."""


class Firewalled(JevFailed):
    """A request without the offending text may pass."""


class Transient(JevFailed):
    """The same request may pass later, as after a 408 or a 5xx."""

    retry_after_s: float | None = None


class RateLimited(Transient):
    """A 429 holds back every request, not only its own."""


class Unreachable(Transient):
    """The connection failed, broke or fell silent."""
