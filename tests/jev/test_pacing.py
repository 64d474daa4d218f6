"""Concurrency, retries and back-off, on trio's virtual clock."""

import gzip
import json
from datetime import UTC, datetime, timedelta
from email.utils import format_datetime

import httpx
import pytest
import trio

from jev.inquiries import KEY, batches, inquiry
from jev_tidy.jev import errors
from jev_tidy.jev.client import JevClient
from jev_tidy.jev.route import Route


class Scripted:
    """Answers after a second, unless `script` has a response or an error for that request's number."""

    def __init__(self, script=lambda number: None):
        self.script = script
        self.times, self.retry_counts = [], []
        self.active = self.peak = 0

    def client(self, concurrency=4):
        route = Route("typesafe", "http://jev.invalid/v1/systemone", "jev-latest", KEY)
        return JevClient(route, concurrency, httpx.MockTransport(self.handle))

    async def handle(self, request):
        self.times.append(trio.current_time())
        self.retry_counts.append(request.headers.get("x-typesafe-retry-count"))
        scripted = self.script(len(self.times))
        if isinstance(scripted, Exception):
            raise scripted
        if scripted:
            return scripted
        self.active += 1
        self.peak = max(self.peak, self.active)
        await trio.sleep(1)
        self.active -= 1
        answers = {name: {"type": "noul", "noul": 0.5} for name in json.loads(request.content)["questions"]}
        return httpx.Response(200, json={"answers": answers})


def first(response):
    return Scripted(lambda number: response if number == 1 else None)


@pytest.mark.parametrize("concurrency", [1, 4])
async def test_the_bound_on_concurrency_holds_across_inquiries(autojump_clock, concurrency):
    jev = Scripted()
    async with jev.client(concurrency) as client, trio.open_nursery() as nursery:
        nursery.start_soon(client.ask, batches(12))
        nursery.start_soon(client.ask, batches(8))
    assert (jev.peak, len(jev.times), trio.current_time()) == (concurrency, 20, 20 / concurrency)


async def test_requests_side_by_side_that_are_all_too_large_are_bounded_in_number(autojump_clock):
    class Refusing(Scripted):
        async def handle(self, request):
            await super().handle(request)
            return httpx.Response(413)

    jev = Refusing()
    async with jev.client() as client:
        with pytest.raises(errors.TooLarge):
            await client.ask(inquiry(1000))
    assert jev.peak == 4 and len(jev.times) <= 50


async def test_a_fatal_error_cancels_the_other_batches(autojump_clock):
    jev, trace = Scripted(lambda number: httpx.Response(401) if number == 4 else None), []
    with pytest.raises(errors.Denied, match="refused the key"):
        await jev.client().ask(batches(12), trace)
    assert trio.current_time() == 0
    assert [(exchange.status, exchange.error) for exchange in trace[1:]] == [(None, "cancelled")] * 3


@pytest.mark.parametrize("trouble", [httpx.Response(500), httpx.ConnectError("no"), httpx.ReadTimeout("no")])
async def test_two_retries_back_off_with_jitter(autojump_clock, trouble):
    jev = Scripted(lambda number: trouble)
    with pytest.raises(errors.Transient):
        await jev.client().ask(inquiry(1))
    start, second, third = jev.times
    assert 0.375 <= second - start < 0.5 and 0.75 <= third - second < 1
    assert jev.retry_counts == [None, "1", "2"]


@pytest.mark.parametrize(
    ("headers", "earliest_s", "latest_s"),
    [
        ({"retry-after": "3"}, 3, 3.5),
        ({"retry-after": "3", "retry-after-ms": "100"}, 0.1, 0.125),
        *(({"retry-after": nonsense}, 0.375, 0.5) for nonsense in ("soon", "-5", "nan", "9" * 400)),
    ],
)
async def test_retry_after_replaces_the_back_off(autojump_clock, headers, earliest_s, latest_s):
    jev = first(httpx.Response(503, headers=headers))
    assert await jev.client().ask(inquiry(1))
    assert earliest_s <= jev.times[1] <= latest_s


async def test_retry_after_may_be_a_date(autojump_clock):
    when = format_datetime(datetime.now(UTC) + timedelta(seconds=20), usegmt=True)
    jev = first(httpx.Response(429, headers={"retry-after": when}))
    assert await jev.client().ask(inquiry(1))
    assert 10 < jev.times[1] <= 20.5


async def test_a_429_pauses_every_batch(autojump_clock):
    jev = first(httpx.Response(429, headers={"retry-after": "5"}))
    assert len(await jev.client().ask(batches(12))) == 12
    assert not [time for time in jev.times if 0 < time < 5]


async def test_a_429_that_outlasts_the_deadline_fails_at_once_and_holds_back_the_next_inquiry(autojump_clock):
    jev = first(httpx.Response(429, headers={"retry-after": "20"}))
    client = jev.client()
    for _ in range(2):
        with trio.fail_after(15), pytest.raises(errors.RateLimited, match="429"):
            await client.ask(inquiry(1))
    assert (jev.times, trio.current_time()) == ([0], 0)
    await trio.sleep(21)
    assert await client.ask(inquiry(1))


async def test_a_wild_retry_after_does_not_turn_jev_off_for_good(autojump_clock):
    client = first(httpx.Response(429, headers={"retry-after": "999999"})).client()
    with pytest.raises(errors.RateLimited):
        await client.ask(inquiry(1))
    await trio.sleep(301)
    assert await client.ask(inquiry(1))


async def test_fifty_clients_on_a_saturated_jev_raise_no_storm(autojump_clock):
    jev = Scripted(lambda number: httpx.Response(429, headers={"retry-after": "1"}))

    async def worker():
        with trio.fail_after(15), pytest.raises(errors.RateLimited):
            await jev.client().ask(batches(12))

    async with trio.open_nursery() as nursery:
        for _ in range(50):
            nursery.start_soon(worker)
    retry_times = [time for time in jev.times if time > 0]
    assert len(jev.times) <= 50 * 4 * 3
    assert min(retry_times) >= 1 and len(set(retry_times)) >= 50


async def test_a_gzipped_reply_is_read_and_a_gateways_own_cost_is_kept(autojump_clock):
    reply = {"answers": {"c0_0": {"type": "noul", "noul": 0.25}}, "usage": {"input_tokens": 9, "cost": 0.5}}
    body = gzip.compress(json.dumps(reply).encode())
    client = first(httpx.Response(200, content=body, headers={"content-encoding": "gzip"})).client()
    assert await client.ask(inquiry(1)) == {"s0": (0.25,)}
    assert client.take_spend().cost_usd == 0.5


@pytest.mark.parametrize(
    "body", [b"", b"null", b"[]", b'{"answers": []}', b'{"answers": {"c0_0": 1}}', b"[" * 10**5], ids=len
)
async def test_a_reply_of_another_shape_is_a_failure(autojump_clock, body):
    with pytest.raises(errors.BadReply):
        await first(httpx.Response(200, content=body)).client().ask(inquiry(1))
