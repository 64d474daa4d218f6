"""What is learnt from a refusal, however the server words it."""

import pytest

from jev_tidy.context.branch import Branch
from jev_tidy.policy.overflow import overflow_in
from jev_tidy_protocol.events import Model
from worker_harness import Script

MODEL = Model("acme/large", 128_000)


def learnt(error, by_host=True, images=0):
    """After a request of about 36,000 tokens was answered, and one of 42,000 was not."""
    script = Script()
    for _ in range(images):
        script.tool("read", [{"type": "image"}], path="shot.png")
    script.reads(2, 6000)
    script.assistant(stopReason="error", errorMessage=error)
    return overflow_in(Branch.of(script.entries).project(), by_host, MODEL, MODEL, 42_000)


@pytest.mark.parametrize(
    ("error", "limit"),
    [
        ("400 prompt is too long: 42011 tokens > 40000 maximum", 40_000),
        (
            "maximum context length is 40,960 tokens. However, you requested 46096 tokens (42000 in the messages)",
            40_960,
        ),
        ("The input token count (42000) exceeds the maximum number of tokens allowed (40000).", 40_000),
        ("request (42000 tokens) exceeds the available context size (40192 tokens)", 40_192),
        ("prompt token count of 42000 exceeds the limit of 40000", 40_000),
        ("too large for model with 40000 maximum context length", 40_000),
        ("Range of input length should be [1, 40000]", 40_000),
        ("Your input exceeds the context window of this model. Request id: req-55555", 36_000),
        ("context_length_exceeded; the maximum for an answer is 8192", 36_000),
        ("400 decoded body exceeds 160000 bytes", 36_000),
        ("prompt is too long: 130000 tokens > 128000 maximum", None),
    ],
)
def test_the_limit_is_the_stated_one_or_else_the_size_last_accepted(error, limit):
    assert learnt(error).limit_tokens == pytest.approx(limit, abs=10)


@pytest.mark.parametrize(
    ("error", "most"),
    [
        ("400 Too many images in request: 60 > 50", 25),
        ("At most 4 image(s) may be provided in one request.", 2),
        ("400 Exceeded maximum number of images (50) allowed in the request.", 25),
        ("too much media: 0 document pages + 60 images > 20", 10),
        ("413 Payload Too Large", 30),
    ],
)
def test_a_refusal_for_images_halves_them_and_teaches_no_limit(error, most):
    overflow = learnt(error, by_host=False, images=60)
    assert (overflow.most_images, overflow.limit_tokens) == (most, None)


@pytest.mark.parametrize(
    "error", ["429 Request too large for tokens per min: Limit 30000", "400 image exceeds 5 MB maximum", "500 oops"]
)
def test_other_errors_are_no_overflow(error):
    assert learnt(error, by_host=False, images=3) is None
