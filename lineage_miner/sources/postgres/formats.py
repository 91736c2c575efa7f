"""The file formats of a PostgreSQL log."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable
from typing import Any

from lineage_miner.config import Source
from lineage_miner.sources.formats import TextFormat
from lineage_miner.sources.postgres.detection import csvlog_style, is_jsonlog, refuse_translated, stderr_roles
from lineage_miner.sources.postgres.entries import csvlog_entries, jsonlog_entries, stderr_entries
from lineage_miner.sources.postgres.guessing import Roles, guessed_prefix
from lineage_miner.sources.postgres.hosted import hosted_entries, hosted_rows
from lineage_miner.sources.postgres.prefixes import given_prefix
from lineage_miner.sources.postgres.statements import Reader
from lineage_miner.sources.postgres.wrappers import Entries, entries_of, syslog_pieces, syslog_year
from lineage_miner.sources.records import Results
from lineage_miner.sources.times import Clock


def _format(
    name: str,
    recognise: Callable[[list[str], Source], Hashable | None],
    entries: Callable[[Iterable[str], Any, Source], Entries],
) -> TextFormat:
    def recognise_in_english(lines: list[str], source: Source) -> Hashable | None:
        if (learnt := recognise(lines, source)) is not None:
            refuse_translated(lines)
        return learnt

    def read(lines: Iterable[str], learnt: Any, source: Source) -> Results:
        return Reader(source, Clock(source.timezone, source.time_format)).records(entries(lines, learnt, source))

    return TextFormat(f"postgres {name}", recognise_in_english, read)


def _is_json(lines: list[str]) -> bool:
    first = next(line for line in lines if line.strip()).strip()
    return first == "[" or (first.startswith(("{", "[{")) and ('"' in first or len(first) < 3))


def _stderr(lines: Iterable[str], roles: Roles, source: Source) -> Entries:
    setting = source.log_line_prefix
    return stderr_entries(lines, guessed_prefix(roles) if setting is None else given_prefix(setting))


POSTGRES_FORMATS = (
    _format(
        "jsonlog",
        lambda lines, source: (_is_json(lines) and is_jsonlog(lines)) or None,
        lambda lines, learnt, source: jsonlog_entries(lines),
    ),
    _format("hosted", lambda lines, source: hosted_rows(lines) if _is_json(lines) else None, hosted_entries),
    _format("syslog", syslog_year, lambda lines, year, source: entries_of(syslog_pieces(lines, year), source)),
    _format(
        "csvlog",
        lambda lines, source: None if _is_json(lines) else csvlog_style(lines),
        lambda lines, style, source: csvlog_entries(lines, style),
    ),
    _format(
        "stderr",
        lambda lines, source: None if _is_json(lines) else stderr_roles(lines, source.log_line_prefix),
        _stderr,
    ),
)
