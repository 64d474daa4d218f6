"""Reading a message."""

import pytest

from jev_tidy.context.messages import is_signed
from jev_tidy_protocol.entries import Block, Message


@pytest.mark.parametrize("signature", ["reasoning_content", "reasoning", "reasoning_text", "EqQBCkYIBx"])
def test_the_name_of_a_field_is_no_signature(signature):
    message = Message("assistant", (Block("thinking", thinking="hm", thinking_signature=signature),))
    assert is_signed(message) == (signature == "EqQBCkYIBx")
