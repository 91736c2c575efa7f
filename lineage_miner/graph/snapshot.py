"""What a question is asked of: one version of a store at one time, with what has been declared about it."""

from __future__ import annotations

from collections.abc import Iterable
from datetime import timedelta
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import pyarrow.compute as pc

from lineage_miner.assets.matching import AssetNames
from lineage_miner.core.errors import ConfigError
from lineage_miner.core.model import STAR
from lineage_miner.declared.assets import DeclaredAssets
from lineage_miner.graph.cache import Lookups
from lineage_miner.graph.coverage import caveats
from lineage_miner.graph.declared_edges import DeclaredEdges
from lineage_miner.graph.doubts import Doubts
from lineage_miner.graph.edges import as_they_stood, in_order, valid_at
from lineage_miner.graph.hints import sketched
from lineage_miner.graph.names import Node, UnknownColumnError, find
from lineage_miner.graph.schemas import ever_known, own_columns
from lineage_miner.graph.times import Moment, minute, moment_of
from lineage_miner.graph.tracing import Tracer, effective_edges
from lineage_miner.graph.walk import Row
from lineage_miner.store.reader import StoreReader

if TYPE_CHECKING:
    from lineage_miner.declared.declarations import Declarations
    from lineage_miner.declared.recognition import Recogniser


class Snapshot:
    def __init__(self, store: StoreReader, as_of: Moment = None, declared: Iterable[str | Path] = ()) -> None:
        self.store, self.moment = store, moment_of(as_of)
        self.version = int(store.published["version"])
        total = store.published["statements"]
        self.understood: tuple[int, int] = total - store.published["statements_with_gaps"], total
        self.lookups = Lookups(store)
        self.declarations: Declarations | None = None
        if files := list(declared):
            from lineage_miner.declared.load import load_declarations  # which is slow to import

            self.declarations = load_declarations(files)

    @cached_property
    def tracer(self) -> Tracer:
        return Tracer(self.store, self.moment, rests=True)

    @cached_property
    def tracer_of_the_past(self) -> Tracer:
        return Tracer(self.store, self.moment, ended=True, rests=True)

    @cached_property
    def doubts(self) -> Doubts:
        return Doubts(self.store, self.moment, self.tracer.declared_edges, self.absent)

    def caveats(self) -> list[str]:
        """Sentences on the times for which there are no logs."""
        return caveats(self.store, self.moment)

    def edges(self, *, columns: bool = False, hints: bool = False) -> list[Row]:
        """The valid edges: between assets, or with `columns` between columns."""
        stored = effective_edges(self.store, "column_edges" if columns else "edges", self.moment, hints=hints)
        return in_order(as_they_stood(self.store, stored.to_pylist(), self.moment))

    def require_logs(self) -> None:
        """Refuse a time before the logs, at which all would look harmless and unused."""
        first = self.store.published["logs_from"]
        if self.moment and first and self.moment < first:
            raise ConfigError(f"The logs begin on {minute(first)}: nothing is known of the time asked for.")

    def find(self, name: str) -> Node:
        """The asset or column that some tail of a name stands for, at any time."""
        assets = self.store.table("assets")["asset"].to_pylist()
        scanned = {row["asset"]: row["columns"] for row in sketched(self.store)}
        designs = DeclaredEdges(self.store, None)

        def columns_of(owners: list[str] | None) -> list[Node]:
            """The logs' spelling of a column comes before any other."""
            wanted = set(owners or ())
            others = [node for node in sorted(designs.columns()) if owners is None or node.asset in wanted]
            others += [Node(asset, column) for asset in owners or scanned for column in scanned.get(asset, ())]
            logged = ever_known(self.store, owners)
            spelt = {(node.asset, str(node.column).lower()) for node in logged}
            known = {(node.asset, str(node.column).lower()): node for node in others}
            return logged + [node for key, node in known.items() if key not in spelt]

        return find(name, AssetNames([*assets, *scanned, *designs.assets()], self.store.systems), columns_of)

    def node(self, name: str) -> tuple[Node, str | None]:
        """What `find` gives; or, with a caution, a column that no log names but that may be behind a `select *`."""
        try:
            return self.find(name), None
        except UnknownColumnError as error:
            if not self.has_unknown_columns(error.asset) or not (column := error.written.strip('"`')):
                raise
            node = Node(error.asset, column if column != error.written else column.lower())
            return node, f"no log names {node}, so only what takes all of its table's columns is followed"

    def has_unknown_columns(self, asset: str) -> bool:
        return STAR in (own_columns(self.store, asset, self.moment) or [STAR])

    def columns_of(self, assets: list[str]) -> list[Node]:
        """The columns that logs, code or declarations have ever given these assets."""
        designed = (node for asset in assets for node in self._designed_columns.get(asset, ()))
        return [*ever_known(self.lookups, assets), *designed]

    @cached_property
    def _designed_columns(self) -> dict[str, list[Node]]:
        by_asset: dict[str, list[Node]] = {}
        for node in self.tracer.declared_edges.columns():
            by_asset.setdefault(node.asset, []).append(node)
        return by_asset

    @cached_property
    def descriptions(self) -> list[Row]:
        """What the mined dbt manifests and files of assets say."""
        return self.tracer.declared_edges.descriptions()

    @cached_property
    def _logged(self) -> dict[str, str]:
        assets = self.store.table("assets")
        return dict(zip(assets["asset"].to_pylist(), assets["type"].to_pylist(), strict=True))

    @cached_property
    def names(self) -> AssetNames:
        """Of every asset that there is or was."""
        return AssetNames([*self._logged, *self.tracer.declared_edges.assets()], self.store.systems)

    @cached_property
    def declared(self) -> DeclaredAssets:
        """The owners and labels that were declared or mined."""
        return DeclaredAssets(self.names, self.declarations, self.descriptions)

    @cached_property
    def _declared_wholes(self) -> DeclaredAssets:
        """The same without what is said of columns, of which a large project has very many."""
        return DeclaredAssets(self.names, self.declarations, self.tracer.declared_edges.descriptions(of_columns=False))

    @cached_property
    def recogniser(self) -> Recogniser | None:
        if self.declarations is None:
            return None
        from lineage_miner.declared.recognition import Recogniser

        return Recogniser(self.declarations)

    @cached_property
    def absent(self) -> set[str]:
        """The assets that had been dropped by then, or were yet to be made."""
        assets, moment = self.store.table("assets"), self.moment
        if moment is None:
            return set(assets["asset"].filter(pc.is_valid(assets["dropped_at"])).to_pylist())
        schemas = self.store.select("schemas", ["asset", "valid_from", "valid_to"])
        there = valid_at(schemas, moment)
        is_unseen = pc.fill_null(pc.greater(assets["first_seen"], moment), False)
        is_gone = pc.fill_null(pc.less_equal(assets["dropped_at"], moment), False)
        ended = schemas["asset"].filter(pc.less_equal(schemas["valid_to"], moment))
        doubtful = {*assets["asset"].filter(pc.or_(is_unseen, is_gone)).to_pylist(), *ended.to_pylist()}
        return doubtful - set(there["asset"].to_pylist())

    def type(self, asset: str) -> str | None:
        """A team's word, such as `model` or `dashboard`, comes before the logs' `table`."""
        logged = self._logged.get(asset)
        return (logged in (None, "table") and self._declared_wholes.type(asset)) or logged

    def owner(self, asset: str) -> str | None:
        return self._declared_wholes.owner(asset)

    def fresh_within(self, asset: str) -> timedelta | None:
        return self.declared.fresh_within(asset)
