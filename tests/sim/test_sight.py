from jev_tidy.sim.sight import Sight, names_in
from jev_tidy.sim.tracks import Track
from jev_tidy_protocol.entries import Entry, Message


def test_a_name_is_an_identifier_or_a_path_in_any_sentence():
    text = "Plainly, a_b parseDate src/a.py. 请修复utf8_len函数 число_дней sha256"
    assert names_in(text) == {"parseDate", "src/a.py", "utf8_len", "число_дней", "sha256"}


def test_a_name_stays_in_sight_however_much_text_follows():
    track = Track()
    sight = Sight(track)
    for number in range(10):
        track.append(Entry("message", str(number), message=Message("user", f"name_{number} " * 10_000)))
        sight.look()
    assert "name_0" in sight and "name_10" not in sight
