"""What is done on this machine before a request grows with the session, and is not laid at Jev's door."""

import pytest

from jev_tidy.jev import evidence, fitting
from worker_harness import FakeJev, Script, hosted
from worker_harness.script import call, output


@pytest.mark.parametrize(("module", "step"), [(evidence, "mask_json"), (fitting, "make_item")])
@pytest.mark.parametrize(
    ("slow_s", "expected"),
    [
        (3, "preparing the request on this machine took too much of the deadline of 2 s"),
        (1.5, "preparing the request on this machine took too much of the deadline of 2 s"),
        (0.5, "Jev did not answer within the deadline of 2 s"),
    ],
)
async def test_a_missed_deadline_says_where_the_time_went(autojump_clock, monkeypatch, module, step, slow_s, expected):
    real, delays = getattr(module, step), iter([slow_s])

    def slow(*arguments):
        autojump_clock.jump(next(delays, 0))
        return real(*arguments)

    monkeypatch.setattr(module, step, slow)
    script = Script()
    script.reads(16)
    async with hosted(script, FakeJev(latency_s=1.5), deadlineMs=2000, scoreAhead=False) as pi:
        assert (await pi.boundary()).failure.startswith(f"jev-tidy: {expected};")


async def test_a_long_message_with_many_calls_is_not_redacted_once_for_each(autojump_clock, monkeypatch):
    real, lengths = evidence.mask, []
    monkeypatch.setattr(evidence, "mask", lambda text: lengths.append(len(text)) or real(text))
    script, words = Script(), output("said", 2000)
    script.assistant(words, *(call(call_id=f"call_{n}", path=f"src/{n}.py") for n in range(30)))
    for n in range(30):
        script.result(output(n, 1000), call_id=f"call_{n}")
    script.reads(7)
    async with hosted(script, FakeJev()) as pi:
        await pi.boundary()
    assert len(words) <= sum(lengths) < 3 * len(words)
