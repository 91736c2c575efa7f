"""Commits to a table on this machine: Spark writes the Parquet files, and delta-rs enters them in the log.

Delta's own writer plans each commit with Spark jobs, which on one machine cost more than a night's work.
"""

from __future__ import annotations

import json
import shutil
import time
import uuid
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.parquet as pq
from deltalake import CommitProperties, DeltaTable, Schema
from deltalake.exceptions import CommitFailedError
from deltalake.transaction import AddAction, RemoveAction, Transaction, create_table_with_add_actions

from lineage_miner.store.arrow import from_arrow
from lineage_miner.store.draft import EVERYTHING, NOTHING, WRITER, Draft, Write
from lineage_miner.store.loading import is_on_this_machine, spark_struct
from lineage_miner.store.rows import ALL_TABLES, PARTITIONS
from lineage_miner.store.schemas import arrow_schema, spark_types

_NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"
_PLAIN_WRITER = 2


def commit_locally(draft: Draft, table: str, write: Write, label: str, properties: dict[str, str]) -> bool:
    """False, with nothing done, unless it is a plain commit to a plain table."""
    if not any(is_on_this_machine(draft.spark, place) for place in (draft.work, draft.path("versions"))):
        return False
    folder, partitions = Path(draft.path(table)).absolute(), list(PARTITIONS.get(table, ()))
    schema = Schema.from_arrow(arrow_schema(ALL_TABLES[table]))
    turn = [Transaction(WRITER, draft.turn)] if table == "versions" else None
    said = CommitProperties({"userMetadata": label}, max_commit_retries=0, app_transactions=turn)
    if table not in draft.latest:
        added = list(_added(draft, table, write, folder))
        create_table_with_add_actions(
            str(folder), schema, added, partition_by=partitions, configuration=properties, commit_properties=said
        )
        return True
    delta, replacing = DeltaTable(folder), write.replacing if turn or table in draft.base else EVERYTHING
    if not _is_plain(delta, schema, partitions) or (replacing not in (EVERYTHING, NOTHING) and not partitions):
        return False
    if turn and (delta.transaction_version(WRITER) or -1) >= draft.turn:
        raise CommitFailedError(f"Version {draft.version} is taken.")
    actions: list[AddAction | RemoveAction] = list(_removed(draft, table, delta, replacing))
    actions += _added(draft, table, write, folder)
    mode = "overwrite" if replacing == EVERYTHING else "append"
    delta.create_write_transaction(actions, mode, schema, partitions or None, commit_properties=said)
    return True


def _is_plain(delta: DeltaTable, schema: Schema, partitions: list[str]) -> bool:
    """Whether it has today's columns, and nobody has given it constraints or features that a writer must heed."""
    stored, wanted = (spark_struct(each).simpleString() for each in (delta.schema(), schema))
    is_alike = (stored, delta.metadata().partition_columns) == (wanted, partitions)
    return is_alike and delta.protocol().min_writer_version <= _PLAIN_WRITER


def _partition(path: str) -> dict[str, str | None]:
    pairs = (name.split("=") for name in path.split("/")[:-1])
    return {column: None if value == _NULL_PARTITION else value for column, value in pairs}


def _added(draft: Draft, table: str, write: Write, folder: Path) -> Iterator[AddAction]:
    staged = Path(write.files or draft.write_files(table, write.rows))
    for number, file in enumerate(sorted(staged.rglob("part-*.parquet"))):
        if rows := pq.read_metadata(file).num_rows:
            path = file.relative_to(staged).with_name(f"part-{number:05}-{uuid.uuid4()}.parquet").as_posix()
            (folder / path).parent.mkdir(parents=True, exist_ok=True)
            try:  # not moved, since the rows of other tables may still be read from it
                (folder / path).hardlink_to(file)
            except OSError:
                shutil.copyfile(file, folder / path)
            yield AddAction(path, file.stat().st_size, _partition(path), _now(), True, json.dumps({"numRecords": rows}))


def _removed(draft: Draft, table: str, delta: DeltaTable, condition: str) -> Iterator[RemoveAction]:
    """The files of the partitions that meet a condition. To overwrite a whole table takes no list."""
    if condition in (EVERYTHING, NOTHING) or not (files := pa.table(delta.get_add_actions(flatten=True))):
        return
    columns, types = PARTITIONS[table], spark_types(ALL_TABLES[table])
    listed = files.select(["path", "size_bytes", *(f"partition.{column}" for column in columns)])
    names = ", ".join(["path string", "size bigint", *(f"{column} {types[column]}" for column in columns)])
    rows = from_arrow(draft.spark, listed.rename_columns(["path", "size", *columns]), names)
    for path, size, *values in rows.where(condition).collect():
        partition = {column: value and str(value) for column, value in zip(columns, values, strict=True)}
        yield RemoveAction(unquote(path), True, _now(), size, partition)


def _now() -> int:
    return time.time_ns() // 1_000_000
