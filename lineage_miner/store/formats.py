"""Reading a store of an older format as if it were of today's. Every such adaptation belongs here.

Format 1 lacks some tables, which no version of it pins, and some columns, which read as null, empty or false.
"""

from __future__ import annotations

from typing import Any

import pyarrow as pa

from lineage_miner.store.rows import ALL_TABLES
from lineage_miner.store.schemas import arrow_schema
from lineage_miner.store.selections import Among, Selection, Snapshot

CODED_TEXT = pa.dictionary(pa.int32(), pa.string())

_STAND_INS: dict[tuple[str, str], Any] = {
    ("versions", "command"): "mine",
    ("versions", "retention_days"): 400,
}


def read_current(table: str, snapshot: Snapshot | None, selection: Selection) -> Any:
    """The selected rows with today's columns and types."""
    today = arrow_schema(ALL_TABLES[table])
    schema = pa.schema([today.field(name) for name in (*selection.columns, *(selection.totals or ()))])
    stored = set(snapshot.columns) if snapshot else set()
    lacking = [condition for condition in selection.where if condition.column not in stored]
    if snapshot is None or not all(isinstance(each, Among) and None in each.values for each in lacking):
        return pa.Table.from_batches([], schema)
    columns = [name for name in selection.columns if name in stored]
    totals = selection.totals and {name: function for name, function in selection.totals.items() if name in stored}
    where = [condition for condition in selection.where if condition.column in stored]
    rows = snapshot.read(Selection(columns or ([] if totals else snapshot.columns[:1]), where, totals, selection.coded))
    filled = [
        _typed(rows[field.name], field.type) if field.name in stored else _blanks(table, field, len(rows))
        for field in schema
    ]
    return (
        pa.Table.from_arrays(filled, schema.names) if selection.coded else pa.Table.from_arrays(filled, schema=schema)
    )


def _typed(column: Any, kind: Any) -> Any:
    return column if column.type == CODED_TEXT else column.cast(kind)


def _blanks(table: str, field: Any, count: int) -> Any:
    blank: Any = [] if pa.types.is_list(field.type) else False if pa.types.is_boolean(field.type) else None
    return pa.array([_STAND_INS.get((table, field.name), blank)] * count, field.type)
