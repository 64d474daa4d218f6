"""Takes secrets out of text before Jev sees it. Pure.

Time is linear: in every pattern, a repeat is bounded, or cannot run past the next place where a match could start.
"""

import re
import shlex
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from jev_tidy.jev.arguments import password_arguments
from jev_tidy.jev.random_words import long_random_words, random_words
from jev_tidy.jev.secret_names import Secrecy, is_secret, looks_random, secrecy
from jev_tidy.jev.vendors import vendors_keys

MARK = "[redacted]"
MAX_DEPTH = 48
"""Jev refuses JSON nested past 64 levels, and a request adds a few of its own."""
TOO_DEEP = "[nested too deeply]"
_GLANCE_CHARS = 200
"""A value is judged by its start."""
_PATHS = ("path", "file_path", "cwd")
_SURE = (Secrecy.SURE, Secrecy.UNLESS_A_SETTING)


def _literal(value: str) -> bool:
    return is_secret(Secrecy.SURE, value)


def _not_a_word(value: str) -> bool:
    return is_secret(Secrecy.LIKELY, value) and not _CODE.match(value) and bool(re.search(r"[\d!@#%]|\w{16}", value))


def _random(value: str) -> bool:
    return is_secret(Secrecy.MAYBE, value)


def _not_prose(value: str) -> bool:
    return _literal(value) and not re.fullmatch(
        r"\w{1,3}|\w+(ed|ing|ly)|wrong|incorrect|invalid|correct|still|empty|weak|strong|long|short|also|just", value
    )


class _Rule(NamedTuple):
    cues: tuple[str, ...]
    """The pattern runs only if the lower-cased text holds one of these, which most text does not."""
    pattern: str
    """The last group that matched is the secret."""
    applies: Callable[[str], bool] = _literal


_ARGUMENT = r"""(?:"([^"\n]++)|'([^'\n]++)|([^\s"'-][^\s"']*+))"""
_PHRASE = r"""(?:"([^"\n]{1,200})"|'([^'\n]{1,200})'|`([^`\n]{1,200})`|(\S{0,500}[^\s.,;:)"'`]))"""
_IS = r"(?: (?:for|to|of|on)(?: \S{1,40}){1,3}?)? (?:is|was|to|be|ist|est|es):? {1,4}(?:now )?"
_RULES = (
    _Rule(
        ("private key",),
        r"(?s)-----BEGIN [A-Z ]{0,20}PRIVATE KEY(?: BLOCK)?-----(?=.{0,100}?[A-Za-z0-9+/]{12})((?:[^-]++|-(?!----))++)",
    ),
    # Formats that detect-secrets lacks, or knows at one length only.
    _Rule(("eyj",), r"(eyJ(?<![\w-]eyJ)[\w-]{8,}+\.[\w-]{4,}+\.[\w.-]*+)"),
    _Rule(
        ("sk-", "sk_", "rk_", "ghp_", "gho_", "ghu_", "ghs_", "ghr_", "_pat_", "glpat-", "xox", "xapp-", "whsec_"),
        r"\b((?:sk-|[sr]k_(?:live|test)_|g?sk_|gh[pousr]_|(?:github|dckr)_pat_|glpat-|xox[a-z]-|xapp-|whsec_)[\w-]{12,}+)",
        looks_random,
    ),
    _Rule(
        ("hf_", "npm_", "pypi-", "xai-", "vck_", "shpat_", "dop_v1_", "sg.", "ya29.", "aiza", "akia", "asia"),
        r"\b((?:hf_|npm_|xai-|vck_|shpat_|dop_v1_)[A-Za-z0-9]{24,}+|(?:pypi-AgE|ya29\.|AIza)[\w-]{20,}+"
        r"|SG\.[\w-]{16,64}\.[\w-]{16,}+|A[KS]IA[A-Z0-9]{16}\b)",
    ),
    _Rule(("hooks.slack", "/webhooks/"), r"(?:hooks\.slack\.com/services|discord\.com/api/webhooks)/([\w/-]{16,}+)"),
    _Rule(
        ("authorization",),
        r"""(?i)authorization\\?["']?\]? ?[:=,] {0,4}\\?["'`]?(?:bearer|basic|token|apikey|bot) ++([^\s"'`\\]++)""",
    ),
    _Rule(("bearer ",), r"(?i)bearer ++([\w.~+/=-]{6,}+)", _not_a_word),
    _Rule(("basic ",), r"Basic ++([A-Za-z0-9+/]{8,}+=*+)", lambda value: value.endswith("=") or looks_random(value)),
    _Rule(("cookie",), r"""(?i)cookie\\?["']?: {0,4}\\?["']?([\w.-]{1,80}=(?:="[^"\n]*+"|[^\n"'])++)"""),
    _Rule(("@",), r"""://[^\s/:"']{0,100}+:(?!\d+[/?])((?:(?!://)[^\s"'])+)(?<!/)@"""),
    _Rule(("@",), r"://([\w-]{16,}+)@", looks_random),
    _Rule(
        ("curl",),
        r"""\s(?:-[a-zA-Z]{0,4}[uU]|--(?:proxy-)?user)[ =]{0,4}"""
        r"""(?:"[^\s:"]{0,99}:([^"\n]++)|'[^\s:']{0,99}:([^'\n]++)|[^\s:]{0,99}:(?!//)([^\s"']++))""",
    ),
    _Rule(("curl",), rf"\s(?:-b|--cookie)[ =]{_ARGUMENT}", lambda value: "=" in value),
    _Rule(("mysql", "mariadb"), rf"(?:mysql|mariadb)[^\n|;&]{{0,200}}? -p{_ARGUMENT}"),
    _Rule(
        ("identified", "password"),
        r"(?i)(?:identified (?:with \w{1,40} )?(?:by|as) {1,4}(?:password )?|password(?:\(| for \S{1,80} ?= ?| ?= ?N))"
        r"""(?:\\?'((?:[^'\n\\]++|''|\\[^'\n])++)|\\?"([^"\n\\]++))""",
    ),
    _Rule(("identified by",), r"""IDENTIFIED BY (?!PASSWORD|RANDOM)([^\s;"'\\]++)"""),
    _Rule(("sqlplus", "expdp", "impdp"), r"""(?:sqlplus|expdp|impdp)(?: -\w{1,9}){0,3} \w{1,40}/([^\s@]++)"""),
    _Rule(("config",), rf"(?i)config(?:ure)? (?:set )?[\w.:/-]{{0,80}}(?:password|secret|token|_key) {_ARGUMENT}"),
    _Rule(("pass",), rf"(?i)\b(?:my|our) (?:\w{{1,20}} )?pass(?:word|phrase){_IS}{_PHRASE}", _not_prose),
    _Rule(("pass",), rf"""(?i)pass(?:word|phrase)(?:{_IS}| )(?:"([^"\s]{{4,99}})"|'([^'\s]{{4,99}})')"""),
    _Rule(("passw", "passp"), rf"(?i)pass(?:word|wort|phrase)(?:{_IS}| ){_PHRASE}", _not_a_word),
    _Rule(
        ("key", "token", "secret"),
        rf"(?i)(?:key|token|secret){_IS}{_PHRASE}",
        lambda value: len(value) >= 8 and _not_a_word(value),
    ),
    _Rule(("key ", "token ", "secret "), r"""(?i)(?:key|token|secret) ["'`]?([\w+/=-]{16,}+)""", _random),
    _Rule(("密码", "密钥", "パスワード"), r"(?:密码|密钥|パスワード)[是为は:： ]{1,3}([!-~]{4,}+)"),
)

_NAME_CUES = ("key", "token", "secret", "pass", "pw", "auth", "cred", "cookie", "sig", "sess", "sid", "jwt", "_pat")
_CUES = {*_NAME_CUES, *(cue for rule in _RULES for cue in rule.cues)}
_NAMED = r"""(?x) (?<![\w-]) (?P<name> [\w-]{2,80}+ ) (?P<joint>
      ["']?,?\s{1,40}["']?value["']?:[ ]                          # name: DB_PASSWORD, value: ...
    | :[ ](?:[|>]-?\r?\n[ ]{1,40} | \w{1,20}[ ]=[ ])              # a YAML block; a declaration with a type
    | \\?["']?\]?[ \t]{0,40}+ (?: :=|=>|=(?!=)|:(?!:) ) [ \t]{0,40}+
    | >(?=[^<\s]{1,200}</)                                        # an XML element
    ) | (?<!\S) (?P<flag> --[\w-]{2,80}+ ) [ ]{1,4} (?![-|>&;])
"""
_VALUE = re.compile(
    r"""(?x) [bfr]? (?: \\"((?:[^\\\n]++|\\(?!"))*+) | "{3}([^"]*+) | "((?:[^"\\\n]++|\\.)*+) | '([^'\n]*+) )
    | `([^`\n]*+) | (?P<bare> (?: [^\s"'`&<,;)}\\] | [,;)}\\](?=[^\s"'`,;)}])(?!\w{1,40}=) | &(?=\w)(?!\w{1,40}=) )++ )
    """
)
_REST_OF_PHRASE = re.compile(r"(?: \w++){1,12}(?=\r?\n|$)")
_CODE = re.compile(
    r"""(?x) [A-Za-z_][\w.?:]{0,80} [(\[] | [(\[{] | [~.]{0,2}/[a-z_.-]+/ | [A-Za-z_]+(\??\.[A-Za-z_]+)+!?$
    | (?i: none|null|nil|undefined|true|false|str|string|bytes|int|number|bool|boolean|any|unknown|async|await|new)?\W*$
    | (?: [A-Za-z]+_[A-Za-z_]*? (?i: key|token|secret|password ) | [a-z]+(Key|Token|Secret|Password) | SecretStr )$
    """
)


def redact(text: str, keep_lines: bool = False) -> str:
    """`keep_lines`: a secret of several lines leaves as many, so that the lines after it keep their numbers."""
    return _masked(text, _secrets(text), keep_lines)


def _masked(text: str, spans: Iterable[tuple[int, int]], keep_lines: bool = False) -> str:
    pieces = []
    done = 0
    for start, end in sorted(spans):
        if start >= done:
            pieces += [text[done:start], MARK]
        if keep_lines:
            pieces.append("\n" * text.count("\n", max(start, done), end))
        done = max(done, end)
    return "".join([*pieces, text[done:]])


def redact_json(value: Any) -> Any:
    """For a call's input. Beyond `redact`, random words go, and whatever stands under a name such as "password"."""
    return _redact_json(value, Secrecy.NONE, MAX_DEPTH)


def _redact_json(value: Any, level: Secrecy, depth_left: int, name: str = "") -> Any:
    if isinstance(value, str):
        if is_secret(level, value[:_GLANCE_CHARS]):
            return MARK
        return _masked(value, [*_secrets(value), *(() if name in _PATHS else random_words(value, name))])
    if not isinstance(value, dict | list | tuple):
        return MARK if level in _SURE and type(value) in (int, float) and is_secret(level, str(value)) else value
    if not depth_left:
        return TOO_DEEP
    if not isinstance(value, dict):
        if value and all(isinstance(item, str) for item in value):
            value = _without_password_arguments(value)
        return [_redact_json(item, level, depth_left - 1, name) for item in value]
    redacted = {}
    for key, item in value.items():
        name = str(value.get("name", value.get("key")) if key == "value" else key)[-_GLANCE_CHARS:]
        inner = level if level in _SURE else secrecy(name)
        redacted[redact(str(key))] = _redact_json(item, inner, depth_left - 1, name)
    return redacted


def _without_password_arguments(words: Sequence[str]) -> list[str]:
    """Some tools take a command as a list of its words."""
    command = shlex.join(words)
    passwords = {command[start:end] for start, end in password_arguments(command)}
    return [MARK if word in passwords else word for word in words]


def _secrets(text: str) -> Iterator[tuple[int, int]]:
    yield from password_arguments(text)
    yield from long_random_words(text)
    yield from vendors_keys(text)
    lower = text.lower()
    cues = set(filter(lower.__contains__, _CUES))
    if not cues:
        return
    for rule in _RULES:
        if not cues.isdisjoint(rule.cues):
            for match in re.finditer(rule.pattern, text):
                start, end = match.span(match.lastindex or 0)
                if rule.applies(text[start:end][:_GLANCE_CHARS]):
                    yield start, end
    if not cues.isdisjoint(_NAME_CUES):
        yield from _named_values(text)


def _named_values(text: str) -> Iterator[tuple[int, int]]:
    done = 0
    for named in re.finditer(_NAMED, text):
        name = named["name"] or named["flag"]
        level = secrecy(name)
        if level is Secrecy.NONE or named.end() < done:
            continue
        glance = _VALUE.match(text, named.end(), named.end() + _GLANCE_CHARS)
        if not glance:
            continue
        value = glance[glance.lastindex or 0]
        # After NAME= or a flag, a shell takes even `my_secret` or `a.b` literally.
        in_shell = named["flag"] or (name.isupper() and named["joint"] == "=")
        is_code = glance["bare"] and not in_shell and (_CODE.match(value) or value in (name, "Bearer", "Basic"))
        if is_code or not is_secret(level, value):
            continue
        whole = _VALUE.match(text, named.end()) or glance
        start, done = whole.span(whole.lastindex or 0)
        if whole["bare"] and named["joint"] == ": " and (rest := _REST_OF_PHRASE.match(text, done)):
            done = rest.end()
        yield start, done
