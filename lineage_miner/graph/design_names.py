"""Which assets the names in code and declarations mean. It is the same at every moment of a version."""

from __future__ import annotations

from functools import cache, cached_property
from typing import Any

import pyarrow.compute as pc

from lineage_miner.graph.names import closest
from lineage_miner.graph.remembering import once_per_store
from lineage_miner.model import DECLARED
from lineage_miner.naming.patterns import AssetNames, escaped
from lineage_miner.store.reader import StoreReader


class DesignNames:
    def __init__(self, store: StoreReader) -> None:
        self._rules = store.asset_rules
        self._logged: dict[str, None] = dict.fromkeys(store.table("assets")["asset"].to_pylist())
        self._vouched_for = self._spelt_once(store.table("designed_edges"), store.table("descriptions"))
        self._indexes = AssetNames(self._logged), AssetNames(self._vouched_for)
        self.meanings = cache(self._meanings)

    def _spelt_once(self, edges: Any, described: Any) -> list[str]:
        """The assets that code, or an entry with a `type`, says are there."""
        coded = edges.filter(pc.not_equal(edges["method"], DECLARED))
        names = [coded["source"], coded["target"], described.filter(pc.is_valid(described["type"]))["asset"]]
        spelt = sorted({self._rules.meant_by(name) for column in names for name in pc.unique(column).to_pylist()})
        return list({name.lower(): name for name in spelt}.values())

    def _meanings(self, name: str, system: str | None) -> list[str]:
        pattern, (logged, others) = escaped(self._rules.meant_by(name)), self._indexes
        found = (system and logged.meanings(f"{system}:{pattern}")) or logged.meanings(pattern)
        return sorted(asset for meaning in found or others.meanings(pattern) for asset in meaning)

    @cached_property
    def unlogged(self) -> list[str]:
        return [name for name in self._vouched_for if not self._indexes[0].meanings(escaped(name))]

    def is_logged(self, asset: str) -> bool:
        return asset in self._logged

    def closest(self, name: str) -> list[str]:
        return closest(name, [*self._logged, *self._vouched_for])


@once_per_store
def design_names(store: StoreReader) -> DesignNames:
    return DesignNames(store)
