"""The stand-in is as strict as Jev is said to be."""

import csv
import http.client
import json
import statistics
import threading

import pytest
from jevcompat.runner import run

from worker_harness.services import SERVICES, AnswersEveryType
from worker_harness.stand_in import Fault, StandIn, default_score

NOUL = {"type": "noul", "instructions": "Is it?"}


def request(**fields):
    return json.dumps({"model": "jev-latest", "state": "x", "questions": {"q": NOUL}} | fields).encode()


def send(jev, body, **headers):
    connection = http.client.HTTPConnection(jev.url.removeprefix("http://"))
    headers = {"Authorization": "Bearer k", "Content-Type": "application/json"} | headers
    connection.request("POST", "/v1/systemone", body, headers)
    return connection


def receive(connection):
    response = connection.getresponse()
    result = response.status, response.read().decode()
    connection.close()
    return result


def test_it_passes_the_independent_conformance_suite():
    with StandIn(service=AnswersEveryType()) as jev:
        report = run(jev.url, key="k")
    assert report.verdict == "conformant"
    assert report.count("SHOULD", "fail") == 0


def test_it_refuses_what_jev_refuses():
    long = {"type": "noul", "instructions": "word " * 20_000}
    cases = [
        (request(state="word " * 30_000), 200, "answers"),
        (request(state="word " * 33_000), 400, "max_tokens_exceeded"),
        (request(state="word " * 20_000, questions={"q": long}), 400, "max_tokens_exceeded"),
        (request(questions=dict.fromkeys("abcd", long)), 400, "max_tokens_exceeded"),
        (request(state="\ud800 lone"), 400, "invalid Unicode"),
        (request(state=json.loads("[" * 63 + "]" * 63)), 200, "answers"),
        (request(state=json.loads("[" * 64 + "]" * 64)), 400, "api_usage_error"),
        (request(model="jev-0"), 400, "Unknown model"),
        (request(state=None), 422, "input"),
        (request(questions={"q": {"type": "noul"}}), 422, "noul"),
    ]
    with StandIn() as jev:
        for body, expected_status, words in cases:
            status, text = receive(send(jev, body))
            assert (status, words in text) == (expected_status, True), body[:80]
        assert receive(send(jev, request(), **{"Content-Encoding": "br"}))[0] == 415
        assert receive(send(jev, b"", **{"Content-Length": str(33 * 2**20)}))[0] == 413
    with StandIn(service=SERVICES["local"]) as jev:
        status, text = receive(send(jev, request(questions=dict.fromkeys(range(65), NOUL))))
    assert (status, json.loads(text)) == (400, {"error": "too many questions"})


def test_it_limits_the_rate():
    with StandIn(rate_limit=0.01, record=False) as jev:
        assert [receive(send(jev, request()))[0] for _ in range(3)] == [200, 429, 429]
    assert (jev.request_count, jev.requests) == (3, [])


def test_it_serves_two_hundred_connections_at_once():
    everyone = threading.Barrier(200, timeout=30)
    with StandIn(score=lambda question, state: everyone.wait() / 200) as jev:
        connections = [send(jev, request()) for _ in range(200)]
        assert {receive(connection)[0] for connection in connections} == {200}
    assert jev.peak_concurrency == 200


@pytest.mark.parametrize("options", [{"latency_s": 600}, {"fault": lambda number, body: Fault.STALL}])
def test_it_stops_in_silence_with_a_request_waiting(options, capfd):
    with StandIn(**options) as jev:
        connection = send(jev, request())
    with pytest.raises(ConnectionError):
        receive(connection)
    connection.close()
    assert capfd.readouterr() == ("", "")


def test_an_error_in_a_callback_is_not_swallowed():
    with pytest.raises(ZeroDivisionError), StandIn(score=lambda *_: 1 / 0) as jev, pytest.raises(ConnectionError):
        receive(send(jev, request()))


def test_its_scores_are_spread_like_jevs(shared_data):
    rows = csv.DictReader((shared_data / "jev-scores.tsv").read_text().splitlines(), delimiter="\t")
    real = statistics.quantiles([float(row["score"]) for row in rows], n=10)
    made = statistics.quantiles([default_score({"instructions": str(number)}) for number in range(2000)], n=10)
    assert made == pytest.approx(real, abs=0.04)
