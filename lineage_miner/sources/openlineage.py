"""OpenLineage events: one record for each run that has ended, with its datasets and the facts of its facets."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from datetime import datetime, timedelta, timezone
from typing import Any, NamedTuple

from msgspec.structs import replace

from lineage_miner.assets.locations import ADDRESS, cleaned, is_whole, without_credentials
from lineage_miner.assets.names import SERVER_MARK
from lineage_miner.attribution.secrets import without_secrets
from lineage_miner.config import Source
from lineage_miner.core.dialects import DIALECTS, Dialect
from lineage_miner.core.model import OPENLINEAGE, Gap, How, Outcome, Reason, asset_name
from lineage_miner.parse.sql.engine_lineage import Asset, Feed, Flow, Stated, Verb, flow
from lineage_miner.sources.cells import (
    Cells,
    as_json,
    attempted,
    cells_of,
    column,
    dotted,
    named,
    place,
    table,
    with_unplaced,
)
from lineage_miner.sources.formats import Row, TableFormat
from lineage_miner.sources.records import NOT_A_STATEMENT, REPEATED, UNFINISHED, Record, Results, SetAside, compact_json
from lineage_miner.sources.times import Clock

_ENGINES = {
    "awsathena": "athena",
    "hive": "spark",
    "unitycatalog": "databricks",
    "mssql": "tsql",
    "sqlserver": "tsql",
    "postgresql": "postgres",
}
_NOT_DATABASES = re.compile(r"s3[an]?|gs|gcs|hdfs|dbfs|abfss?|wasbs?|oss|file|s?ftp|https?|kafka|pubsub")
_USUAL_PORT = re.compile(r":(?:5432|5439|3306|1433|8123|9000|443)$")
_GLUE = re.compile(r"table/([^/]+)/([^/]+)")
HOWS: dict[str, How] = {
    "IDENTITY": "copy",
    "TRANSFORMATION": "transformation",
    "AGGREGATION": "aggregation",
    "JOIN": "join",
    "GROUP_BY": "group",
    "FILTER": "filter",
    "SORT": "sort",
    "WINDOW": "window",
    "CONDITIONAL": "condition",
}
_VERBS: dict[str, Verb] = {**dict.fromkeys(("CREATE", "OVERWRITE", "TRUNCATE", "table"), "overwrite"), "view": "view"}
"""By a dataset's change of state, or else by dbt's materialization."""
_SPARK_CREATES = re.compile(r"\.(?:atomic_)?(?:create|replace)_table(?:_as_select)?(?:_exec)?(?:\.|$)")
"""The commands for which Spark's CREATE means a new table. It says so of appends too."""
_SPARK_KEEPS_ROWS = re.compile(
    r"\.(?:execute_)?(?:replace_(?:iceberg_)?data|write_(?:iceberg_)?delta|overwrite_partitions_dynamic|append_data"
    r"|(?:merge_into|update|delete(?:_from)?)(?:_table|_command))(?:_exec|_v1|_edge)*(?:\.|$)"
)
"""The commands for which its OVERWRITE means only some rows, files or partitions."""
_SPARK_CANNOT_TELL = re.compile(r"\.(?:execute_)?(?:save_into_data_source_command|insert_into_hive_table)(?:\.|$)")
"""It says OVERWRITE of any `save` to Hudi, Snowflake and the like, of Delta's `replaceWhere`, and of one partition."""
_OVER_JDBC = ("postgres", "mysql", "sqlserver", "oracle", "db2", "teradata")
_OF_ALL_ROWS = ("join", "group", "filter", "sort")
"""Spark repeats these under every output column."""
_UNPAIRED = Gap(Reason.AMBIGUOUS_TABLE, "which input of a run feeds which output; each is taken to feed all")
_QUOTED = re.compile(r"""'.*?(?:'(?!\w)|$)|".*?(?:"(?!\w)|$)""", re.DOTALL)
_EPOCH = datetime(1970, 1, 1, tzinfo=timezone.utc)
_ENDS = {"COMPLETE", "FAIL", "ABORT"}
_USED_FACETS = "parent externalQuery sourceCodeLocation ownership sql jobType dbt_node spark_properties"
_ONE_STATEMENT = re.compile(r"[\s(]*(?:select|with|insert|merge|create)\s[^;]*;?\s*", re.IGNORECASE)
_NO_START = Gap(Reason.TRUNCATED, "a run ends with no inputs, and its earlier events are not in the same file")


class Dataset(NamedTuple):
    asset: Asset
    dialect: Dialect
    is_part: bool = False
    """Whether the event names only one partition or one day of it."""

    def column(self, name: str | None) -> str:
        return column(self.dialect, name)


def _server(namespace: str) -> str:
    """The name of the server in a namespace.

    >>> _server("postgres://etl:secret@DB.example.com:5432"), _server("mysql://db:3307"), _server("bigquery")
    ('db-example-com', 'db-3307', '')
    """
    address = cleaned(namespace).partition("://")[2].rpartition("@")[2].partition("/")[0].lower()
    return re.sub(r"\W+", "-", _USUAL_PORT.sub("", address))


class Names:
    """The datasets of one run. `database` completes the names of a Hive or Glue catalog."""

    def __init__(self, database: str | None, system: str | None = None) -> None:
        self._database, self._system = database, system
        self.aliases: dict[Asset, Dataset] = {}

    def learn(self, cells: Cells) -> None:
        """Note a dataset's other names. Spark names a table by its path, and gives its name as a symlink."""
        own, links = self._named(cells), cells.parts("facets.symlinks.identifiers")
        others = [self._named(link, is_table=link.text("type") == "TABLE") for link in links]
        tables = [each for each in (own, *others) if each.asset.space == "table"]
        for each in (own, *others) if tables else ():
            if each.asset != tables[0].asset:
                self.aliases[each.asset] = tables[0]

    def dataset(self, cells: Cells) -> Dataset:
        found = self._named(cells)
        return self.aliases.get(found.asset, found)

    def _named(self, cells: Cells, is_table: bool = False) -> Dataset:
        asset, dialect, _ = spelt = self._spelt(cells, is_table)
        if asset.space != "table" or self._system or not dialect.engine:
            return spelt
        host = "" if dialect.engine == "lakehouse" else _server(cells.required("namespace"))
        return Dataset(asset._replace(system=dialect.engine + (SERVER_MARK + host if host else "")), dialect)

    def _spelt(self, cells: Cells, is_table: bool) -> Dataset:
        namespace, name = cleaned(cells.required("namespace")), cells.required("name")
        scheme = namespace.partition(":")[0].lower()
        is_path = bool(_NOT_DATABASES.fullmatch(scheme)) or namespace.startswith("/")
        if scheme == "arn" and (glue := _GLUE.fullmatch(name)):
            return Dataset(
                table(DIALECTS["athena"], self._database or "awsdatacatalog", *glue.groups()), DIALECTS["athena"]
            )
        dialect = DIALECTS.get("spark" if is_path else _ENGINES.get(scheme, scheme), DIALECTS["ansi"])
        if (is_path and not is_table) or "/" in name or "." not in name:
            root = namespace if ":" in namespace else f"{namespace}:"
            path = name if "://" in name else f"{root.rstrip('/')}/{name.lstrip('/')}"
            return Dataset(place(path), dialect, is_part=not is_whole(path))
        asset = dotted(dialect, name)
        if len(asset.parts) == 2 and dialect.name == "spark":
            asset = table(dialect, self._database or "spark_catalog", *asset.parts)
        return Dataset(asset, dialect)


def _stated_by(inputs: list[Cells], outputs: list[Cells], names: Names, adding: set[str]) -> Stated | None:
    # dbt lists an ephemeral model, which is no table.
    lasting = [each for each in inputs if each.text("facets.dbt_model.config.materialized") != "ephemeral"]
    read = [Feed(names.dataset(each).asset) for each in lasting]
    placed = [list(_column_feeds(output, names)) for output in outputs]
    accounted = {feed.source for feeds in placed for feed in feeds}
    others = [feed for feed in read if feed.source not in accounted]
    flows = [
        _flow(output, with_unplaced(feeds, others) if feeds else read, names, adding)
        for output, feeds in zip(outputs, placed, strict=True)
    ] or [flow("read", None, read)] * bool(read)
    is_unpaired = len(outputs) > 1 and len(read) > 1 and bool(others or not all(placed))
    aliases = tuple(sorted((name, meant.asset) for name, meant in names.aliases.items()))
    return (
        Stated(tuple(flows), by_column=any(placed), gap=_UNPAIRED if is_unpaired else None, aliases=aliases)
        if flows
        else None
    )


def _words_that_add(event: Cells, producer: str, outputs: list[Cells]) -> set[str]:
    """The changes of state by which a run's producer does not mean that all rows were replaced."""
    if "/integration/spark" not in producer and event.text("job.facets.jobType.integration") != "SPARK":
        return set()
    job, settings = event.text("job.name") or "", event.part("run.facets.spark_properties").pairs("properties")
    is_dynamic = str(settings.get("spark.sql.sources.partitionOverwriteMode")).lower() == "dynamic"
    is_jdbc = all((output.text("namespace") or "").startswith(_OVER_JDBC) for output in outputs)
    is_unclear = _SPARK_CANNOT_TELL.search(job) and not is_jdbc
    keeps_rows = _SPARK_KEEPS_ROWS.search(job) or is_unclear or (is_dynamic and "insert_into" in job)
    return {"CREATE", "OVERWRITE"} if keeps_rows else set() if _SPARK_CREATES.search(job) else {"CREATE"}


def _flow(output: Cells, feeds: list[Feed], names: Names, adding: set[str]) -> Flow:
    target, lifecycle = names.dataset(output), output.part("facets.lifecycleStateChange")
    if target.is_part:
        return flow("add", target.asset, feeds)
    change = (lifecycle.text("lifecycleStateChange") or "").upper()
    if change == "RENAME" and (former := lifecycle.part("previousIdentifier")):
        return flow("rename", target.asset, [Feed(names.dataset(former).asset)])
    if change == "DROP":
        return flow("drop", target.asset)
    # Other producers may list only the columns that are documented.
    columns = [
        target.column(field.text("name")) for field in output.parts("facets.schema.fields") if change == "CREATE"
    ]
    if change in adding:
        return flow("extend" if columns else "add", target.asset, feeds, columns)
    verb = _VERBS.get(change or output.text("facets.dbt_model.config.materialized") or "", "add")
    return flow("create" if columns else verb, target.asset, feeds, columns)


def _column_feeds(output: Cells, names: Names) -> Iterator[Feed]:
    target, lineage = names.dataset(output), output.part("facets.columnLineage")
    for name, value in lineage.pairs("fields").items():
        field = Cells.of(value)
        for each in field.parts("inputFields"):
            yield from _feeds(each, names.dataset(each), target.column(name), field.text("transformationType"))
    for each in lineage.parts("dataset"):
        yield from _feeds(each, names.dataset(each), "", None)


def _feeds(field: Cells, source: Dataset, into: str, older_type: str | None) -> Iterator[Feed]:
    steps = [
        (
            HOWS.get(
                (step.text("subtype") or "").upper(),
                "unplaced" if step.text("type") == "INDIRECT" else "transformation",
            ),
            step.flag("masking"),
        )
        for step in field.parts("transformations")
    ]
    for how, masked in steps or [(HOWS.get(older_type or "", "transformation"), older_type == "MASKED")]:
        yield Feed(
            source.asset, source.column(field.required("field")), "" if how in _OF_ALL_ROWS else into, how, masked
        )


def _facts_of(event: Cells, names: Names, started_at: int | None) -> str | None:
    """As JSON, what the facets tell of a run's code, its parent and its data. No value of a cell is kept."""
    code, parent = event.part("job.facets.sourceCodeLocation"), event.part("run.facets.parent")
    repository, parent_job = code.text("repoUrl", "url"), parent.text("job.name")
    datasets = [*event.parts("inputs"), *event.parts("outputs")]
    assets: dict[str, dict[str, Any]] = {}
    for each in datasets:
        assets.setdefault(asset_name(*names.dataset(each).asset.parts).strip('"'), {}).update(_about(each))
    facts = {
        "started_at": started_at and (_EPOCH + timedelta(microseconds=started_at)).isoformat(),
        "commit": code.text("version"),
        "branch": code.text("branch"),
        "repository": repository and without_credentials(repository),
        "path": code.text("path"),
        "parent_job": parent_job and without_secrets(parent_job),
        "parent_run": parent.text("run.runId"),
        "query_id": event.text("run.facets.externalQuery.externalQueryId"),
        "owners": _owners(event.part("job.facets")),
        "assets": _given(assets),
    }
    return compact_json(known) if (known := _given(facts)) else None


def _about(dataset: Cells) -> dict[str, Any]:
    assertions = dataset.parts(
        "inputFacets.dataQualityAssertions.assertions", "facets.dataQualityAssertions.assertions"
    )
    return _given(
        {
            "version": dataset.text("facets.version.datasetVersion"),
            "owners": _owners(dataset.part("facets")),
            "rows_written": _count(dataset.text("outputFacets.outputStatistics.rowCount")),
            "rows": _count(
                dataset.text("inputFacets.dataQualityMetrics.rowCount", "facets.dataQualityMetrics.rowCount")
            ),
            "checks": list(map(_check, assertions)),
        }
    )


def _check(assertion: Cells) -> dict[str, Any]:
    passed = assertion.flag("success") if assertion.text("success") else None
    name = assertion.text("assertion")
    return _given({"check": name and check_name(name), "column": assertion.text("column"), "passed": passed})


def check_name(assertion: str) -> str:
    """The name of a check without the values that it tests for.

    >>> check_name("status in ('paid', 'sent')"), check_name("not_null")
    ('status in (?, ?)', 'not_null')
    """
    return ADDRESS.sub("?", _QUOTED.sub("?", without_secrets(assertion)))


def _owners(facets: Cells) -> list[str]:
    return sorted({name for owner in facets.parts("ownership.owners") if (name := owner.text("name"))})


def _count(text: str | None) -> int | None:
    return int(text) if text and text.isdecimal() and len(text) < 19 else None


def _given(values: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in values.items() if value not in (None, [], {})}


@dataclass
class _Run:
    """The events of one run, added up. Later facets replace earlier ones."""

    id: str | None
    at: int = 0
    line: int = 0
    events: int = 0
    producer: str = ""
    started_at: int | None = None
    types: set[str] = field(default_factory=set)
    parts: dict[str, dict[str, Any]] = field(default_factory=lambda: {"run": {}, "job": {}})
    datasets: dict[str, dict[object, dict[str, Any]]] = field(default_factory=lambda: {"inputs": {}, "outputs": {}})

    def add(self, event: Cells, at: int) -> None:
        type_, is_later = (event.text("eventType") or "OTHER").upper(), at >= self.at
        for name, held in self.parts.items():
            facets = event.part(name).pairs("facets")
            kept = {key: facets[key] for key in named(list(facets), _USED_FACETS)}
            _merge(held, {"name": event.text(f"{name}.name"), "facets": kept}, is_later)
        for side, known in self.datasets.items():
            for dataset in event.parts(side):
                key = {name: dataset.required(name) for name in ("namespace", "name")}
                facets = {name: dataset.pairs(name) for name in ("facets", "inputFacets", "outputFacets")}
                _merge(known.setdefault(tuple(key.values()), {}), key | facets, is_later)
        if type_ in _ENDS or self.types.isdisjoint(_ENDS):
            self.at, self.line = max((self.at, self.line), (at, event.line))
        if type_ == "START":
            self.started_at = min(at, self.started_at or at)
        self.producer = event.text("producer") or self.producer
        self.types.add(type_)
        self.events += 1

    def merged(self) -> Cells:
        return Cells([*self.parts.items(), *((side, list(known.values())) for side, known in self.datasets.items())])


def _merge(held: dict[str, Any], new: dict[str, Any], is_later: bool) -> None:
    for key, value in new.items():
        if isinstance(value, dict):
            held[key] = held.get(key, {}) | value if is_later else value | held.get(key, {})
        elif value:
            held[key] = value


def _read(rows: Iterable[Row], source: Source, clock: Clock) -> Results:
    runs: dict[object, _Run] = {}

    def add(event: Cells) -> None:
        at, id_ = clock.read(event.required("eventTime")), event.text("run.runId")
        runs.setdefault(id_ or event.line, _Run(id_)).add(event, at)

    for row in rows:
        event = cells_of(row)
        if gap := event if isinstance(event, Record) else attempted(row.values, row.line, add, event):
            yield gap
    for run in (run for run in runs.values() if run.events):
        yield attempted(run, run.line, _record, run, source)
        yield from [REPEATED] * (run.events - 1)


def _record(run: _Run, source: Source) -> Record | SetAside:
    event, names = run.merged(), Names(source.database, source.system)
    is_stream = "RUNNING" in run.types and event.text("job.facets.jobType.processingType") == "STREAMING"
    if run.id and run.types.isdisjoint(_ENDS) and not is_stream:
        return UNFINISHED
    inputs, outputs = event.parts("inputs"), event.parts("outputs")
    for dataset in (*inputs, *outputs):
        names.learn(dataset)
    stated = _stated_by(inputs, outputs, names, _words_that_add(event, run.producer, outputs))
    if run.id and run.types == {"COMPLETE"} and not inputs and not (stated and stated.flows[0].verb != "add"):
        stated = replace(stated or Stated(()), gap=_NO_START)
    if stated is None:
        return NOT_A_STATEMENT
    outcome = Outcome.FAILED if run.types & {"FAIL", "ABORT"} else Outcome.SUCCEEDED
    identity = run.id or f"{run.at} {event.text('job.name')}"
    record = Record("", run.at, run.line, "ansi", outcome, identity, run.id, identity, has_id=True, method=OPENLINEAGE)
    facts = _facts_of(event, names, run.started_at)
    record = record._replace(catalog=source.database, stated=stated, tag=_tag(event), facts=facts)
    return _with_sql(record, event, stated, names)


def _tag(event: Cells) -> str:
    """The tag that makes a dbt model or an Airflow task the same job as in the warehouse's own log."""
    name, kind = event.text("job.name") or "", event.part("job.facets.jobType")
    if node := event.text("job.facets.dbt_node.unique_id"):
        return as_json({"node_id": node})
    dag = event.text("run.facets.parent.job.name")
    if kind.text("integration") == "AIRFLOW" and dag and name.startswith(f"{dag}."):
        return as_json({"dag_id": dag, "task_id": name.removeprefix(f"{dag}.")})
    return as_json({"openlineage_job": name})


def _with_sql(record: Record, event: Cells, stated: Stated, names: Names) -> Record:
    """The record with the run's SQL, which shows columns that facets leave out, and tables without a dbt `ref`."""
    text, outputs = event.text("job.facets.sql.query") or "", event.parts("outputs")
    is_needed = not stated.by_column or event.text("job.facets.jobType.integration") == "DBT"
    if not is_needed or stated.gap or len(outputs) != 1 or not _ONE_STATEMENT.fullmatch(text):
        return record
    target, dialect, _ = names.dataset(outputs[0])
    if len(target.parts) != 3 or dialect.name == "spark":  # whose SQL may read views that only the job knows
        return record
    return record._replace(text=text, dialect=dialect.name, catalog=target.parts[0], system=target.system or None)


EVENTS = TableFormat(
    OPENLINEAGE,
    lambda names: "eventtime" in names and bool(names & {"producer", "schemaurl"} or {"run", "job"} <= names),
    lambda header, source: named(header, "eventTime eventType producer run job inputs outputs"),
    _read,
    lambda header: named(header, "producer") or list(header[:1]),
)
