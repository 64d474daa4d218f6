"""Tells what kind of text an output is, whatever a terminal or a tool has put around its lines."""

import re
from collections.abc import Sequence
from itertools import pairwise

from jev_tidy.policy.digest.structure import code, diff, listing, log, prose, search
from jev_tidy.policy.digest.structure.units import Kind

_SAMPLE_LINES, _SAMPLE_CHARS = 200, 240
_COLOUR = re.compile(r"\x1b\[[0-9;?]{0,40}[A-Za-z]")
_NUMBER = re.compile(r"[ *>]{0,8}(\d{1,7})(?:[#:]?[a-z]{2}\||[#:]\w{2,4}\||#\w{2,4}:|\t|→| ?[|│]|[:-](?!\d)|$)")
_CODE = re.compile(
    r".*(?:[;{}(\[]|\),?|[\w\"'\]],)$|\s*(?://|/\*|\* |#include|#!|@\w|</?\w+[ >]|end$|[\w.\[\]]+ [:+]?= "
    r"|(?:def|class|import|from|return|if|elif|else|for|while|try|with|let|const|fn|func|local|export)\b)"
)
_INDENTED = re.compile(r"\s|\}")
_JSON = re.compile(r'\s*(?:["{\[\]}]|(?:-?[\d.]+|true|false|null),?$)')
_JSON_MEMBER = re.compile(r'[\s\[{]*"[^"]*": ?')
_LOG_RECORD = re.compile(r'\W{0,2}\d{2,4}[-/:]\d\d[-/:]\d\d|\W?(?:INFO|DEBUG|WARN|ERROR)|\{.*"(?:level|severity)":')
_SENTENCE = re.compile(r"\s*(?:[-*] |\d+\. |\|.*\|$|> )|(?:\S+ ){9}|.*[。.]$")
_PROSE_FILE = re.compile(r"\.(?:mdx?|markdown|rst|adoc)\b")
_OTHER_FILE = re.compile(r"\.(?!(?:log|out|txt|csv|tsv|diff|patch|jsonl)$)[A-Za-z]\w*$|[Mm]akefile$|Dockerfile$")
_PRINTS = re.compile(r"(?:^|[;&] ?)(?:cat|sed|head|tail|nl|bat) ([^;&|<>\n]{0,200})")
_SEARCHES = re.compile(r"(?:^|[;&] ?|xargs |git )(?:e?grep|rg|ag|ack|search)\b")
_LISTS = re.compile(r"(?:^|[;&] ?)(?:ls|find|tree|du|ps|git (?:ls-|status|log|branch))[^;&]{0,200}$")


def plain_text(lines: Sequence[str]) -> list[str]:
    """The same lines without colours, trailing space, or the numbers of a numbered read."""
    text = [(_COLOUR.sub("", line) if "\x1b" in line else line).rstrip() for line in lines]
    if text:
        text[0] = text[0].removeprefix("\ufeff")
    first = [line for line in text[:_SAMPLE_LINES] if line]
    numbers = [int(found[1]) for line in first if (found := _NUMBER.match(line))]
    # Search hits are numbered too, but their numbers jump.
    if sum(after == before + 1 for before, after in pairwise(numbers)) > 0.75 * len(first):
        return [line[found.end() :] if (found := _NUMBER.match(line)) else line for line in text]
    return text


def kind_of(text: list[str], path: str, command: str) -> Kind:
    written = list(filter(None, text))
    # An odd step, so that the sample does not fall on every other line.
    sample = [line[:_SAMPLE_CHARS] for line in written[:: len(written) // _SAMPLE_LINES | 1]]

    def share(pattern: re.Pattern[str]) -> float:
        return sum(1 for line in sample if pattern.match(line)) / (len(sample) or 1)

    command = command[:2000]
    files = [path] if path else [word.strip("'\"") for words in _PRINTS.findall(command) for word in words.split()]
    is_prose = any(map(_PROSE_FILE.search, files))
    is_source = any(_OTHER_FILE.search(file) and not _PROSE_FILE.search(file) for file in files)
    searches = _SEARCHES.search(command)
    if not (path and (is_prose or is_source)) and any(diff.OPENING.match(line) for line in written if line[0] in "d@"):
        return "diff"
    if share(_LOG_RECORD) > 0.5:
        return "log"
    if share(_JSON) > 0.9 and share(_JSON_MEMBER) > 0.1:
        return "json"
    if path and (is_prose or is_source):
        return "prose" if is_prose and share(_CODE) < 0.9 else "code"
    if share(search.HIT) > 0.5 and (searches or not share(log.DIAGNOSTIC)):
        return "search"
    if share(log.PASSING) > 0.3 or any(log.is_report(line) for line in written[:100] + written[-100:]):
        return "log"
    if share(listing.ENTRY) > 0.7 and not is_source and not is_prose:
        return "listing"
    # What a program prints is taken for a log when in doubt, since only a log has its errors looked for.
    is_run = " " in command and not (files or searches or "git show" in command)
    is_code = share(_CODE) > 0.4 and (not is_run or share(_INDENTED) > 0.4)
    if is_prose and not is_source:
        return "prose"
    is_script = (
        path and "." not in path.rpartition("/")[2] and any(code.opens_definition(line[:200]) for line in written)
    )
    if is_source or is_script or (is_code and not share(prose.FENCE) and not _LISTS.search(command)):
        return "code"
    if searches or _LISTS.search(command):
        return "search" if searches else "listing"
    is_marked_up = share(prose.FENCE) or (share(prose.HEADING) > 0.02 and share(_SENTENCE) > 0.2)
    return "prose" if is_marked_up or (not is_run and share(_SENTENCE) > 0.4 and "" in text) else "log"
