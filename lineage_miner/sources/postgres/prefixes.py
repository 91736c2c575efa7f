"""What `log_line_prefix` put before each message, read by the server's own setting."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from typing import NamedTuple

TIME = r"\d{4}-\d\d-\d\d[ T]\d\d:\d\d:\d\d(?:\.\d+)?(?: ?(?:[A-Z][A-Za-z]?[A-Z]{1,3}|Z|[-+]\d\d(?::?\d\d)?)\b)?"
EPOCH = r"\b\d{10}\.\d{3}\b"
SESSION = r"\b[0-9a-f]{8}\.[0-9a-f]{1,8}\b"
_FIELDS = dict.fromkeys("mtn", "time") | {"p": "pid", "c": "session", "u": "user", "d": "database", "a": "application"}
_PATTERNS = {
    **dict.fromkeys("mts", TIME),
    **dict.fromkeys("plx", r"\d+"),
    **dict.fromkeys("PQ", r"-?\d*"),
    **dict.fromkeys("rh", r"\S*?"),
    "n": EPOCH,
    "c": SESSION,
    "e": r"\w{5}",
    "v": r"(?:-?\d+/\d+)?",
    "b": r"client backend|.*?",
}


class Origin(NamedTuple):
    """When a message was written, and by whom. It has no time if its prefix was not understood."""

    time: str | None = None
    pid: str | None = None
    session: str | None = None
    user: str | None = None
    database: str | None = None
    application: str | None = None


Prefix = Callable[[str], Origin]


def origin_of(fields: Mapping[str, str | None]) -> Origin:
    time, pid, session, user, database, application = (
        None if (value := fields.get(name)) in ("", "[unknown]") else value for name in Origin._fields
    )
    if session and not pid:  # a session id ends in its process id
        pid = str(int(session.partition(".")[2], 16))
    return Origin(time, pid, session, user, database, application)


def given_prefix(setting: str) -> Prefix:
    # Blanks are far likelier in an application's name than in a user's or a database's, so those come second.
    likely, possible = (re.compile(_pattern_of(setting, name)) for name in (r"\S*", ".*?"))

    def origin(prefix: str) -> Origin:
        found = likely.fullmatch(prefix) or possible.fullmatch(prefix)
        return origin_of(found.groupdict()) if found else Origin()

    return origin


def _pattern_of(setting: str, name_pattern: str) -> str:
    named: set[str] = set()
    pattern = ending = ""
    # The last blank is easily lost when the setting is copied, and the quotes are easily kept.
    for padding, letter, literal in re.findall(r"%(-?\d*)(.)|(.)", re.sub(r"^'(.*)'$", r"\1", setting).rstrip()):
        if literal or letter == "%":
            pattern += re.escape(literal or letter)
        elif letter == "q":  # processes with no session stop here
            pattern, ending = pattern + "(?:", ending + ")?"
        else:
            part = name_pattern if letter in "ud" else _PATTERNS.get(letter, ".*?")
            field = _FIELDS.get(letter)
            part = f"(?P<{field}>{part})" if field and field not in named else f"(?:{part})"
            named.add(field or "")
            pattern += f" *{part} *" if padding else part
    return pattern + ending + " *"
