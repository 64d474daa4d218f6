"""The proxy and the certificates that the user's environment calls for."""

import contextlib
import ipaddress
import os
import re
import ssl
import urllib.request

import certifi
import httpx
import truststore

_KEEP_ALIVE_S = 30
"""As in TypeSafe's SDK."""


def transport_to(url: httpx.URL, direct: bool) -> httpx.AsyncHTTPTransport:
    """Blocks while it loads certificates, which plain HTTP does without."""
    return httpx.AsyncHTTPTransport(
        verify=url.scheme == "https" and _trust(),
        proxy=None if direct else _proxy_for(url),
        limits=httpx.Limits(max_connections=None, keepalive_expiry=_KEEP_ALIVE_S),
    )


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
