import json

import pytest

from jev_tidy.jev.connection import read_answers
from jev_tidy.jev.route import resolve_route


@pytest.mark.parametrize(
    ("asked", "answered", "price"),
    [
        ({}, "jev-1.14.0", 0.042),
        ({}, "jev-1.16.0", 0.021),
        ({}, None, 0.042),
        ({"model": "jev-1.16.0"}, None, 0.021),
        ({"model": "jev-1.13-free"}, "jev-1.13.0", 0),
        ({"route": "http://127.0.0.1:9"}, "jev-1.16.0", 0),
    ],
)
def test_jev_costs_what_the_version_that_answered_costs(asked, answered, price):
    route = resolve_route({"TYPESAFE_API_KEY": "made-up-key"}, **asked)
    reply = {"model": answered, "answers": {}, "usage": {"input_tokens": 1_000_000}}
    assert read_answers(route, json.dumps(reply).encode()).cost_usd == price


@pytest.mark.parametrize(
    ("listed", "price"), [('{"jev-latest": 0.03}', 0.03), ('{"jev-latest": 0}', 0.042), ("[", 0.042)]
)
def test_jev_costs_what_pi_lists_where_it_lists_a_price(listed, price):
    route = resolve_route({"TYPESAFE_API_KEY": "made-up-key", "JEV_TIDY_PRICES": listed})
    reply = {"answers": {}, "usage": {"input_tokens": 1_000_000}}
    assert read_answers(route, json.dumps(reply).encode()).cost_usd == price
