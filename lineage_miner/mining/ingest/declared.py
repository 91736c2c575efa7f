"""Keeping what code and declarations say. Each row is valid until its file, or its dbt target, no longer says it."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from pyspark.sql import functions as F

from lineage_miner.core.model import content_id
from lineage_miner.core.wording import counted
from lineage_miner.declared.assets import FROM_CATALOG
from lineage_miner.declared.manual import DeclaredLineage
from lineage_miner.mining.upkeep.pseudonyms import Pseudonyms
from lineage_miner.mining.upkeep.rewrite import edited_value
from lineage_miner.store.draft import Draft
from lineage_miner.store.frames import frame_of
from lineage_miner.store.tables import DESIGN_TABLES

_SUBJECTS = {"designed_edges": "target", "descriptions": "asset", "design_gaps": "detail"}
_SUBJECTS |= {"change_notes": "asset", "dbt_nodes": "node"}


def add_declared(draft: Draft, declared: list[DeclaredLineage], folders: list[str], pseudonyms: Pseudonyms) -> str:
    """Store what some files say, and return a note on it. The rows of a file that is gone from `folders` end."""
    latest = {lineage.origin: lineage for lineage in sorted(declared, key=lambda lineage: lineage.made_at)}
    built = _built_by_origin(draft)
    succeeded = {origin for origin in built if any(each.succeeds(origin, built[origin]) for each in latest.values())}

    def is_replaced(origin: str) -> bool:
        if origin in latest or origin in succeeded:
            return True
        return origin.startswith(tuple(f"{f}/" for f in folders)) and not Path(origin).exists()

    for table in DESIGN_TABLES:
        rows = [row for lineage in latest.values() for row in _to_store(lineage, table, pseudonyms)]
        if rows or table in draft.base:
            _replace_rows(draft, table, {row.row_id: row for row in rows}, is_replaced)
    edges = sum(row.source_column is None for lineage in latest.values() for row in lineage.designed_edges)
    gaps = sum(len(lineage.design_gaps) for lineage in latest.values())
    and_gaps = f", and {counted(gaps, 'gap')}" if gaps else ""
    files = sum(lineage.file != FROM_CATALOG for lineage in declared)
    return f"Code and declarations in {counted(files, 'file')} give {counted(edges, 'edge')}{and_gaps}."


def _built_by_origin(draft: Draft) -> dict[str, set[tuple[str, str]]]:
    """For each dbt manifest that is valid, its models and the tables that they build."""
    built: dict[str, set[tuple[str, str]]] = {}
    if "designed_edges" in draft.base:
        rows = draft.read("designed_edges").where("valid_to is null and job like 'model.%'")
        for origin, job, target in rows.select("origin", "job", "target").distinct().collect():
            built.setdefault(origin, set()).add((job, target))
    return built


def _to_store(lineage: DeclaredLineage, table: str, pseudonyms: Pseudonyms) -> Iterator[Any]:
    for row in getattr(lineage, table):
        row = row._replace(origin=lineage.origin)
        row = edited_value(row, pseudonyms.edit_of) if pseudonyms.digests else row
        # Moving an entry in its file changes nothing.
        yield row._replace(file=lineage.file, row_id=content_id(repr(row._replace(line=None)).encode()))


def _replace_rows(draft: Draft, table: str, fresh: dict[int, Any], is_replaced: Callable[[str], bool]) -> None:
    stored, subject, now = draft.read(table), _SUBJECTS[table], draft.started_at
    known = stored.select("row_id", "origin", subject, "file", "line", F.col("valid_to").isNull()).collect()
    held = {id_: place for id_, origin, _, *place, is_open in known if is_open and is_replaced(origin)}
    if held == {id_: [row.file, row.line] for id_, row in fresh.items()}:
        return
    told = {(origin, name) for _, origin, name, *_ in known}
    # A date in the file says since when a new subject is valid. A change to a known one is valid from now.
    dated = (
        row._replace(valid_from=min(row.valid_from, now))
        if row.valid_from is not None and (row.origin, getattr(row, subject)) not in told
        else row._replace(valid_from=now)
        for row in fresh.values()
    )
    ids = draft.spark.createDataFrame([(id_,) for id_ in held], "row_id bigint")
    is_open, rows = F.col("valid_to").isNull(), frame_of(draft.spark, DESIGN_TABLES[table], dated)
    before = stored.where(is_open).join(ids, "row_id", "left_semi")
    ended = before.join(rows, "row_id", "left_anti").withColumn("valid_to", F.timestamp_micros(F.lit(now)))
    valid = rows.join(before.select("row_id", F.col("valid_from").alias("since")), "row_id", "left")
    valid = valid.withColumn("valid_from", F.coalesce("since", "valid_from")).drop("since")
    others = stored.where(~is_open).unionByName(stored.where(is_open).join(ids, "row_id", "left_anti"))
    draft.replace(table, others.unionByName(ended).unionByName(valid))


def withdraw_declared(draft: Draft, is_wanted: Callable[[str], bool]) -> list[str]:
    """Remove the rows of some files from all the past, and return those files."""
    gone: set[str] = set()
    for table in DESIGN_TABLES.keys() & draft.base.keys():
        stored = draft.read(table)
        if files := [file for (file,) in stored.select("file").distinct().collect() if is_wanted(file)]:
            draft.replace(table, stored.where(~F.col("file").isin(files)))
            gone.update(files)
    return sorted(gone)
