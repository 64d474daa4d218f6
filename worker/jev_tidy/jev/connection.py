"""One attempt at a request, over HTTP. Importing this imports httpx, which is slow."""

import gzip
import io
import ssl
import zlib
from collections.abc import AsyncIterable
from typing import cast

import anyio
import httpx
from socksio import SOCKSError

from jev_tidy import __version__
from jev_tidy.jev import errors
from jev_tidy.jev.exchange import Exchange
from jev_tidy.jev.fitting import without_key
from jev_tidy.jev.responses import Answers, read_answers, read_error, retry_after_s
from jev_tidy.jev.route import Route
from jev_tidy.jev.transport import transport_to

MAX_RESPONSE_BYTES = 2**20
"""A thousand answers take about 50 KB, and an error that echoes a full request about 300 KB."""


class Connection:
    def __init__(self, route: Route, transport: httpx.AsyncBaseTransport | None) -> None:
        """Blocks while it loads certificates. Raises Misconfigured."""
        self._route = route
        headers = {"Content-Type": "application/json", "Accept-Encoding": "gzip"}
        headers["User-Agent"] = f"jev-tidy/{__version__}"
        if route.key:
            headers["Authorization"] = f"Bearer {route.key}"
        headers = {name.lower(): value for name, value in (*headers.items(), *route.headers)}
        try:
            # httpx would put a URL's credentials in the key's place.
            self._url = httpx.URL(route.public_url if route.key else route.url)
            transport = transport or transport_to(self._url, direct=route.is_loopback)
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
        status, received = None, bytearray()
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
                trace.append(Exchange.of(self._route.public_url, status, seconds, body, shown, outcome))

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
