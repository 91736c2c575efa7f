"""Logs with one statement to a row and one field to a column, read by a mapping of names."""

from __future__ import annotations

import dataclasses
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cache, lru_cache
from operator import itemgetter
from typing import Any

from lineage_miner.attribution import with_engine_ids
from lineage_miner.config import FIELDS, Field, Source
from lineage_miner.core.dialects import DIALECTS, dialect_named
from lineage_miner.core.errors import ConfigError, InputError
from lineage_miner.core.model import QUERY_LOG, Outcome
from lineage_miner.parse.sql.engine_lineage import Feed, Stated, flow
from lineage_miner.sources.cells import Cells, as_json, dotted, named
from lineage_miner.sources.formats import Row, TableFormat, cell_text, plain
from lineage_miner.sources.records import (
    UNFINISHED,
    Record,
    Results,
    SetAside,
    UnreadableError,
    checked,
    rows_written,
    unreadable,
)
from lineage_miner.sources.times import Clock

_OUTCOMES: dict[str, Outcome | None] = {
    **dict.fromkeys(
        "success succeeded successful ok finished completed complete done true t yes".split(),
        Outcome.SUCCEEDED,
    ),
    **dict.fromkeys(
        "fail failed failure error incident failedwitherror failedwithincident canceled cancelled aborted timeout "
        "false f no".split(),
        Outcome.FAILED,
    ),
    **dict.fromkeys(
        "running queued blocked resumingwarehouse pending planning returning started compiling compiled".split(),
        None,
    ),
}
_FLAG_COLUMNS = frozenset(("success", "succeeded"))
_ROUNDED = re.compile(r"\d(?:[.,]\d+)?[eE]\+\d+")
_STATUS = FIELDS.index("status")
_URN = re.compile(r"urn:li:dataset:\([^,]*,(.*),[^,]*\)")


@dataclass(frozen=True)
class Export:
    dialect: str
    fields: dict[Field, str]
    """For each field, the columns that may hold it, the likeliest first."""
    required: tuple[Field, ...] = ("text", "time", "status")
    ids_are_unique: bool = False
    max_text_length: int | None = None
    statuses: dict[str, str] = dataclasses.field(default_factory=dict)
    """The usual word for each of its own."""
    counts: tuple[str, ...] = ()
    """Groups of columns that add up to the rows that a statement wrote, the likeliest first."""
    extras: str = ""
    """Further columns. Where any is present, `refine` has the last word on each record."""
    refine: Callable[[Record, Cells], Record | SetAside] = lambda record, cells: record
    odd_texts: re.Pattern[str] | None = None
    """How the few texts start that `revise` has a word on. Arrow must understand it too."""
    revise: Callable[[Record, Cells, Clock], Record | SetAside] = lambda record, cells, clock: record
    revised_by: str = ""
    """The further columns that `revise` reads."""

    def as_format(self, name: str, recognise: Callable[[set[str]], bool]) -> TableFormat:
        return TableFormat(name, recognise, self.columns, self.read, export=self)

    def places(self, header: Sequence[str], source: Source) -> list[int | None]:
        """For each field, the index of its column."""
        indexes = {plain(name): index for index, name in reversed(list(enumerate(header)))}
        places = []
        for field in FIELDS:
            names = [source.columns[field]] if field in source.columns else self.fields.get(field, "").split()
            places.append(next((indexes[plain(name)] for name in names if plain(name) in indexes), None))
        return places

    def columns(self, header: Sequence[str], source: Source) -> list[str]:
        places = self.places(header, source)
        for field in (*source.columns, *self.required):
            if places[FIELDS.index(field)] is None:
                wanted = source.columns.get(field) or " or ".join(self.fields[field].split()[:4])
                raise InputError(
                    f"no column holds the statement's {field}: looked for {wanted} among {self._listed(header)}. "
                    f"Add it to the export, or name it with --column {field}=NAME."
                )
        mapped = [header[place] for place in places if place is not None]
        return list(dict.fromkeys(mapped + named(header, " ".join((self.extras, self.revised_by, *self.counts)))))

    def _listed(self, header: Sequence[str]) -> str:
        """The header for a message. A file with none has a statement there, which must not be printed."""
        known = named(header, " ".join(self.fields.values()))
        if not known and not all(re.fullmatch(r"\w*", name) for name in header):
            return "the cells of its first row, which may be no header"
        names = [
            name if re.fullmatch(r"[\w ]{0,40}" if name in known else r"\w{0,40}", name) else "?" for name in header
        ]
        return ", ".join(names[:12]) + (", ..." if len(header) > 12 else "")

    def read(self, rows: Iterable[Row], source: Source, clock: Clock) -> Results:
        reader_of = cache(lambda header: RowReader(self, header, source, clock))
        for line, header, values in rows:
            if isinstance(values, UnreadableError):
                yield unreadable(repr(header), line, str(values))
            else:
                yield reader_of(header).result(line, values)


class RowReader:
    """Reads the rows under one header. It runs for every statement, so all that can be is worked out once."""

    def __init__(self, export: Export, header: tuple[str, ...], source: Source, clock: Clock) -> None:
        self.export, self._header, self._source, self.clock = export, header, source, clock
        places = export.places(header, source)
        self.cells = itemgetter(*(-1 if place is None else place for place in places))
        self._status_column = None if (place := places[_STATUS]) is None else header[place]
        self.has_extras = bool(named(header, export.extras))
        counts = next(filter(None, (named(header, group) for group in export.counts)), [])
        self.counts = list(map(header.index, counts))
        self.limit = source.max_text_length or export.max_text_length
        self.setting = lru_cache(4096, typed=True)(self._read_setting)

    def result(self, line: int, values: list[Any]) -> Record | SetAside:
        try:
            result = self._record(line, values)
            if self.has_extras and isinstance(result, Record):
                result = self.export.refine(result, self._cells(line, values))
            if (odd := self.export.odd_texts) and isinstance(result, Record) and odd.match(result.text):
                result = self.export.revise(result, self._cells(line, values), self.clock)
        except UnreadableError as error:
            return unreadable(repr(self._fields(values)), line, str(error))
        return result

    def _cells(self, line: int, values: list[Any]) -> Cells:
        return Cells(zip(self._header, values, strict=False), line)

    def _fields(self, values: list[Any]) -> list[str | None]:
        text, *cells, tag, workload = self.cells([*values, None])
        return [cell_text(text) and str(text), *map(cell_text, cells), _json_text(tag), _json_text(workload)]

    def _record(self, line: int, values: list[Any]) -> Record | SetAside:
        cells = self.cells([*values, None])
        text, time, id_, sequence, connection = cells[:5]
        steady, tag, workload = cells[5:-2], cells[-2], cells[-1]
        try:
            outcome, dialect, account, role, client, database, schema = self.setting(*steady)
        except TypeError:  # a list or an object is no key
            outcome, dialect, account, role, client, database, schema = self._read_setting(*steady)
        if outcome is None:
            return UNFINISHED
        if (time := cell_text(time)) is None:
            raise UnreadableError("it has no time")
        at = self.clock.read(time)
        id_, sequence, connection = _key_in(id_), _key_in(sequence), _key_in(connection)
        if dialect is None:
            raise UnreadableError("its dialect is not a known one")
        counter, is_key = sequence or id_ or "", id_ and self.export.ids_are_unique
        fields = (  # in the order of `Record`, since naming them would cost a microsecond a row
            str(text) if cell_text(text) else "",  # its length counts, blanks and all
            at, line, dialect, outcome,
            "" if is_key else f"{id_} {at // 1_000_000}" if id_ else f"{at} {connection} {account}",
            id_ if is_key else None,
            connection, account, role, client, database, schema, None, id_ is not None,
            int(counter) if len(counter) < 19 and counter.isdecimal() else None,
            None if tag is None and workload is None else tag_of(tag, workload),
            connection is not None, None,
            rows_written(*[cell_text(values[place]) for place in self.counts]) if self.counts else None,
            QUERY_LOG, None, None, None,
        )  # fmt: skip
        return checked(tuple.__new__(Record, fields), self.limit)

    def _read_setting(self, *cells: Any) -> tuple[Any, ...]:
        """The fields that few rows differ in."""
        account, role, client, database, schema, status, error, dialect = map(cell_text, cells)
        own, source = self.export.dialect, self._source
        dialect = _dialect(dialect or (source.dialect if own == "ansi" else None) or own)
        place = database or source.database, schema or source.schema
        return self._outcome(status, error), dialect, account, role, client, *place

    def _outcome(self, status: str | None, error: str | None) -> Outcome | None:
        export, column = self.export, self._status_column
        if status is not None:
            return outcome_of(export.statuses.get(plain(status), status), column or "", self._source.success_values)
        if error is not None and error.lower() not in ("0", "0.0", "00000", "false"):
            return Outcome.FAILED
        if column or "status" in export.required:
            raise UnreadableError("it has no status")
        return Outcome.SUCCEEDED


def tag_of(tag: Any, workload: Any) -> str | None:
    return with_engine_ids(_json_text(tag), _json_text(workload))


def _json_text(cell: Any) -> str | None:
    return as_json(cell) if isinstance(cell, dict | list) else cell_text(cell)


def _key_in(cell: Any) -> str | None:
    if cell is None or type(cell) is int:
        return cell if cell is None else str(cell)
    text = cell_text(cell)
    return text and key(text)


def key(text: str) -> str:
    """An id that may have passed through a floating-point number."""
    if "+" in text and _ROUNDED.fullmatch(text):
        raise InputError(
            f"the id {text} was rounded, as spreadsheets do, so different ids now look alike. "
            "Use the export as it was downloaded, or export ids as text."
        )
    return text.removesuffix(".0")


@cache
def _dialect(name: str) -> str | None:
    try:
        return dialect_named(name).name
    except ConfigError:
        return None


@cache
def outcome_of(status: str, column: str = "", success_values: tuple[str, ...] = ()) -> Outcome | None:
    """The outcome that a status means, or None for a statement that was still running."""
    word = plain(status)
    if success_values:
        if status.lower().removesuffix(".0") in map(str.lower, success_values):
            return Outcome.SUCCEEDED
        return Outcome.FAILED if _OUTCOMES.get(word, Outcome.FAILED) else None
    # Under any other name, 0 could as well be an exit code as a no.
    if status in ("0", "1") and plain(column) in _FLAG_COLUMNS:
        return Outcome.SUCCEEDED if status == "1" else Outcome.FAILED
    if word not in _OUTCOMES:
        raise UnreadableError("its status is not a known word (list the good ones under `success_values` in --conf)")
    return _OUTCOMES[word]


def _with_listed_tables(record: Record, cells: Cells) -> Record:
    """The record with the tables that DataHub's query file may list beside the text."""
    sources, targets = (
        [dotted(DIALECTS[record.dialect], _URN.sub(r"\1", str(name))) for name in cells.values(key)]
        for key in ("upstream_tables", "downstream_tables")
    )
    flows = [flow("add", target, map(Feed, sources)) for target in targets] or [flow("read", None, map(Feed, sources))]
    return record._replace(stated=Stated(tuple(flows))) if sources or targets else record


EXPORT = Export(
    "ansi",
    {
        "text": "query_text sql_text statement_text query sql statement text",
        "time": "start_time started_at query_start_time timestamp executed_at event_time time ts created_at end_time",
        "id": "query_id statement_id id",
        "sequence": "sequence seq",
        "connection": "session_id connection_id session connection",
        "account": "user_name user account executed_by login user_email",
        "role": "role_name role",
        "client": "application_name client_application client application app",
        "database": "database_name database catalog db default_db default_catalog",
        "schema": "schema_name schema default_schema search_path",
        "status": "execution_status status state outcome success succeeded",
        "error": "error_message error error_code",
        "dialect": "dialect",
        "tag": "query_tag query_tags tag tags labels query_label client_info log_comment",
        "workload": "query_source",
    },
    required=("text", "time"),
    counts=("rows_written", "written_rows", "rows_inserted rows_updated", "rows_affected"),
    extras="upstream_tables downstream_tables",
    refine=_with_listed_tables,
)
GENERIC = EXPORT.as_format("generic", lambda names: False)
