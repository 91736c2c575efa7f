"""One message of the server, from stderr, csvlog or jsonlog."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from lineage_miner.sources.postgres.prefixes import Origin, Prefix
from lineage_miner.sources.records import Record, UnreadableError, unreadable
from lineage_miner.sources.tables import CsvStyle, json_rows

LEVELS = "LOG|ERROR|FATAL|PANIC|WARNING|NOTICE|INFO|DEBUG[1-5]?"
FIRST_LINE = re.compile(rf"(.*?)({LEVELS}|DETAIL|HINT|STATEMENT|CONTEXT|QUERY|LOCATION|BACKTRACE):  (.*)", re.DOTALL)
_PRIMARY = re.compile(LEVELS)
_SQL_STATE = re.compile(r"[0-9A-Z]{5}: ")  # log_error_verbosity = verbose


@dataclass(slots=True)
class Entry:
    line: int
    level: str
    message: str
    origin: Origin
    detail: str = ""
    statement: str = ""
    """The text that an error is about."""
    is_cut: bool = False


def _messages(lines: Iterable[str]) -> Iterator[tuple[int, str]]:
    """Lines joined with their continuations, which the server marks with a tab."""
    start, parts = 0, list[str]()
    for number, line in enumerate(lines, 1):
        if parts and (line[0] in "\t\n" or (line[0] == " " and not FIRST_LINE.match(line))):
            parts.append(line.removeprefix("\t"))
            continue
        if parts:
            yield start, "".join(parts)
        start, parts = number, [line]
    if parts:
        yield start, "".join(parts)


def stderr_entries(lines: Iterable[str], prefix: Prefix) -> Iterator[Entry | Record]:
    entry = None
    for number, text in _messages(lines):
        found = FIRST_LINE.match(text) if text[:1] != "\t" else None
        if found is None or "\n" in found[1]:
            if text.strip():
                yield unreadable(text, number, "a line that is no PostgreSQL message")
            continue
        level, message = found[2], found[3].rstrip("\n")
        if _PRIMARY.fullmatch(level):
            if entry:
                yield entry
            message = message[7:] if _SQL_STATE.match(message) else message
            entry = Entry(number, level, message, prefix.origin(found[1]))
            entry.is_cut = not text.endswith(("\n", ";"))  # the file was copied while the server wrote it
        elif entry and level == "DETAIL":
            entry.detail = message
        elif entry and level == "STATEMENT":
            entry.statement = message
    if entry:
        yield entry


def is_csvlog(values: list[str] | None) -> bool:
    return values is not None and len(values) >= 22 and bool(_PRIMARY.fullmatch(values[11]))


def csvlog_entries(lines: Iterable[str], style: CsvStyle) -> Iterator[Entry | Record]:
    for line, values in style.records(lines):
        if values and is_csvlog(values):
            origin = Origin(*(values[n] or None if n < len(values) else None for n in (0, 3, 5, 1, 2, 22)))
            yield Entry(line, values[11], values[13], origin, values[14], values[19])
        elif values is None or (any(values) and values[0].lower() != "log_time"):
            yield unreadable(repr(values or line), line, "it is no csvlog record")


def jsonlog_entries(lines: Iterable[str]) -> Iterator[Entry | Record]:
    for line, keys, values in json_rows(lines):
        if isinstance(values, UnreadableError):
            yield unreadable(repr(keys), line, str(values))
            continue
        row = {key.lower(): str(value) for key, value in zip(keys, values, strict=True) if value is not None}
        if "error_severity" not in row:
            yield unreadable(repr(row), line, "it is no jsonlog record")
            continue
        names = ("timestamp", "pid", "session_id", "user", "dbname", "application_name")
        origin = Origin(*(row.get(name) or None for name in names))
        message, detail, statement = (row.get(name, "") for name in ("message", "detail", "statement"))
        yield Entry(line, row["error_severity"], message, origin, detail, statement)
