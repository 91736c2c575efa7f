"""Jobs as the REST API gives them. The audit log's two forms hold the same under other names."""

from __future__ import annotations

import re
from collections.abc import Iterable
from typing import Any

from lineage_miner.config import Source
from lineage_miner.sources.bigquery.jobs import Job, job_record
from lineage_miner.sources.cells import Cells, attempted, cells_of, named
from lineage_miner.sources.formats import TableFormat
from lineage_miner.sources.records import Record, Results, SetAside, rows_written
from lineage_miner.sources.tables import Row
from lineage_miner.sources.times import Clock

JOB_NAME = re.compile(r"projects/([^/]+)/jobs/(.+)")
_KINDS = {"LOAD": "load loadConfig", "COPY": "copy tableCopy tableCopyConfig", "EXTRACT": "extract extractConfig"}


def job_of(cells: Cells, account: str | None) -> Job:
    config = cells.part("configuration", "jobConfig", "jobConfiguration")
    status, statistics = cells.part("status", "jobStatus"), cells.part("statistics", "jobStats", "jobStatistics")
    kind = next((kind for kind, names in _KINDS.items() if config.part(*names.split())), "QUERY")
    task = config.part(*_KINDS.get(kind, "query queryConfig").split())
    counts = statistics.part("query", "queryStats") or statistics
    name = JOB_NAME.fullmatch(cells.text("jobName") or "")
    parent = statistics.text("sessionInfo.sessionId", "parentJobId", "parentJobName")
    tables = counts.values("referencedTables") + counts.values("referencedViews")
    return Job(
        name[1] if name else cells.text("jobReference.projectId", "jobName.projectId"),
        name[2] if name else cells.required("jobReference.jobId", "jobName.jobId"),
        statistics.required("startTime", "creationTime", "createTime"),
        account,
        is_done=status.required("state", "jobState") == "DONE",
        has_failed=bool(status.part("errorResult", "error")),
        kind=kind,
        text=str(task.get("query") or ""),
        statement_type=task.text("statementType") or counts.text("statementType"),
        group=parent and JOB_NAME.sub(r"\2", parent),
        labels=config.text("labels"),
        default_dataset=task.get("defaultDataset"),
        destination=task.get("destinationTable"),
        disposition=task.text("writeDisposition") or ("WRITE_APPEND" if kind == "LOAD" else "WRITE_EMPTY"),
        tables=tables if kind == "QUERY" else _listed(task, "sourceTable"),
        files=_listed(task, "sourceUri") or _listed(task, "destinationUri"),
        is_legacy=task.flag("useLegacySql"),
        is_cut=task.flag("queryTruncated"),
        facts=rows_written(*(counts.text(f"dmlStats.{kind}RowCount") for kind in ("inserted", "updated")))
        or rows_written(counts.text("outputRowCount", "load.outputRows")),
    )


def _listed(task: Cells, name: str) -> list[Any]:
    """The API has a field for one, and another for several."""
    return task.values(f"{name}s") or list(filter(None, [task.get(name)]))


def _read(rows: Iterable[Row], source: Source, clock: Clock) -> Results:
    """A listing leaves out the jobs that a script started. The script's own text then stands for them."""
    parents: set[str | None] = set()
    scripts: list[tuple[Job, int]] = []

    def result(cells: Cells) -> Record | SetAside | None:
        job = job_of(cells, cells.text("user_email"))
        parents.add(cells.text("statistics.parentJobId"))
        if job.statement_type != "SCRIPT":
            return job_record(job, cells.line, source, clock)
        scripts.append((job, cells.line))
        return None

    for row in rows:
        cells = cells_of(row)
        if found := cells if isinstance(cells, Record) else attempted(row.values, row.line, result, cells):
            yield found
    for job, line in scripts:
        if job.id not in parents:
            job.statement_type, job.destination = None, None
        yield attempted(job, line, job_record, job, line, source, clock)


REST_JOBS = TableFormat(
    "bigquery api",
    lambda names: {"jobreference", "statistics"} <= names,
    lambda header, source: named(header, "jobReference configuration status statistics user_email"),
    _read,
    lambda header: named(header, "user_email") or list(header[:1]),
)
