"""Reading one published version, with no JVM."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any

import pyarrow as pa
from deltalake import DeltaTable, QueryBuilder
from deltalake.exceptions import DeltaError, TableNotFoundError

from lineage_miner.errors import StoreError
from lineage_miner.store.rows import STORE_FORMAT, TABLES
from lineage_miner.store.schemas import arrow_schema


class StoreReader:
    def __init__(self, location: str, version: int | None = None, options: dict[str, str] | None = None) -> None:
        self._location = location.rstrip("/") if ":/" in location else str(Path(location).expanduser().absolute())
        self._options = options
        self._tables: dict[str, Any] = {}
        missing = StoreError(f"No store at {location}. Make one with: lineage-miner mine LOGS --store {location}")
        if ":/" not in location and not Path(self._location, "versions", "_delta_log").is_dir():
            raise missing
        try:
            published = {row["version"]: row for row in self._load("versions", None).to_pylist()}
        except TableNotFoundError:
            raise missing from None
        if version is not None and version not in published:
            raise StoreError(
                f"The store has no version {version}. It has versions {min(published)} to {max(published)}."
            )
        self.published: dict[str, Any] = published[max(published) if version is None else version]
        if (found := self.published["store_format"]) > STORE_FORMAT:
            raise StoreError(f"{location} has store format {found}. Upgrade lineage-miner to read it.")
        self._pinned: dict[str, int] = json.loads(self.published["table_versions"])

    def table(self, name: str) -> Any:
        """A whole table, as Arrow."""
        if name not in self._tables:
            try:
                self._tables[name] = self._load(name, self._pinned[name])
            except (DeltaError, OSError) as error:
                raise StoreError(
                    f"The table {name} of version {self.published['version']} cannot be read ({error}). "
                    "If that version has been vacuumed, ask the latest one with --as-of."
                ) from None
        return self._tables[name]

    def _load(self, name: str, version: int | None) -> Any:
        delta = DeltaTable(f"{self._location}/{name}", version=version, storage_options=self._options)
        rows = pa.table(QueryBuilder().register("rows", delta).execute("select * from rows").read_all())
        schema = arrow_schema(TABLES[name])
        return rows.select(schema.names).cast(schema)
