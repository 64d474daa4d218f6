"""The grammar of ComChatX receipts."""

import json

import pytest

from jev_tidy.policy.receipts import Receipt, read_receipt

COST = "cost: settled $0.01"


def path_line(outcome, file="  -> /tenant/a b.json"):
    return f"shop/de/item42/product  {outcome}  Acme  as of 2026-11-02T08:00:00Z{file}"


def as_json(kind, file="/tenant/a b.json"):
    return json.dumps({"served_from_tree": True, "paths": [{"outcome": {"kind": kind}, "file": file}]})


@pytest.mark.parametrize(
    "output",
    [
        *(f"{path_line(outcome)}\n{COST}" for outcome in ("fresh", "cached", "stale_served (3 days)")),
        f"channel: x\r\n{path_line('fresh')}\r\nmeter: 2\r\nheader: y\r\n\r\n{COST}\r\n",
        as_json("cached"),
    ],
)
def test_where_every_answer_landed_the_files_are_named(output):
    assert read_receipt(output) == Receipt(("/tenant/a b.json",))


@pytest.mark.parametrize(
    "output",
    [
        *(
            f"{path_line('fresh')}\n{line}\n{COST}"
            for line in (
                path_line("priced", ""),
                path_line("failed (timeout)"),
                path_line("not_landed"),
                path_line("sent, outcome unknown"),
                path_line("refreshed"),
                path_line("fresh", ""),
                path_line("fresh", "  -> relative.json"),
                "an unreadable line",
            )
        ),
        f"{path_line('fresh')}\n{COST}\n\nCommand exited with code 1",
        f"{path_line('refunded', '')}\n{COST}\n\nCommand exited with code 1",
        as_json("priced"),
        as_json("fresh", None),
        as_json("fresh")[:-9],
    ],
)
def test_anything_else_is_uncertain(output):
    assert read_receipt(output) == Receipt(())


@pytest.mark.parametrize("output", ["", COST, path_line("fresh"), "name: tea\ncost: 3", '{"paths": []}'])
def test_an_output_without_the_whole_receipt_is_an_ordinary_one(output):
    assert read_receipt(output) is None


@pytest.mark.parametrize("row", ["tea  green  12", "src/a.py  120  lines", "tests/a.py  failed  3s", "milk  fresh"])
@pytest.mark.parametrize("cost", ["cost: 12", "cost: $3.50\nmore  rows"])
def test_a_table_with_a_cost_is_no_receipt(row, cost):
    assert read_receipt(f"{row}\n{cost}") is None
