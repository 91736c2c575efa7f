"""The columns of a dbt project's nodes before and after a proposal, as their children's queries see them."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping
from functools import cache

from lineage_miner.core.model import STAR, asset_name
from lineage_miner.declared.dbt import OF_A_SNAPSHOT
from lineage_miner.declared.dbt_nodes import Project, parts_of
from lineage_miner.engine.definitions import Resolved
from lineage_miner.graph.declared_edges import KnownAssets
from lineage_miner.parse import ir
from lineage_miner.questions.impact.dbt.fate import KEEP_ROWS, Fate
from lineage_miner.questions.impact.dbt.queries import Tables, bound
from lineage_miner.questions.production import Production
from lineage_miner.store.tables import DbtNodeRow


class Columns:
    """`fates` and `earlier` are those of the nodes that have been compared so far."""

    def __init__(
        self,
        project: Project,
        production: Production,
        known: KnownAssets,
        fates: Mapping[str, Fate],
        earlier: Mapping[str, str],
    ) -> None:
        self._production, self._base, self._known = production, production.base, known
        self._dialect, self._fates, self._earlier = project.dialect, fates, earlier
        self.relations = {name: self._base.rows.get(name, row).relation for name, row in project.rows.items()}
        """The name by which queries know each node: the base's, if it has the node."""
        self.before = cache(self._columns_in_the_base)

    def stored(self, asset: str | None) -> tuple[str, ...]:
        return tuple(self._known.columns(asset) if asset else ()) or (STAR,)

    def _columns_in_the_base(self, name: str, with_kept: bool = True) -> tuple[str, ...]:
        """A node's columns before the proposal. `with_kept` adds those that its table has and its query does not."""
        row, stored = self._base.in_full(name), self.stored(self._production.assets.get(name))
        if not row.text:
            return stored if with_kept else tuple(each for each in stored if each not in OF_A_SNAPSHOT)
        columns = bound(row.text, self._dialect, lambda _: Resolved("")).columns
        if STAR in columns:
            columns = bound(row.text, self._dialect, self.old_tables(row)).columns
        if with_kept and row.materialized in KEEP_ROWS:
            kept = stored if STAR not in stored else OF_A_SNAPSHOT * (row.kind == "snapshot")
            return tuple(dict.fromkeys((*columns, *kept)))
        return columns

    def after(self, name: str) -> tuple[str, ...]:
        """A node's columns after the proposal, once its fate is known."""
        if name in self._fates and (columns := self._fates[name].columns):
            return columns
        if name in self._earlier:
            return self.before(self._earlier[name])
        return self.stored(self._production.asset_of(name) if name.startswith("source.") else None)

    def old_tables(self, row: DbtNodeRow) -> Tables:
        parents = [parent for parent in row.parents if parent in self._base.rows]
        return self.tables([(self._base.rows[each].relation, self.before(each)) for each in parents], row.relation)

    def new_tables(self, row: DbtNodeRow, also: DbtNodeRow | None = None) -> Tables:
        """The tables that a node reads; with `also`, those of an older node too, and the columns of both."""
        tables = [(self.relations[parent], self.after(parent)) for parent in row.parents]
        former = (parent for parent in (also.parents if also else ()) if parent in self._base.rows)
        tables += ((self._base.rows[each].relation, self.before(each)) for each in former)
        return self.tables(tables, self.relations[row.node])

    def tables(self, tables: list[tuple[str, tuple[str, ...]]], own: str) -> Tables:
        columns: dict[str, dict[str, None]] = defaultdict(dict)
        for relation, names in (*tables, (own, (STAR,))):
            columns[relation] |= dict.fromkeys(names)
        known = {parts_of(relation): Resolved(relation, tuple(names)) for relation, names in columns.items()}

        def resolved(name: ir.Name) -> Resolved:
            if found := known.get(tuple(part.lower() for part in name.parts)):
                return found
            written = asset_name(*name.parts)
            asset = self._known.find(written) if len(name.parts) > 1 and name.space == "table" else None
            return Resolved(written, self.stored(asset))

        return resolved
