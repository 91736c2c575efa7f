"""What `log_line_prefix` put before each message: read by the setting if it is given, else by its looks."""

from __future__ import annotations

import re
from collections.abc import Iterable
from typing import NamedTuple

_TIME = r"\d{4}-\d\d-\d\d[ T]\d\d:\d\d:\d\d(?:\.\d+)?(?: ?(?:[A-Z]{2,5}|[-+]\d\d(?:\d\d)?)\b)?"
_EPOCH = r"\b\d{10}\.\d{3}\b"
_SESSION = r"\b[0-9a-f]{8}\.[0-9a-f]{1,8}\b"
_ESCAPES = {
    "m": ("time", _TIME),
    "t": ("time", _TIME),
    "n": ("time", _EPOCH),
    "p": ("pid", r"\d+"),
    "c": ("session", _SESSION),
    "u": ("user", ".*?"),
    "d": ("database", ".*?"),
    "a": ("application", ".*?"),
    "s": ("", _TIME),
    "l": ("", r"\d+"),
    "x": ("", r"\d+"),
    "e": ("", r"\w{5}"),
}
_LABELS = {
    "pid": "pid|process",
    "user": "user(?:_?name)?|usr|u",
    "database": "db(?:_?name)?|database|d",
    "application": "app(?:lication)?(?:_?name)?|a",
}
_LABELLED = {
    field: re.compile(rf"(?<![\w.])(?:{label})[=:](\[unknown\]|.*?)(?=\s*[,;|\])]|\s+\w+=|\s+\[|\s*:?\s*$|{end})")
    for field, label in _LABELS.items()
    for end in [r"\s\s" if field == "application" else r"\s"]
}
_USER_AT_DATABASE = re.compile(r"(\[unknown\]|[\w.$-]+(?:@[\w.-]+)?)@(\[unknown\]|[\w$-]+)(?![\w.@])")
_PID = (re.compile(r"\[(\d+)(?:-\d+)?\]"), re.compile(r"(?<![\w.(/=-])(\d{1,7})(?![\w./-])"))
_AUTHORIZED = re.compile(
    r"connection authorized: user=(.*?) database=(\S+)(?: application_name=(.*?))?(?: (?:SSL|GSS) .*)?$"
)


class Origin(NamedTuple):
    time: str | None = None
    pid: str | None = None
    session: str | None = None
    user: str | None = None
    database: str | None = None
    application: str | None = None


def login_in(message: str) -> tuple[str, str, str | None] | None:
    """The user, database and application of a `connection authorized` message."""
    found = _AUTHORIZED.match(message)
    return (found[1], found[2], found[3]) if found else None


class Prefix:
    def __init__(self, setting: str | None = None, places: tuple[int, int] | None = None) -> None:
        """`places` say which of the prefix's bare words are the user and the database."""
        self._pattern = re.compile(_pattern_of(setting)) if setting is not None else None
        self._places = places

    def origin(self, prefix: str) -> Origin:
        if self._pattern:
            found = self._pattern.fullmatch(prefix)
            fields = found.groupdict() if found else {}
        else:
            fields = self._guessed(prefix)
        return Origin(*(None if fields.get(f) in ("", "[unknown]") else fields.get(f) for f in Origin._fields))

    def _guessed(self, prefix: str) -> dict[str, str]:
        fields, rest = _recognised(prefix)
        if self._places and "user" not in fields and len(words := _bare_words(rest)) > max(self._places):
            fields["user"], fields["database"] = (words[place] for place in self._places)
        return fields


def _recognised(prefix: str) -> tuple[dict[str, str], str]:
    """The fields that show what they are, and the rest of the prefix."""
    fields = {}
    for field, pattern in (("time", f"{_TIME}|{_EPOCH}"), ("session", _SESSION)):
        if found := re.search(pattern, prefix):
            fields[field], prefix = found[0], re.sub(pattern, " ", prefix)
    for field, labelled in _LABELLED.items():
        if found := labelled.search(prefix):
            fields[field], prefix = found[1], prefix[: found.start()] + " " + prefix[found.end() :]
    if "user" not in fields and (found := _USER_AT_DATABASE.search(prefix)):
        fields["user"], fields["database"] = found.groups()
        prefix = prefix[: found.start()] + " " + prefix[found.end() :]
    if "pid" not in fields and (found := _PID[0].search(prefix) or _PID[1].search(prefix)):
        fields["pid"] = found[1]
    return fields, prefix


def _bare_words(rest: str) -> list[str]:
    return re.findall(r"(?<![\w.-])[^\W\d][\w.$-]*", re.sub(r"\[local\]|\w+=\S*", " ", rest))


def learnt_places(messages: Iterable[tuple[str, str]]) -> tuple[int, int] | None:
    """Where a prefix such as `%m %u %d ` has its user and database, as its `connection authorized` lines show."""
    for prefix, message in messages:
        login, words = login_in(message), _bare_words(_recognised(prefix)[1])
        if login and login[0] != login[1] and login[0] in words and login[1] in words:
            return words.index(login[0]), words.index(login[1])
    return None


def has_unexplained_words(prefix: str) -> bool:
    fields, rest = _recognised(prefix)
    return "user" not in fields and bool(_bare_words(rest))


def _pattern_of(setting: str) -> str:
    named: set[str] = set()

    def escape(found: re.Match[str]) -> str:
        letter = found[2]
        if letter is None or letter == "%":
            return r"\s*" if found[0].isspace() else re.escape(found[0][0])
        if letter == "q":  # processes with no session stop here
            return "(?:"
        field, pattern = _ESCAPES.get(letter, ("", ".*?"))
        if field and field not in named:
            named.add(field)
            pattern = f"(?P<{field}>{pattern})"
        return rf"\s*(?:{pattern})\s*" if found[1] else f"(?:{pattern})"

    pattern = re.sub(r"%(-?\d*)(.)|\s+|.", escape, setting)
    return pattern + ")?" * len(re.findall(r"(?<!%)%q", setting)) + r"\s*"
