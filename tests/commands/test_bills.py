"""What replay and eval say a session would have cost."""

import json
import re

import pytest

from worker_harness import Script

PRICES = ("--prices", "3,15,0.3,3.75")
RATES = {"input": 5, "output": 25, "cacheRead": 0.5, "cacheWrite": 6.25}


def bills(ran):
    found = re.search(r"\$([\d.]+), against \$([\d.]+) with pi alone\.$", ran.out.splitlines()[0])
    return float(found[1]), float(found[2])


def recorded(turns, model="big-model"):
    """With the usage and the cost of a provider that caches everything. Returns what was paid, too."""
    script, cached, paid = Script(), 0, 0
    for turn in range(turns):
        script.reads(1)
        counts = {"input": 1, "output": 40, "cacheRead": cached, "cacheWrite": 4512 if turn else 2000}
        cost = {kind: count * RATES[kind] / 1e6 for kind, count in counts.items()}
        script.raw[-2]["message"] |= {"usage": counts | {"cost": cost}, "provider": "acme", "model": model}
        cached, paid = cached + counts["cacheWrite"], paid + sum(cost.values())
    return script, paid


def replayed(jev_tidy, *arguments):
    (rules,) = jev_tidy("eval", *arguments, "--json").lines[0]["judges"]
    (replay,) = rules["replays"].values()
    return rules["total"] | replay


def test_pi_alone_costs_what_was_really_paid_at_the_rates_in_the_session(jev_tidy, tmp_path):
    script, paid = recorded(20)
    found = replayed(jev_tidy, script.save(tmp_path / "s"), "--window", "1M")
    assert (found["prices"]["rates"], found["bill"]) == (RATES, found["billAlone"])
    assert found["billAlone"] == pytest.approx(paid, rel=0.01)


def test_the_first_sentence_gives_a_saving_a_loss_or_the_lack_of_prices(jev_tidy, session):
    saving = jev_tidy("replay", session, "--window", "64k", "--prices", "3,15,3,0")
    assert "would have saved $" in saving.out and bills(saving)[0] < bills(saving)[1]
    loss = jev_tidy("replay", session, "--window", "64k", "--keep-recent", 2000, "--prices", "0,0,0,3.75")
    assert re.search(r"would have cost \$[\d.]+ more", loss.out) and bills(loss)[0] > bills(loss)[1]
    for command in ("replay", "eval"):
        assert jev_tidy(command, session).out.startswith("No prices")


def test_replay_and_eval_agree_and_both_count_what_jev_costs(jev_tidy, jev, session):
    flags = (session, "--window", "64k", "--prices", "0,0.1,0,0")
    by_rules, by_jev = jev_tidy("eval", *flags, "--judge", "jev", "--json").lines[0]["judges"]
    ours, alone = bills(jev_tidy("replay", *flags, "--judge", "jev"))
    assert (ours, alone) == pytest.approx((by_jev["total"]["bill"], by_jev["total"]["billAlone"]), abs=1e-4)
    assert ours > by_rules["total"]["bill"] + 1e-4


@pytest.mark.parametrize("limit", ["60k", "0.06"])
def test_a_soft_limit_brings_passes_far_below_the_line(jev_tidy, session, limit):
    flags = (session, "--window", "1M", "--soft-limit", limit)
    lines = jev_tidy("replay", *flags, "--json").lines
    assert {(line["trigger"], line["before"] // 10_000) for line in lines} == {("limit", 6)}
    assert replayed(jev_tidy, *flags)["passesApplied"] == len(lines)


@pytest.mark.parametrize(("size", "tokens"), [("1M", 10**6), ("1.5m", 1_500_000), ("272K", 272_000), ("64.5k", 64_500)])
def test_a_size_may_have_a_unit(jev_tidy, session, size, tokens):
    assert f"past {tokens - 16_384:,} tokens" in jev_tidy("replay", session, "--window", size).out


@pytest.mark.parametrize("command", ["replay", "eval"])
@pytest.mark.parametrize(
    "flags",
    [
        *(("--prices", given) for given in ("3,15", "3,15,x,1", "3,15,-1,1", "nan,1,1,1", "inf,1,1,1")),
        *(("--soft-limit", given) for given in ("0", "-1", "lots", "nan", "")),
        ("--window", "1.5"),
        ("--window", "9999M"),
    ],
)
def test_a_nonsense_price_or_size_gets_one_line(jev_tidy, session, command, flags):
    ran = jev_tidy(command, session, *flags)
    assert (ran.status, ran.out, ran.err.count("\n"), flags[0] in ran.err) == (2, "", 1, True)


def test_eval_takes_the_window_from_pis_files_and_says_when_it_assumes_one(jev_tidy, tmp_path, monkeypatch):
    def window():
        found = replayed(jev_tidy, session)
        return found["window"], found["windowSource"]

    session = recorded(18)[0].save(tmp_path / "s")
    catalogue = tmp_path / "node_modules/@earendil-works/pi-ai/dist/providers/data"
    catalogue.mkdir(parents=True)
    (tmp_path / "pi").touch(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv("PI_CODING_AGENT_DIR", str(tmp_path))
    assert window() == (128_000, "assumed") and "assumed" in jev_tidy("eval", session).out
    listed = {"id": "big-model", "contextWindow": 300_000}
    (catalogue / "acme.json").write_text(json.dumps({"some-api": {"chat:big-model": listed}}))
    (tmp_path / "models.json").write_text("{broken")
    assert window() == (300_000, "pi's catalogue")
    overrides = {"acme": {"modelOverrides": {"big-model": {"contextWindow": 90_000}}}}
    (tmp_path / "models.json").write_text("// mine\n" + json.dumps({"providers": overrides}))
    assert window() == (90_000, "pi's models.json")


def test_eval_names_what_was_lost_and_where_also_past_a_recorded_summary(jev_tidy, tmp_path):
    script, line = Script("Repair the date parser, and keep its API"), "    return parse_leap_day(text, strict)"
    script.tool("bash", "forgotten_name", command="ls")
    script.add("compaction", summary="Done.", firstKeptEntryId=script.user("Go on"))
    script.tool("bash", line, command="cat parser")
    script.reads(24)
    script.tool("edit", "Done.", path="p", oldText=line, newText="forgotten_name(brand_new_name)")
    found = replayed(jev_tidy, script.save(tmp_path / "s"), "--window", "64k", *PRICES)
    assert [(miss["turn"], miss["kind"], miss["text"], miss["call"]) for miss in found["lostAlone"]] == [
        (27, "name", "parse_leap_day", "edit p"),
        (27, "line", line.strip(), "edit p"),
        (1, "prompt", "Repair the date parser, and keep its API", ""),
    ]
    assert [found[f"{count}Alone"] for count in ("blindTurns", "blindEdits", "promptsLost")] == [1, 1, 1]
    assert (found["promptsLost"], found["prompts"], found["summaries"]) == (0, 1, 0)


def test_a_message_counts_as_kept_only_if_all_its_lines_are(jev_tidy, tmp_path):
    paste = [f"Requirement {number}: the parser accepts the form numbered {number}." for number in range(1500)]
    script = Script("Build this, with the password Mango7734z.\n" + "\n".join(paste))
    script.reads(24)
    session = script.save(tmp_path / "s")
    found = replayed(jev_tidy, session, "--window", "64k")
    lost = [miss["text"] for miss in found["lost"] if miss["kind"] == "prompt"]
    assert (found["promptsLost"], found["linesLost"], found["linesLostAlone"]) == (1, len(lost), 1501)
    assert set() < set(lost) <= set(paste[10:])
    out = jev_tidy("eval", session, "--window", "64k").out
    assert "“Build this, with the password [redacted]" in out and "Mango" not in out
