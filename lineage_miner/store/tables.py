"""The row of each table, defined once. docs/reference/store.md says what the columns mean."""

from __future__ import annotations

from typing import NamedTuple

from lineage_miner.core.model import Day, JsonWithNames, ProseWithNames, Time, Who

STORE_FORMAT = 3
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


class SchemaRow(NamedTuple):
    asset: str
    type: str
    columns: list[str]
    """`*` stands for columns that are not known."""
    began_by: str
    """`create`, `replace`, `alter` or `rename`; or `export`, or `unknown` for what only a later ALTER shows."""
    valid_from: Time | None
    """None for what a catalog export says of all the past."""
    valid_to: Time | None
    types: list[str | None] | None = None
    """This and `nullable` have an entry for each of `columns`, or are null if nothing is known of them."""
    nullable: list[bool | None] | None = None
    known: str | None = None
    """`columns`, `kind` or `definition`; see `Known`."""


class DependencyRow(NamedTuple):
    """An object whose definition names an asset, or one of its columns."""

    asset: str
    column: str | None
    kind: str
    """`view`, `materialized_view`, `routine`, or the kind of an attachment, such as `trigger` or `foreign_key`."""
    dependent: str
    """The object's name."""
    dependent_asset: str | None
    """The view that it is, or the table that it belongs to."""
    on_drop: str
    """What a drop of the asset or column comes to: it is `refused`, or the object `breaks`, `loses_rows` or `goes`."""
    valid_from: Time | None
    valid_to: Time | None
    fields: list[str] | None = None
    """The only fields of the column that it needs."""


class UnknownCallRow(NamedTuple):
    """A day's calls of a function that is not built in, and whose body is not known."""

    day: Day
    routine: str
    """Its name, as an asset in that place would be named."""
    dialect: str
    account: Who | None
    shape_id: int | None
    statements: int


class Silence(NamedTuple):
    start: Time
    end: Time


class EdgeRow(NamedTuple):
    source: str
    target: str
    job: Who
    method: str
    confidence: float
    valid_from: Time
    valid_to: Time | None
    ended_by: str | None
    """`rebuilt`, `emptied`, `dropped`, `renamed`, `altered` or `job_changed`."""
    last_seen: Time
    runs: int
    statement_id: str
    shape_id: int | None
    dormant: bool
    """Whether it is valid, and the logs go on past `dormant_from`."""
    dormant_from: Time | None
    """When its next run is overdue. None where no run is needed, as for a view."""
    silences: list[Silence]
    """The earlier times at which it was dormant."""
    methods: list[str]
    """All that have shown it. `method` is that of its last run."""


class ColumnEdgeRow(NamedTuple):
    source: str
    source_column: str
    target: str
    target_column: str | None
    kind: str
    how: str
    masked: bool
    expression: str | None
    job: Who
    method: str
    confidence: float
    valid_from: Time
    valid_to: Time | None
    ended_by: str | None
    """As for an edge between assets; or `logic_changed`, where the next interval has another expression."""
    last_seen: Time
    runs: int
    statement_id: str
    shape_id: int | None
    dormant: bool
    dormant_from: Time | None
    silences: list[Silence]
    methods: list[str]
    fields: str | None = None
    """JSON: a `FieldMap` for each part of the source column. Null where `how` says it all."""


class RunRow(NamedTuple):
    day: Day
    statement_id: str
    at: Time
    job: Who
    account: Who | None
    target: str
    action: str
    sources: list[str]
    shape_id: int | None
    facts: JsonWithNames | None = None
    methods: list[str] | None = None


class JobChangeRow(NamedTuple):
    at: Time
    noticed_at: Time
    """A new schedule shows only after a few runs."""
    target: str
    job: Who
    kind: str
    """`statement`, where `before` and `after` are shape ids; or `schedule`, where they read as `daily at 02:00`."""
    before: str
    after: str
    statement_id: str


class ReadRow(NamedTuple):
    day: Day
    consumer: Who
    identified_by: str
    """`rule`, `engine`, `tag`, `target` or `account`."""
    tool: str | None
    labels: JsonWithNames | None
    """JSON: what the statement's comments and tags say of the workload."""
    account: Who | None
    role: Who | None
    client: Who | None
    asset: str
    via: list[str]
    """The views on the way, the one that the statement names first. Empty where it names the asset itself."""
    column: str | None
    uses: list[str]
    statements: int
    """Of a statement that reaches the asset in several ways, only its most direct row counts it."""
    first_seen: Time
    last_seen: Time
    hours: int
    """A bit for each hour of the day in which it was read."""
    shape_id: int | None
    """This and the rest are given where `column` is null. Such rows are one for each shape."""
    statement_id: str | None
    people: list[Who]
    fields: list[str] | None = None
    """The only fields of the column that were needed. There are none if it only passed through a `*`."""


class ConsumerRow(NamedTuple):
    consumer: Who
    account: Who | None
    asset: str
    statements: int
    columns: list[str]
    clients: list[Who]
    first_seen: Time
    last_seen: Time


class GapRow(NamedTuple):
    day: Day | None
    reason: str
    detail: ProseWithNames
    account: Who | None
    shape_id: int | None
    statements: int
    file: str
    line: int
    dialect: str | None = None
    database: str | None = None
    """The one that its session stood in, as the names of its assets begin."""


NO_LOGS = "no_logs"


class CoverageRow(NamedTuple):
    day: Day | None
    dialect: str | None
    status: str
    """`used`, `set_aside` or `gap`; or `no_logs`, for a day in between on which a dialect has no statement."""
    reason: str | None
    statements: int


class LoggingRow(NamedTuple):
    """A database's statements of a day that were logged for one reason; see `LoggedAs`."""

    day: Day | None
    dialect: str
    system: str | None
    catalog: str | None
    logged_as: str | None
    """None where the engine logs every statement."""
    hours: int
    """A bit for each hour of the day in which there was one."""


class StatementRow(NamedTuple):
    statement_id: str
    at: Time | None
    order: int
    dialect: str
    shape_id: int | None
    outcome: str
    gap_reason: str | None
    gap_detail: ProseWithNames | None
    connection: int | None
    has_session_id: bool
    account: Who | None
    role: Who | None
    client: Who | None
    labels: JsonWithNames | None
    person: Who | None
    catalog: str | None
    schema: str | None
    file: str
    line: int
    origin: int | None
    """The same for every copy of a log that starts with the same record."""
    tail_length: int | None
    """The length of its text, if it is its file's last record and so may be cut."""
    supersedes: bool
    """Whether a worse copy of it was stored before."""
    mined_at: Time
    day: Day | None
    method: str | None = None
    facts: JsonWithNames | None = None
    """JSON: what the log says of the run, such as the rows written."""
    system: str | None = None
    """Where a setting or the log names it."""
    logged_as: str | None = None
    stated_feeds: int | None = None
    """How much lineage the engine stated for it."""
    digests: str | None = None
    """Of its literals, unless it only reads or brings rows of data; see `parse/digests.py`."""


class DigestRow(NamedTuple):
    """A statement that ran and has digests."""

    day: Day
    at: Time
    order: int
    statement_id: str
    shape_id: int
    connection: int | None
    digests: str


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
    homes: list[list[str]] | None = None
    aliases: list[str] | None = None
    """JSON, for each name that it shows to mean another asset."""
    system: str | None = None


class CatalogRow(NamedTuple):
    catalog: str | None
    schema: str
    table: str
    columns: list[str]
    valid_from: Time | None
    mined_at: Time
    system: str | None = None
    type: str | None = None
    types: list[str | None] | None = None
    nullable: list[bool | None] | None = None


class ExportRow(NamedTuple):
    """A catalog export with definitions: all that one database held at one time."""

    system: str
    dialect: str
    server: str | None
    catalog: str | None
    schemas: list[str]
    """Those that it lists whole. It has none if it lists the whole database, or with no catalog the whole server."""
    exported_at: Time
    objects: list[int]
    """Their ids, in the export's order."""
    missing: list[ProseWithNames]
    """What it could not list, each with its remedy. An export that misses nothing is whole."""
    settings: ProseWithNames | None
    """JSON: what the server logged at the time."""
    file: str
    mined_at: Time
    is_dump: bool = False
    """A dump may be older than its file, or of only some tables. So it never shows that something is not there."""


class ObjectRow(NamedTuple):
    """One state of one object in those exports. Its id is a hash of the rest."""

    object_id: int
    kind: str
    """An asset's type for a relation, `dependency` for the engine's own word on one, and otherwise `definition`."""
    catalog: str | None
    schema: str | None
    name: str | None
    """The relation that it is, or that a dependency is on."""
    columns: list[str]
    types: list[str | None] | None
    nullable: list[bool | None] | None
    shape_id: int | None
    """Of the statement that would make it. A view has none if its query was withheld."""
    dependent: str | None = None
    """For a dependency, what blocks a drop, as the engine describes it."""
    location: str | None = None
    digests: str | None = None
    """Of the literals in a view's query."""


class CommitRow(NamedTuple):
    """A commit in the history of a Delta or an Iceberg table, or how the table stood when it was collected."""

    location: str
    """Its name instead, where a catalog lists it and its path does not tell it from others."""
    format: str
    kind: str
    """`creation`, `commit`, or `staged` for one on a branch; or one of `LISTINGS`."""
    at: Time
    version: int | None = None
    """Iceberg's is the id of a snapshot. Its changes of schema have none."""
    operation: str | None = None
    action: str | None = None
    """`add`, `replace`, `delete` or `restore`. None if no row changed."""
    rows_written: int | None = None
    rows_deleted: int | None = None
    source: str | None = None
    """The table or the location that a clone was made from."""
    source_version: int | None = None
    """The version that was cloned or restored."""
    engine: str | None = None
    account: Who | None = None
    columns: list[str] | None = None
    """This and the next seven are given where the table's definition may have changed."""
    types: list[str | None] | None = None
    nullable: list[bool | None] | None = None
    partitioned_by: list[str] | None = None
    keys: list[str] | None = None
    """The columns of Iceberg's sort order and identifier."""
    definition: str | None = None
    """The shape of the DDL that would give a table `t` its constraints and generated columns."""
    retention_hours: int | None = None
    log_retention_hours: int | None = None
    first_version: int | None = None
    """This and the next two are those of a listing: the oldest version in its log."""
    mark: str | None = None
    """Where the reading ended, from which the next goes on."""
    problem: str | None = None
    file: str = ""
    mined_at: Time = Time(0)


LISTINGS = ("listing", "gone")


class LakeTableRow(NamedTuple):
    """A table with a history, as it was last collected, and the asset that it is."""

    location: str
    asset: str
    format: str
    joined_by: str | None
    """`log` where a log or a catalog gives the asset this location, and `folder` where only the names agree."""
    first_version: int | None
    version: int | None
    collected_at: Time
    is_gone: bool
    problem: str | None


class FileRow(NamedTuple):
    file: str
    fingerprint: int | None
    """Its signature: a hash of its name, size and time. None if it is to be read again."""
    settings: int
    origin: int | None
    lines: int | None
    first_at: Time | None
    last_at: Time | None
    mined_at: Time
    start: int | None = None
    """A hash of what is stored of its first record. It tells one log from the next, whatever their names."""


class CheckpointRow(NamedTuple):
    day: Day
    kind: str
    name: str
    json: str


class VersionRow(NamedTuple):
    version: int
    published_at: Time
    command: str
    """`mine`, `rebuild`, `withdraw`, `maintain`, `forget`, `purge` or `infer`."""
    run_id: str
    store_format: int
    analyser: str
    table_versions: str
    summary: str
    """JSON, with a `note` in plain words."""
    statements: int
    statements_with_gaps: int
    logs_from: Time | None
    logs_until: Time | None
    retention_days: int
    state: str
    """JSON: what the next run must know."""


class DesignedEdgeRow(NamedTuple):
    """An edge from code or a declaration, named as in its file. Questions match them to the logs' assets."""

    source: str
    target: str
    method: str
    job: Who
    source_column: str | None = None
    target_column: str | None = None
    kind: str = "direct"
    how: str | None = None
    masked: bool = False
    expression: str | None = None
    owner: Who | None = None
    review_by: Day | None = None
    system: str | None = None
    line: int | None = None
    valid_from: Time | None = None
    valid_to: Time | None = None
    file: str = ""
    origin: str = ""
    row_id: int = 0


class DescriptionRow(NamedTuple):
    asset: str
    column: str | None
    type: str | None
    """Given only by a file that vouches for the asset's being there."""
    owner: Who | None
    description: ProseWithNames | None
    terms: list[str]
    tags: list[str]
    sensitivity: str | None
    system: str | None = None
    line: int | None = None
    valid_from: Time | None = None
    valid_to: Time | None = None
    file: str = ""
    origin: str = ""
    row_id: int = 0


class DesignGapRow(NamedTuple):
    reason: str
    detail: ProseWithNames
    line: int | None = None
    valid_from: Time | None = None
    valid_to: Time | None = None
    file: str = ""
    origin: str = ""
    row_id: int = 0


class ChangeNoteRow(NamedTuple):
    """Why an asset or a column was changed, and what its readers are to do."""

    asset: str
    column: str | None
    date: Day
    reason: ProseWithNames
    migration: ProseWithNames | None
    system: str | None = None
    line: int | None = None
    valid_from: Time | None = None
    valid_to: Time | None = None
    file: str = ""
    origin: str = ""
    row_id: int = 0


class DbtNodeRow(NamedTuple):
    """One node of a mined dbt manifest, as another manifest is compared with it."""

    node: str
    kind: str
    """dbt's type of resource; or `macro`, for one that bears on the whole project."""
    materialized: str | None
    relation: str
    """Its name in the queries that read it."""
    asset: str | None
    place: str
    """What the project says of its name, whatever the target."""
    parents: list[str]
    checksum: str
    """A hash of its whole template, its macros and its settings."""
    uses_variables: bool
    text: str | None = None
    """The shape of its query."""
    stable_text: str | None = None
    """The same without what varies from one target or run to another. `digests` are of its literals."""
    digests: str | None = None
    key_id: str | None = None
    source: str | None = None
    """A keyed digest of its template and macros, without comments and layout."""
    compiled: str | None = None
    """One of its query."""
    varying: str | None = None
    """One of the source of what varies."""
    incremental: str | None = None
    """One of what its variables came to in the branches for incremental runs."""
    settings: list[str] | None = None
    """Each as its name, `=` and a keyed digest."""
    line: int | None = None
    valid_from: Time | None = None
    valid_to: Time | None = None
    file: str = ""
    origin: str = ""
    row_id: int = 0


class SketchRow(NamedTuple):
    """One scan of one table. The last row for an asset is the one that counts."""

    asset: str
    lake: str
    """The setting under which it was found."""
    version: str | None
    """Of the table, the key and the sketch format. None if it is to be read again."""
    scanned_at: Time
    first_seen: Time | None
    rows: int
    columns: list[str]
    gap_reason: str | None
    gap_detail: ProseWithNames | None
    probes: list[int]
    """Keyed hashes by which a scan of a far larger table knows this one's rows."""
    sketch: bytes | None


class ColumnHint(NamedTuple):
    source_column: str
    target_column: str
    how: str


class RunnerUp(NamedTuple):
    source: str
    confidence: float


class HintRow(NamedTuple):
    source: str
    target: str
    status: str
    """`proposed`, `confirmed` or `rejected`."""
    derivation: str
    confidence: float
    """That the source is a direct parent."""
    upstream_confidence: float
    """That it is a parent or an earlier ancestor."""
    columns: list[ColumnHint]
    evidence: list[ProseWithNames]
    runners_up: list[RunnerUp]
    valid_from: Time
    valid_to: Time | None
    ended_by: str | None
    """`revised`, `explained`, `dropped` or `rejected`."""


class FindingRow(NamedTuple):
    audit: str
    day: Day
    id: str
    kind: str
    consumer: Who
    asset: str
    owner: Who | None
    severity: str
    status: str
    fails: bool
    rank: int
    first_found: Day | None
    statements: int | None
    last_seen: Time | None


class AuditRow(NamedTuple):
    audit: str
    day: Day
    ran_at: Time
    store_version: int
    verdict: str
    exit_code: int
    inconclusive: list[ProseWithNames]
    window_from: Day
    window_until: Day
    statements: int
    understood: int
    failing: int
    new: int
    continuing: int
    baselined: int
    waived: int
    resolved: int


TABLES: dict[str, type] = {
    "assets": AssetRow,
    "columns": ColumnRow,
    "schemas": SchemaRow,
    "dependencies": DependencyRow,
    "edges": EdgeRow,
    "column_edges": ColumnEdgeRow,
    "runs": RunRow,
    "job_changes": JobChangeRow,
    "reads": ReadRow,
    "consumers": ConsumerRow,
    "gaps": GapRow,
    "unknown_calls": UnknownCallRow,
    "coverage": CoverageRow,
    "logging": LoggingRow,
    "statements": StatementRow,
    "digests": DigestRow,
    "shapes": ShapeRow,
    "catalog": CatalogRow,
    "files": FileRow,
    "checkpoints": CheckpointRow,
    "versions": VersionRow,
}
DESIGN_TABLES: dict[str, type] = {
    "designed_edges": DesignedEdgeRow,
    "descriptions": DescriptionRow,
    "design_gaps": DesignGapRow,
    "change_notes": ChangeNoteRow,
    "dbt_nodes": DbtNodeRow,
}
"""Filled by code and declarations. A file ends the rows of its `origin` that it lacks; `row_id` is a row's hash."""
HINT_TABLES: dict[str, type] = {"sketches": SketchRow, "hints": HintRow}
"""Written by `infer`. Versions pin them like all others."""
AUDIT_TABLES: dict[str, type] = {"findings": FindingRow, "audits": AuditRow}
"""The nightly audit's, which no version pins. In the order of writing: a night counts once it is in `audits`."""
EXPORT_TABLES: dict[str, type] = {"catalog_exports": ExportRow, "catalog_objects": ObjectRow}
HISTORY_TABLES: dict[str, type] = {"table_histories": CommitRow, "lake_tables": LakeTableRow}
ALL_TABLES: dict[str, type] = {
    **TABLES,
    "copies": StatementRow,
    **EXPORT_TABLES,
    **HISTORY_TABLES,
    **HINT_TABLES,
    **DESIGN_TABLES,
}
"""With those that a store has only once they are needed."""
MINED_TABLES = ("statements", "shapes", "catalog", "files", "table_histories", *EXPORT_TABLES)
DERIVED_TABLES = frozenset(TABLES.keys() - {*MINED_TABLES, "versions"})
CHANGE_NO_DATA = {"OPTIMIZE", "VACUUM START", "VACUUM END", "SET TBLPROPERTIES", "UNSET TBLPROPERTIES"}
"""Delta operations that anyone may run on a table between two versions."""
PARTITIONS: dict[str, tuple[str, ...]] = {
    **dict.fromkeys(("statements", "copies", "runs", "reads", "gaps", "unknown_calls", "digests"), ("day",)),
    "checkpoints": ("day", "kind"),
}
