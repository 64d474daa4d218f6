"""Reads shell commands: whether they only look, what they print, what they commit, and what they could write."""

import re

_LONGEST_CHARS = 2000
"""A longer command holds a script, not the names of files to print."""
_LOOKING = re.compile(
    r"(?:cat|head|tail|nl|bat|sed -n|awk|rg|grep|find(?!.* -(?:delete|exec))|fd|ls|tree|wc|sort|uniq|cut|jq|stat|file"
    r"|diff|cd|pwd|which|echo|printf|true|Get-Content|git (?:-C \S+ |--no-pager )?"
    r"(?:status|diff|log|show|blame|grep|ls-files|rev-parse))(?: |$)"
)
_HARMLESS = re.compile(r"""'[^']*'|"(?:[^"\\`$]|\\.|\$(?!\())*"|\\.|\d?>&\d|\d?> ?/dev/null""", re.DOTALL)
"""Quoted words, and redirections that write no file."""
_PRINTER = re.compile(
    r"(?:^|[;&|(\n]|\bdo|\bthen)[ \t]*(?:cat|sed(?! +-i)|awk|head|tail|nl|bat|less|more|type|Get-Content|git show) "
    r"([^;&|>\n]*)(?=[;&|\n]|$|(?<=2)>)"
)
_SEARCH = re.compile(
    r"(?:^|[;&|(]|\b(?:git|xargs|if|-exec) )[ \t!]{0,8}(?:[ef]?grep|rg|ag|ack|findstr|Select-String) "
    r"""(?:'[^'\n]*'|"[^"\n]*"|[^'"\n;&|])*""",
    re.MULTILINE,
)
PLAIN_PRINT = re.compile(r"cat [^\s;&|<>*]+")
"""A command that prints one whole file, and does nothing else."""
PUBLISHING = re.compile(
    r"(?:^|[;&|(] *)(git (?:-\S+ \S+ )?(?:commit|push|merge|revert|cherry-pick|tag(?= [^-|]| -a))"
    r"|gh (?:pr|release) (?:create|merge)|\w+ (?:run )?publish)(?![\w-])",
    re.MULTILINE,
)
"""Its group is the part of a command that commits, pushes or releases."""
TRIMMING = re.compile(
    r""" 2>&1| \| (?:head|tail|grep|rg|sed|cut|sort|uniq|wc|cat|tee)\b(?:'[^']*'|"[^"]*"|(?! \|)[^;&|\n])*"""
)
"""The parts of a command that only trim its output."""


def only_looks(command: str) -> bool:
    """Returns whether it is known to be a read, a search or a listing. Anything unknown may act."""
    if len(command) > _LONGEST_CHARS or re.search(r"[>`]|\$\(", bare := _HARMLESS.sub("_", command)):
        return False
    return all(_LOOKING.match(part.strip()) for part in re.split(r"[;&|\n]", bare) if part.strip())


def words_printed(command: str) -> tuple[str, ...]:
    """Returns the arguments of each part that prints files."""
    printed = " ".join(_PRINTER.findall(command[:_LONGEST_CHARS]))
    return tuple(word.strip("'\"") for word in printed.split())


def could_write(command: str) -> str:
    """Returns all of it but what it searches for. What `echo` prints is between quotes, so those become line ends."""
    return re.sub("['\"]", "\n", _SEARCH.sub("", command))
