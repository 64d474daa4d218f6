"""Takes secrets out of text: `mask` for what is sent, which errs towards hiding, and `redact` for what is read. Pure.

Time is linear: in every pattern, a repeat is bounded, or cannot run past the next place where a match could start.
"""

import re
import shlex
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

from jev_tidy.jev.looks import Span, mixed_words, random_words
from jev_tidy.jev.secret_names import PASSWORD, PASSWORD_WORDS, Secrecy, is_secret, looks_random, secrecy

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


def _is_key(value: str) -> bool:
    return len(value) >= 7 and _not_a_word(value)


def _not_prose(value: str) -> bool:
    return _literal(value) and not re.fullmatch(
        r"\w{1,3}|\w+(ed|ing|ly)|wrong|incorrect|invalid|correct|still|empty|weak|strong|long|short|also|just"
        r"|[a-z]+(able|ary|al)|[A-Z][a-z]+ed|null|None|true|false|never|always|only|sent|that|this|what|where|which|here|kept|used|valid",
        value,
    )


class _Rule(NamedTuple):
    cues: str
    """The pattern runs only if the lower-cased text holds one of these words, which most text does not."""
    pattern: str
    """The last group that matched is the secret."""
    applies: Callable[[str], bool] = _literal


# These find passwords that are given to a command, and that may read like any other word.
_ARGUMENT = r"""(?:\\?"([^"\n]++)(?<!\\)|\\"([^"\n\\]++)|'([^'\n]++)|([^\s"'`|&;<>=-][^\s"']*+))"""
_LATER = r"""(?>'[^'\n]{0,80}'(?=\s)|\\\r?\n|[^\n|;&]){0,200}?"""
"""This passes on to a later word of the same command."""
_WORDS = r"(?: ++[^\s|&;<>#]{1,200}+)"
_LAST = rf" ++(?!/[a-z]+\b){_ARGUMENT}(?=(?:[\"']? /[a-z]+| -\w{{1,20}})*+[\"']? *+(?:$|[\n|&;#)`]|\d?>))"
_READER = (
    r"chpasswd|(?<!etc/)(?:smb|ht|vnc)?passwd|kinit|cryptsetup|sudo(?: -\w+){0,3} -\w{0,3}S|secrets? (?:set|put|cr\w+)"
)
_READS = rf"(?:\b(?:{_READER})\b(?![/:])|--pass\w*-(?:stdin|fd)|--with-token|-pass\w* stdin)"
_PROGRAMS_BY_FLAG = {
    r"-[a-z\d]{0,4}P": "zip unzip zipcloak sqlcmd bcp osql isql tsql ipmitool mosquitto_pub mosquitto_sub ssh-keygen",
    "-p": "sshpass login mongo mongosh mongodump mongorestore mongoexport mongoimport cqlsh cypher-shell rdesktop unar",
    "-[pP]": "useradd usermod security",
    r"-h?p(?=\S)": "mysql mysqldump mysqladmin mariadb 7z 7za 7zz rar unrar",
    "-w": "ldapsearch ldapadd ldapmodify ldapdelete ldappasswd ldapwhoami smbpasswd security",
    "(?:-a|auth |AUTH |requirepass )": "redis-cli redis-benchmark valkey-cli",
    "-s": "ldappasswd slappasswd",
    r"(?:-[kK]\b|-hmac|pass:)": "openssl",
    "-N": "ssh-keygen",
    "-[cAX]": "snmpget snmpset snmpwalk",
    r"(?:-b\b|--body|--value|--secret-string|--from-literal=[\w.-]+=)": "secret secrets secretsmanager put-parameter",
    "(?:password|wifi-sec.psk|(?:input|user|owner)_pw) ": "nmcli pdftk mysqladmin",
    r"""(?:-[a-zA-Z]{0,4}[uU]|--(?:proxy-)?user|--auth|-a)[ =]{0,4}["']?[^\s:%,]{0,99}[:%,](?!//)""": "curl http lftp "
    "smbclient",
    r"(?:/p:|\S{0,99}?\bpass=)": "xfreerdp mount",
}
_PHRASE = r"""(?:"([^"\n]{1,200})"|'([^'\n]{1,200})'|`([^`\n]{1,200})`|(\S{0,500}[^\s.,;:)"'`*]))"""
_OF = r"(?: (?:for|to|of|on|de|del|für)(?: \S{1,40}){1,4}?)?"
_IS = _OF + r" (?:is|was|to|be|ist|lautet|est|es|é|è|это|là|هي|-):? {1,4}(?:now )?"
_RULES = (
    *(
        _Rule(
            programs, rf"""\b(?:{programs.replace(" ", "|")})\b{_LATER}[\s"']{flag}(?:["'],)?[ =]{{0,4}}{_ARGUMENT}"""
        )
        for flag, programs in _PROGRAMS_BY_FLAG.items()
    ),
    _Rule("-u", rf"\s(?:-[uU]|--user(?:name)?) (?!-)[^\s:]{{1,80}}+{_LATER} -[pP] (?![\d:]+\b){_ARGUMENT}"),
    _Rule("-u", r"\s(?:-u|--user) ([\w.@-]{1,80}+):(?!\1\b|\d+\b|/)([^\s\"']++)"),
    _Rule(
        "pass pw",
        rf"(?<!\S)--?(?!no-|ask-)(?:[a-z]+-|[a-z]*store|key|require)?(?:pass|password|pwd?)[ =](?!pass:){_ARGUMENT}",
    ),
    _Rule(
        "passwd",
        rf"(?:htpasswd(?: -\w+){{0,4}}? -\w{{0,3}}b\w*|_passwd -\w?b|openssl passwd|mkpasswd){_WORDS}{{0,4}}{_LAST}",
    ),
    _Rule(
        "pass user secret", rf"(?:wpa_passphrase|net user|add_user|[_-]password|secrets? (?:set|put)) [\w.@]++{_LAST}"
    ),
    _Rule(
        "vault secure alias reset-",
        rf"(?:vault login|reset-\w+-password|mc alias set{_WORDS}{{3}}|ConvertTo-SecureString) {_ARGUMENT}",
    ),
    _Rule("sqlplus expdp impdp", r"(?:sqlplus|expdp|impdp)(?: -\w{1,9}){0,3} \w{1,40}/([^\s@]++)"),
    _Rule(
        "echo printf yes",
        r"""(?:echo|printf|yes)(?: -[neE]+| ["']?(?:%s|\\n|:)+["']?)?+ ["']?(?:[\w-]{1,40}:)?"""
        rf"""([^|\n]{{1,200}}?)["']? ?\|{_LATER}{_READS}""",
    ),
    _Rule(
        "<<",
        rf"""{_READS}{_LATER}<<(?:< ?{_ARGUMENT}|-? ?["']?(?P<end>\w++).{{0,200}}\n((?s:.){{1,999}}?)\n\s*+(?P=end))""",
    ),
    _Rule("-----begin", r"(?s)PRIVATE KEY(?: BLOCK)?-----(?=.{0,100}?[A-Za-z0-9+/]{12})((?:[^-]++|-(?!----))++)"),
    _Rule("eyj", r"(eyJ(?<![\w-]eyJ)[\w-]{8,}+\.[\w-]{4,}+\.[\w.-]*+)"),
    _Rule(
        "sk- k_ gh gl xox hf_ npm_ aiza akia asia abia",
        r"\b((?:sk-|[sr]k_|gh[pousr]_|gl(?:pat|dt)-|xox[a-z]-|hf_|npm_|AIza|A[KSB]IA)[\w-]{12,}+)",
        looks_random,
    ),
    _Rule(":", r"(\d{8,10}:[\w-]{35})"),
    _Rule("hooks", r"(?:hooks\.slack\.com/services|discord\.com/api/webhooks)/([\w/-]{16,}+)"),
    _Rule("authorization", r"""(?i)authorization\W{1,9}(?:bearer|basic|token|apikey|bot) ++([^\s"'`\\]++)"""),
    _Rule("bearer basic", r"(?:[Bb]earer|Basic) ++([\w.~+/=-]{6,}+)", _not_a_word),
    _Rule("cookie", r"""(?i)cookie\\?["']?: {0,4}\\?["']?([\w.-]{1,80}=(?:="[^"\n]*+"|[^\n"'])++)"""),
    _Rule("curl", rf"\s(?:-b|--cookie)[ =]{_ARGUMENT}", lambda value: "=" in value),
    _Rule("://", r"""://[^\s/:"']{0,100}+:(?!\d+[/?])((?:(?!://)[^\s"'])+)(?<!/)@"""),
    _Rule("://", r"://([\w-]{16,}+)@", looks_random),
    _Rule(
        "identified password",
        r"(?i)(?:identified (?:with \w{1,40} )?(?:by|as) {1,4}(?:password )?|password(?:\(| for \S{1,80} ?= ?| ?= ?N))"
        r"""(?:\\?'((?:[^'\n\\]++|''|\\[^'\n])++)|\\?"([^"\n\\]++))|(?-i:IDENTIFIED BY )([^\s;"'\\]++)""",
    ),
    _Rule("pass", rf"(?:ENV \w{{0,40}}PASSWORD |/pass(?:word)?:){_ARGUMENT}"),
    _Rule("config", rf"(?i)config(?:ure)? (?:set )?[\w.:/-]{{0,80}}(?:password|secret|token|_key) {_ARGUMENT}"),
    # A user and a password: as two arguments, in a sentence, in .netrc and in .pgpass.
    _Rule("auth login cred", r"""(?i)(?:auth|login|credentials?)\W{0,4}[(\[]["'][^"'\n]{1,80}["'], ?["']([^"'\n]++)"""),
    _Rule("admin root login cred", rf"(?i)\b(?:admin|root|(?:login|creds|credentials):? \S{{1,40}}) / {_PHRASE}"),
    _Rule("password", r"(?m)(?:\blogin \S{1,80}\s{1,20}password |^[ \t|]{0,20}password (?=\S++\r?$))(\S++)"),
    _Rule(":5432:", r":5432:[^\s:]{1,80}:[^\s:]{1,80}:([^\s\"']++)"),
    _Rule(PASSWORD_WORDS, rf"""(?i){PASSWORD}(?:{_IS}| )(?:"([^"\s]{{4,99}})"|'([^'\s]{{4,99}})')"""),
    _Rule(PASSWORD_WORDS, rf"(?i){PASSWORD}(?:{_IS}){_PHRASE}", _not_prose),
    _Rule(PASSWORD_WORDS, rf"(?i){PASSWORD}m?[ |*]{{1,5}}{_PHRASE}", _not_a_word),
    _Rule(PASSWORD_WORDS, rf"{PASSWORD}(?<![ -~])[是为為は는은를:： ]{{1,3}}([!-~]{{4,}}+)"),
    _Rule(PASSWORD_WORDS, rf"(?im){PASSWORD}:\**\r?\n[\n|]?(\S++)\r?$"),
    _Rule("password", r"(?<!\S)(\S++) (?:is|as) (?:the|my|our) password", _not_prose),
    _Rule(
        "pin pw psk p/w",
        r"""\b(?:(?:PIN|pin)(?: is|:| ?=) ?(\d{4,12})\b|(?:pwd?|psk|p/w)(?:=|: )([^\s&"'/$(),.]++)(?![.(]\w))""",
    ),
    _Rule("key token secret", rf"(?i)(?:key|token|secret)(?:{_IS}| ){_PHRASE}", _is_key),
)
_NAME_CUES = f"{PASSWORD_WORDS} key token secret pass pw auth cred cookie sig sess sid jwt _pat".split()
_CUES = {*_NAME_CUES, *(cue for rule in _RULES for cue in rule.cues.split())}
_AFTER_PASSWORD = re.compile(
    rf"(?i)(?:{PASSWORD}(?:(?<![ -~])|[a-z]{{0,3}}+(?![\w/]|\.\w))"
    r"|\b(?:pwd?(?= ?[:=]| is)|pin|psk|creds|credentials|secret|pass(?= ?[:=]| is)|(?:user|login):? \S{1,40} pass)\b)"
    r"[\s:=*|]*+((?:\S++(?<![.?])[ \t]++){0,11}+\S*+)"
)
"""The rest of the sentence, up to twelve words, since no list could hold every way to say "for the server is"."""
_NAMED = r"""(?x) (?<![\w-]) (?P<name> [\w-]{2,80}+ ) (?P<joint>
      ["']?,?\s{1,40}["']?value["']?(?::[ ]|=)                        # name: DB_PASSWORD, value: ...
    | :[ ](?:[|>]-?\r?\n[ ]{1,40} | \w{1,20}[ ]=[ ])              # a YAML block; a declaration with a type
    | \\?["'`]?\]?\*{0,2}[ \t]{0,40}+ (?: :=|=>|=(?!=)|:(?!:) ) (?:\*\*(?=[ ]))? [ \t]{0,40}+
    | (?<=[A-Z])["'],[ ]?(?=["'](?![A-Z_]++["']))                 # define('DB_PASSWORD', ...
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


def redact(text: str) -> str:
    return masked(text, secrets_in(text))


def mask(text: str) -> str:
    """Beyond `redact`, it hides whatever could be a password: Jev needs only the gist."""
    after = (match.span(1) for match in _AFTER_PASSWORD.finditer(text))
    return masked(text, [*secrets_in(text), *mixed_words(text), *(span for span in after if span[0] < span[1])])


def masked(text: str, spans: Iterable[Span], keep_lines: bool = False) -> str:
    """`keep_lines`: a secret of several lines leaves as many, so that the lines after it keep their numbers."""
    pieces = []
    done = 0
    for start, end in sorted(spans):
        if start >= done:
            pieces += [text[done:start], MARK]
        if keep_lines:
            pieces.append("\n" * text.count("\n", max(start, done), end))
        done = max(done, end)
    return "".join([*pieces, text[done:]])


def mask_json(value: Any, level: Secrecy = Secrecy.NONE, depth_left: int = MAX_DEPTH, name: str = "") -> Any:
    """For a call's input. Beyond `mask`, it hides whatever stands under a name such as "password"."""
    if isinstance(value, str):
        return MARK if is_secret(level, value[:_GLANCE_CHARS]) else redact(value) if name in _PATHS else mask(value)
    if not isinstance(value, dict | list | tuple):
        return MARK if level in _SURE and type(value) in (int, float) and is_secret(level, str(value)) else value
    if not depth_left:
        return TOO_DEEP
    if not isinstance(value, dict):
        if value and all(isinstance(item, str) for item in value):
            value = _without_passwords(value)
        return [mask_json(item, level, depth_left - 1, name) for item in value]
    redacted = {}
    for key, item in value.items():
        name = str(value.get("name", value.get("key")) if key == "value" else key)[-_GLANCE_CHARS:]
        inner = level if level in _SURE else secrecy(name)
        redacted[mask(str(key))] = mask_json(item, inner, depth_left - 1, name)
    return redacted


def _without_passwords(words: Iterable[str]) -> list[str]:
    """Some tools take a command as a list of its words."""
    command = shlex.join(words)
    passwords = {command[start:end] for start, end in secrets_in(command)}
    return [MARK if word in passwords else word for word in words]


def secrets_in(text: str) -> Iterator[Span]:
    """Yields those that a name, a place, a format or a key's looks give away."""
    yield from random_words(text)
    lower = text.lower()
    cues = set(filter(lower.__contains__, _CUES))
    for rule in _RULES:
        if not cues.isdisjoint(rule.cues.split()):
            for match in re.finditer(rule.pattern, text):
                start, end = match.span(match.lastindex or 0)
                if rule.applies(text[start:end][:_GLANCE_CHARS]):
                    yield start, end
    if not cues.isdisjoint(_NAME_CUES):
        yield from _named_values(text)


def _named_values(text: str) -> Iterator[Span]:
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
