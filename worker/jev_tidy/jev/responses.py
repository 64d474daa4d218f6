"""Reads what Jev sent back: the answers, or the error that a status and body amount to. Pure.

No text of the server's goes into a message, since an error body may echo the request.
"""

import json
import math
import re
from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Any, NamedTuple

from jev_tidy.jev import errors
from jev_tidy.jev.route import Route, price_of


class Answers(NamedTuple):
    probabilities: dict[str, float]
    """By question id. Bad answers are left out."""
    input_tokens: int
    output_tokens: int
    cost_usd: float


def read_answers(route: Route, body: bytes) -> Answers:
    """Raises BadReply."""
    reply = _json(body)
    if reply is None:
        raise errors.BadReply(f"Jev's reply is not JSON; check that {route.host} is Jev and no proxy answers for it")
    if not isinstance(answers := _field(reply, "answers"), dict):
        raise errors.BadReply("Jev's reply holds no answers")
    nouls = {name: _field(answer, "noul") for name, answer in answers.items() if _field(answer, "type") == "noul"}
    usage = _field(reply, "usage")
    input_tokens, output_tokens, cost = (_field(usage, name) for name in ("input_tokens", "output_tokens", "cost"))
    input_tokens, output_tokens = (int(count) if _within(count, 1e9) else 0 for count in (input_tokens, output_tokens))
    price = route.price and price_of(_field(reply, "model"), route.price)
    return Answers(
        {name: float(noul) for name, noul in nouls.items() if _within(noul, 1)},
        input_tokens,
        output_tokens,
        cost if _within(cost, 1e3) else input_tokens * price / 1e6,
    )


def read_error(route: Route, status: int, body: bytes) -> errors.JevFailed:
    http = f"(HTTP {status})"
    # Gateways wrap Jev's own error as text, so it is matched as text, up to where an echo of the request could start.
    said = re.split(rb'\\*"input\\*"', body, maxsplit=1)[0].lower()
    if 300 <= status < 400:
        return errors.Redirected(f"Jev answered with a redirect {http}, which is not followed; set the final address")
    if status == 403 and _json(body) is None and b"<" in body:
        return errors.Firewalled(f"the firewall in front of Jev blocked the request {http}; the key is not at fault")
    if status in (401, 403):
        if route.key is None:
            return errors.BadKey(f"the server at {route.host} wants a key {http}; a local route sends none")
        return errors.BadKey(f"Jev refused the key from {route.key_source} {http}; check or replace it")
    if status == 402:
        return errors.NoCredit(f"Jev's billing refused the request {http}; add credit to the {route.name} account")
    if status == 451:
        return errors.RegionBlocked(f"Jev is not available in this region {http}; use the rules or a local server")
    if status == 429:
        return errors.RateLimited(f"Jev's rate limit was reached {http}; if it recurs, lower the concurrency")
    if status == 408 or status >= 500:
        return errors.Unavailable(f"Jev {'is overloaded' if status == 529 else 'had a server error'} {http}")
    if status == 413 or b"max_tokens_exceeded" in said:
        return errors.TooLarge(f"Jev refused even a small request as too large {http}")
    if re.search(rb"unknown model|not a valid model|model.{0,200}(not found|does not exist)", said):
        return errors.UnknownModel(f"Jev does not know the model {route.model} {http}; set one that the route has")
    if status in (404, 405):
        return errors.Misconfigured(f"there is no Jev at {route.public_url} {http}; a base URL must not end in /v1")
    return errors.Rejected(f"Jev rejected the request as invalid {http}")


def retry_after_s(headers: Mapping[str, str]) -> float | None:
    """The wait that the server asks for."""
    for name, unit_s in (("retry-after-ms", 0.001), ("retry-after", 1)):
        if re.fullmatch(r"[0-9]+(\.[0-9]+)?", value := headers.get(name, "")) and math.isfinite(float(value)):
            return float(value) * unit_s
    from email.utils import parsedate_to_datetime  # Slow to import, and rarely needed.

    try:
        when = parsedate_to_datetime(value)
    except (ValueError, OverflowError):
        return None
    return max(0, (when.replace(tzinfo=when.tzinfo or UTC) - datetime.now(UTC)).total_seconds())


def _json(body: bytes) -> Any:
    """Unlike msgspec, `json` reads NaN and lone surrogates, so that one of them spoils one answer and not all."""
    try:
        return json.loads(body)
    except (ValueError, RecursionError):
        return None


def _field(value: Any, name: str) -> Any:
    return value.get(name) if isinstance(value, dict) else None


def _within(value: Any, highest: float) -> bool:
    return type(value) in (int, float) and 0 <= value <= highest
