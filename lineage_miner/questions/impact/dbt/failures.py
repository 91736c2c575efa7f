"""Whether a node's query would still run on the columns that its parents would have."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping

from lineage_miner.core.model import STAR, Gap, Reason
from lineage_miner.declared.dbt_nodes import Project
from lineage_miner.engine.binding.writes import Bound
from lineage_miner.parse.query_parts import names_in
from lineage_miner.questions.impact.dbt.columns import Columns
from lineage_miner.questions.impact.dbt.fate import Cause, Fate
from lineage_miner.questions.impact.dbt.queries import bound, is_followed
from lineage_miner.store.tables import DbtNodeRow


class DryRun:
    def __init__(self, project: Project, columns: Columns, fates: Mapping[str, Fate]) -> None:
        self._project, self._columns, self._fates = project, columns, fates

    def run(self, name: str, fate: Fate, sql: str | None, old: DbtNodeRow | None) -> Bound | None:
        """Bind a query to its parents' new columns, and note if it would fail. `old` is the node as it ran."""
        if not sql:
            return None
        row, dialect = self._project.rows[name], self._project.dialect
        before = (old and old.text) or ""
        now, was = bound(sql, dialect, self._columns.new_tables(row)), None
        if old:
            was = bound(before or sql, dialect, self._columns.old_tables(old))
        new_gaps = now.gaps - (was.gaps if was else frozenset())
        fate.failure = next(self._failures(row, now, new_gaps, fate, before), None)
        if not fate.failure and now.misfits > (was.misfits if was else 0):
            cause = next(
                ((each, None) for each in row.parents if each in self._fates and self._fates[each].columns), None
            )
            fate.failure = cause or (name, None), "queries that it joins by position would differ in their columns"
        twice = Counter(now.columns) - Counter(was.columns if was else ()) if row.asset else Counter()
        if not fate.failure and (doubled := [each for each in twice if now.columns.count(each) > 1 and each != STAR]):
            fate.failure = (name, doubled[0]), f"it would have two columns named {doubled[0]}"
        lost = any(self._fates[parent].gone for parent in row.parents if parent in self._fates)
        if not is_followed(now._replace(gaps=now.gaps if lost else new_gaps)):
            fate.unknown["unfollowed"] = min(gap.reason.value for gap in now.gaps)
        fate.columns = now.columns if not old else None
        return now

    def _failures(
        self, row: DbtNodeRow, now: Bound, gaps: frozenset[Gap], fate: Fate, before: str
    ) -> Iterator[tuple[Cause, str]]:
        parents = {parent: self._fates.get(parent, Fate()) for parent in row.parents}
        missing = sorted({gap.detail.rpartition(".")[2] for gap in gaps if gap.reason is Reason.UNKNOWN_COLUMN})
        ambiguous = sorted(gap.detail for gap in gaps if gap.reason is Reason.AMBIGUOUS_COLUMN)
        for parent, above in parents.items():
            needed = {r.column for r in now.reads if r.asset == self._columns.relations[parent] and r.field is not None}
            yield from (
                ((parent, each), f"it uses {each}, which is gone") for each in sorted(above.gone & {*missing, *needed})
            )
            yield from (((parent, each), f"{each} is now ambiguous") for each in ambiguous if each in above.added)
        are_known = all(STAR not in self._columns.after(parent) for parent in parents)
        yield from (((row.node, None), f"{each} is ambiguous") for each in ambiguous if are_known and parents)
        are_models = parents and all(self._project.is_sql(each) and each.startswith("model.") for each in parents)
        if certain := missing if are_models else names_in(before, missing):  # a source may have gained a column
            yield (row.node, None), f"it uses {certain[0]}, which is not there"
        elif missing:
            fate.unknown["source"] = missing[0]
        node = self._project.nodes[row.node]
        if (
            isinstance(contract := node.settings.get("contract"), dict)
            and contract.get("enforced")
            and STAR not in now.columns
        ):
            differing = {each.lower() for each in node.columns} ^ {each.lower() for each in now.columns}
            yield from (
                ((row.node, None), f"its contract and its query differ in {each}") for each in sorted(differing)
            )
