"""The guard that keeps the other tests from a default address."""

import httpx
import pytest

import loopback
from jev_tidy.sim.stand_in import StandIn


def test_a_refused_address_gets_no_request_and_the_attempt_is_noted(monkeypatch):
    with StandIn(key=None) as jev:
        url = httpx.URL(f"{jev.url}/v1/models")
        assert httpx.get(url, trust_env=False).status_code == 200
        monkeypatch.setattr(loopback, "REFUSED_PORTS", {url.port})
        with pytest.raises(httpx.ConnectError):
            httpx.get(url, trust_env=False)
    assert (jev.request_count, loopback.attempts.pop()) == (1, f"127.0.0.1:{url.port}")
