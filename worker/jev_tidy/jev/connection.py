"""One attempt at a request, and what its reply amounts to. Importing this imports httpx, which is slow."""

import contextlib
import gzip
import io
import ipaddress
import json
import math
import os
import re
import ssl
import time
import urllib.request
import zlib
from collections.abc import AsyncIterable, Mapping
from email.utils import mktime_tz, parsedate_tz
from typing import Any, NamedTuple, cast

import anyio
import certifi
import httpx
import truststore
from socksio import SOCKSError

from jev_tidy import __version__
from jev_tidy.jev import errors
from jev_tidy.jev.exchange import Exchange
from jev_tidy.jev.fitting import without_key
from jev_tidy.jev.route import Route, price_of

MAX_RESPONSE_BYTES = 2**20
"""A thousand answers take about 50 KB, and an error that echoes a full request about 300 KB."""

_KEEP_ALIVE_S = 30
"""As in TypeSafe's SDK."""


class Answers(NamedTuple):
    probabilities: dict[str, float]
    """By question id. Bad answers are left out."""
    input_tokens: int
    output_tokens: int
    cost_usd: float


class Connection:
    def __init__(self, route: Route, transport: httpx.AsyncBaseTransport | None) -> None:
        """Blocks while it loads certificates, which plain HTTP does without. Raises Misconfigured."""
        self._route = route
        headers = {
            "content-type": "application/json",
            "accept-encoding": "gzip",
            "user-agent": f"jev-tidy/{__version__}",
        }
        if route.key:
            headers["authorization"] = f"Bearer {route.key}"
        headers |= {name.lower(): value for name, value in route.headers}
        try:
            # httpx would put a URL's credentials in the key's place.
            self._url = httpx.URL(route.public_url if route.key else route.url)
            transport = transport or httpx.AsyncHTTPTransport(
                verify=self._url.scheme == "https" and _trust(),
                proxy=None if route.is_loopback else _proxy_for(self._url),
                limits=httpx.Limits(max_connections=None, keepalive_expiry=_KEEP_ALIVE_S),
            )
            self._http = httpx.AsyncClient(headers=headers, timeout=route.silence_s, transport=transport)
        except (OSError, ValueError, ImportError, httpx.InvalidURL) as error:
            raise errors.Misconfigured(
                f"a connection to Jev cannot be set up ({type(error).__name__}); "
                "check its address, HTTPS_PROXY, ALL_PROXY and SSL_CERT_FILE"
            ) from None

    async def aclose(self) -> None:
        await self._http.aclose()

    async def post(self, body: bytes, retries: int, trace: list[Exchange] | None) -> Answers:
        """Raises JevFailed."""
        started = anyio.current_time()
        status = None
        received = bytearray()
        outcome: str | None = "cancelled"
        try:
            headers = {"X-TypeSafe-Retry-Count": str(retries)} if retries else {}
            try:
                async with self._http.stream("POST", self._url, content=body, headers=headers) as response:
                    status = response.status_code
                    await _receive(response, received)
            except (httpx.HTTPError, httpx.InvalidURL, OSError, UnicodeError, SOCKSError) as error:
                raise self._unreachable(error) from None
            if status != 200:
                failure = read_error(self._route, status, bytes(received))
                if isinstance(failure, errors.Transient):
                    failure.retry_after_s = retry_after_s(response.headers)
                raise failure
            if len(received) > MAX_RESPONSE_BYTES:
                raise errors.BadReply(f"Jev's reply is longer than the limit of {MAX_RESPONSE_BYTES // 2**20} MiB")
            answers = read_answers(self._route, bytes(received))
            outcome = None
            return answers
        except errors.JevFailed as error:
            outcome = str(error)
            raise
        finally:
            if trace is not None:
                shown = without_key(received.decode("latin-1"), self._route.key).encode("latin-1")
                seconds = anyio.current_time() - started
                trace.append(
                    Exchange(self._route.public_url, status, seconds, zlib.compress(body, level=1), shown, outcome)
                )

    def _unreachable(self, error: Exception) -> errors.JevFailed:
        """The library's own message is left out: it can quote what the server or a proxy sent."""
        where = f"Jev at {self._route.host}"
        if isinstance(error, httpx.TimeoutException):
            return errors.Unreachable(f"{where} timed out: it was silent for {self._route.silence_s:g} s")
        if _is_tls(error):
            hint = "for a private certificate, set NODE_EXTRA_CA_CERTS or SSL_CERT_FILE"
            return errors.Unreachable(f"TLS to {where} failed; {hint}")
        if isinstance(error, httpx.ConnectError | httpx.ProxyError | SOCKSError):
            return errors.Unreachable(f"cannot connect to {where}; check the network, the address and any proxy")
        return errors.Unreachable(f"the connection to {where} broke ({type(error).__name__})")


def _is_tls(error: BaseException | None) -> bool:
    """trio, httpcore and httpx each wrap the error, and trio's has no message."""
    if error is None or isinstance(error, ssl.SSLEOFError | ssl.SSLSyscallError | ssl.SSLWantReadError):
        return False  # The line was cut, which no certificate would mend.
    return isinstance(error, ssl.SSLError) or _is_tls(error.__cause__ or error.__context__)


async def _receive(response: httpx.Response, received: bytearray) -> None:
    """Stops just past the limit. httpx's own decoding has no limit, so the raw stream is read."""
    async for chunk in cast(AsyncIterable[bytes], response.stream):
        received += chunk
        if len(received) > MAX_RESPONSE_BYTES:
            return
    if response.headers.get("content-encoding", "").lower() == "gzip":
        try:
            received[:] = gzip.GzipFile(fileobj=io.BytesIO(received)).read(MAX_RESPONSE_BYTES + 1)
        except (OSError, EOFError, zlib.error):
            return  # It will be found not to be JSON.


def _trust() -> ssl.SSLContext:
    context = truststore.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    # Node brings Mozilla's list, so pi also works on a system that has no certificates.
    context.load_verify_locations(os.environ.get("SSL_CERT_FILE") or certifi.where())
    if extra := os.environ.get("NODE_EXTRA_CA_CERTS"):
        with contextlib.suppress(OSError):  # Node has warned of it, and gone on.
            context.load_verify_locations(extra)
    return context


def _proxy_for(url: httpx.URL) -> httpx.Proxy | None:
    """httpx would set up every variable and entry, and fail over one that has nothing to do with this address."""
    proxies = urllib.request.getproxies()
    proxy = proxies.get(url.scheme) or proxies.get("all")
    if not proxy or any(_covers(entry, url) for entry in re.findall(r"[^\s,]+", proxies.get("no", ""))):
        return None
    # GNOME writes socks:// for SOCKS5.
    address = httpx.URL(re.sub(r"^socks://", "socks5://", proxy) if "://" in proxy else f"http://{proxy}")
    return httpx.Proxy(address, ssl_context=_trust() if address.scheme == "https" else None)


def _covers(entry: str, url: httpx.URL) -> bool:
    with contextlib.suppress(ValueError):
        return ipaddress.ip_address(url.host) in ipaddress.ip_network(re.sub(r"[\[\]]", "", entry), strict=False)
    host = f"[{url.host}]" if ":" in url.host else url.host
    port = url.port or (443 if url.scheme == "https" else 80)
    name = entry.lower().removeprefix(f"{url.scheme}://").lstrip("*.")
    return entry == "*" or f".{host}".endswith(f".{name}") or f".{host}:{port}".endswith(f".{name}")


def read_answers(route: Route, body: bytes) -> Answers:
    """Raises BadReply."""
    reply = _json(body)
    if reply is None:
        raise errors.BadReply(f"Jev's reply is not JSON; check that {route.host} is Jev and no proxy answers for it")
    if not isinstance(answers := _field(reply, "answers"), dict):
        raise errors.BadReply("Jev's reply holds no answers")
    nouls = {name: _field(answer, "noul") for name, answer in answers.items() if _field(answer, "type") == "noul"}
    usage = _field(reply, "usage")
    input_tokens = _count(usage, "input_tokens")
    cost = _field(usage, "cost")
    is_fixed = route.is_price_listed or not route.price
    price = route.price if is_fixed else price_of(_field(reply, "model"), route.price)
    return Answers(
        {name: float(noul) for name, noul in nouls.items() if _within(noul, 1)},
        input_tokens,
        _count(usage, "output_tokens"),
        cost if _within(cost, 1e3) else input_tokens * price / 1e6,
    )


def read_error(route: Route, status: int, body: bytes) -> errors.JevFailed:
    """No text of the server's goes into a message, since an error body may echo the request."""
    http = f"(HTTP {status})"
    # Gateways wrap Jev's own error as text, so it is matched as text, up to where an echo of the request could start.
    said = re.split(rb'\\*"input\\*"', body, maxsplit=1)[0].lower()
    if 300 <= status < 400:  # Following it would take the key and the session's text to a second address.
        return errors.Rejected(f"Jev answered with a redirect {http}, which is not followed; set the final address")
    if status == 403 and _json(body) is None and b"<" in body:
        return errors.Firewalled(f"the firewall in front of Jev blocked the request {http}; the key is not at fault")
    if status in (401, 403):
        if route.key is None:
            return errors.Denied(f"the server at {route.host} wants a key {http}; a local route sends none")
        return errors.Denied(f"Jev refused the key from {route.key_source} {http}; check or replace it")
    by_status = {
        402: errors.Denied(f"Jev's billing refused the request {http}; add credit to the {route.name} account"),
        429: errors.RateLimited(f"Jev's rate limit was reached {http}; if it recurs, lower the concurrency"),
        451: errors.Denied(f"Jev is not available in this region {http}; use the rules or a local server"),
        529: errors.Transient(f"Jev is overloaded {http}"),
    }
    if status in by_status:
        return by_status[status]
    if status == 408 or status >= 500:
        return errors.Transient(f"Jev had a server error {http}")
    if status == 413 or b"max_tokens_exceeded" in said:
        return errors.TooLarge(f"Jev refused even a small request as too large {http}")
    if re.search(rb"unknown model|not a valid model|model.{0,200}(not found|does not exist)", said):
        return errors.Denied(f"Jev does not know the model {route.model} {http}; set one that the route has")
    if status in (404, 405):
        return errors.Misconfigured(f"there is no Jev at {route.public_url} {http}; a base URL must not end in /v1")
    return errors.Rejected(f"Jev rejected the request as invalid {http}")


def retry_after_s(headers: Mapping[str, str]) -> float | None:
    """Returns the wait that the server asks for."""
    for name, unit_s in (("retry-after-ms", 0.001), ("retry-after", 1)):
        if re.fullmatch(r"[0-9]+(\.[0-9]+)?", value := headers.get(name, "")) and math.isfinite(float(value)):
            return float(value) * unit_s
    try:
        date = parsedate_tz(value)
        return max(0, mktime_tz(date) - time.time()) if date else None
    except (ValueError, OverflowError):
        return None


def _json(body: bytes) -> Any:
    """Unlike msgspec, `json` reads NaN and lone surrogates, so that one of them spoils one answer and not all."""
    try:
        return json.loads(body)
    except (ValueError, RecursionError):
        return None


def _field(value: Any, name: str) -> Any:
    return value.get(name) if isinstance(value, dict) else None


def _count(usage: Any, name: str) -> int:
    count = _field(usage, name)
    return int(count) if _within(count, 1e9) else 0


def _within(value: Any, highest: float) -> bool:
    return type(value) in (int, float) and 0 <= value <= highest
