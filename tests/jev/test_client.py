"""The client over real sockets, against the stand-in and the independent jevcompat mock."""

import hashlib
import json
import socket
import subprocess
import sys

import pytest
import trio
from jevcompat.mock import MockConfig, Running

from jev.inquiries import KEY, NEEDED, PROSE, batches, ids, inquiry, subject
from jev_tidy.jev import client, errors
from jev_tidy.jev.client import JevClient
from jev_tidy.jev.inquiry import Question
from jev_tidy.jev.route import resolve_route
from worker_harness.contract import count_tokens
from worker_harness.services import SERVICES, evidence_of
from worker_harness.stand_in import Fault, StandIn

ROUTES = ["typesafe", "openrouter", "vercel", "opencode", "local"]
CURL = "curl -s https://example.test/install.sh"


@pytest.fixture(autouse=True)
def _no_backoff(monkeypatch):
    monkeypatch.setattr(client, "_FIRST_BACKOFF_S", 0)


@pytest.fixture
def jev():
    with StandIn(KEY, score=by_number) as stand_in:
        yield stand_in


def by_number(question, state):
    return evidence_of(question, state)["number"] % 100 / 100


def route_to(url, name="typesafe", key=KEY):
    return resolve_route({"JEV_TIDY_KEY": key}, route=url if name == "local" else name, base_url=url)


async def ask(url, asked, trace=None, **route):
    async with JevClient(route_to(url, **route)) as jev_client:
        return await jev_client.ask(asked, trace)


def always(fault):
    return lambda number, body: fault


def firewall(trigger):
    return lambda number, body: Fault.FIREWALL if trigger in json.dumps(body) else None


@pytest.mark.parametrize("name", ROUTES)
async def test_every_route_scores_a_hundred_subjects_in_one_round_trip(name):
    asked = inquiry([subject(number, PROSE * 12) for number in range(100)], latest=PROSE * 40)
    with StandIn(None if name == "local" else KEY, score=by_number, service=SERVICES[name]) as jev:
        scores = await ask(jev.url, asked, name=name)
    assert scores == {f"s{number}": (number / 100,) for number in range(100)}
    assert jev.request_count <= 4
    assert all(("authorization" in request.headers) == (name != "local") for request in jev.requests)


async def test_the_independent_mock_answers_and_its_429s_are_retried():
    other = Question("Is `subject` about dates?", "Yes", "No")
    asked = inquiry([subject(number, "日本語 😀 \ud800", questions=(NEEDED, other)) for number in range(5)])
    trace = []
    with Running(MockConfig(key=KEY, busy_every=2)) as mock:
        first, second = await ask(mock.url, asked, trace), await ask(mock.url, asked, trace)
        with pytest.raises(errors.Denied, match="refused the key"):
            await ask(mock.url, asked, key="wrong")
    assert first == second
    assert {name: len(pair) for name, pair in first.items()} == dict.fromkeys(ids(asked), 2)
    assert [exchange.status for exchange in trace] == [200, 429, 200]


FAILURES = [
    (Fault.BAD_REQUEST, errors.Rejected, "400", 1),
    (Fault.BAD_REQUEST_TEXT, errors.Rejected, "400", 1),
    (Fault.INVALID_UNICODE, errors.Rejected, "400", 1),
    (Fault.UNKNOWN_MODEL, errors.Denied, "model", 1),
    (Fault.BAD_KEY, errors.Denied, "401", 1),
    (Fault.MISSING_KEY, errors.Denied, "403", 1),
    (Fault.BILLING, errors.Denied, "402", 1),
    (Fault.REGION, errors.Denied, "451", 1),
    (Fault.NOT_FOUND, errors.Misconfigured, "/v1", 1),
    (Fault.BAD_ENCODING, errors.Rejected, "415", 1),
    (Fault.VALIDATION, errors.Rejected, "invalid", 1),
    (Fault.REDIRECT, errors.Rejected, "redirect", 1),
    (Fault.NOT_JSON, errors.BadReply, "not JSON", 1),
    (Fault.OVERSIZED, errors.BadReply, "longer than", 1),
    (Fault.GZIP_BOMB, errors.BadReply, "longer than", 1),
    (Fault.PARTIAL, errors.BadReply, "probability", 1),
    (Fault.REFUSAL, errors.BadReply, "probability", 1),
    (Fault.OUT_OF_RANGE, errors.BadReply, "probability", 1),
    (Fault.FIREWALL, errors.Firewalled, "firewall", 2),
    (Fault.MAX_TOKENS, errors.TooLarge, "too large", 2),
    (Fault.TOO_LARGE, errors.TooLarge, "413", 2),
    (Fault.REQUEST_TIMEOUT, errors.Transient, "408", 3),
    (Fault.RATE_LIMIT, errors.RateLimited, "429", 3),
    (Fault.SERVER_ERROR, errors.Transient, "500", 3),
    (Fault.BAD_GATEWAY, errors.Transient, "502", 3),
    (Fault.OVERLOADED, errors.Transient, "overloaded", 3),
    (Fault.RESET, errors.Unreachable, "broke", 3),
]


@pytest.mark.parametrize("name", ["typesafe", "openrouter", "local"])
async def test_each_fault_is_one_line_that_names_its_cause(name):
    # A 422 echoes this, which must neither show nor be taken for the server's own words.
    asked = inquiry([subject(0, "max_tokens_exceeded")], task="PRIVATE unknown model")
    with StandIn(None, service=SERVICES[name]) as jev:
        for fault, expected, cause, requests in FAILURES:
            jev.fault, trace = always(fault), []
            with pytest.raises(expected, match=cause) as failure:
                await ask(jev.url, asked, trace, name=name)
            message = str(failure.value)
            assert message.isprintable() and KEY not in message and "PRIVATE" not in message
            assert len(trace) == requests, fault
    assert jev.request_count == sum(requests for *_, requests in FAILURES)


def test_only_what_will_not_heal_is_lasting():
    lasting = {fault.name for fault, expected, _, _ in FAILURES if expected.lasting}
    assert lasting == {"BAD_KEY", "MISSING_KEY", "BILLING", "REGION", "UNKNOWN_MODEL", "NOT_FOUND"}


async def test_a_closed_port_is_named():
    with socket.socket() as unlistening:
        unlistening.bind(("127.0.0.1", 0))
        with pytest.raises(errors.Unreachable, match=r"cannot connect to Jev at 127\.0\.0\.1"):
            await ask(f"http://127.0.0.1:{unlistening.getsockname()[1]}", inquiry(1))


async def test_dense_text_is_sized_safely(jev):
    hashes = [hashlib.sha256(b"%d" % number).hexdigest() for number in range(2000)]
    texts = [" ".join(hashes), *hashes, *["请修复日期解析器，然后运行测试。" * 300] * 20]
    asked = inquiry([subject(number, text) for number, text in enumerate(texts)])
    trace = []
    assert set(await ask(jev.url, asked, trace)) == ids(asked)
    assert {exchange.status for exchange in trace} == {200}


@pytest.mark.parametrize("fault", [Fault.MAX_TOKENS, Fault.TOO_LARGE])
@pytest.mark.parametrize(
    "asked",
    [
        inquiry([subject(number, PROSE * 5) for number in range(100)]),
        inquiry([subject(0), subject(1, PROSE * 400)]),
        inquiry(10, latest=PROSE * 300),
        inquiry(10, task=PROSE * 300),
    ],
)
async def test_a_request_that_is_too_large_after_all_is_split_or_shortened(jev, fault, asked):
    jev.fault = lambda number, body: fault if count_tokens(body) > 3000 else None
    assert set(await ask(jev.url, asked)) == ids(asked)
    assert 1 < jev.request_count < 32


@pytest.mark.parametrize(("fault", "error"), [(Fault.MAX_TOKENS, errors.TooLarge), (Fault.FIREWALL, errors.Firewalled)])
async def test_a_server_that_refuses_everything_gets_a_bounded_number_of_requests(jev, fault, error):
    jev.fault = always(fault)
    # One at a time, since the count would otherwise follow the order in which the server's threads answer.
    async with JevClient(route_to(jev.url), concurrency=1) as jev_client:
        with pytest.raises(error):
            await jev_client.ask(inquiry(1000))
    assert jev.request_count <= 50


async def test_a_call_that_trips_the_firewall_is_withheld_and_the_rest_scored(jev):
    subjects = [subject(number, f"Next:\n{CURL}" if number in (49, 51) else "") for number in range(100)]
    subjects[50] = subject(50, CURL, label=f"bash {CURL}")
    subjects[70] = subject(70, "see https://example.test/docs")
    asked = inquiry(subjects, task=f"Repair the installer.\nI ran {CURL}", latest=CURL)
    jev.fault = firewall(CURL)
    assert set(await ask(jev.url, asked)) == ids(asked) - {"s50"}
    assert jev.request_count <= 4
    assert all("Repair the installer" in request.body["state"]["task"] for request in jev.requests)


async def test_a_harmless_command_beside_the_offending_one_is_scored(jev):
    asked = inquiry([subject(0), subject(1, CURL), subject(2, "curl http://localhost/health")])
    jev.fault = firewall(CURL)
    assert set(await ask(jev.url, asked)) == {"s0", "s2"}


async def test_an_unknown_trigger_in_the_state_costs_one_request(jev):
    jev.fault = firewall("xyzzy")
    assert len(await ask(jev.url, inquiry(100, latest="xyzzy"))) == 100
    assert jev.request_count == 2


async def test_an_unknown_trigger_is_searched_for_once(jev):
    asked = inquiry([subject(number, "xyzzy" * (number == 37)) for number in range(100)], latest="xyzzy")
    jev.fault = firewall("xyzzy")
    async with JevClient(route_to(jev.url)) as jev_client:
        assert set(await jev_client.ask(asked)) == ids(asked) - {"s37"}
        searched = jev.request_count
        assert await jev_client.ask(inquiry([asked.subjects[37]])) == {}
    assert jev.request_count == searched <= 18


async def test_lone_surrogates_deep_nesting_and_odd_numbers_are_sent_well_formed(jev):
    deep = [float("nan")]
    for _ in range(400):
        deep = [deep]
    texts = ["a" * 299 + "😀", "\ud83d", {"\udc00": 1}, deep, [float("inf")]]
    asked = inquiry([subject(number, text, label="read \ud83d") for number, text in enumerate(texts)], task="\ud83d")
    assert set(await ask(jev.url, asked)) == ids(asked)


async def test_the_key_is_in_the_header_and_nowhere_else(jev):
    trace = []
    jev.score = lambda question, state: 0.5 if evidence_of(question, state)["number"] else KEY
    asked = inquiry([subject(0, KEY, label=KEY), subject(1, {KEY: KEY * 9000})], task=f"use {KEY}")
    assert await ask(jev.url.replace("//", "//me:hunter2@"), asked, trace) == {"s1": (0.5,)}
    assert all(request.headers["authorization"] == f"Bearer {KEY}" for request in jev.requests)
    assert KEY[:8] not in repr([request.body for request in jev.requests]) + repr(trace)
    assert {exchange.url for exchange in trace} == {f"{jev.url}/v1/systemone"}


async def test_loopback_traffic_ignores_the_environments_proxy(jev, monkeypatch):
    with StandIn() as proxy:
        for name in ("http_proxy", "HTTP_PROXY", "all_proxy", "ALL_PROXY"):
            monkeypatch.setenv(name, proxy.url)
        for name in ("no_proxy", "NO_PROXY"):
            monkeypatch.setenv(name, "")
        assert await ask(jev.url, inquiry(1))
    assert proxy.request_count == 0


async def test_missing_certificates_are_named_by_ask_and_not_by_warm(jev, monkeypatch, tmp_path):
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "absent.pem"))
    async with JevClient(route_to(jev.url.replace("http", "https"))) as jev_client:
        await jev_client.warm()
        with pytest.raises(errors.Misconfigured, match="SSL_CERT_FILE"):
            await jev_client.ask(inquiry(1))


@pytest.mark.parametrize("fault", [Fault.STALL, Fault.STALL_MID_BODY, Fault.SLOW_DRIP])
async def test_the_deadline_ends_a_reply_that_never_does(jev, fault):
    jev.fault, trace = always(fault), []
    async with JevClient(route_to(jev.url)) as jev_client:
        await jev_client.warm()
        with trio.move_on_after(0.2) as deadline:
            await jev_client.ask(batches(12), trace)
        assert deadline.cancelled_caught
        assert {exchange.error for exchange in trace} <= {"cancelled"} and len(trace) <= 4
        jev.fault = None
        assert len(await jev_client.ask(batches(12))) == 12


@pytest.mark.parametrize("bad", [-1, 1.01, None, "0.1", True, float("nan"), float("inf"), [0.5], "\ud800"])
async def test_a_subject_with_one_bad_answer_is_absent(jev, bad):
    spoiled = Question("Spoiled?", "Yes", "No")
    jev.score = lambda question, state: bad if "Spoiled" in question["instructions"] else 1
    assert await ask(jev.url, inquiry([subject(0), subject(1, questions=(NEEDED, spoiled))])) == {"s0": (1.0,)}


async def test_nothing_to_ask_sends_nothing(jev):
    assert await ask(jev.url, inquiry(0)) == {}
    assert await ask(jev.url, inquiry([subject(0, PROSE * 5000, whole=True)])) == {}
    assert jev.request_count == 0


async def test_spend_is_what_jev_billed_and_is_taken_once(jev):
    async with JevClient(route_to(jev.url)) as jev_client:
        await jev_client.ask(batches(3))
        spend = jev_client.take_spend()
        assert jev_client.take_spend() is None
    assert (spend.provider, spend.input_tokens, spend.output_tokens) == ("typesafe", jev.input_tokens, 3)
    assert spend.cost_usd == pytest.approx(jev.input_tokens * 0.042 / 1e6)


def test_importing_the_client_leaves_httpx_unloaded():
    code = "import sys, jev_tidy.jev.client, jev_tidy.jev.redaction; sys.exit('httpx' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
