import random

from jev_tidy.sim.sight import BloomFilter, Sight, names_in
from jev_tidy.sim.tracks import Track
from jev_tidy_protocol.entries import Entry, Message


def test_a_name_is_an_identifier_or_a_path_in_any_sentence():
    text = "Plainly, a_b parseDate src/a.py. 请修复utf8_len函数 число_дней sha256"
    assert names_in(text) == {"parseDate", "src/a.py", "utf8_len", "число_дней", "sha256"}


def test_a_bloom_filter_changes_nothing_of_what_is_in_sight():
    dice, track, texts = random.Random(1), Track(), []
    plain, filtered = Sight(track), Sight(track, BloomFilter())
    for number in range(10):
        words = (f"{dice.choice(['src/é', 'get_', '(x.'])}{dice.randrange(10**9)}" for _ in range(4500))
        texts.append(" ".join(words))
        track.append(Entry("message", str(number), message=Message("user", texts[-1])))
        plain.look()
        filtered.look()
        for text in texts:
            at = dice.randrange(len(text) - 40)
            part = text[at : at + dice.randrange(6, 40)]
            assert part in filtered
            assert (part + "7" in filtered) == (part + "7" in plain)


def test_a_bloom_filter_rules_out_most_new_names():
    bloom = BloomFilter()
    bloom.add(" ".join(f"send_token_{number}(request)" for number in range(0, 2000, 2)))
    assert sum(bloom.may_hold(f"send_token_{number}") for number in range(1001, 2000, 2)) < 10
