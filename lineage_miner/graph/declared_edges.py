"""What code and manual lineage say, under the names that the logs have."""

from __future__ import annotations

import re
from collections.abc import Iterator
from datetime import datetime
from functools import cache, cached_property, partial
from typing import TYPE_CHECKING, Any

import pyarrow as pa
import pyarrow.compute as pc

from lineage_miner.assets.matching import AssetNames, escaped
from lineage_miner.assets.names import JDBC, AssetName, without_system
from lineage_miner.core.dialects import dialect_named
from lineage_miner.core.model import DECLARED, STAR
from lineage_miner.declared.assets import FROM_CATALOG
from lineage_miner.graph.cache import Lookups, once_per_store
from lineage_miner.graph.edges import among, valid_at
from lineage_miner.graph.names import Node, closest, logged_names, spelling
from lineage_miner.graph.overlay import Declared, Instants, When, declared_columns, declared_over_logs
from lineage_miner.graph.schemas import own_columns
from lineage_miner.graph.times import is_valid_at
from lineage_miner.graph.walk import Row
from lineage_miner.store.reader import StoreReader
from lineage_miner.store.schemas import arrow_schema
from lineage_miner.store.selections import Among
from lineage_miner.store.tables import TABLES

if TYPE_CHECKING:
    from lineage_miner.declared.code import Code  # which is slow to import

_REMEDIES = {
    "code_not_understood": "`lineage-miner explain` on its SQL shows more.",
    "review_overdue": "Check that it still holds, move its `review_by` on, and mine the file again.",
    "unknown_name": "Mend the name; or, if no log shows the asset, list it with a `type`.",
}
_ENDS = ("source", "target")
_MOST_SUGGESTIONS = 20
"""Each compares a name with all the others."""


class _DeclaredNames:
    """Which assets the names in mined code and manual lineage mean. It is the same at every moment of a version."""

    def __init__(self, store: StoreReader) -> None:
        self._rules = store.asset_rules
        self._logged = logged_names(store)
        self._vouched_for = AssetNames(self._spelt_once(store.table("designed_edges"), store.table("descriptions")))
        self.meanings = cache(self._meanings)

    def _spelt_once(self, edges: Any, described: Any) -> list[str]:
        """The assets that code, or an entry with a `type`, says are there."""
        coded = edges.filter(pc.not_equal(edges["method"], DECLARED))
        typed = described.filter(pc.and_(pc.is_valid(described["type"]), pc.not_equal(described["file"], FROM_CATALOG)))
        names = [coded["source"], coded["target"], typed["asset"]]
        spelt = sorted({self._rules.meant_by(name) for column in names for name in pc.unique(column).to_pylist()})
        return list({name.lower(): name for name in spelt}.values())

    def _meanings(self, name: str, system: str | None) -> list[str]:
        name = self._rules.meant_by(name)
        if found := self._logged.called(name, system):
            plain = {without_system(asset) for asset in found}
            # A file that was written before a second system came means the first.
            return (len(found) > len(plain) == 1 and self._logged.heirs(min(plain))) or found
        meanings = self._logged.meanings(escaped(name)) or self._vouched_for.meanings(escaped(name))
        return sorted(asset for meaning in meanings for asset in meaning)

    @cached_property
    def unlogged(self) -> list[str]:
        return [name for name in self._vouched_for if not self._logged.meanings(escaped(name))]

    def closest(self, name: str) -> list[str]:
        return closest(name, [*self._logged, *self._vouched_for])


_declared_names = once_per_store(_DeclaredNames)


class KnownAssets:
    """What a store knows of the assets that some proposed code names."""

    def __init__(self, store: StoreReader, moment: datetime | None) -> None:
        self._store, self._moment, self._names = store, moment, logged_names(store)

    def meanings(self, name: str, system: str | None = None) -> list[str]:
        """The assets that a name could mean. SQL does not mean Spark's name for a table on some server."""
        found = self._names.called(name, system)
        return [asset for asset in found if AssetName.parse(asset).database != JDBC] or found

    def find(self, name: str, system: str | None = None) -> str | None:
        return found[0] if len(found := self.meanings(name, system)) == 1 else None

    def columns(self, asset: str) -> list[str]:
        return own_columns(self._store, asset, self._moment)

    def columns_of_type(self, name: str, database: str | None) -> list[tuple[str, str]]:
        """The tables' columns that have a type of the user's, or an array of it."""
        rows = valid_at(self._store.table("schemas"), self._moment).to_pylist()
        tables = (row for row in rows if row["type"] == "table" and row["types"])
        return [
            (row["asset"], column)
            for row in tables
            for column, data_type in zip(row["columns"], row["types"], strict=False)
            if (data_type or "").removesuffix("[]") == name.lower()
            and (not database or AssetName.parse(row["asset"]).parts[:-2] in ((), (database,)))
        ]

    def inside(self, schema: str, database: str | None) -> list[str]:
        """The assets in a schema or database of that name."""
        wanted = [f".{place}.".lower() for place in (schema, database) if place]
        dotted = ((asset, f".{without_system(asset).removeprefix('@')}".lower()) for asset in self._names)
        return sorted(asset for asset, name in dotted if all(place in name for place in wanted))

    def setting_of(self, code: Code) -> tuple[dict[str, list[str]], str | None]:
        """The columns of the tables that it may mention, as the store has them or else as dbt has; and its database."""
        engine, tables = dialect_named(code.dialect).engine, code.mentioned_tables()
        for asset in (asset for word in sorted(code.words) for asset in self._names.ending_in(word)):
            plain = without_system(asset)  # as the code's own names come out
            columns = self.columns(asset) if self.find(plain, engine) == asset else None
            tables |= {plain: columns} if columns and STAR not in columns else {}
        databases = {AssetName.parse(name).database for name in tables} - {"", JDBC}
        return tables, code.database or (databases.pop() if len(databases) == 1 else None)


class DeclaredEdges:
    """What mined code and manual lineage say at one time. Where the logs show the same, they take precedence."""

    def __init__(self, store: StoreReader, moment: datetime | None) -> None:
        self._store, self._moment = store, moment
        self._kept = store.asset_rules.kept
        self._today = (moment or store.known_at).date()
        self._columns = cache(lambda asset: own_columns(store, asset, moment))
        select = partial(Lookups(store).select, "columns", ["asset", "column"])
        self._in_use = cache(lambda asset: select([Among("asset", [asset])])["column"].to_pylist())
        self._unknown: dict[str, list[str]] = {}

    def _named(self, row: Row, *ends: str) -> Row | None:
        """A row with its ends under the logs' names; None where the store's rules leave an end out."""
        for end in ends:
            meanings = _declared_names(self._store).meanings(row[end], row["system"])
            key = "column" if end == "asset" else f"{end}_column"
            asset = meanings[0] if len(meanings) == 1 else row[end]
            if self._kept and not re.match(self._kept, asset):
                return None
            is_spelt = not row[key] or row["file"] == FROM_CATALOG
            row = row | {end: asset, key: row[key] if is_spelt else self._spelt(asset, row[key])}
        return row

    def _spelt(self, asset: str, column: str) -> str:
        """A column as the logs spell it. One that they hide behind a `*` would be in lower case further down."""
        if (listed := spelling(column, self._columns(asset))) or asset not in logged_names(self._store):
            return listed or column
        return spelling(column, self._in_use(asset)) or column.lower()

    def _rows(self, table: Any, *ends: str) -> list[Row]:
        held = (self._named(row, *ends) for row in table.to_pylist() if is_valid_at(row, self._moment))
        return [row for row in held if row]

    def edges(self, table: str) -> Any:
        """The valid edges as rows of `edges` or `column_edges`, each with its owner."""
        declared = self.between_assets(Instants(self._moment))
        if table == "column_edges":
            rows = [row for row, _ in self.between_columns(declared, Instants(self._moment))]
        else:
            rows = [edge.row for edge in declared if edge.is_shown]
        extra = [("owner", pa.string()), ("review_by", pa.date32()), ("overdue", pa.bool_())]
        return pa.Table.from_pylist(list(map(self._as_edge, rows)), pa.schema([*arrow_schema(TABLES[table]), *extra]))

    def between_assets(self, instants: Instants) -> list[Declared]:
        """The edges between assets that count at any of some instants."""
        stored = self._store.table("designed_edges")
        rows = self._edge_rows(stored.filter(pc.is_null(stored["source_column"])), instants)
        return list(declared_over_logs(self._store, rows, instants))

    def between_columns(self, declared: list[Declared], instants: Instants) -> Iterator[tuple[Row, When]]:
        """The edges between columns that go with some edges between assets, with when they count."""
        stored = among(self._store.table("designed_edges"), "job", list({edge.row["job"] for edge in declared}))
        rows = self._edge_rows(stored.filter(pc.is_valid(stored["source_column"])), instants)
        return declared_columns(declared, rows, instants)

    def _edge_rows(self, stored: Any, instants: Instants) -> list[Row]:
        return [row for each in stored.to_pylist() if instants.of(each) and (row := self._named(each, *_ENDS))]

    def _as_edge(self, row: Row) -> Row:
        never_run: Row = {"runs": 0, "dormant": False, "silences": [], "last_seen": row["valid_from"]}
        return row | never_run | {"methods": [row["method"]], "confidence": 1.0, "overdue": self._is_overdue(row)}

    def _is_overdue(self, row: Row) -> bool:
        return row["review_by"] is not None and bool(row["review_by"] < self._today)

    def descriptions(self, node: Node | None = None, *, of_columns: bool = True) -> list[Row]:
        stored = self._store.table("descriptions")
        rows = self._rows(stored if of_columns else stored.filter(pc.is_null(stored["column"])), "asset")
        if node:
            column = node.column and node.column.lower()
            rows = [r for r in rows if r["asset"] == node.asset and column in (None, (r["column"] or "").lower())]
        return sorted(
            rows, key=lambda row: (row["asset"], row["column"] or "", row["file"] == FROM_CATALOG, row["file"])
        )

    def change_notes(self) -> list[Row]:
        return self._rows(self._store.table("change_notes"), "asset")

    def assets(self) -> list[str]:
        """The declared assets that no log shows."""
        is_empty = not len(self._store.table("designed_edges")) and not len(self._store.table("descriptions"))
        return [] if is_empty else list(_declared_names(self._store).unlogged)

    def columns(self) -> set[Node]:
        edges = self.edges("column_edges").to_pylist()
        nodes = {Node(edge[end], edge[f"{end}_column"]) for edge in edges for end in _ENDS}
        nodes |= {Node(row["asset"], row["column"]) for row in self.descriptions() if row["file"] != FROM_CATALOG}
        return {node for node in nodes if node.column not in (None, STAR)}

    def gaps(self) -> list[Row]:
        found = [(row["reason"], row["detail"], row) for row in self._rows(self._store.table("design_gaps"))]
        described, edges = self._store.table("descriptions"), self._store.table("designed_edges")
        for row in self._rows(described.filter(pc.is_null(described["type"]))):
            found += (("unknown_name", fault, row) for fault in self._faults(row["asset"], row["column"]))
        for row in self._rows(among(edges, "method", [DECLARED])):
            found += (("unknown_name", fault, row) for fault in self._faults(row["source"], row["source_column"]))
            if self._is_overdue(row):
                found.append(("review_overdue", f"{row['target']}, by {row['owner']}, since {row['review_by']}", row))
        once = {(reason, detail, row["file"], row["line"] or 0): row for reason, detail, row in found}
        return [
            {"reason": reason, "detail": detail, "statements": 0, "first_day": row["valid_from"].date()}
            | {"last_day": None, "file": file, "line": row["line"], "statement": None, "remedy": _REMEDIES[reason]}
            for (reason, detail, file, _), row in sorted(once.items())
        ]

    def _faults(self, name: str, column: str | None) -> Iterator[str]:
        names = _declared_names(self._store)
        meanings = names.meanings(name, None)
        if len(meanings) > 1:
            yield f"{name} could mean {' or '.join(meanings[:3])}"
        elif not meanings:
            if name not in self._unknown and len(self._unknown) < _MOST_SUGGESTIONS:
                self._unknown[name] = names.closest(name)
            close = self._unknown.get(name)
            yield f"no asset is called {name}" + (f"; perhaps {close[0]}" if close else "")
        elif column and (known := self._columns(meanings[0])) and not {STAR, column.lower()} & {*map(str.lower, known)}:
            yield f"{meanings[0]} has no column {column}"
