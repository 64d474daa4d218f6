"""Certificates and proxies. Every server is on loopback, and no name is looked up."""

import contextlib
import functools
import os
import ssl
from urllib.parse import urlsplit

import pytest
import trio
import trustme

from jev.inquiries import KEY, inquiry
from jev_tidy.jev import client, errors
from jev_tidy.jev.client import JevClient
from jev_tidy.jev.route import Route
from worker_harness.stand_in import StandIn


@pytest.fixture(autouse=True)
def _bare_environment(monkeypatch):
    monkeypatch.setattr(client, "_FIRST_BACKOFF_S", 0)
    for name in list(os.environ):
        if name.upper().endswith(("_PROXY", "_CA_CERTS", "SSL_CERT_FILE", "SSL_CERT_DIR")):
            monkeypatch.delenv(name)


@pytest.fixture
def jev():
    with StandIn(KEY) as stand_in:
        yield stand_in


@pytest.fixture
def remote(monkeypatch):
    """Makes the client treat loopback as any other host."""
    monkeypatch.setattr(Route, "is_loopback", False)


async def ask(url):
    async with JevClient(Route("typesafe", f"{url}/v1/systemone", "jev-latest", KEY)) as jev_client:
        return await jev_client.ask(inquiry(1))


async def in_front_of(jev, nursery, greet):
    """The address of a server that greets a client, and then relays to the stand-in."""

    async def copy(source, sink):
        async for data in source:
            await sink.send_all(data)

    async def relay(stream):
        with contextlib.suppress(trio.BrokenResourceError, ExceptionGroup):
            stream = await greet(stream)
            async with (
                await trio.open_tcp_stream("127.0.0.1", urlsplit(jev.url).port) as far,
                trio.open_nursery() as both,
            ):
                both.start_soon(copy, stream, far)
                both.start_soon(copy, far, stream)

    [listener] = await nursery.start(functools.partial(trio.serve_tcp, relay, 0, host="127.0.0.1"))
    return f"127.0.0.1:{listener.socket.getsockname()[1]}"


@pytest.fixture
async def private(jev, nursery, tmp_path):
    """An https URL whose authority's certificate is in ca.pem."""
    authority, context = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")

    async def greet(stream):
        return trio.SSLStream(stream, context, server_side=True)

    return f"https://{await in_front_of(jev, nursery, greet)}"


@pytest.mark.parametrize("variable", ["NODE_EXTRA_CA_CERTS", "SSL_CERT_FILE"])
async def test_a_private_certificate_is_trusted_once_it_is_named(private, monkeypatch, tmp_path, variable):
    monkeypatch.setenv("NODE_EXTRA_CA_CERTS", str(tmp_path / "absent.pem"))
    monkeypatch.setenv(variable, str(tmp_path / "ca.pem"))
    assert await ask(private)


@pytest.mark.skipif(os.uname().sysname != "Linux", reason="other systems keep no file of certificates")
async def test_the_systems_certificates_are_trusted(private, monkeypatch, tmp_path):
    nowhere = ssl.get_default_verify_paths()._replace(cafile=None, capath=None)
    monkeypatch.setattr(ssl, "get_default_verify_paths", lambda: nowhere)
    monkeypatch.setattr("truststore._openssl._CA_FILE_CANDIDATES", [str(tmp_path / "ca.pem")])
    assert await ask(private)


async def test_an_unknown_certificate_is_refused_with_a_hint(private, jev):
    with pytest.raises(errors.Unreachable, match=r"TLS to .* NODE_EXTRA_CA_CERTS"):
        await ask(private)
    assert jev.request_count == 0


@pytest.mark.parametrize("scheme", ["socks5", "socks5h", "socks"])
async def test_a_socks_proxy_carries_the_request(jev, nursery, remote, monkeypatch, scheme):
    wanted = []

    async def greet(stream):
        await stream.receive_some()
        await stream.send_all(b"\5\0")
        wanted.append(await stream.receive_some())
        await stream.send_all(b"\5\0\0\1" + bytes(6))
        return stream

    monkeypatch.setenv("ALL_PROXY", f"{scheme}://{await in_front_of(jev, nursery, greet)}")
    assert await ask(jev.url) and len(wanted) == 1


async def test_a_socks_proxy_that_answers_nonsense_is_named(jev, nursery, remote, monkeypatch):
    async def greet(stream):
        await stream.receive_some()
        await stream.send_all(b"HTTP/1.1 400 Bad Request\r\n\r\n")
        return stream

    monkeypatch.setenv("ALL_PROXY", f"socks5://{await in_front_of(jev, nursery, greet)}")
    with pytest.raises(errors.Unreachable, match="proxy"):
        await ask(jev.url)


@pytest.mark.parametrize("others", ["::1", "[::1]", "[::1]:8080", "fd00::/8, fe80::1%eth0", "*.corp.test,<local>,."])
@pytest.mark.parametrize("own", ["", "127.0.0.1", "127.0.0.0/8", "127.0.0.1:{port}", "*"])
async def test_no_proxy_decides_whatever_else_it_lists(jev, remote, monkeypatch, others, own):
    with StandIn(KEY) as proxy:
        monkeypatch.setenv("HTTP_PROXY", proxy.url)
        monkeypatch.setenv("NO_PROXY", f"{others},{own.format(port=urlsplit(jev.url).port)}")
        with contextlib.suppress(errors.Misconfigured):  # The stand-in is no proxy, and may answer 404.
            await ask(jev.url)
    assert (jev.request_count, proxy.request_count) == ((1, 0) if own else (0, 1))


async def test_a_proxy_that_is_not_for_this_address_does_no_harm(jev, remote, monkeypatch):
    monkeypatch.setenv("ALL_PROXY", jev.url.replace("http", "socks4"))
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    assert await ask(jev.url)
