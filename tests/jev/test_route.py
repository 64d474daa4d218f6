"""Which settings and variables lead to which address, key and model. Nothing here connects."""

import pytest

from jev.inquiries import KEY
from jev_tidy.jev.errors import Misconfigured
from jev_tidy.jev.route import Route, resolve_route

HOSTED = {
    "typesafe": ("TYPESAFE_API_KEY", "https://api.typesafe.ai/v1/systemone"),
    "openrouter": ("OPENROUTER_API_KEY", "https://openrouter.ai/api/v1/systemone"),
    "vercel": ("AI_GATEWAY_API_KEY", "https://ai-gateway.vercel.sh/typesafe/v1/systemone"),
    "opencode": ("OPENCODE_API_KEY", "https://opencode.ai/inference/systemone/v1/systemone"),
}
KEYED = {"TYPESAFE_API_KEY": KEY}


@pytest.mark.parametrize("name", HOSTED)
def test_a_route_takes_its_own_key_and_no_other(name):
    variable, url = HOSTED[name]
    others = {other: "another-key" for other, _ in HOSTED.values() if other != variable}
    assert resolve_route(others | {variable: " "}, route=name) is None
    route = resolve_route(others | {variable: f" {KEY}\n"}, route=name)
    assert (route.url, route.key, route.key_source) == (url, KEY, variable)
    assert KEY not in repr(route)


def test_the_key_from_login_wins():
    route = resolve_route(KEYED | {"JEV_TIDY_KEY": "saved", "JEV_TIDY_KEY_SOURCE": "/login"})
    assert (route.key, route.key_source) == ("saved", "/login")


def test_typesafes_variables_act_as_in_its_sdk_and_only_on_its_route():
    env = {"TYPESAFE_BASE_URL": "https://mirror.test/jev//", "TYPESAFE_DEFAULT_MODEL": "jev-1.13.0"}
    assert resolve_route(env) is None
    route = resolve_route(env | KEYED)
    assert (route.url, route.model) == ("https://mirror.test/jev/v1/systemone", "jev-1.13.0")
    route = resolve_route(env | KEYED, base_url="https://set.test", model="jev-1.14.0")
    assert (route.host, route.model) == ("set.test", "jev-1.14.0")
    route = resolve_route(env | {"OPENROUTER_API_KEY": KEY}, route="openrouter")
    assert (route.host, route.model) == ("openrouter.ai", "~typesafe/jev-latest")


def test_a_presets_model_variable_wins_only_under_that_preset():
    env = KEYED | {"JEV_MODEL": "pinned", "TYPESAFE_DEFAULT_MODEL": "usual"}
    assert (resolve_route(env).model, resolve_route(env, model_variable="JEV_MODEL").model) == ("usual", "pinned")


@pytest.mark.parametrize("path", ["", "/", "/v1", "/v1/systemone"])
def test_a_local_server_gets_no_key(path):
    route = resolve_route(KEYED | {"JEV_TIDY_KEY": KEY}, route=f"http://localhost:11434{path}")
    assert (route.url, route.key, route.price) == ("http://localhost:11434/v1/systemone", None, 0)


def test_the_comchatx_proxy_never_gets_a_real_key():
    route = resolve_route(KEYED | {"JEV_TIDY_KEY": KEY}, proxy=True)
    assert (route.url, route.key) == ("http://127.0.0.1:8081/providers/typesafe/v1/systemone", "cmx-placeholder-key")
    route = resolve_route(KEYED | {"TYPESAFE_BASE_URL": "https://mirror.test"}, proxy=True)
    assert (route.host, route.key) == ("mirror.test", KEY)
    route = resolve_route({"TYPESAFE_BASE_URL": "https://mirror.test"}, proxy=True)
    assert (route.host, route.key) == ("mirror.test", "cmx-placeholder-key")


@pytest.mark.parametrize(
    ("variable", "value"),
    [
        *(("TYPESAFE_API_KEY", key) for key in ("hush hush", "hush\nhush", "hushé")),
        *(
            ("TYPESAFE_BASE_URL", url)
            for url in ("hush", "ftp://hush", "http://hush:x", "http://[hush", "http://a?hush", "http://a\n/hush")
        ),
    ],
)
def test_a_malformed_variable_is_named_without_its_value(variable, value):
    with pytest.raises(Misconfigured, match=variable) as failure:
        resolve_route(KEYED | {variable: value})
    assert "hush" not in str(failure.value)


def test_an_unknown_route_lists_the_known_ones():
    with pytest.raises(Misconfigured, match="openrouter"):
        resolve_route(KEYED, route="cloud")


def test_loopback_is_known_in_each_spelling():
    near = ["localhost", "LOCALHOST.", "a.localhost", "127.0.0.2", "127.1", "[::1]", "[::ffff:127.0.0.1]", "0.0.0.0"]
    far = ["example.test", "127.example.test", "localhost.test", "192.0.2.1"]
    assert [host for host in near + far if Route("", f"http://me@{host}:1/", "").is_loopback] == near


GATEWAY = {"JEV_TIDY_PROVIDER_URL": "https://gateway.test/jev/", "JEV_TIDY_HEADERS": '{"X-Team": "blue"}'}


@pytest.mark.parametrize("name", HOSTED)
def test_a_provider_that_pi_has_at_a_gateway_is_asked_there(name):
    route = resolve_route(GATEWAY | {"JEV_TIDY_KEY": KEY, "TYPESAFE_BASE_URL": "https://other.test"}, route=name)
    assert (route.url, route.headers) == ("https://gateway.test/jev/systemone", (("X-Team", "blue"),))
    assert "blue" not in repr(route)


def test_a_gateways_headers_go_to_no_other_address():
    for route in (
        resolve_route(GATEWAY | KEYED, base_url="https://other.test"),
        resolve_route(GATEWAY | KEYED | {"TYPESAFE_BASE_URL": "https://other.test"}),
        resolve_route(GATEWAY, route="https://other.test"),
    ):
        assert (route.host, route.headers) == ("other.test", ())


@pytest.mark.parametrize(
    "bad", [{"JEV_TIDY_PROVIDER_URL": "hidden.test"}, {"JEV_TIDY_HEADERS": '{"A": "hidden\\r\\nB: c"}'}]
)
def test_a_bad_gateway_is_refused_and_not_quoted(bad):
    with pytest.raises(Misconfigured, match=r"models\.json") as raised:
        resolve_route(KEYED | bad)
    assert "hidden" not in str(raised.value)
