"""An Iceberg table's history, from its latest metadata file. No catalog is asked, and no manifest is opened."""

from __future__ import annotations

import gzip
import json
from collections.abc import Iterator, Mapping

from pyiceberg.exceptions import ValidationError
from pyiceberg.schema import Schema
from pyiceberg.table.metadata import TableMetadata, TableMetadataUtil
from pyiceberg.transforms import VoidTransform
from pyiceberg.types import IcebergType, ListType, MapType, StructType

from lineage_miner.collect.histories import UNREADABLE, History, of_snapshot, with_schema
from lineage_miner.collect.lake_folders import metadata_number
from lineage_miner.core.model import Time
from lineage_miner.sources.records import whole_number
from lineage_miner.store.tables import CommitRow

_TYPES = {"long": "bigint", "timestamp": "timestamp_ntz", "timestamptz": "timestamp", "uuid": "string"}
_GZIP = b"\x1f\x8b"
_MILLISECONDS_IN_AN_HOUR = 3_600_000
_USUAL_RETENTION_HOURS = 5 * 24


def history(blank: CommitRow, files: Mapping[str, bytes], since: int) -> History:
    """The snapshots and schemas after a millisecond, in the latest of some metadata files. A view has none."""
    try:
        texts = {name: (gzip.decompress(it) if it[:2] == _GZIP else it).decode() for name, it in files.items()}
        read = [(TableMetadataUtil.parse_raw(text), name) for name, text in texts.items() if not _is_view(text)]
        if not read:
            return History([], mark="0")
        table, name = max(read, key=lambda each: each[0].last_updated_ms)
        rows = list(_rows(blank, table, name))
    except (*UNREADABLE, ValidationError):
        return History([], problem="its latest metadata file is damaged, or of a format that pyiceberg does not read")
    oldest = next((row.version for row in rows if row.version is not None), None)
    return History(
        [row for row in rows if row.at > since * 1000], oldest, table.current_snapshot_id, str(table.last_updated_ms)
    )


def _is_view(metadata: str) -> bool:
    return '"view-uuid"' in metadata and "view-uuid" in json.loads(metadata)


def _rows(blank: CommitRow, table: TableMetadata, name: str) -> Iterator[CommitRow]:
    """Its commits in time order. A schema is dated by the first snapshot that has it, or else by the last change."""
    events = sorted(_commits(blank, table), key=lambda event: event[0].at)
    earlier = [(entry.metadata_file, entry.timestamp_ms) for entry in table.metadata_log]
    first_file, began = earlier[0] if earlier else (name, table.last_updated_ms)
    if metadata_number(first_file) <= first_file.rpartition("/")[2].startswith("v"):  # Hadoop's catalog counts from 1
        if not events or events[0][0].at > began * 1000:
            events.insert(0, (blank._replace(at=Time(began * 1000)), None))
        events[0] = events[0][0]._replace(kind="creation"), table.schemas[0].schema_id
    events.append((blank._replace(at=Time(table.last_updated_ms * 1000)), table.current_schema_id))
    last = None
    for row, schema_id in events:
        schema = table.schema_by_id(schema_id) if schema_id is not None else None
        # Only the current partitioning, order and settings are known, and the last change may be to them.
        if schema and (schema_id != last or row is events[-1][0]):
            row, last = _with_definition(row, schema, table), schema_id
        if row.columns or row.version is not None:
            yield row


def _commits(blank: CommitRow, table: TableMetadata) -> Iterator[tuple[CommitRow, int | None]]:
    """Each snapshot with the id of its schema, and each return to an earlier one."""
    current = {entry.snapshot_id for entry in table.snapshot_log}
    logged_from = table.snapshot_log[0].timestamp_ms if table.snapshot_log else 0
    for snapshot in table.snapshots:
        row = blank._replace(at=Time(snapshot.timestamp_ms * 1000), version=snapshot.snapshot_id)
        summary = snapshot.summary
        row = of_snapshot(row, summary.operation.value, summary.additional_properties) if summary else row
        is_staged = snapshot.snapshot_id not in current and snapshot.timestamp_ms > logged_from
        yield row._replace(kind="staged") if is_staged else row, snapshot.schema_id
    made, seen = {snapshot.snapshot_id: snapshot.timestamp_ms for snapshot in table.snapshots}, set()
    for entry in table.snapshot_log:
        if entry.timestamp_ms > made.get(id_ := entry.snapshot_id, entry.timestamp_ms):
            row = blank._replace(at=Time(entry.timestamp_ms * 1000), version=id_, source_version=id_)
            operation, action = ("ROLLBACK", "restore") if id_ in seen else ("PUBLISH", None)
            yield row._replace(operation=operation, action=action), None
        seen.add(entry.snapshot_id)


def _with_definition(row: CommitRow, schema: Schema, table: TableMetadata) -> CommitRow:
    def columns(ids: list[int]) -> list[str]:
        names = filter(None, map(schema.find_column_name, ids))
        return [name if name in tops else name.partition(".")[0] for name in names]

    tops = {field.name for field in schema.fields}
    parts = [field.source_id for field in table.spec().fields if not isinstance(field.transform, VoidTransform)]
    order = table.sort_order_by_id(table.default_sort_order_id)
    keys = [*schema.identifier_field_ids, *(field.source_id for field in (order.fields if order else ()))]
    age = whole_number(table.properties.get("history.expire.max-snapshot-age-ms", ""))
    hours = _USUAL_RETENTION_HOURS if age is None else age // _MILLISECONDS_IN_AN_HOUR
    fields = [(field.name, _spelled(field.field_type), not field.required) for field in schema.fields]
    return with_schema(row._replace(retention_hours=hours), fields, columns(parts), keys=columns(keys))


def _spelled(kind: IcebergType) -> str:
    """A type as Spark's catalog prints it."""
    if isinstance(kind, StructType):
        return f"struct<{','.join(f'{field.name}:{_spelled(field.field_type)}' for field in kind.fields)}>"
    if isinstance(kind, ListType):
        return f"array<{_spelled(kind.element_type)}>"
    if isinstance(kind, MapType):
        return f"map<{_spelled(kind.key_type)},{_spelled(kind.value_type)}>"
    name = str(kind).replace(" ", "")
    return "binary" if name.startswith("fixed") else _TYPES.get(name, name)
