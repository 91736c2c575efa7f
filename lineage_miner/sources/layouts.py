"""What kind of file something is, told from its first bytes; and reading it once that is known."""

from __future__ import annotations

import re
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import islice
from typing import Literal

from lineage_miner.config import Source
from lineage_miner.errors import InputError
from lineage_miner.model import Gap, Reason
from lineage_miner.sources.exports import EXPORT_FORMATS, KNOWN_COLUMNS, export_format, export_records, field_places
from lineage_miner.sources.lines import encoding_of, is_compressed, lines_of
from lineage_miner.sources.postgres.detection import csvlog_style, is_jsonlog, refuse_translated, stderr_roles
from lineage_miner.sources.postgres.entries import STRAY_LINE, csvlog_entries, jsonlog_entries, stderr_entries
from lineage_miner.sources.postgres.guessing import Roles, guessed_prefix
from lineage_miner.sources.postgres.prefixes import given_prefix
from lineage_miner.sources.postgres.statements import Reader
from lineage_miner.sources.records import Record, SetAside, UnreadableError
from lineage_miner.sources.tables import CsvStyle, Row, csv_rows, csv_style, json_document_rows, json_rows, plain
from lineage_miner.sources.times import Clock, day_comes_first

HEAD_BYTES = 512 * 1024
_SAMPLE_CHARACTERS = 2_000_000

Container = Literal["stderr", "csv", "jsonl", "json", "parquet", "delta", "table"]


@dataclass(frozen=True)
class Layout:
    """Files with equal layouts are read together."""

    container: Container
    format: str = ""
    header: tuple[str, ...] = ()
    """For Parquet, so that files with different columns are read apart."""
    style: CsvStyle = CsvStyle()  # noqa: RUF009 (frozen)
    day_first: bool | None = None
    prefix_roles: Roles = ()
    splittable: bool = False
    """Whether any run of its lines can be read alone."""

    @property
    def is_text(self) -> bool:
        return self.container in ("stderr", "csv", "jsonl", "json")

    def rows(self, lines: Iterable[str], first_line: int = 1) -> Iterator[Row]:
        if self.container == "csv":
            return csv_rows(lines, self.style)
        return json_rows(lines, first_line) if self.container == "jsonl" else json_document_rows(lines)

    def clock(self, source: Source) -> Clock:
        return Clock(source.timezone, source.time_format, self.day_first)

    def records(self, lines: Iterable[str], source: Source, first_line: int = 1) -> Iterator[Record | SetAside]:
        if self.format != "postgres":
            return export_records(self.rows(lines, first_line), EXPORT_FORMATS[self.format], source, self.clock(source))
        if self.container == "stderr":
            setting = source.log_line_prefix
            prefix = guessed_prefix(self.prefix_roles) if setting is None else given_prefix(setting)
            entries = stderr_entries(lines, prefix)
        else:
            entries = csvlog_entries(lines, self.style) if self.container == "csv" else jsonlog_entries(lines)
        return Reader(source, self.clock(source)).records(entries)


def sample_lines(head: bytes) -> list[str]:
    lines, size = [], 0
    with suppress(EOFError):  # the head of a compressed file is cut short by nature
        try:
            for line in lines_of([head]):
                lines.append(line)
                if (size := size + len(line)) > _SAMPLE_CHARACTERS:
                    break
        except zlib.error:
            raise InputError("its gzip data is damaged.") from None
    return lines[:-1] if len(head) >= HEAD_BYTES and len(lines) > 1 else lines


def table_layout(
    head: bytes, lines: list[str], header_score: Callable[[list[str]], int]
) -> tuple[Layout, tuple[str, ...]] | None:
    """The layout and column names of a CSV or JSON file."""
    start = next((line.strip() for line in lines if line.strip()), "")
    if start[:1] in ("{", "["):
        by_line = start[0] == "{" and any(
            not isinstance(row.values, UnreadableError)
            for row in json_rows([start, *(line for line in lines[:50] if line[0] == "{")])
        )
        splittable = by_line and encoding_of(head) == "utf-8-sig" and not is_compressed(head)
        layout = Layout("jsonl" if by_line else "json", splittable=splittable)
        rows = [row for row in layout.rows(lines) if not isinstance(row.values, UnreadableError)]
        return (layout, tuple(dict.fromkeys(name for row in rows for name in row.header))) if rows else None
    found = csv_style(lines, header_score)
    return (Layout("csv", style=found[0]), found[1]) if found else None


def log_layout(head: bytes, source: Source) -> Layout | None:
    """None for a file with nothing in it. Refuses one whose first records show that it would be misread."""
    lines = sample_lines(head)
    if not any(line.strip() for line in lines):
        return None
    layout = _postgres_layout(lines, source) if source.format in ("auto", "postgres") else None
    if layout is None and source.format != "postgres":
        layout = _export_layout(head, lines, source)
    if layout is None:
        expected = "a PostgreSQL log" if source.format == "postgres" else "a log of any known format"
        raise InputError(
            f"this is not {expected}. Known: PostgreSQL's stderr, csvlog and jsonlog; Snowflake's QUERY_HISTORY, or "
            "any table of statements, as CSV with a header, JSON, Parquet or Delta. Leave other files out with a glob."
        )
    check_sample(layout.records(lines, source))
    return layout


def check_sample(results: Iterable[Record | SetAside]) -> None:
    """If no statement can be read, the cause is the file or a setting, not a bad record."""
    gaps: list[Gap | None] = [result.gap for result in results if isinstance(result, Record)]
    causes = [gap.detail for gap in gaps if gap and gap.reason is Reason.UNREADABLE_RECORD]
    if causes and len(causes) == len(gaps) and causes[0] != STRAY_LINE:
        raise InputError(f"none of its first records can be read; for the first, {causes[0]}.")


def _postgres_layout(lines: list[str], source: Source) -> Layout | None:
    first = next(line for line in lines if line.strip())
    if first.lstrip().startswith("{") and '"' in first:
        layout = Layout("jsonl", "postgres") if is_jsonlog(lines) else None
    elif style := csvlog_style(lines):
        layout = Layout("csv", "postgres", style=style)
    else:
        roles = stderr_roles(lines, source.log_line_prefix)
        layout = None if roles is None else Layout("stderr", "postgres", prefix_roles=roles)
    if layout:
        refuse_translated(lines)
    return layout


def _export_layout(head: bytes, lines: list[str], source: Source) -> Layout | None:
    wanted = KNOWN_COLUMNS | set(map(plain, source.columns.values()))
    found = table_layout(head, lines, lambda names: len(wanted.intersection(map(plain, names))))
    if found is None:
        return None
    layout, header = found
    is_numbered = all(re.fullmatch(r"col\d+", plain(name)) for name in header)
    if source.format == "auto" and not source.columns and not is_numbered and wanted.isdisjoint(map(plain, header)):
        return None
    export = export_format(header, source)
    times = (
        str(row.values[place])
        for row in layout.rows(lines)
        if not isinstance(row.values, UnreadableError)
        and (place := field_places(row.header, export, source)[1]) is not None
    )
    return replace(layout, format=export.name, day_first=day_comes_first(islice(times, 2000)))
