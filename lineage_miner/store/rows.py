"""A row of each table, defined once. docs/store.md says what the columns mean."""

from __future__ import annotations

from typing import NamedTuple, NewType

Time = NewType("Time", int)
"""Microseconds since 1970; a `timestamp` in the table."""
Day = NewType("Day", int)
"""Days since 1970, in UTC; a `date` in the table."""

STORE_FORMAT = 1
WORK_FOLDER = "_work"


class AssetRow(NamedTuple):
    asset: str
    type: str
    first_seen: Time | None
    last_seen: Time | None
    dropped_at: Time | None


class ColumnRow(NamedTuple):
    asset: str
    column: str
    position: int | None


class EdgeRow(NamedTuple):
    source: str
    target: str
    job: str
    method: str
    confidence: float
    valid_from: Time
    valid_to: Time | None
    last_seen: Time
    runs: int
    statement_id: str


class ColumnEdgeRow(NamedTuple):
    source: str
    source_column: str
    target: str
    target_column: str | None
    kind: str
    how: str
    masked: bool
    expression: str | None
    job: str
    method: str
    confidence: float
    valid_from: Time
    valid_to: Time | None
    last_seen: Time
    runs: int
    statement_id: str


class RunRow(NamedTuple):
    statement_id: str
    at: Time
    job: str
    account: str | None
    target: str
    action: str
    shape_id: int


class ReadRow(NamedTuple):
    day: Day
    consumer: str
    account: str | None
    client: str | None
    asset: str
    column: str | None
    uses: list[str]
    statements: int
    first_seen: Time
    last_seen: Time


class ConsumerRow(NamedTuple):
    consumer: str
    account: str | None
    asset: str
    statements: int
    columns: list[str]
    clients: list[str]
    first_seen: Time
    last_seen: Time


class GapRow(NamedTuple):
    day: Day | None
    reason: str
    detail: str
    account: str | None
    shape_id: int | None
    statements: int
    file: str
    line: int


class CoverageRow(NamedTuple):
    day: Day | None
    status: str
    reason: str | None
    statements: int


class StatementRow(NamedTuple):
    statement_id: str
    at: Time | None
    order: int
    dialect: str
    shape_id: int | None
    outcome: str
    gap_reason: str | None
    gap_detail: str | None
    connection: str | None
    account: str | None
    role: str | None
    client: str | None
    workload: str | None
    catalog: str | None
    schema: str | None
    file: str
    mined_at: Time
    day: Day | None


class ShapeRow(NamedTuple):
    shape_id: int
    dialect: str
    text: str
    analyser: str
    effects: str
    role: int
    names: list[str]
    spelled: list[list[str]]
    defines_routine: bool
    calls_routine: bool


class CatalogRow(NamedTuple):
    catalog: str | None
    schema: str
    table: str
    columns: list[str]
    mined_at: Time


class VersionRow(NamedTuple):
    version: int
    published_at: Time
    store_format: int
    analyser: str
    table_versions: str
    summary: str
    statements: int
    statements_with_gaps: int


TABLES: dict[str, type] = {
    "assets": AssetRow,
    "columns": ColumnRow,
    "edges": EdgeRow,
    "column_edges": ColumnEdgeRow,
    "runs": RunRow,
    "reads": ReadRow,
    "consumers": ConsumerRow,
    "gaps": GapRow,
    "coverage": CoverageRow,
    "statements": StatementRow,
    "shapes": ShapeRow,
    "catalog": CatalogRow,
    "versions": VersionRow,
}
