"""Finds passwords that are given to a command, by where they stand. Pure."""

import itertools
import re
from collections.abc import Iterator
from typing import NamedTuple

from jev_tidy.jev.secret_names import Secrecy, is_secret

_PROGRAMS_BY_FLAG = {
    "-P": "zip unzip zipcloak sqlcmd bcp osql isql tsql ipmitool mosquitto_pub mosquitto_sub ssh-keygen security",
    "-p": "sshpass login mongo mongosh mongodump mongorestore mongoexport mongoimport cqlsh cypher-shell useradd "
    "usermod security smbmap rdesktop unar",
    "-w": "ldapsearch ldapadd ldapmodify ldapdelete ldappasswd ldapwhoami smbpasswd security",
    "-a": "redis-cli redis-benchmark valkey-cli ldappasswd",
    "-s": "ldappasswd slappasswd",
    "-k": "openssl",
    "-K": "openssl",
    "-hmac": "openssl",
    "-N": "ssh-keygen",
    "-c": "snmpget snmpset snmpwalk",
    "-A": "snmpget snmpset snmpwalk",
    "-X": "snmpget snmpset snmpwalk",
    "-b": "secret",
    "--body": "secret",
    "--value": "secret secrets put-parameter",
    "--secret-string": "secretsmanager",
    "input_pw": "pdftk",
    "user_pw": "pdftk",
    "owner_pw": "pdftk",
    "password": "nmcli",
    "wifi-sec.psk": "nmcli",
    "auth": "redis-cli valkey-cli",
    "AUTH": "redis-cli valkey-cli",
    "requirepass": "redis-cli valkey-cli",
}
"""A program here is any word of the command, so that sudo, docker exec and the like make no difference."""
_FLAGS = {
    program: {flag for flag, programs in _PROGRAMS_BY_FLAG.items() if program in programs.split()}
    for program in " ".join(_PROGRAMS_BY_FLAG.values()).split()
}
_JOINED = dict.fromkeys(["7z", "7za", "7zz", "7zr", "rar", "unrar"], "-h?p")
_PASSWORD_FLAG = re.compile(
    r"(?i)--?(?:[a-z-]*(?:password|passwd|passphrase)|(?:[a-z]+-|require|(?:src|dest)?(?:store|key))?(?:pass|pwd?))"
)
_NOT_A_PASSWORD_FLAG = re.compile(r"--?(?:no|ask|skip|prompt|with|first|second|single|two|multi)-")
_INSIDE_WORD = re.compile(r"(?i)(?:pass:|/(?:p|pass|password):|--from-literal=[\w.-]+=|(?:-|-store|\S*,)pass=)(.+)")
_USER_FLAGS = {"-u", "-U", "--user", "--username", "-a", "--auth"}
_NO_PASSWORD = re.compile(
    "mkdir|cp|install|git|diff|patch|tsc|npx|cargo|pytest|grep|rg|ps|journalctl|mysql|mariadb|mysqldump|ssh|scp|rsync"
    "|compose|docker-compose|kubectl|perl|sed|xargs|tmux|pi|claude|nmap|wget"
)
"""Their -p and -P are known to mean something else."""
_ENDS_IN_PASSWORD = re.compile(
    r"(?:^|[ /(])(?:htpasswd(?: \S+)*? -[a-zA-Z]*b[a-zA-Z]* |mosquitto_passwd -\S*b|openssl passwd |mkpasswd "
    r"|(?:wpa_passphrase|net user|add_user|(?:change|set)[_-]password|secrets? (?:set|put)(?= \S+ [^-])) \S+ "
    r"|mysqladmin .*password |reset-\w+-password |vault login |ConvertTo-SecureString |mc alias set \S+ \S+ )"
)
_MOST_OPERANDS = 4
"""With more, it is a sentence that names the program."""
_READS_PASSWORD = re.compile(
    r"\b(?:chpasswd|(?:smb|ht|vnc)?passwd|kinit|cryptsetup|sudo(?: -\w+)* -\w*S|secrets? (?:set|put|create))\b"
    r"(?![/:])(?<!etc/passwd)|--pass\w*-(?:stdin|fd)|--with-token|-pass\w* stdin"
)
_CUE = re.compile(
    r"""\s-|/p:|pass|secret|add_user|net user|vault login|mc alias|_pw |"-|'-"""
    r"|redis-cli|valkey-cli|kinit|cryptsetup"
)
_LINE = re.compile(r"(?:[^\n\\]++|\\\r?\n|\\)++")
_QUOTED = r"""'[^']*+'|"(?:[^"\\]++|\\.)*+["]"""
_APOSTROPHE = r"(?<=[A-Za-z])'(?=(?:[stdm]|ll|re|ve) )"
_TOKEN = re.compile(rf"""(?s)&&|\|\||[|;&]|\d?[<>]++|(?:[^\s|;&<>"'`\\]++|\\[^\r\n]|{_APOSTROPHE}|{_QUOTED})++""")
_LIST_ITEM = re.compile(rf"(?:[\w.]*\()?\[?({_QUOTED})[,\])]+")
"""Programs write a command as run(["zip", "-P", ...])."""
_HERE_DOCUMENT = re.compile(r"""<<-?[ ]?["']?(\w{1,40})[^\n]{0,200}\n((?:[^\n]{0,200}\n){1,20}?)\s{0,40}\1\b""")
_MOST_NESTING = 3
_COMMAND_WORDS = 24
"""What a command does is judged by its start."""


class _Word(NamedTuple):
    text: str
    """Without the quotes around it."""
    start: int
    was_quoted: bool = False

    def after(self, chars: int) -> "_Word":
        return _unquoted(self.text[chars:], self.start + chars)


def password_arguments(text: str) -> Iterator[tuple[int, int]]:
    for word in _in_script(_Word(text, 0), _MOST_NESTING):
        if is_secret(Secrecy.SURE, word.text):
            yield word.start, word.start + len(word.text)


def _in_script(script: _Word, nesting_left: int) -> Iterator[_Word]:
    if not nesting_left or not _CUE.search(script.text):
        return
    for line in _LINE.finditer(script.text):
        if not _CUE.search(line[0]):
            continue
        piped: list[_Word] = []
        for words, ending in _commands(line[0], script.start + line.start()):
            head = [word.text[-40:] for word in words[:_COMMAND_WORDS]]
            yield from _after_flags(words)
            if known := _ENDS_IN_PASSWORD.search(" ".join(text.replace(" ", "_") for text in head)):
                yield from _last_operand(words[known.string.count(" ", 0, known.end()) :])
            if _READS_PASSWORD.search(" ".join(head)):
                yield from piped
                yield from (word for before, word in itertools.pairwise(words) if before.text == "<<<")
                opener = next((word.start for word in words if word.text == "<<"), None)
                if opener and (here := _HERE_DOCUMENT.match(script.text, opener - script.start)):
                    yield _Word(here[2].rstrip(), script.start + here.start(2))
            for inner in _quoted_parts(words):
                yield from _in_script(inner, nesting_left - 1)
            piped = _printed(words) if ending == "|" else []


def _commands(line: str, offset: int) -> Iterator[tuple[list[_Word], str]]:
    words: list[_Word] = []
    for token in _TOKEN.finditer(line):
        if token[0] in ("&&", "||", "|", ";", "&"):
            yield words, token[0]
            words = []
        elif item := _LIST_ITEM.fullmatch(token[0]):
            words.append(_unquoted(item[1], offset + token.start() + item.start(1)))
        else:
            words.append(_unquoted(token[0], offset + token.start()))
    yield words, ""


def _unquoted(text: str, start: int) -> _Word:
    for quote in ('"', "'", '\\"'):
        if len(text) >= 2 * len(quote) and text.startswith(quote) and text.endswith(quote):
            return _Word(text[len(quote) : -len(quote)], start + len(quote), was_quoted=True)
    return _Word(text, start)


def _quoted_parts(words: list[_Word]) -> Iterator[_Word]:
    """They may be commands, as in ssh host "..." and system('...')."""
    for word in words:
        if word.was_quoted:
            yield word
        elif " " in word.text:
            yield from (_unquoted(part[0], word.start + part.start()) for part in re.finditer(_QUOTED, word.text))


def _after_flags(words: list[_Word]) -> Iterator[_Word]:
    flags: set[str] = set()
    joined, has_user, may_guess = "", False, True
    for word, following in itertools.pairwise([*words, _Word("", 0)]):
        text, program = word.text, word.text.rpartition("/")[2].rpartition("(")[2].removesuffix(".exe")
        value = "" if re.match(r"-|\d?[<>]", following.text) else following.text
        if text in flags or (_PASSWORD_FLAG.fullmatch(text) and not _NOT_A_PASSWORD_FLAG.match(text)):
            flags.discard(text)  # The second -p of `sshpass -p … ssh -p 22` is a port.
            if value and not re.match(r"(?:pass|env|file|fd):|stdin$", value):
                yield following
        elif "=" in text and text.partition("=")[0] in flags:
            yield word.after(text.index("=") + 1)
        elif text.startswith("-") and text[:2] in flags and not re.fullmatch(r"-k[a-z]+", text):
            yield word.after(2)  # Not openssl's -key, -keyout or -kfile.
        elif "-P" in flags and re.fullmatch(r"-[a-z\d]{1,4}P", text) and value:
            yield following
        elif joined and (flag := re.match(joined, text)):
            yield word.after(flag.end())
        elif inside := _INSIDE_WORD.match(text):
            yield word.after(inside.start(1))
        elif text in ("-p", "-P") and may_guess and _may_be_password(value, has_user):
            yield following
        elif text in _USER_FLAGS:
            has_user = has_user or text != "-a"
            if (user := re.match(r"([\w.@\\-]+)[%:,](?!\1$)(?=[^/\d]|\d+[^\d/])", value)) and may_guess:
                yield following.after(user.end())
        flags |= _FLAGS.get(program, set())
        joined = _JOINED.get(program, joined)
        may_guess = may_guess and not _NO_PASSWORD.fullmatch(program)


def _may_be_password(value: str, has_user: bool) -> bool:
    """For a program that is not known here, whose -p may as well take a port, a path or a profile."""
    if re.fullmatch(r"[\d:.,-]*(?:/tcp|/udp)?|[\w.~$@{}-]*/[\w./-]*|[\w.-]*\.[a-z]{1,4}", value):
        return False
    return has_user or (len(value) >= 6 and " " not in value and re.search(r"[\d!@#%]", value) is not None)


def _last_operand(words: list[_Word]) -> list[_Word]:
    given = itertools.takewhile(lambda word: not re.match(r"\d?[<>]|#", word.text), words)
    operands = [word for word in given if not re.match(r"-|/[a-z]+$", word.text)]
    return operands[-1:] if len(operands) <= _MOST_OPERANDS else []


def _printed(words: list[_Word]) -> list[_Word]:
    """What echo or printf writes into a pipe, less the user of `user:password`."""
    rest = list(itertools.dropwhile(lambda word: word.text.lstrip("$(") not in ("echo", "printf", "yes"), words))[1:]
    return [
        word.after(user.end() if (user := re.match(r"[\w-]+:", word.text)) else 0)
        for word in rest
        if not re.fullmatch(r"-[neE]+|(?:%s|\\n|:)+", word.text)
    ]
