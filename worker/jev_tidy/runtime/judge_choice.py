"""Which judge the settings call for."""

from collections.abc import Mapping

import msgspec

from jev_tidy.jev.route import WITHHELD_VARIABLE, Route, resolve_route
from jev_tidy.policy.failure import PassFailed
from jev_tidy.policy.options import Options
from jev_tidy.policy.presets import preset_of

NO_KEY = "no key for Jev (save one with pi's /login, or set TYPESAFE_API_KEY)"


class Choice(msgspec.Struct, frozen=True):
    name: str
    """Empty where the preset has no passes without Jev."""
    route: Route | None = None
    failure: str = ""
    """Why Jev is wanted and cannot be asked."""
    withheld: str = ""
    """Why nothing is sent to Jev, though the settings do not choose the rules."""


def choose_judge(options: Options, env: Mapping[str, str], withheld: str, host: str = "pi") -> Choice:
    if options.judge == "rules":
        return Choice("rules")
    withheld = withheld or env.get(WITHHELD_VARIABLE, "")
    try:
        if not withheld and (route := route_for(options, env)):
            return Choice("jev", route)
    except PassFailed as error:
        return Choice("jev", failure=str(error))
    match "fail" if options.judge == "jev" else preset_of(options).without_jev:
        case "fail":
            return Choice("jev", failure=nothing_sent(withheld) if withheld else no_key(host), withheld=withheld)
        case fallback:
            return Choice("rules" if fallback == "rules" else "", withheld=withheld)


def no_key(host: str) -> str:
    return NO_KEY if host == "pi" else "no key for Jev (set TYPESAFE_API_KEY)"


def nothing_sent(reason: str) -> str:
    return f"nothing is sent to Jev: {reason}"


def route_for(options: Options, env: Mapping[str, str]) -> Route | None:
    """Returns None if Jev is not configured. Raises PassFailed if it is configured wrongly."""
    arguments = preset_of(options).route_arguments
    return resolve_route(env, route=options.route, base_url=options.base_url, model=options.model, **arguments)
