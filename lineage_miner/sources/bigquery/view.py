"""Exports of INFORMATION_SCHEMA.JOBS."""

from __future__ import annotations

from collections.abc import Sequence

from lineage_miner.config import Source
from lineage_miner.errors import InputError
from lineage_miner.sources.bigquery.jobs import NAME_KEYS, Job, is_name, job_record
from lineage_miner.sources.cells import Cells, named, row_by_row
from lineage_miner.sources.formats import TableFormat
from lineage_miner.sources.records import INTERNAL, Record, SetAside, rows_written
from lineage_miner.sources.tables import plain
from lineage_miner.sources.times import Clock

_COLUMNS = (
    "project_id job_id parent_job_id start_time creation_time end_time user_email job_type statement_type query "
    "query_dialect state labels session_info session_id referenced_tables referenced_logical_views"
)
_MAY_BE_FLATTENED = ("errorresult", "destinationtable", "sessioninfo", "dmlstatistics")


def _columns(header: Sequence[str], source: Source) -> list[str]:
    for needed in ("job_id", "start_time creation_time end_time", "query referenced_tables"):
        if not named(header, needed):
            raise InputError(f"this export of BigQuery's jobs lacks the column {needed.split()[0]}. Add it.")
    flattened = [name for name in header if plain(name).startswith(_MAY_BE_FLATTENED)]
    return list(dict.fromkeys(named(header, _COLUMNS) + flattened))


def _record(cells: Cells, source: Source, clock: Clock) -> Record | SetAside:
    kind = cells.text("job_type") or ("QUERY" if cells.get("query", "referenced_tables") else None)
    if kind is None:
        return INTERNAL
    job = Job(
        cells.text("project_id"),
        cells.required("job_id"),
        cells.required("start_time", "creation_time", "end_time"),
        cells.text("user_email"),
        is_done=(cells.text("state") or "DONE").upper() == "DONE",
        has_failed=_has_failed(cells),
        kind=kind.upper(),
        text=str(cells.get("query") or ""),
        statement_type=cells.text("statement_type"),
        group=cells.text("session_id", "session_info.session_id", "parent_job_id"),
        labels=cells.text("labels"),
        destination=_destination(cells),
        tables=cells.values("referenced_tables") + cells.values("referenced_logical_views"),
        is_legacy="LEGACY" in (cells.text("query_dialect") or ""),
        facts=rows_written(*(cells.text(f"dml_statistics.{kind}_row_count") for kind in ("inserted", "updated"))),
    )
    return job_record(job, cells.line, source, clock)


def _destination(cells: Cells) -> object:
    whole = cells.get("destination_table")
    return whole if is_name(whole) else {key: cells.text(f"destination_table.{key}") for key in NAME_KEYS}


def _has_failed(cells: Cells) -> bool:
    return is_name(cells.get("error_result")) or bool(cells.get("error_result.reason", "error_result.message"))


JOBS = TableFormat(
    "bigquery view",
    lambda names: "jobid" in names and bool(names & {"jobtype", "creationtime", "referencedtables", "totalslotms"}),
    _columns,
    row_by_row(_record),
)
