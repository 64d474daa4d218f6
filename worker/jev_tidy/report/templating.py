"""Fills the templates. Every value is escaped unless a template says otherwise."""

import re

import jinja2

from jev_tidy.report.verdict import bills, change, dollars, verdict_of, work_done
from jev_tidy.runtime.status import WHY
from jev_tidy.runtime.wording import counted

_LOADER = jinja2.PackageLoader(__package__)
_FIGURE = re.compile(r"[-+−<>≤≥~$\s]*\d[\d.,]*\s?(%|×|x|[kMG]?B|MiB|[mµ]?s|k|M)?(\s*[(\[].*)?|[-–—]?")


def asset(name: str) -> str:
    return _LOADER.get_source(ENVIRONMENT, name)[0]


def render(template: str, **values: object) -> str:
    return ENVIRONMENT.get_template(template).render(values)


def _duration(seconds: float) -> str:
    return f"{seconds * 1000:.0f} ms" if seconds < 1 else f"{seconds:.1f} s"


def _short(count: float) -> str:
    if count >= 999_500:
        return f"{count / 1e6:.3g}M"
    return f"{count / 1e3:.3g}k" if count >= 1000 else f"{count:.0f}"


ENVIRONMENT = jinja2.Environment(
    loader=_LOADER, autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
)
ENVIRONMENT.filters.update(n="{:,}".format, counted=counted, duration=_duration, short=_short, dollars=dollars)
ENVIRONMENT.globals.update(bills=bills, change=change, verdict_of=verdict_of, work_done=work_done, WHY=WHY)
ENVIRONMENT.tests["figure"] = _FIGURE.fullmatch
