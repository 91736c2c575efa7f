"""The words that every part of the project shares."""

from __future__ import annotations

from datetime import datetime, timedelta, timezone
from enum import Enum
from hashlib import blake2b
from typing import Annotated, Literal, NamedTuple, NewType, get_args

import msgspec

from lineage_miner.core.fields import FieldMap, usual_map

STAR = "*"
"""Stands for every column of a table whose columns are not known."""

How = Literal[
    "copy", "transformation", "aggregation", "filter", "join", "group", "sort", "window", "condition", "unplaced"
]
HOWS: tuple[How, ...] = get_args(How)
DIRECT: dict[str, int] = {"copy": 0, "transformation": 1, "aggregation": 2}
"""The ways in which a value is computed from another, ranked by how much they change it."""

FindingKind = Literal[
    "undeclared", "undeclared_columns", "unattributed", "reads_deprecated",
    "stale_declaration", "expired_waiver", "unused_waiver", "dangling_declaration",
]  # fmt: skip
Severity = Literal["high", "medium", "low"]

Known = Literal["columns", "kind", "definition"]
"""How much is known of a relation: at most its columns; also whether it is a table or a view; or all of its
definition, which is a view's query, or a table's keys and triggers."""

LoggedAs = Literal["any", "fast", "slow", "write", "definition"]
"""Why a server that can leave statements out logged one: as it logs any, for its duration, or for its kind."""
FAST_SECONDS = 0.01
"""A log that has a statement faster than this is taken to have no threshold for durations."""

PARENT_KINDS = ("partition", "child")
"""The kinds of attachment, and so of dependency, that put a table beneath a parent."""

QUERY_LOG, OPENLINEAGE, SQL_CODE, DECLARED, CATALOG = "query_log", "openlineage", "sql_code", "declared", "catalog"
"""Methods by which an edge is known. It is the first, unless its statement or file names another."""
TABLE_HISTORY = "table_history"
"""The method of what a Delta or an Iceberg table's own log shows."""
UNKNOWN_ORIGIN = "unknown origin"
"""The job of a commit that no log explains."""

DEFAULT_WINDOW_DAYS = 100
"""The days of logs by which reads are judged: enough to hold the last close of a quarter."""
_NOT_SENSITIVE = {"", "public", "internal", "none"}

Time = NewType("Time", int)
"""Microseconds since 1970; a `timestamp` in a table."""
Day = NewType("Day", int)
"""Days since 1970, in UTC; a `date` in a table."""
MINUTE = 60_000_000
HOUR = 60 * MINUTE
DAY = 24 * HOUR
_EPOCH, _MICROSECOND = datetime(1970, 1, 1, tzinfo=timezone.utc), timedelta(microseconds=1)


def micros(moment: datetime) -> int:
    return (moment - _EPOCH) // _MICROSECOND


class Personal(Enum):
    """Marks a stored text that may name an account or a person, and says in what form. `forget` goes by these."""

    NAME = "name"
    JSON = "json"
    PROSE = "prose"


Who = Annotated[str, Personal.NAME]
JsonWithNames = Annotated[str, Personal.JSON]
ProseWithNames = Annotated[str, Personal.PROSE]

Position = tuple[int, int, int]
"""Where an effect stands in the log: microseconds, order among statements of that time, step in the statement."""


def chain(inner: How, outer: How) -> How:
    """How a column acts on a result that it reaches in two steps.

    >>> chain("aggregation", "copy"), chain("copy", "filter"), chain("window", "transformation")
    ('aggregation', 'filter', 'window')
    """
    if outer not in DIRECT:
        return outer
    return inner if inner not in DIRECT or DIRECT[inner] > DIRECT[outer] else outer


class Link(NamedTuple):
    """One thing that feeds a target. With no source column, the source counts as a whole."""

    source: str
    source_column: str | None = None
    target_column: str | None = None
    how: How = "copy"
    masked: bool = False
    expression: str = ""
    fields: tuple[FieldMap, ...] = ()
    """Empty where `how` says it all; see `maps`."""

    @property
    def maps(self) -> tuple[FieldMap, ...]:
        """Which fields of the source column go into which of the target column."""
        return self.fields or (usual_map(self.how),)

    @property
    def kind(self) -> str:
        return "direct" if self.how in DIRECT else "indirect"


class Read(NamedTuple):
    """A reference to an asset, or to one of its columns."""

    asset: str
    column: str | None = None
    how: How = "copy"
    field: str | None = ""
    """The path of the part that is needed, which under STAR starts with a column's name. None for a column that only
    passes through a `*` and is then left out."""


class Reason(str, Enum):
    """Why something is a gap."""

    AMBIGUOUS_COLUMN = "ambiguous_column"
    AMBIGUOUS_SESSION = "ambiguous_session"
    AMBIGUOUS_TABLE = "ambiguous_table"
    AMBIGUOUS_TIME = "ambiguous_time"
    ASSUMED_SCHEMA = "assumed_schema"
    CUT_PLAN = "cut_plan"
    DRIVER_DATA = "driver_data"
    DYNAMIC_SQL = "dynamic_sql"
    FUTURE_TIME = "future_time"
    INTERNAL_ERROR = "internal_error"
    OPAQUE_CODE = "opaque_code"
    OPEN_TRANSACTION = "open_transaction"
    REDACTED = "redacted"
    TABLE_FUNCTION = "table_function"
    TOO_COMPLEX = "too_complex"
    TRUNCATED = "truncated"
    UNFINISHED_WRITE = "unfinished_write"
    UNKNOWN_COLUMN = "unknown_column"
    UNKNOWN_OUTCOME = "unknown_outcome"
    UNKNOWN_ROUTINE = "unknown_routine"
    UNKNOWN_SCHEMA = "unknown_schema"
    UNKNOWN_TEMPORARY = "unknown_temporary"
    UNNAMED_SYSTEM = "unnamed_system"
    UNPARSABLE = "unparsable"
    UNQUALIFIED_NAME = "unqualified_name"
    UNREAD_HISTORY = "unread_history"
    UNREADABLE_RECORD = "unreadable_record"
    UNSUPPORTED = "unsupported"

    @property
    def hides_only_columns(self) -> bool:
        """Whether the statement's tables are all known, and only some of its columns are not."""
        return self in (Reason.AMBIGUOUS_COLUMN, Reason.UNKNOWN_COLUMN, Reason.UNKNOWN_SCHEMA)

    @property
    def hides_reads(self) -> bool:
        """Whether the statement may have read an asset that is not among its stored reads."""
        return not self.hides_only_columns and self not in (Reason.UNQUALIFIED_NAME, Reason.OPEN_TRANSACTION)

    @property
    def hides_names(self) -> bool:
        """Whether the statement may have used tables that its text does not name."""
        return self in (
            Reason.CUT_PLAN, Reason.DYNAMIC_SQL, Reason.FUTURE_TIME, Reason.OPAQUE_CODE, Reason.REDACTED,
            Reason.TABLE_FUNCTION, Reason.TRUNCATED, Reason.UNKNOWN_ROUTINE, Reason.UNKNOWN_TEMPORARY,
            Reason.UNREADABLE_RECORD,
        )  # fmt: skip

    @property
    def hides_other_work(self) -> bool:
        """Whether the statement may have done more than its effects show, as a block that runs one for each table."""
        return self in (
            Reason.DYNAMIC_SQL, Reason.TABLE_FUNCTION, Reason.TOO_COMPLEX, Reason.UNKNOWN_ROUTINE, Reason.UNPARSABLE,
            Reason.UNSUPPORTED,
        )  # fmt: skip

    @property
    def is_about_a_name(self) -> bool:
        """Whether its detail starts with a table's name, which may be one that only a view or a routine mentions."""
        return self in (Reason.AMBIGUOUS_TABLE, Reason.ASSUMED_SCHEMA, Reason.UNQUALIFIED_NAME)


_GIVE_A_CATALOG = "Give an information_schema export with --catalog."
REMEDIES: dict[Reason, str] = {
    Reason.AMBIGUOUS_COLUMN: _GIVE_A_CATALOG,
    Reason.AMBIGUOUS_SESSION: "Export the query log with its `tables`, `interface`, `address` and `port`.",
    Reason.AMBIGUOUS_TABLE: _GIVE_A_CATALOG,
    Reason.AMBIGUOUS_TIME: "Export times in UTC or with their offsets, or add a `sequence` column.",
    Reason.ASSUMED_SCHEMA: "Mine an export that `lineage-miner collect` made, or mine afresh with --schema.",
    Reason.CUT_PLAN: "Give the job the settings in docs/guides/spark.md.",
    Reason.DRIVER_DATA: "Check by hand where the job's code takes these rows from.",
    Reason.FUTURE_TIME: "Check the server's clock and the log's time zone, or mine the log again after that time.",
    Reason.INTERNAL_ERROR: "It is a fault of ours. `lineage-miner explain` reproduces it for a bug report.",
    Reason.OPAQUE_CODE: "Check by hand what the job's code does.",
    Reason.DYNAMIC_SQL: "Check by hand what it ran. In PostgreSQL, pgAudit logs that.",
    Reason.OPEN_TRANSACTION: "Mine the log that follows.",
    Reason.REDACTED: "Mine an export made by a role that may see query text.",
    Reason.TABLE_FUNCTION: "Check by hand what the function reads.",
    Reason.TOO_COMPLEX: "See the limits in docs/reference/sql.md.",
    Reason.TRUNCATED: "Export the whole text, if the warehouse keeps it.",
    Reason.UNFINISHED_WRITE: "Mine the log again once the application has ended.",
    Reason.UNKNOWN_COLUMN: "Give a fresh information_schema export with --catalog.",
    Reason.UNKNOWN_OUTCOME: "Check whether it still exists. docs/reference/engines.md says which logs show failures.",
    Reason.UNKNOWN_ROUTINE: "Mine the log that holds its definition.",
    Reason.UNKNOWN_SCHEMA: _GIVE_A_CATALOG,
    Reason.UNKNOWN_TEMPORARY: "Mine the log that holds the start of the connection.",
    Reason.UNNAMED_SYSTEM: "Check by hand which database or catalog the job connects to.",
    Reason.UNPARSABLE: "Check --dialect; `lineage-miner explain` reproduces it for a bug report.",
    Reason.UNQUALIFIED_NAME: "Give an export with --catalog, or mine afresh with --database and --schema.",
    Reason.UNREAD_HISTORY: "Once that is mended, run `lineage-miner collect` again and mine its files.",
    Reason.UNREADABLE_RECORD: "Look at the record in its file.",
    Reason.UNSUPPORTED: "`lineage-miner explain` reproduces it for a bug report.",
}
_BY_DETAIL = {
    "reads as an RDD": "Check by hand which columns it uses, or have it call a DataFrame's action instead.",
    "which Spark redacts": "Narrow spark.sql.redaction.options.regex to (?i)^url$, or write the table by its name.",
    "the source of a clone": "Run `lineage-miner collect lake+URI` on its folder, and mine the files.",
    "the driver dropped": "Raise spark.scheduler.listenerbus.eventqueue.eventLog.capacity.",
    "had it compacted": "Unset spark.history.fs.eventLog.rolling.maxFilesToRetain, or mine a copy made before.",
    "numbered files is missing": "Put the missing file back, and mine the log again.",
    "which column's statistics": "Give the job the settings in docs/guides/spark.md.",
}


def remedy_for(reason: str, detail: str) -> str | None:
    """What would close a gap. A few have a cause of their own, for which their reason's remedy would not do."""
    own = (remedy for sign, remedy in _BY_DETAIL.items() if sign in detail)
    return next(own, None) or next((remedy for each, remedy in REMEDIES.items() if each.value == reason), None)


class Gap(msgspec.Struct, frozen=True, order=True, tag=True, tag_field="_"):
    """Something seen but not understood. The detail holds names only, never a literal."""

    reason: Reason
    detail: str = ""


class NotUnderstoodError(Exception):
    """Abandons one statement, which becomes a gap."""

    def __init__(self, reason: Reason, detail: str = "") -> None:
        super().__init__(reason.value, detail)
        self.gap = Gap(reason, detail)


class Outcome(str, Enum):
    """What the log says of a statement."""

    SUCCEEDED = "succeeded"
    STARTED = "started"  # logged before it ran, and no error followed
    FAILED = "failed"
    DISCONNECTED = "disconnected"  # no statement: whatever the session held is gone
    LOST = "lost"  # it ran, but its text cannot be used
    REPEATED = "repeated"  # a request whose own statements are in the log too


class SessionSigns(msgspec.Struct, omit_defaults=True):
    """What a log that names no sessions shows of a statement's. It is among the statement's facts, as `SESSION`."""

    socket: str | None = None
    """Stands for the client's address and port."""
    ids: list[str] | None = None
    """The engine's ids for all the temporary tables whose rows it reads or writes."""


SESSION = "session_signs"
RUNS_UNTIL = "runs_until"
"""Among the facts of a request: the time until which its session's statements are its own."""


def asset_name(*parts: str | None) -> str:
    """Join the known parts of a name, so that two different tables never share one.

    >>> asset_name(None, "raw", "a.b")
    'raw."a.b"'
    """
    return ".".join(f'"{part}"' if "." in part else part for part in parts if part)


def sensitive_labels(sensitivity: str | None) -> set[str]:
    """Those of a list of labels that mark something as sensitive.

    >>> sensitive_labels("public,internal"), sensitive_labels("Internal , PII")
    (set(), {'pii'})
    """
    return {label.strip().lower() for label in (sensitivity or "").split(",")} - _NOT_SENSITIVE


def content_id(content: bytes) -> int:
    """The same 64-bit id for the same content, in every process and every run."""
    return int.from_bytes(blake2b(content, digest_size=8).digest(), "big", signed=True)
