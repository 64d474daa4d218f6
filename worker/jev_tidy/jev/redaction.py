"""Takes secrets out of text: `mask` is blunt, for Jev, and `secrets_in` is precise, for a reader. Pure.

Time is linear: in every pattern, a repeat is bounded, or cannot run past the next place where a match could start.
A repeated group that holds a lookahead is atomic rather than possessive, which Python before 3.11.5 gets wrong.
"""

import re
import shlex
from collections.abc import Iterable, Iterator
from typing import Any

from jev_tidy.jev.looks import Span, mixed_words, password_like_words
from jev_tidy.jev.secret_names import PASSWORD, PASSWORD_WORDS, PLACEHOLDER, is_secret, telling_words

MARK = "[redacted]"
MAX_DEPTH = 48
"""Jev refuses JSON nested past 64 levels, and a request adds a few of its own."""
TOO_DEEP = "[nested too deeply]"
_GLANCE_CHARS = 200
"""A value is judged by its start."""
_PATHS = ("path", "file_path", "cwd")
"""Values under these names are masked less. To add the other paths of actions.py would let more out."""

# Jev needs only the gist, so it gets nothing of a paragraph after a cue.
_CUE = (
    rf"(?:{PASSWORD}|secret|credential|mnemonic|securestring)(?:[a-z]{{0,3}}+(?!\.[a-z]{{1,4}}\b)|(?<![ -~]))"
    r"|(?:key|token|pass|pwd?|auth|authorization|cookie|login|seed|pin)"
    r"(?:s?(?:_[a-z]{1,20}){0,4}(?=\W{0,4}[:=])| is:? )"
    r"|(?<![a-z])(?:(?:api|access|auth)?(?:key|token)|pin|psk|creds|bearer|cvv|cvc|t?otp|2fa|iban|ssn"
    r"|(?:recovery|backup|security|access|verification|seed|pass|card|api)[ _-]?(?:code|phrase|word|number|key)s?"
    r"|identified (?:by|with|as)|(?:user|login):? \S{1,40} pass|sudo(?: -\w+){0,3} -\w{0,3}S|put-parameter|kinit"
    r"|cryptsetup|vault login|expdp|impdp|net user|add_user|mc alias|pdftk)(?![a-z/]|\.[a-z])"
)
_WITHHELD = (
    # A paragraph goes on if it ends with a cue or a colon, or opens a heredoc.
    rf"(?is)(?:{_CUE})[\s.:=*|]*+((?:(?:{_CUE})[\s.:=*|]*+|<<.*|.)+?)(?:(?<![:\s])[ \t\r]*+\n[ \t\r]*+\n|\Z)",
    r"\b(?:echo|printf|yes) ([^|\n]{1,250}+)\|(?![|]| (?:sudo )?tee )",  # What is piped may be a password.
    r"(\d(?:[ -]?\d){5,})",
)

# These find passwords that are given to a command, and that may read like any other word.
_ARGUMENT = r"""(?:\\?"([^"\n]++)(?<!\\)|\\"([^"\n\\]++)|'([^'\n]++)|([^\s"'`|&;<>=-][^\s"']*+))"""
_LATER = r"""(?>'[^'\n]{0,80}'(?=\s)|\\\r?\n|[^\n|;&]){0,200}?"""
"""This passes on to a later word of the same command."""
_PROGRAMS_BY_FLAG = {
    r"-[a-z\d]{0,4}P": "zip unzip zipcloak sqlcmd bcp osql isql tsql ipmitool mosquitto_pub mosquitto_sub ssh-keygen",
    "-p": "sshpass login mongo mongosh mongodump mongorestore mongoexport mongoimport cqlsh cypher-shell rdesktop unar",
    "-[pP]": "useradd usermod security",
    r"-h?p(?=\S)": "mysql mysqldump mysqladmin mariadb 7z 7za 7zz rar unrar",
    "-w": "ldapsearch ldapadd ldapmodify ldapdelete ldappasswd ldapwhoami smbpasswd security",
    "(?:-a|auth |AUTH |requirepass )": "redis-cli redis-benchmark valkey-cli",
    r"(?:-[kK]\b|-hmac|pass:)": "openssl",
    "-N": "ssh-keygen",
    "-[cAX]": "snmpget snmpset snmpwalk",
    "(?:--body|-b|--value|--secret-string|--from-literal=[^= ]+=)": "secret secrets secretsmanager",
    r"""(?:-[a-zA-Z]{0,4}[uU]|--(?:proxy-)?user|--auth|-a)[ =]{0,4}["']?[^\s:%,]{0,99}[:%,](?!//)""": "curl http lftp "
    "smbclient",
    "/p:": "xfreerdp",
    "password ": "nmcli",
}
_READS_PASSWORD = r"(?:chpasswd|sudo -\w{0,3}S|--password-stdin)"
_QUOTED = r"""(?:"([^"\n]{1,200})"|'([^'\n]{1,200})'|`([^`\n]{1,200})`)"""
_PHRASE = rf"""(?:{_QUOTED}|(\S{{0,500}}[^\s.,;:)"'`*]))"""
_IS = (
    r"(?: (?:for|to|of|on|de|del|für)(?: \S{1,40}){1,4}?|\. It)?"
    r" (?:is|was|to|be|ist|lautet|est|es|é|è|это|là|هي|-):? {1,4}(?:now )?"
)
_NO_PROSE = (
    r"(?!(?:\w{1,3}|\w{1,30}(?:ed|ing|ly|able|ary|al)|wrong|incorrect|invalid|correct|still|empty|weak|strong|long"
    r"|short|also|just|null|None|true|false|never|always|sent|that|this|what|where|which|here|kept|valid)[.,;:)]?(?!\S))"
)
_NO_WORD = r"(?=[^\s(\[/]{0,80}?(?:[\d!@#%]|\w{16}))(?=\S{6})"
_RULES = {
    programs: rf"""\b(?:{programs.replace(" ", "|")})\b{_LATER}[\s"']{flag}(?:["'],)?[ =]{{0,4}}{_ARGUMENT}"""
    for flag, programs in _PROGRAMS_BY_FLAG.items()
} | {
    "-u": rf"\s(?:-[uU]|--user(?:name)?) (?!-)[^\s:]{{1,80}}+{_LATER} -[pP] (?![\d:]+\b){_ARGUMENT}"
    r"|\s(?:-u|--user) (?P<user>[\w.@-]{1,80}+):(?!(?P=user)\b|\d+\b|/)([^\s\"']++)",
    "pass pw": r"(?<!\S)--?(?!no-|ask-)(?:[a-z]+-|[a-z]*store|key|require)?"
    rf"(?:pass|password|pwd?)[ =](?!pass:){_ARGUMENT}",
    "passwd": rf"(?:htpasswd(?: -\w+){{0,4}}? -\w{{0,3}}b\w*|openssl passwd)(?: [^\s|;&>]++){{0,4}} {_ARGUMENT}",
    "user vault password": rf"(?:(?:net user|add_user) \S{{1,80}}|vault login|set \w{{0,80}}password) {_ARGUMENT}",
    "sqlplus identified": r"sqlplus(?: -\w{1,9}){0,3} \w{1,40}/(\S+?)(?=@[^\s@]*+(?!\S)|\s|$)"
    r"|IDENTIFIED BY ([^\s;\"'\\]++)",
    "chpasswd sudo -stdin": r"""\b(?:echo|printf '%s') ["']?(?:\w{1,40}:)?([^|\n]{1,200}?)["']? \|[^|\n]{0,80}?"""
    rf"{_READS_PASSWORD}|{_READS_PASSWORD}[^<\n]{{0,80}}<<(?:< |\S{{1,20}}\n){_ARGUMENT}",
    "-----begin": r"(?s)PRIVATE KEY(?: BLOCK)?-----(?=.{0,100}?[A-Za-z0-9+/]{12})((?>(?:[^-]++|-(?!----))+))",
    "- _ aiza akia asia abia": r"\b((?:sk-|[sr]k_|gh[pousr]_|gl(?:pat|dt)-|xox[a-z]-|hf_|npm_|AIza|A[KSB]IA)"
    r"(?=[\w-]{0,80}?(?:[A-Za-z]\d+[A-Za-z]|\d{3}|[A-Za-z]{12}))[\w-]{12,}+)",
    "eyj :": r"(eyJ(?<![\w-]eyJ)[\w-]{8,}+\.[\w-]{4,}+\.[\w.-]*+|\d{8,10}:[\w-]{35})",
    "hooks": r"(?:hooks\.slack\.com/services|discord\.com/api/webhooks)/([\w/-]{16,}+)",
    # In a .env file, a value that mixes letters and digits needs no telling name.
    "=": r"""(?m)^[A-Z0-9_]++=["']?(?![0-9a-f]{40})(?=[^-./ \n]*?[A-Za-z][0-9]++[A-Za-z])([\w+=!#-&*]{8,})""",
    "authorization": r"""(?i)authorization\W{1,9}(?:bearer|basic|token|apikey|bot) ++([^\s"'`\\]++)""",
    "bearer basic": rf"(?:[Bb]earer|Basic) ++{_NO_WORD}([\w.~+/=-]{{6,}}+)",
    "cookie": r"""(?i)cookie\\?["']?: {0,4}\\?["']?([\w.-]{1,80}=(?:="[^"\n]*+"|[^\n"'])++)""",
    "curl": rf"\s(?:-b|--cookie)[ =](?=.{{0,200}}?=){_ARGUMENT}",
    "://": r"""://[^\s/:"']{0,100}+:(?!\d+[/?])((?:(?!://)[^\s"'])+)(?<!/)@|://([\w-]{16,}+)@""",
    "identified password": rf"(?i)(?:identified (?:with \w+ )?by |password(?: for \S{{1,80}} =)?[ (]){_QUOTED}",
    "auth login cred": r"""(?i)(?:auth|login|credentials?)\W{0,4}[(\[]["'][^"'\n]{1,80}["'], ?["']([^"'\n]++)""",
    "admin root login cred": rf"(?i)\b(?:admin|root|(?:login|creds|credentials):? \S{{1,40}}) / {_PHRASE}",
    "password": r"(?m)(?:\blogin \S{1,80}\s{1,20}password |^[ \t|]{0,20}password (?=\S++\r?$))(\S++)"
    rf"|(?<!\S){_NO_PROSE}(\S++) (?:is|as) (?:the|my|our) password",
    ":5432:": r":5432:[^\s:]{1,80}:[^\s:]{1,80}:([^\s\"']++)",
    f"{PASSWORD_WORDS} key token secret": rf"(?im)(?:{PASSWORD}|(?:api|secret|access) key){_IS}{_NO_PROSE}{_PHRASE}"
    rf"|(?:{PASSWORD}|key|token|secret)(?:{_IS}|[ |*]{{1,5}}){_NO_WORD}{_PHRASE}"
    rf"|{PASSWORD}(?:(?<![ -~])[是为為は는은를:： ]{{1,3}}([!-~]{{4,}}+)|:\**\r?\n[\n|]?(\S++)\r?$)",
    "pin pw psk p/w": r"\b(?:PIN|pin)(?: is|:| ?=) ?(\d{4,12})\b"
    r"""|\b(?:pwd?|psk|p/w)(?:=|: )([^\s&"'/$(),.]++)(?![.(]\w)""",
    "recovery seed card": r"(?i)(?:recovery code|seed phrase|card number)s?(?: is| are|:):? ([\w -]++)",
}
"""A pattern runs only if the text holds one of the words of its key. The last group that matched is the secret."""
_NAMED = r"""(?x) (?<![\w-]) (?P<name> [\w-]{2,80}+ ) (?P<joint>
      ["']?,?\s{1,40}["']?value["']?(?::[ ]|=)                        # name: DB_PASSWORD, value: ...
    | :[ ](?:[|>]-?\r?\n[ ]{1,40} | \w{1,20}[ ]=[ ])              # a YAML block; a declaration with a type
    | \\?["'`]?\]?\*{0,2}[ \t]{0,40}+ (?: :=|=>|=(?!=)|:(?!:) ) (?:\*\*(?=[ ]))? [ \t]{0,40}+
    | (?<=[A-Z])["'],[ ]?(?=["'](?![A-Z_]++["']))                 # define('DB_PASSWORD', ...
    | >(?=[^<\s]{1,200}</)                                        # an XML element
    ) | (?<!\S) (?P<flag> --[\w-]{2,80}+ ) [ ]{1,4} (?![-|>&;])
"""
_VALUE = re.compile(
    r"""(?x) [bfr]? (?: \\"((?>(?:[^\\\n]++|\\(?!"))*)) | "{3}([^"]*+) | "((?:[^"\\\n]++|\\.)*+) | '([^'\n]*+) )
    | `([^`\n]*+)
    | (?P<bare> (?: [^\s"'`&<,;)}\\] | [,;)}\\](?=[^\s"'`,;)}])(?!\w{1,40}=) | &(?=\w)(?!\w{1,40}=) )+ )
    """
)
_REST_OF_PHRASE = re.compile(r"(?: \w++){1,12}(?=\r?\n|$)")
_CODE = re.compile(
    r"""(?x) [A-Za-z_][\w.?:]{0,80} [(\[] | [(\[{] | [~.]{0,2}/[a-z_.-]+/ | [A-Za-z_]+(\??\.[A-Za-z_]+)+!?$
    | (?i: none|null|nil|undefined|true|false|str|string|bytes|int|number|bool|boolean|any|unknown|async|await|new)?\W*$
    | (?: [A-Za-z]+_[A-Za-z_]*? (?i: key|token|secret|password ) | [a-z]+(Key|Token|Secret|Password) )$
    | (?: SecretStr|Bearer|Basic )$
    """
)


def mask(text: str) -> str:
    """Beyond `secrets_in`, it hides what follows a cue, long numbers, and whatever looks like a password."""
    withheld = (match.span(1) for pattern in _WITHHELD for match in re.finditer(pattern, text))
    return masked(text, [*secrets_in(text), *mixed_words(text), *withheld])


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


def mask_json(value: Any, name: str = "", depth_left: int = MAX_DEPTH) -> Any:
    """Returns a call's input, masked, and without anything that stands under a name such as "password"."""
    if telling_words(name) or re.search(f"(?i){_CUE}", name):
        return MARK
    if isinstance(value, str):
        return masked(value, secrets_in(value)) if name in _PATHS else mask(value)
    if not isinstance(value, dict | list | tuple):
        return MARK if MARK in mask(str(value)) else value
    if not depth_left:
        return TOO_DEEP
    if isinstance(value, dict):
        label = value.get("name", value.get("key"))
        return {
            mask(str(key)): mask_json(item, str(label if key == "value" else key)[-_GLANCE_CHARS:], depth_left - 1)
            for key, item in value.items()
        }
    # Some tools take a command as a list of its words.
    if all(isinstance(item, str) for item in value) and MARK in (command := mask(shlex.join(map(mask, value)))):
        return command
    return [mask_json(item, name, depth_left - 1) for item in value]


def secrets_in(text: str, typed: bool = False) -> Iterator[Span]:
    """Yields those that a name, a place, a format or their looks give away."""
    yield from password_like_words(text, typed)
    yield from _named_values(text)
    lower = text.lower()
    for cues, pattern in _RULES.items():
        if any(cue in lower for cue in cues.split()):
            spans = (match.span(match.lastindex or 0) for match in re.finditer(pattern, text))
            yield from (span for span in spans if not PLACEHOLDER.fullmatch(text, *span))


def _named_values(text: str) -> Iterator[Span]:
    done = 0
    for named in re.finditer(_NAMED, text):
        name = named["name"] or named["flag"]
        at = named.end()
        glance = _VALUE.match(text, at, at + _GLANCE_CHARS)
        if at < done or not glance:
            continue
        value = glance[glance.lastindex or 0]
        if (glance["bare"] and _is_code(named, value)) or not is_secret(name, value):
            continue
        whole = _VALUE.match(text, at) or glance
        start, done = whole.span(whole.lastindex or 0)
        if whole["bare"] and named["joint"] == ": " and (rest := _REST_OF_PHRASE.match(text, done)):
            done = rest.end()
        yield start, done


def _is_code(named: re.Match[str], unquoted: str) -> bool:
    """After NAME= or a flag, a shell takes even `my_secret` or `a.b` literally."""
    if named["flag"] or (named["name"].isupper() and named["joint"] == "="):
        return False
    return unquoted == named["name"] or bool(_CODE.match(unquoted))
