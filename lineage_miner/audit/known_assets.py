"""The assets of a store that the names in some code mean."""

from __future__ import annotations

from collections import defaultdict
from datetime import datetime

from lineage_miner.designs.code import Code
from lineage_miner.graph.schemas import own_columns
from lineage_miner.model import STAR
from lineage_miner.store.reader import StoreReader


class KnownAssets:
    def __init__(self, store: StoreReader, moment: datetime | None) -> None:
        self._store, self._moment = store, moment
        self._by_last_part: dict[str, list[str]] = defaultdict(list)
        for asset in store.table("assets")["asset"].to_pylist():
            self._by_last_part[asset.rpartition(".")[2].lower()].append(asset)

    def meanings(self, name: str, system: str = "") -> list[str]:
        """Code often leaves out the database, and always the system."""
        lowered = name.lower()
        endings = (f".{lowered}", f":{lowered}")
        found = [a for a in self._by_last_part.get(lowered.rpartition(".")[2], ()) if f".{a}".lower().endswith(endings)]
        whole = [asset for asset in found if asset.lower() == f"{system}:{lowered}"]
        found = whole or [asset for asset in found if asset.lower() == lowered] or found
        # Letter case decides only between names that differ in nothing else.
        twins = {asset.lower() for asset in found if asset.endswith(name)}
        return [asset for asset in found if asset.endswith(name) or asset.lower() not in twins]

    def find(self, name: str, system: str = "") -> str | None:
        return found[0] if len(found := self.meanings(name, system)) == 1 else None

    def inside(self, schema: str, database: str | None) -> list[str]:
        """The assets in a schema or database of that name."""
        inner, outer = f".{schema}.".lower(), f".{database}.".lower() if database else "."
        everything = (asset for assets in self._by_last_part.values() for asset in assets)
        return sorted(a for a in everything if inner in (name := f".{a}".lower().replace(":", ".")) and outer in name)

    def setting_of(self, code: Code) -> tuple[dict[str, list[str]], str | None]:
        """The columns of the tables that it may mention, as the store has them or else as dbt has; and its database."""
        assets = [a for word in sorted(code.words) for a in self._by_last_part.get(word, ()) if ":" not in a]
        stored = {asset: own_columns(self._store, asset, self._moment) for asset in assets}
        tables = code.mentioned_tables() | {
            a: columns for a, columns in stored.items() if columns and STAR not in columns
        }
        databases = {name.rsplit(".", 2)[0] for name in tables if name.count(".") > 1}
        return tables, code.database or (databases.pop() if len(databases) == 1 else None)
