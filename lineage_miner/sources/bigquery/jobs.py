"""A job, from whichever source, to a record."""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from typing import Any

from lineage_miner.config import Source
from lineage_miner.dialects import DIALECTS
from lineage_miner.model import STAR, Gap, Outcome, Reason
from lineage_miner.sources.assets import dotted, in_stated_schema, place, table
from lineage_miner.sources.cells import Cells
from lineage_miner.sources.records import REPEATED, UNFINISHED, Record, SetAside, checked
from lineage_miner.sources.times import Clock
from lineage_miner.sql.stated import Asset, Feed, Stated, Verb, flow

BIGQUERY = DIALECTS["bigquery"]
NAME_KEYS = ("project_id", "dataset_id", "table_id")
_RESOURCE = re.compile(r"(?:.*/)?projects/([^/]+)/datasets/([^/]+)(?:/tables/([^/]+))?")
_HIDDEN_DATASET = re.compile(r"_?[0-9a-f]{40}|_script[0-9a-f]+")
_LEGACY_NAME = re.compile(r"\b(?:from|join)\s+\[[\w.:-]+\.\w", re.IGNORECASE)
_DML: dict[str | None, Verb] = {
    "CREATE_TABLE_AS_SELECT": "create",
    **dict.fromkeys(("INSERT", "UPDATE", "DELETE", "MERGE"), "add"),
}
_LEGACY = Gap(Reason.UNSUPPORTED, "legacy SQL")
_CUT = Gap(Reason.TRUNCATED, "the audit log keeps 50,000 characters")
_NO_ENDS = Gap(
    Reason.UNSUPPORTED, "the JOBS view does not name both ends of a load, copy or extract; the audit log does"
)
_ANONYMOUS = Gap(Reason.UNKNOWN_TEMPORARY, "a copy of an earlier query's unnamed result")


@dataclass
class Job:
    project: str | None
    id: str
    time: str
    account: str | None
    is_done: bool
    has_failed: bool
    kind: str
    """QUERY, LOAD, COPY or EXTRACT."""
    text: str = ""
    statement_type: str | None = None
    group: str | None = None
    """The session or the script whose temporary tables it sees."""
    labels: str | None = None
    client: str | None = None
    default_dataset: Any = None
    destination: Any = None
    disposition: str | None = None
    """What became of the rows that the destination had."""
    tables: list[Any] = field(default_factory=list)
    files: list[Any] = field(default_factory=list)
    is_legacy: bool = False
    is_cut: bool = False
    facts: str | None = None


def job_record(job: Job, line: int, source: Source, clock: Clock) -> Record | SetAside:
    if not job.is_done:
        return UNFINISHED
    if job.statement_type == "SCRIPT":  # each of its statements is a job too
        return REPEATED
    *project, dataset = _spelt(job.default_dataset) or [source.schema]
    record = Record(
        job.text,
        clock.read(job.time),
        line,
        BIGQUERY.name,
        Outcome.FAILED if job.has_failed else Outcome.SUCCEEDED,
        id=f"{job.project}:{job.id}",
        has_id=True,
        connection=job.group or job.id,
        account=job.account,
        client=job.client,
        catalog=(project and project[0]) or job.project or source.database,
        schema=dataset,
        tag=job.labels,
        facts=job.facts,
        has_session_id=job.disposition is not None,  # so that the view's copy of a job gives way to a fuller one
    )
    if job.has_failed:
        return record
    return _query(job, checked(record, source.max_text_length)) if job.kind == "QUERY" else _transfer(job, record)


def _query(job: Job, record: Record) -> Record:
    if job.is_cut or job.is_legacy or _LEGACY_NAME.search(job.text):
        record = record._replace(outcome=Outcome.LOST, gap=_CUT if job.is_cut else _LEGACY)
    target, feeds = asset_of(job.destination), [Feed(asset) for asset in map(asset_of, job.tables) if asset]
    verb = _verb(job) if job.statement_type in ("SELECT", None) else _DML.get(job.statement_type)
    if target and verb:
        return in_stated_schema(record, Stated((flow(verb, target, feeds),)))
    return in_stated_schema(record, Stated((flow("read", None, feeds),)) if feeds else None)


def _transfer(job: Job, record: Record) -> Record:
    tables, files, target = (
        list(map(asset_of, job.tables)),
        sorted({place(str(uri)) for uri in job.files}),
        asset_of(job.destination),
    )
    copied = [Feed(asset, STAR, STAR) for asset in tables if asset]
    if job.kind == "EXTRACT":
        flows = [flow("add", file, copied) for file in files] or [flow("read", None, copied)]
    else:
        flows = [flow(_verb(job), target, copied if job.kind == "COPY" else map(Feed, files))]
    has_ends = all(each.target and each.feeds for each in flows)
    gap = _ANONYMOUS if None in tables else None if has_ends else _NO_ENDS
    return record._replace(stated=Stated(tuple(each for each in flows if each.target or each.feeds), gap=gap))


def _verb(job: Job) -> Verb:
    if "$" in str(job.destination):  # only one partition is replaced
        return "add"
    verbs: dict[str | None, Verb] = {
        "WRITE_TRUNCATE": "create",
        "WRITE_TRUNCATE_DATA": "overwrite",
        "WRITE_EMPTY": "overwrite",
    }
    return verbs.get(job.disposition, "add")


def _spelt(reference: Any) -> list[str | None]:
    """The parts of a table's or a dataset's name, from an object, a resource name or a dotted one."""
    if is_name(reference):
        found = _RESOURCE.fullmatch(reference)
        parts = found.groups() if found else dotted(BIGQUERY, re.sub(r"^([\w-]+):", r"\1.", reference)).parts
    else:
        parts = tuple(map(Cells.of(reference).text, NAME_KEYS)) if reference else ()
    return [part for part in parts if part]


def is_name(cell: Any) -> bool:
    """Whether a cell is one word, and not an object or its text."""
    return isinstance(cell, str) and not cell.lstrip().startswith("{")


def asset_of(reference: Any) -> Asset | None:
    """None also for the unnamed table that holds a query's result."""
    parts = _spelt(reference)
    if len(parts) < 2:
        return None
    name = re.split("[$@]", parts[-1] or "")[0]
    if _HIDDEN_DATASET.fullmatch(parts[-2] or ""):
        return (
            None if name.startswith("anon") or re.fullmatch(r"_?[0-9a-f_]{36}", name) else Asset((name,), "temporary")
        )
    return table(BIGQUERY, *parts[:-1], name)
