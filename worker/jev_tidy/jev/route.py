"""Where Jev is asked, with which key and under which limits. Pure."""

import ipaddress
import json
import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from urllib.parse import urlsplit

import msgspec

from jev_tidy.jev.errors import Misconfigured

# How a host hands over what pi has for the route's provider.
KEY_VARIABLE = "JEV_TIDY_KEY"
KEY_SOURCE_VARIABLE = "JEV_TIDY_KEY_SOURCE"
URL_VARIABLE = "JEV_TIDY_PROVIDER_URL"
"""As in pi's models.json, where it ends in the API's version."""
HEADERS_VARIABLE = "JEV_TIDY_HEADERS"
"""A JSON object."""
PRICES_VARIABLE = "JEV_TIDY_PRICES"
"""A JSON object from pi's catalogue: by model, the dollars for a million input tokens."""
WITHHELD_VARIABLE = "JEV_TIDY_WITHHELD"
"""Why nothing may be sent."""

_VERSION, _ENDPOINT = "/v1", "/systemone"
_PATH = _VERSION + _ENDPOINT


@dataclass(frozen=True)
class Limits:
    """TypeSafe's documented limits, unless a route has lower ones."""

    state_tokens: int = 32_000
    """The state and the longest question."""
    request_tokens: int = 64_000
    """The state and all questions."""
    questions: int = 1_000
    """TypeSafe states no limit; this is the most that is known to have been answered."""
    body_bytes: int = 32 * 2**20


@dataclass(frozen=True)
class Route:
    name: str
    url: str = field(repr=False)
    """The endpoint. It may hold credentials: show `public_url`."""
    model: str
    key: str | None = field(default=None, repr=False)
    key_source: str = "no key"
    limits: Limits = Limits()
    price: float = 0.042
    """US dollars for a million input tokens. Output is free. The version that answers may have another."""
    is_price_listed: bool = False
    """pi's catalogue gave it, so it holds whichever version answers."""
    silence_s: float = 10
    """How long a connection may be silent before the attempt is given up, as in TypeSafe's SDK."""
    headers: tuple[tuple[str, str], ...] = field(default=(), repr=False)
    """The provider's, from pi. They may hold credentials."""

    @property
    def host(self) -> str:
        return urlsplit(self.url).netloc.rpartition("@")[2]

    @property
    def public_url(self) -> str:
        return urlsplit(self.url)._replace(netloc=self.host).geturl()

    @property
    def is_loopback(self) -> bool:
        name = (urlsplit(self.url).hostname or "").rstrip(".")
        try:
            address = ipaddress.ip_address(name)
        except ValueError:
            return re.fullmatch(r"(.*\.)?localhost|127[.\d]*", name) is not None
        address = getattr(address, "ipv4_mapped", None) or address
        return address.is_loopback or address.is_unspecified


# Until it is resolved, a route's `url` is its base and `key_source` is its own variable.
_HOSTED = {
    route.name: route
    for route in (
        Route("typesafe", "https://api.typesafe.ai", "jev-latest", key_source="TYPESAFE_API_KEY"),
        # OpenRouter lists 262k tokens, but Jev is slower and less accurate past its ordinary limits.
        Route("openrouter", "https://openrouter.ai/api", "~typesafe/jev-latest", key_source="OPENROUTER_API_KEY"),
        Route(
            "vercel",
            "https://ai-gateway.vercel.sh/typesafe",
            "typesafe-ai/jev",
            key_source="AI_GATEWAY_API_KEY",
            limits=Limits(request_tokens=32_000),
        ),
        Route("opencode", "https://opencode.ai/inference/systemone", "jev-1.14", key_source="OPENCODE_API_KEY"),
    )
}
_COMCHATX = Route(
    "comchatx", "http://127.0.0.1:8081/providers/typesafe", "jev-latest", "cmx-placeholder-key", "the ComChatX proxy"
)
# Ollama's limits on questions and bytes, inside the 25,600-token context of the jev-style server. A CPU is slow.
_LOCAL = Route("local", "", "jev-latest", limits=Limits(24_000, 24_000, 64, 64 * 2**10), price=0, silence_s=120)


def resolve_route(
    env: Mapping[str, str],
    *,
    route: str = "typesafe",
    base_url: str | None = None,
    model: str | None = None,
    proxy: bool = False,
    model_variable: str | None = None,
) -> Route | None:
    """Returns None if Jev is not configured. Raises Misconfigured."""
    env = {name: value.strip() for name, value in env.items() if value.strip()}
    base, base_source = _base(env, route, base_url or "")
    if not (found := _service(env, route, bool(base), proxy)):
        return None
    # The gateways have their own names for the models.
    sdk_model = env.get("TYPESAFE_DEFAULT_MODEL") if route == "typesafe" or found is _LOCAL else None
    model = _first_model(env.get(model_variable or ""), model, sdk_model, found.model)
    url = _checked_base(base or found.url, base_source) + _PATH
    if found.name in _HOSTED:
        # The user's setting comes first, and the SDK's two variables go together.
        is_settled = bool(base_url or (base and found.key_source == _HOSTED[route].key_source))
        url, headers = _as_in_pi(env, url, found.url, is_settled)
        found = replace(found, headers=headers)
        if listed := _listed_price(env, model):
            return replace(found, url=url, model=model, price=listed, is_price_listed=True)
    is_free = model.endswith("-free") or not found.price
    return replace(found, url=url, model=model, price=0 if is_free else price_of(model, found.price))


def _base(env: Mapping[str, str], route: str, base_url: str) -> tuple[str, str]:
    """Returns the address that the user gave, which may be empty, and where they gave it."""
    if "://" in route:
        return route.strip().rstrip("/").removesuffix(_PATH).removesuffix(_VERSION), "the route setting"
    if route == "typesafe" and not base_url.strip():
        return env.get("TYPESAFE_BASE_URL", ""), "TYPESAFE_BASE_URL"
    return base_url.strip(), "the base URL setting"


def _service(env: Mapping[str, str], route: str, has_base: bool, proxy: bool) -> Route | None:
    """Returns who is asked, with the key, or None for want of a key."""
    if "://" in route:
        return _LOCAL
    if route not in _HOSTED:
        raise Misconfigured(f"the route setting must be {', '.join(_HOSTED)} or the http(s) URL of a local server")
    if proxy and route == "typesafe":
        # At another address, the proxy still puts the real key in.
        return (has_base and _with_key(_HOSTED[route], env)) or _COMCHATX
    return _with_key(_HOSTED[route], env)


def _first_model(*names: str | None) -> str:
    model = next(name.strip() for name in names if name and name.strip())
    if not _is_token(model):
        raise Misconfigured("the name of Jev's model must be printable ASCII without spaces")
    return model


def _listed_price(env: Mapping[str, str], model: str) -> float:
    """Returns 0 where there is none, which is also what pi lists for a price that it does not know."""
    try:
        return msgspec.json.decode(env.get(PRICES_VARIABLE, "{}"), type=dict[str, float]).get(model, 0)
    except msgspec.DecodeError:
        return 0


def price_of(model: object, otherwise: float) -> float:
    """Returns the price of the version in a model's name. An alias names none."""
    if not (version := re.search(r"jev-(\d{1,4})\.(\d{1,4})", str(model))):
        return otherwise
    return 0.021 if (int(version[1]), int(version[2])) >= (1, 16) else Route.price


def _as_in_pi(
    env: Mapping[str, str], url: str, public: str, is_settled: bool
) -> tuple[str, tuple[tuple[str, str], ...]]:
    """A provider that pi has at a gateway is asked there, and the gateway's headers go nowhere else."""
    gateway = env.get(URL_VARIABLE, "").rstrip("/")
    if gateway and gateway != public + _VERSION:
        at_gateway = _checked_base(gateway, "the baseUrl in pi's models.json") + _ENDPOINT
        if is_settled and url != at_gateway:
            return url, ()
        url = at_gateway
    return url, provider_headers(env)


def provider_headers(env: Mapping[str, str]) -> tuple[tuple[str, str], ...]:
    """Raises Misconfigured."""
    try:
        headers = tuple((name, value.strip()) for name, value in json.loads(env.get(HEADERS_VARIABLE) or "{}").items())
    except (ValueError, AttributeError):
        raise Misconfigured(f"{HEADERS_VARIABLE} must be a JSON object of texts") from None
    if not all(re.fullmatch(r"[\w!#$%&'*+.^`|~-]+\n[ -~]*", "\n".join(header), re.ASCII) for header in headers):
        raise Misconfigured("the headers in pi's models.json must be printable ASCII, with no space in a name")
    return headers


def _with_key(route: Route, env: Mapping[str, str]) -> Route | None:
    key = env.get(KEY_VARIABLE) or env.get(route.key_source)
    if not key:
        return None
    source = env.get(KEY_SOURCE_VARIABLE, KEY_VARIABLE) if KEY_VARIABLE in env else route.key_source
    if not _is_token(key):
        raise Misconfigured(f"the key from {source} must be printable ASCII without spaces; copy it again")
    return replace(route, key=key, key_source=source)


def _is_token(text: str) -> bool:
    return re.fullmatch(r"[!-~]+", text) is not None


def _checked_base(base: str, source: str) -> str:
    try:
        parts = urlsplit(base)
        usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        usable = False
    if not usable or not base.isprintable() or re.search(r"[ ?#\\]", base):
        raise Misconfigured(f"{source} must be an http(s) URL with a host and no query")
    return base.rstrip("/")
