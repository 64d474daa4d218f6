"""The flags, settings and output that the commands for people share."""

import contextlib
import math
import os
import re
import sys
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
import msgspec

from jev_tidy.formats.files import read_recording
from jev_tidy.formats.hosts import HOSTS
from jev_tidy.formats.recording import Recording, Unreadable
from jev_tidy.jev.route import WITHHELD_VARIABLE
from jev_tidy.policy.failure import PassFailed
from jev_tidy.policy.narrowing import may_change
from jev_tidy.policy.options import Options, tokens_of_size
from jev_tidy.policy.presets import PRESETS
from jev_tidy.policy.settings import SECTION, Resolved, Values, resolve
from jev_tidy.runtime.judge_choice import NO_KEY, nothing_sent, route_for
from jev_tidy.runtime.passes import Pass, failure_line
from jev_tidy.runtime.privacy import secrets_in
from jev_tidy.runtime.wording import tagged
from jev_tidy.setup.pi_files import BadPiFile, agent_directory, curator_variables, provider_variables, read_object
from jev_tidy_protocol.events import Model, Settings
from jev_tidy_protocol.prices import Rates

if TYPE_CHECKING:
    from rich.console import Console

    from jev_tidy.report import Table, Verdict
    from jev_tidy.sim.timeline import Timeline


Decorator = Callable[[Callable[..., int]], Callable[..., int]]

_MOST_TOKENS = 10**9
_MOST_RATE = 10**6
_SIZE = re.compile(r"(\d{1,12}(\.\d*)?|\.\d+)[kKmM]?", re.ASCII)


class Tokens(click.IntRange):
    name = "number of tokens"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        """`64k` is 64,000, and `1.5M` 1,500,000."""
        has_unit = _SIZE.fullmatch(str(value)) and str(value)[-1].isalpha()
        return super().convert(round(tokens_of_size(value)) if has_unit else value, param, ctx)


class Number(click.FloatRange):
    name = "number"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> float:
        number: float = super().convert(value, param, ctx)
        if math.isnan(number):  # No comparison puts it out of range.
            self.fail(f"{value!r} is not a valid number.", param, ctx)
        return number


def _soft_limit(_context: click.Context, _option: click.Parameter, given: str | None) -> float | None:
    if given is not None and not (_SIZE.fullmatch(given) and 0 < tokens_of_size(given) <= _MOST_TOKENS):
        raise click.BadParameter("give tokens, such as 150k, or a share of the window, such as 0.6.")
    return float(tokens_of_size(given)) if given else None


def _rates(_context: click.Context, _option: click.Parameter, given: str | None) -> Rates | None:
    if given is None:
        return None
    with contextlib.suppress(ValueError):
        rates = [float(part) for part in given.split(",")]
        if len(rates) == 4 and all(0 <= rate <= _MOST_RATE for rate in rates):
            return Rates(*rates)
    raise click.BadParameter("give four prices in dollars a million tokens, such as 3,15,0.3,3.75.")


def _replaceable(_context: click.Context, _option: click.Parameter, path: Path | None) -> Path | None:
    if path and path.suffix not in (".html", ".htm") and path.is_file() and path.stat().st_size:
        raise click.BadParameter(f"{path} exists and is no HTML file.")
    return path


def tokens(flag: str, name: str, text: str) -> Decorator:
    return click.option(flag, name, type=TOKENS, metavar="TOKENS", help=text)


TOKENS = Tokens(0, _MOST_TOKENS)
FILE = click.Path(path_type=Path, allow_dash=True)

preset = click.option("--preset", type=click.Choice(list(PRESETS)), help="[default: your settings, or tidy]")
host = click.option(
    "--host", type=click.Choice(["pi", *HOSTS]), default="pi", help="Whose sessions, if none is named.  [default: pi]"
)
judge = click.option(
    "--judge",
    type=click.Choice(["jev", "rules", "recorded"]),
    help="[default: an event log's recorded answers; else jev if it is configured; else rules]",
)
keep_recent = tokens("--keep-recent", "keep_recent_tokens", "pi's recent window, which is never cut.  [default: 20000]")
prices = click.option(
    "--prices",
    "rates",
    callback=_rates,
    metavar="IN,OUT,READ,WRITE",
    help="Dollars a million tokens of input, output, cache reads and cache writes.  [default: the session's]",
)
cache = click.option(
    "--cache",
    type=click.Choice(["breakpoint", "prefix"]),
    help="A prefix cache keeps all before an edit.  [default: the session's; with --prices, prefix if WRITE is 0]",
)
soft_limit = click.option(
    "--soft-limit", callback=_soft_limit, metavar="SIZE", help="Pass at this many tokens, or this share of the window."
)
report = click.option(
    "--report", type=click.Path(path_type=Path, dir_okay=False), callback=_replaceable, help="Write an HTML report."
)
as_json = click.option("--json", "as_json", is_flag=True, help="Print one JSON line a pass, and nothing else.")


def warn(text: str) -> None:
    """rich moves what goes through `sys.stderr` above a progress bar. `click.echo` writes past it."""
    print(tagged(text), file=sys.stderr)


def console(stderr: bool = False) -> "Console":
    """Returns a console that leaves the user's text as it is."""
    from rich.console import Console

    return Console(stderr=stderr, soft_wrap=stderr, markup=False, highlight=False, emoji=False)


def print_table(table: "Table") -> None:
    from rich import box
    from rich.table import Column
    from rich.table import Table as Grid

    columns = (Column(title, overflow="fold") for title in table.columns)
    grid = Grid(*columns, box=box.SIMPLE_HEAD, collapse_padding=True, pad_edge=False)
    for row in table.rows:
        grid.add_row(*row)
    if table.rows:
        console().print(table.title, grid, table.note and f"{table.note}\n")


def global_settings() -> Settings:
    """Returns none if the file is broken, which `settings_for` reports."""
    try:
        return Settings(read_object(agent_directory() / "settings.json"))
    except BadPiFile as error:
        return Settings(unreadable=str(error))


def sessions_folder() -> Path:
    """Returns where pi keeps its sessions."""
    chosen = os.environ.get("PI_CODING_AGENT_SESSION_DIR") or global_settings().user.get("sessionDir")
    return Path(chosen).expanduser() if chosen and isinstance(chosen, str) else agent_directory() / "sessions"


def environment() -> dict[str, str]:
    """Returns this command's own copy of the environment, to which `settings_for` adds the key that pi holds."""
    env: dict[str, str] = click.get_current_context().meta.setdefault("env", dict(os.environ))
    return env


def _adopt_access(options: Options) -> str:
    """Finds Jev's key, as the extension does for a worker. Returns any reason to send nothing."""
    try:
        variables = provider_variables(options.route, os.environ) | curator_variables(options, os.environ)
    except BadPiFile as error:
        return str(error)
    if withheld := variables.get(WITHHELD_VARIABLE):
        return withheld
    environment().update(variables)
    return ""


def settings_for(
    preset_name: str | None, judge_name: str | None, user: Values | None = None, soft_limit: float | None = None
) -> Settings:
    """Returns the global settings under the flags. A typed command runs even where sessions have jev-tidy off.

    `user` is an event log's settings. They take the place of the global ones, but not for what Jev is shown.
    """
    session: Values = {"enabled": True} | ({"preset": preset_name} if preset_name else {})
    session |= {"softLimit": soft_limit} if soft_limit else {}
    own = resolve(msgspec.structs.replace(global_settings(), session=session), os.environ)
    resolved = own if user is None else resolve(Settings(user, session=session), os.environ)
    chosen = judge_name or ("rules" if own.options.judge == "rules" else resolved.options.judge)
    wants_jev = chosen in ("auto", "jev")
    withheld = (own.withheld or _adopt_access(resolved.options)) if wants_jev else ""
    for problem in resolved.problems:
        if problem != withheld:
            warn(problem)
    judging: Values = {"judge": "rules"}
    if wants_jev and _can_ask_jev(resolved.options, withheld, must=chosen == "jev"):
        judging = {"judge": "jev"} | _shown_at_most(own, resolved)
    return Settings({SECTION: resolved.chosen}, session=judging)


def _can_ask_jev(options: Options, withheld: str, must: bool) -> bool:
    """Raises UsageError if Jev is configured wrongly, or `must` be asked and cannot."""
    try:
        if not withheld and route_for(options, environment()):
            return True
    except PassFailed as error:
        raise click.UsageError(str(error)) from None
    if must:
        raise click.UsageError(nothing_sent(withheld) if withheld else NO_KEY)
    if withheld:
        warn(nothing_sent(withheld))
    return False


def _shown_at_most(own: Resolved, logged: Resolved) -> Values:
    if may_change("evidence", own.options.evidence, logged.options.evidence):
        return {}
    warn(f"the log's evidence is ignored: your settings show Jev {own.options.evidence}")
    return {"evidence": own.options.evidence}


def refuse_small(window: int | None) -> None:
    if window is not None and (model := Model("", window)).line <= 0:
        raise click.UsageError(f"--window ({window}) must exceed pi's reserve ({model.reserve_tokens}).")


def refuse_overwriting(source: Path, *outputs: Path | None) -> None:
    """Checked before any work, so that a bad flag costs no request to Jev."""
    taken = [] if str(source) == "-" else [source]
    for output in filter(None, outputs):
        if str(output) == "-":
            raise click.UsageError("cannot write to standard output; name a file.")
        if not output.resolve().parent.is_dir():
            raise click.UsageError(f"cannot write {output}: its folder does not exist.")
        for other in taken:
            if output.resolve() == other.resolve() or (output.exists() and other.exists() and output.samefile(other)):
                raise click.UsageError(f"cannot write {output}: it is the same file as {other}.")
        taken.append(output)


def announce(result: Pass, as_json: bool) -> None:
    if failure := failure_line(result):
        click.echo(failure, err=True)
    if as_json:
        fields = ("outcome", "before", "after", "judge", "preset", "turn", "reason", "failure", "kind", "trigger")
        counts = {"cut": result.count("cut"), "dropped": result.count("drop"), "requests": len(result.exchanges)}
        rest = {"flatScores": result.flat_scores, "edits": result.edits, "folded": result.folded}
        click.echo(msgspec.json.encode({name: getattr(result, name) for name in fields} | counts | rest))


def save_report(
    path: Path | None,
    as_json: bool,
    title: str,
    timelines: Sequence["Timeline"],
    tables: Sequence["Table"] = (),
    verdict: "Verdict | None" = None,
) -> None:
    if path:
        from jev_tidy.report import write_report

        with writing(path):
            write_report(path, title, timelines, tables, secrets_in(environment()), verdict)
        if not as_json:
            click.echo(f"Report: {click.format_filename(path)}")


@contextlib.contextmanager
def writing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise click.UsageError(f"cannot write {path}: {error.strerror}.") from None


def read(path: Path, keep_lines: bool = False) -> Recording:
    try:
        return read_recording(path, warn, keep_lines)
    except Unreadable as error:
        raise click.UsageError(str(error)) from None
