"""What `/jev-tidy report` holds."""

import re

import anyio

from jev_tidy.report import write_report
from runtime.scenes import read
from worker_harness import FakeJev, Script, hosted


async def test_a_report_after_a_restart_is_rebuilt_from_the_records(tmp_path):
    def write(timeline):
        write_report(tmp_path / "r.html", "Report", [timeline])
        return tmp_path / "r.html"

    async with hosted() as first:
        first.script.reads(16)
        await first.boundary()
    async with hosted(Script(None), host={"write_report": write}) as pi:
        await pi.append(*first.entries)
        reply = await pi.command("/jev-tidy report")
    assert reply.notices[0].text == f"Report: {tmp_path / 'r.html'}"
    assert "src/file1.py" in (tmp_path / "r.html").read_text()


async def test_the_report_has_every_request_also_those_sent_ahead_or_for_a_preview(autojump_clock):
    timelines, jev = [], FakeJev()
    async with hosted(jev=jev, host={"write_report": timelines.append}) as pi:
        pi.script.reads(15)
        for step in (lambda: pi.command("/jev-tidy preview"), pi.boundary):
            await step()
            await anyio.sleep(1)
            await pi.command("/jev-tidy report")
            assert sum(len(result.exchanges) for result in timelines[-1].passes) == len(jev.bodies)
    assert len(jev.bodies) == 2


async def test_a_preview_is_not_counted_as_a_pass(tmp_path):
    page = tmp_path / "r.html"
    async with hosted(host={"write_report": lambda it: write_report(page, "Report", [it]) or page}) as pi:
        pi.script.reads(16)
        await read(pi, "preview")
        assert re.search("Last pass +none", await read(pi, "status"))
        await pi.boundary()
        await pi.command("/jev-tidy preview")
        status = await read(pi, "status")
        await pi.command("/jev-tidy report")
    assert "43% smaller" in status and "skipped" not in status
    assert not re.search(r"\d skipped|>skipped<", page.read_text())
