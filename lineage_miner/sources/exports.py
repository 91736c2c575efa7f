"""Logs that are tables, one statement to a row: Snowflake's QUERY_HISTORY, and any other by a mapping of columns."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

from lineage_miner.config import FIELDS, Field, Source
from lineage_miner.dialects import dialect_named
from lineage_miner.errors import ConfigError, InputError
from lineage_miner.model import Gap, Outcome, Reason
from lineage_miner.sources.records import UNFINISHED, Record, SetAside, UnreadableError, unreadable
from lineage_miner.sources.tables import Row, plain
from lineage_miner.sources.times import Clock


@dataclass(frozen=True)
class ExportFormat:
    name: str
    dialect: str
    columns: dict[Field, str]
    """For each field, the columns that may hold it, the likeliest first."""
    required: tuple[Field, ...]
    ids_are_unique: bool = False
    max_text_length: int | None = None


SNOWFLAKE = ExportFormat(
    "snowflake",
    "snowflake",
    {
        "text": "QUERY_TEXT",
        "time": "START_TIME END_TIME",
        "id": "QUERY_ID",
        "connection": "SESSION_ID",
        "account": "USER_NAME",
        "role": "ROLE_NAME",
        "client": "CLIENT_APPLICATION_ID",
        "database": "DATABASE_NAME",
        "schema": "SCHEMA_NAME",
        "status": "EXECUTION_STATUS",
        "error": "ERROR_CODE ERROR_MESSAGE",
    },
    required=("text", "time", "status"),
    ids_are_unique=True,
    max_text_length=100_000,
)
GENERIC = ExportFormat(
    "generic",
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
        "error": "error_code error_message error",
        "dialect": "dialect",
    },
    required=("text", "time"),
)
EXPORT_FORMATS = {export.name: export for export in (SNOWFLAKE, GENERIC)}
KNOWN_COLUMNS = frozenset(plain(name) for names in GENERIC.columns.values() for name in names.split())

_SNOWFLAKE_SIGNS = {"executionstatus", "warehousename", "querytag", "rolename", "queryparameterizedhash"}
# Read as generic, these would count failed jobs, or take cut text for whole.
_OTHER_PRODUCTS = {
    "BigQuery": {"jobid", "jobtype"},
    "ClickHouse": {"querykind", "currentdatabase"},
    "Redshift": {"querylabel", "resultcachehit"},
    "Databricks": {"statementtext", "executedby", "workspaceid"},
}
_OUTCOMES: dict[str, Outcome | None] = {
    **dict.fromkeys(
        "success succeeded successful ok finished completed complete done true t 1 yes".split(), Outcome.SUCCEEDED
    ),
    **dict.fromkeys(
        "fail failed failure error incident failedwitherror failedwithincident canceled cancelled aborted timeout "
        "false f 0 no".split(),
        Outcome.FAILED,
    ),
    **dict.fromkeys("running queued blocked resumingwarehouse pending".split(), None),
}
_NULLS = frozenset(("", "NULL", "null", "None", "NaN", "nan", "#N/A"))


def export_format(header: Sequence[str], source: Source) -> ExportFormat:
    """Which format some columns are in. Refuses them if a field that it needs is missing."""
    names = set(map(plain, header))
    if header and all(name.startswith("col") and name[3:].isdigit() for name in names):
        raise InputError("its columns are numbered, not named. Export it again with HEADER = TRUE.")
    if source.format == "auto" and not source.columns:
        for product, signs in _OTHER_PRODUCTS.items():
            if signs <= names:
                raise InputError(
                    f"this looks like a {product} log, for which there is no reader. To read it as a plain table of "
                    f"statements, keep only whole, successful ones and give --log-format generic --dialect {product.lower()}."
                )
    is_snowflake = (
        {"queryid", "querytext"} <= names and names & _SNOWFLAKE_SIGNS and source.dialect in (None, "snowflake")
    )
    export = EXPORT_FORMATS.get(source.format) or (SNOWFLAKE if is_snowflake else GENERIC)
    places = field_places(header, export, source)
    for field in (*source.columns, *export.required):
        if places[FIELDS.index(field)] is None:
            wanted = source.columns.get(field) or " or ".join(export.columns[field].split()[:4])
            raise InputError(
                f"no column holds the statement's {field}: looked for {wanted} among {_listed(header)}. "
                f"Add it to the export, or name it with --column {field}=NAME."
            )
    return export


def _listed(header: Sequence[str]) -> str:
    return ", ".join(name[:30] for name in header[:12]) + (", ..." if len(header) > 12 else "")


def field_places(header: Sequence[str], export: ExportFormat, source: Source) -> list[int | None]:
    """For each field, the index of its column."""
    indexes = {plain(name): index for index, name in reversed(list(enumerate(header)))}
    places = []
    for field in FIELDS:
        names = [source.columns[field]] if field in source.columns else export.columns.get(field, "").split()
        places.append(next((indexes[plain(name)] for name in names if plain(name) in indexes), None))
    return places


def export_records(
    rows: Iterable[Row], export: ExportFormat, source: Source, clock: Clock
) -> Iterator[Record | SetAside]:
    places_in = cache(lambda header: field_places(header, export, source))
    for line, header, values in rows:
        if isinstance(values, UnreadableError):
            yield unreadable(repr(header), line, str(values))
            continue
        fields = [None if place is None else _text(values[place]) for place in places_in(header)]
        if fields[0] and (place := places_in(header)[0]) is not None:
            fields[0] = str(values[place])  # its length counts, blanks and all
        try:
            yield _record(fields, line, export, source, clock)
        except UnreadableError as error:
            yield unreadable(repr(fields), line, str(error))


def _text(value: Any) -> str | None:
    text = value.strip() if isinstance(value, str) else str(value)
    return None if text in _NULLS else text


def _record(
    fields: list[str | None], line: int, export: ExportFormat, source: Source, clock: Clock
) -> Record | SetAside:
    text, time, id_, sequence, connection, account, role, client, database, schema, status, error, dialect = fields
    if time is None:
        raise UnreadableError("it has no time")
    outcome = _outcome(status, error, source.success_values, "status" in export.required)
    if outcome is None:
        return UNFINISHED
    at, gap = clock.read(time), None
    if outcome is Outcome.SUCCEEDED:
        gap = _lost_text(text, source.max_text_length or export.max_text_length)
    counter = sequence or id_ or ""
    return Record(
        text or "",
        at,
        int(counter) if counter.isdecimal() and len(counter) < 19 else line,
        _dialect(dialect or source.dialect or export.dialect),
        Outcome.LOST if gap else outcome,
        f"{id_} {at // 1_000_000}" if id_ else f"{at} {connection} {account}",
        id_ if export.ids_are_unique else None,
        connection,
        account,
        role,
        client,
        database or source.database,
        schema or source.schema,
        gap,
        has_id=id_ is not None,
    )


@cache
def _dialect(name: str) -> str:
    try:
        return dialect_named(name).name
    except ConfigError:
        raise UnreadableError("its dialect is not a known one") from None


@cache
def _status(status: str, success_values: tuple[str, ...]) -> Outcome | None:
    if success_values:
        return Outcome.SUCCEEDED if status.lower() in map(str.lower, success_values) else Outcome.FAILED
    if plain(status) not in _OUTCOMES:
        raise UnreadableError("its status is not a known word (list the good ones under `success_values`)")
    return _OUTCOMES[plain(status)]


def _outcome(status: str | None, error: str | None, success_values: tuple[str, ...], required: bool) -> Outcome | None:
    if status is not None:
        return _status(status, success_values)
    if required:
        raise UnreadableError("it has no status")
    return Outcome.SUCCEEDED if error is None or error.lower() in ("0", "00000", "false") else Outcome.FAILED


def _lost_text(text: str | None, limit: int | None) -> Gap | None:
    if text is None or (len(text) < 20 and text.strip().lower() == "<redacted>"):
        return Gap(Reason.REDACTED)
    # Cut text often parses, with a wrong table in it, so only its length can tell.
    if limit and len(text) >= limit:
        return Gap(Reason.TRUNCATED, f"the log keeps {limit:,} characters")
    return None
