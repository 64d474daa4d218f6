"""Which paths a pin covers."""

import pytest

from worker_harness import hosted, output


@pytest.mark.parametrize("pin", ["~/notes/a.md", "/home/[me]/notes", "~/notes/*.md", "~"])
@pytest.mark.parametrize("path", ["~/notes/a.md", "/home/[me]/notes/a.md"])
async def test_a_tilde_in_the_pin_or_the_call_is_the_home_folder(pin, path):
    async with hosted(env={"HOME": "/home/[me]"}, pinPaths=[pin]) as pi:
        pinned = pi.script.tool("read", output(0, 6000), path=path)
        pi.script.reads(15)
        reply = await pi.boundary()
    assert reply.edits and pinned not in {edit.target_id for edit in reply.edits}
