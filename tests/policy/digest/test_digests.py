import json

import pytest

from jev_tidy.context.estimate import char_count
from policy.digest.cases import GAP, assert_faithful, case_of, chatter, cuts_of, digest_of
from worker_harness.script import Script


def buried(*lines):
    return "\n".join([*chatter(150), *lines, *chatter(150, 150)])


def test_a_long_test_log_keeps_its_failures_and_its_end():
    passing = [f"tests/test_dates.py::test_error_case_{n} PASSED [{n // 8:3}%]" for n in range(800)]
    failures = ["tests/test_dates.py::test_leap FAILED", "E   AssertionError: 28 is not 29"]
    end = ["1 failed, 800 passed in 3.2s", "the seed was 4"]
    lines = digest_of("\n".join([*passing[:400], failures[0], *passing[400:], failures[1], *chatter(9), *end]))
    assert set(failures) <= set(lines.split("\n"))
    assert lines.endswith("\n".join(end))


@pytest.mark.parametrize("line", ["panic: it broke", "✗ it broke", "错误：文件不存在", "Ошибка: нет файла"])
def test_a_failure_is_kept_in_any_wording(line):
    assert line in digest_of(buried(line)).split("\n")


@pytest.mark.parametrize(
    "line",
    [
        "uses retry_budget here",
        "uses retryBudget here",
        "calls Ledger::settle here",
        "calls ledger->settle here",
        "see C:\\work\\ledger",
        "请先阅读配置文件app/limits.toml再继续",
        "переменная число_попыток задана",
        "größeDerDatei ist gesetzt",
    ],
)
def test_a_name_found_nowhere_else_is_kept_in_any_language(line):
    assert line in digest_of(buried(line)).split("\n")


def test_a_name_that_stands_elsewhere_takes_no_room():
    digest = digest_of(buried("uses retry_budget here", *chatter(50), "uses pause_limit here"), before="retry_budget ")
    assert "pause_limit" in digest and "retry_budget" not in digest


def test_a_name_in_two_cut_outputs_is_kept_once():
    script = Script()
    for seed in (0, 1000):
        script.tool("bash", "\n".join([*chatter(150, seed), "uses retry_budget", *chatter(150, seed + 150)]), n=seed)
    script.assistant("." * 22_000)
    texts = [cut.text for cut in cuts_of(case_of(script)).values()]
    assert len(texts) == 2 and sum("retry_budget" in text for text in texts) == 1


def test_the_budget_goes_to_the_output_that_has_names():
    script = Script()
    dull = script.tool("bash", "\n".join(chatter(400)), command="build")
    rich = script.tool("bash", "\n".join(f"it uses the handler_{n} for that and more" for n in range(450)), command="x")
    script.assistant("." * 40_000)
    cuts = cuts_of(case_of(script))
    assert len(cuts[rich].text) > 4 * len(cuts[dull].text)


@pytest.mark.parametrize(
    "signature", ["def settle(account):", "func settle(a int) {", "pub fn settle() {", "int settle(int a) {"]
)
def test_a_definition_is_kept_though_its_name_is_a_plain_word(signature):
    assert signature in digest_of(buried(signature), "read", path="ledger").split("\n")


@pytest.mark.parametrize(
    "notice",
    [
        "[Showing lines 501-802 of 900. Use offset=803 to continue.]",
        "... (98 more lines not shown. Use offset=803 to continue reading)",
    ],
)
def test_the_gaps_of_a_read_give_the_line_numbers_of_the_file(notice):
    lines = buried("def settle():", "    return retry_budget").split("\n")
    *digest, last = digest_of("\n".join([*lines, "", notice]), "read", path="a.py", offset=501).split("\n")
    number = 501
    for line in digest:
        if gap := GAP.fullmatch(line):
            assert int(gap["first"]) == number
            number = int(gap["last"] or gap["first"])
        else:
            assert line == [*lines, ""][number - 501]
        number += 1
    assert number >= 803 and last == notice


@pytest.mark.parametrize("header", ["diff --git a/{0}.py b/{0}.py", "src/{0}:", "==> {0}.txt <=="])
def test_a_line_never_stands_under_the_header_of_another_file(header):
    rows = [[header.format(f"part{n}"), f"+owner_{n} = 1", *chatter(2)] for n in range(200)]
    current = None
    digest = digest_of("\n".join(line for row in rows for line in row))
    for line in digest.split("\n"):
        if line.startswith("+owner_"):
            assert current == header.format("part" + line.removeprefix("+owner_").split()[0])
        current = line if "part" in line else current
    assert "+owner_" in digest


def test_one_huge_line_keeps_the_pieces_that_tell():
    rows = [{"note": "nothing to see in this row"}] * 400
    text = json.dumps([*rows, {"next_page_token": "abc"}, *rows])
    digest = digest_of(text)
    assert "next_page_token" in digest and " chars]" in digest and len(digest) <= len(text) / 3
    assert all(GAP.fullmatch(line) or line in text for line in digest.split("\n"))


@pytest.mark.parametrize("text", ["a" * 299 + "😀" + "b" * 9000, "😀" * 5000, "x\ud83d y\n" * 2000, "行\r\n" * 4000])
def test_cuts_are_well_formed_and_the_note_counts_what_went(text):
    script = Script()
    script.tool("bash", text, command="run")
    (cut,) = cuts_of(case_of(script)).values()
    assert_faithful(cut)
    kept = [line for line in cut.text.split("\n")[1:] if not GAP.fullmatch(line)]
    went = int(cut.text.split()[2])
    assert 0 <= char_count(text) - went - sum(map(char_count, kept)) <= len(kept)


def test_an_image_goes_and_its_caption_stays():
    script = Script()
    for number in range(5):
        blocks = [{"type": "text", "text": f"Read image {number} [image/png]"}, {"type": "image", "data": "AA=="}]
        script.tool("read", blocks, path=f"{number}.png")
    script.assistant("." * 1000)
    note, caption = next(iter(cuts_of(case_of(script)).values())).text.split("\n")
    assert "1 image" in note and caption == "Read image 0 [image/png]"
