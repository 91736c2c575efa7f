"""What kind of file something is, told from its first lines; and reading it once that is known."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain, islice
from typing import Literal

from lineage_miner.config import Source
from lineage_miner.core.errors import InputError
from lineage_miner.core.model import Gap, Reason
from lineage_miner.sources import dbt_catalog, mysql
from lineage_miner.sources.archives import Content
from lineage_miner.sources.catalog_rows import has_histories, lacking_columns
from lineage_miner.sources.csv_files import CsvStyle, csv_rows, csv_style
from lineage_miner.sources.dumps import NO_PLAIN_DUMP, PACKED_DUMP, dump_dialect
from lineage_miner.sources.exports import EXPORT
from lineage_miner.sources.formats import Row, TableFormat, TextFormat, plain
from lineage_miner.sources.json_files import is_envelope, json_document_rows, json_rows
from lineage_miner.sources.lines import MAX_RECORD_LENGTH, TOO_LONG, lines_of, taken
from lineage_miner.sources.records import NO_TIME, STRAY_LINE, Record, Results, SetAside, UnreadableError, unreadable
from lineage_miner.sources.registry import FORMATS, TABLE_FORMATS, allowed, table_format, text_format
from lineage_miner.sources.spark.events import records_in
from lineage_miner.sources.spark.logs import has_parts, is_log
from lineage_miner.sources.times import Clock, day_comes_first, in_true_order

SAMPLE_LENGTH = 512 * 1024
PARQUET_MAGIC = b"PAR1"
_SAMPLE_ROWS = 2000
_COMMON_COLUMNS = frozenset(plain(name) for names in EXPORT.fields.values() for name in names.split())
_TEXT_COLUMNS = frozenset(map(plain, EXPORT.fields["text"].split())) - {"text"}
_TIME_COLUMN = re.compile(r"time|date|^ts$|(?:ed|_)at$")
_SQL = re.compile(
    r"(?i)\b(?:select\s[^;]{1,300}?\bfrom|(?:insert|merge)\s+into|delete\s+from|update\s+\S+\s+set"
    r"|(?:create|replace|drop|alter)\s+(?:table|view))\s"
)
_STARTS_AS_SQL = re.compile(
    r"(?is)[\s(]*(?:--\s|/\*|select[\s*(]|with\s.{1,300}?\bas\b|(?:insert|merge|replace)\s+(?:into|overwrite|all)\s"
    r"|delete\s+from\s|update\s.{1,300}?\sset\s|(?:copy|grant|revoke)\s.{0,300}?\b(?:into|from|to)\s|unload\s*\("
    r"|(?:create|alter|drop|truncate|refresh|rename|show|describe|use)\s+(?:\w+\s+){0,4}"
    r"(?:table|view|schema|database|index|function|procedure|session|role|warehouse)s?\b"
    r"|(?:use|truncate)\s+\S+\s*$|call\s+\S+\(|set\s+\S+\s*(?:=|to\s)|(?:begin|commit|rollback)[\s;]*$)"
)
_TIME = re.compile(r"\d\d:\d\d|\d{10}")

Container = Literal["text", "csv", "jsonl", "json", "parquet", "delta", "table", "events", "unseen"]


class NoLogError(InputError):
    """A file is in no format that is read, or none of it can be read."""

    def __init__(self, cause: str, *, may_be_one: bool = False) -> None:
        super().__init__(cause)
        self.may_be_one = may_be_one
        """Whether statements may be lost with it."""


@dataclass(frozen=True)
class Layout:
    """How a file is read. Files with equal layouts are read together."""

    container: Container
    format: str = ""
    header: tuple[str, ...] = ()
    """For Parquet, so that files with different columns are read apart."""
    style: CsvStyle = CsvStyle()  # noqa: RUF009 (frozen)
    day_first: bool | None = None
    learnt: Hashable = None
    """What a text format has found out about the file."""
    splittable: bool = False
    """Whether any run of its lines can be read alone."""
    has_long_first_line: bool = False
    """Of a file that Spark must hand over: whether that line, which may be a whole JSON document, must be held."""

    @property
    def is_typed(self) -> bool:
        """Whether Spark reads it as a table. Any other file is read as a stream of bytes."""
        return self.container in ("parquet", "delta", "table")

    def rows(self, lines: Iterable[str], first_line: int = 1) -> Iterator[Row]:
        if self.container == "csv":
            return csv_rows(lines, self.style, _COMMON_COLUMNS, _holds_statement)
        return json_rows(lines, first_line) if self.container == "jsonl" else json_document_rows(lines)

    def clock(self, source: Source) -> Clock:
        return Clock(source.timezone, source.time_format, self.day_first)

    def records(self, lines: Iterable[str], source: Source, first_line: int = 1) -> Results:
        format_ = FORMATS[self.format]
        if isinstance(format_, TextFormat):
            return in_true_order(format_.read(lines, self.learnt, source), source, is_server_log=True)
        return in_true_order(format_.read(self.rows(lines, first_line), source, self.clock(source)), source)

    def holding(self, table: TableFormat, sample: Iterable[Row], source: Source) -> Layout:
        """The layout with its format, and with what some of its rows show of how dates are written."""
        given = plain(source.columns.get("time", ""))
        times = (
            value
            for row in sample
            if not isinstance(row.values, UnreadableError)
            for name, value in zip(row.header, row.values, strict=False)
            if isinstance(value, str) and (plain(name) == given if given else _TIME_COLUMN.search(plain(name)))
        )
        return replace(self, format=table.name, day_first=day_comes_first(times))


def _holds_statement(cells: list[str]) -> bool:
    return any(map(_STARTS_AS_SQL.match, cells))


_EVENTS = Layout("events", "spark")
UNSEEN = Layout("unseen")
"""Of an archive, whose members each have their own, and of any file that the task which reads it is left to judge."""
CATALOG = Layout("unseen", "catalog")
"""Of a catalog export, a dump, or tables' histories."""


def sampled(lines: Iterator[str], judge: Callable[[list[str]], Layout]) -> tuple[Layout | None, Iterator[str]]:
    """The layout that a file's first lines show, or None if it is empty; and all its lines.

    The first record may be longer than the sample, so no file is refused before a longer one has been tried.
    """
    sample = taken(lines, SAMPLE_LENGTH)
    if sum(map(len, sample)) < SAMPLE_LENGTH and not any(map(str.strip, sample)):
        return None, lines
    try:
        return judge(sample), chain(sample, lines)
    except InputError:
        if not (more := taken(lines, MAX_RECORD_LENGTH + 2 * SAMPLE_LENGTH)):
            raise
    sample += more
    return judge(sample), chain(sample, lines)


def table_layout(lines: list[str], header_score: Callable[[list[str]], int]) -> tuple[Layout, tuple[str, ...]] | None:
    """The layout and column names of a CSV or JSON file."""
    first = list(islice(filter(str.strip, lines), 50))
    start = first[0].lstrip()[:1] if first else ""
    rows = json_rows(line for line in first if line[0] == "{" or line is first[0])
    objects = sum(isinstance(row.values, list) and not is_envelope(row.header) for row in rows)
    by_line = objects > (0 if start == "{" else len(first) / 2) and start != "["
    if by_line or start in ("{", "["):
        layout = Layout("jsonl" if by_line else "json")
        rows = islice(layout.rows(lines), _SAMPLE_ROWS)
        names = [name for row in rows if isinstance(row.values, list) for name in row.header]
        if names:
            return layout, tuple(dict.fromkeys(names))
    found = csv_style(lines, lambda _, names: header_score(names))
    return (Layout("csv", style=found[0]), found[1]) if found else None


def log_layout(content: Content, source: Source) -> tuple[Layout | None, Iterator[str]]:
    """A log's layout, or None if it is empty; and its lines. Refuses one that its start shows would be misread."""
    if is_log(content.head):
        if source.format not in ("auto", "spark"):
            raise InputError(f"this is a Spark event log, not a {source.format} log. Leave out --log-format.")
        return _EVENTS, iter(())
    if content.head.startswith(PARQUET_MAGIC):
        raise NoLogError("this Parquet file is cut short, damaged, compressed or in an archive.", may_be_one=True)
    layout, lines = None, lines_of(content, source.encoding)
    try:
        layout, lines = sampled(lines, partial(_log_layout, source, has_parts(content.name)))
    except InputError:
        if not content.damage:
            raise
    if layout is None and content.has_lost_bytes:
        raise NoLogError(f"{content.damage}.", may_be_one=True)
    return layout, lines


def _log_layout(source: Source, is_in_parts: bool, lines: list[str]) -> Layout:
    if is_in_parts:
        raise NoLogError("it is named as the parts of a Spark event log are, but is none.", may_be_one=True)
    artifact = dbt_catalog.artifact_in(start := "".join(lines[:20]))
    if artifact == "catalog" or has_histories(start) or dump_dialect(start):
        return CATALOG
    if artifact:
        raise NoLogError(f"this is dbt's {artifact}, not a log. Name a manifest.json on this machine.")
    if start.startswith(PACKED_DUMP):
        raise NoLogError(NO_PLAIN_DUMP)
    if mysql.AUDIT_LOG.match(start):
        raise NoLogError(mysql.NO_AUDIT_LOG, may_be_one=True)
    if any(map(str.strip, lines)) and (found := text_format(lines, source)):
        layout: Layout | None = Layout("text", found[0].name, learnt=found[1])
    elif (layout := _export_layout(lines, source)) == CATALOG:
        return CATALOG
    if layout is None and len(lines[0]) > MAX_RECORD_LENGTH:
        raise NoLogError(f"its first line tells no format, since {TOO_LONG}.", may_be_one=True)
    if layout is None:
        expected = "a log of any known format" if source.format == "auto" else f"a {source.format} log"
        raise NoLogError(
            f"this is not {expected}. docs/reference/logs.md lists the formats.", may_be_one=_has_statements(lines)
        )
    check_sample(islice(layout.records(lines, source), _SAMPLE_ROWS))
    return layout


def _has_statements(lines: Sequence[str]) -> bool:
    text = "".join(taken(iter(lines), SAMPLE_LENGTH))[:SAMPLE_LENGTH]
    return bool(_SQL.search(text) and _TIME.search(text))


def check_sample(results: Iterable[Record | SetAside]) -> None:
    """Refuse a file if none of a sample can be read. The cause is then the file or a setting, not a bad record."""
    gaps: list[Gap | None] = [result.gap for result in results if isinstance(result, Record)]
    causes = [gap.detail for gap in gaps if gap and gap.reason is Reason.UNREADABLE_RECORD]
    if causes and len(causes) == len(gaps) and causes[0] not in (STRAY_LINE, NO_TIME):
        raise InputError(f"none of its first records can be read; for the first, {causes[0]}.")


def is_catalog(header: Collection[str]) -> bool:
    """Whether some columns are those of a catalog export, and not of a log."""
    return not lacking_columns(header) and _TEXT_COLUMNS.isdisjoint(map(plain, header))


def log_table(header: Sequence[str], source: Source, lines: Sequence[str] = ()) -> TableFormat:
    """The format of a file's columns. One that has nothing of a log about it is a table of something else."""
    try:
        return table_format(header, source)
    except InputError as error:
        names = set(map(plain, header))
        if names & _TEXT_COLUMNS or any(each.recognise(names) for each in TABLE_FORMATS):
            raise
        raise NoLogError(str(error), may_be_one=_has_statements(lines)) from None


def _export_layout(lines: list[str], source: Source) -> Layout | None:
    wanted = _COMMON_COLUMNS | set(map(plain, source.columns.values()))

    def score(header: Iterable[str]) -> int:
        names = set(map(plain, header))
        return len(wanted & names) + 10 * (is_catalog(names) or any(each.recognise(names) for each in TABLE_FORMATS))

    found = table_layout(lines, score)
    if found and is_catalog(found[1]):
        return CATALOG
    if found is None or not allowed(TABLE_FORMATS, source):
        return None
    layout, header = found
    is_numbered = all(re.fullmatch(r"col\d+", plain(name)) for name in header)
    if source.format == "auto" and not source.columns and not is_numbered and not score(header):
        return None
    table = log_table(header, source, lines)
    layout = replace(layout, splittable=layout.container == "jsonl" and not table.together(header))
    return layout.holding(table, islice(layout.rows(lines), _SAMPLE_ROWS), source)


def results_in(
    content: Content, layout: Layout, source: Source, first_line: int = 1, lines: Iterator[str] | None = None
) -> Results:
    """All that a log gives, with a gap for any part that is lost. Give its `lines` if `log_layout` has begun them."""
    if layout == _EVENTS:
        return records_in(content.raising(), source.database)
    return _with_rest(content, layout, lines or lines_of(content, source.encoding), source, first_line)


def _with_rest(content: Content, layout: Layout, lines: Iterator[str], source: Source, first_line: int) -> Results:
    if layout.container == "csv":  # a row that is cut in its last cell would pass for whole
        lines = (line for line in lines if line[-1] == "\n" or not content.damage)
    last = None
    for result in layout.records(lines, source, first_line):
        if type(result) is Record and (last is None or result.line > last.line):
            last = result
        yield result
    if content.damage:
        line = last.line + 1 if last else first_line
        yield unreadable(f"{content.name} {line}", line, f"{content.damage}, so a part of it is lost")
