"""What becomes of each node of a dbt project, given what has become of its parents."""

from __future__ import annotations

from graphlib import CycleError, TopologicalSorter

from lineage_miner.core.errors import ConfigError
from lineage_miner.core.model import STAR
from lineage_miner.declared.dbt import BUILT
from lineage_miner.declared.dbt_nodes import OPAQUE_SETTINGS, VARYING, Project, Sql
from lineage_miner.engine.binding.writes import Bound
from lineage_miner.graph.changes import Change
from lineage_miner.graph.declared_edges import KnownAssets
from lineage_miner.parse.digests import Digested
from lineage_miner.parse.query_parts import names_in
from lineage_miner.questions.impact.dbt.columns import Columns
from lineage_miner.questions.impact.dbt.failures import DryRun
from lineage_miner.questions.impact.dbt.fate import KEEP_ROWS, Fate
from lineage_miner.questions.impact.dbt.queries import bound, edited, fed_differently, is_followed
from lineage_miner.questions.production import Production
from lineage_miner.store.tables import DbtNodeRow

_NAMING_COLUMNS = ("unique_key", "updated_at", "check_cols", "merge_update_columns", "event_time")
_CHOOSING_ROWS = ("unique_key", "updated_at", "check_cols", "event_time", "partition_by", "incremental_predicates")


class Fates:
    """Compares a project with a base. Queries are read with the base's names for the nodes that both have."""

    def __init__(self, project: Project, production: Production, known: KnownAssets) -> None:
        self._project, self._production, self._base = project, production, production.base
        self.of: dict[str, Fate] = {}
        """Only the nodes that are not plainly the same."""
        self.earlier = {name: name for name in project.rows if name in self._base.rows}
        """For each node, the one of the base that it succeeds."""
        self.deleted = {
            name for name, row in self._base.rows.items() if name not in project.rows and row.kind != "test"
        }
        self._columns = Columns(project, production, known, self.of, self.earlier)
        self._relations, self._try = self._columns.relations, DryRun(project, self._columns, self.of).run
        try:
            self.order = list(
                TopologicalSorter({name: row.parents for name, row in project.rows.items()}).static_order()
            )
        except CycleError as error:
            raise ConfigError(f"The manifest's nodes depend on each other: {', '.join(error.args[1][:5])}.") from None
        for name in self.order:
            if (fate := self._fate(name)) != Fate():
                self.of[name] = fate

    def _fate(self, name: str) -> Fate:
        row, fate = self._project.rows[name], Fate()
        if name not in self.earlier and row.kind in BUILT:
            self._find_earlier(row)
        old = self._base.rows.get(self.earlier.get(name, ""))
        parents = {parent: self.of[parent] for parent in row.parents if parent in self.of}
        if row.kind == "test":
            fate.is_edited = not old or old.checksum != row.checksum
            if (fate.is_edited and not self._base.is_logged) or any(each.columns for each in parents.values()):
                self._try(name, fate, self._query_of_a_test(name), None if fate.is_edited else old)
        elif row.kind == "source":
            self._compare_source(row, old, fate)
        elif row.kind not in BUILT:
            fate.unknown |= {"opaque": ""} if not old or not self._says_the_same(row, old) else {}
        elif not old:
            fate.is_edited = True
            self._try(name, fate, self._project.sql(name, self._relations).whole, None)
            if fate.columns is None and self._project.is_sql(name):
                fate.unknown["uncompiled"] = ""
        else:
            self._compare(row, old, fate, parents)
        return fate

    def _parents(self, row: DbtNodeRow) -> list[str]:
        return sorted(self.earlier.get(parent, parent) for parent in row.parents)

    def _find_earlier(self, row: DbtNodeRow) -> None:
        """Take a new node for a deleted one, if it builds the same table or has the same code."""
        gone = [self._base.rows[name] for name in sorted(self.deleted) if self._base.rows[name].kind in BUILT]
        twins = [old for old in gone if (old.kind, old.parents) == (row.kind, self._parents(row))]
        asset = self._production.asset_of(row.node) if gone else None
        found = [old for old in gone if asset and self._production.assets.get(old.node) == asset]
        found += [old for old in twins if old.checksum == row.checksum]
        if (
            not found
            and twins
            and (query := self._project.digested(self._project.sql(row.node, self._relations).stable))
        ):
            found = [old for old in twins if self._base.in_full(old.node).stable_text == query.shape]
        if found:
            self.earlier[row.node], self._relations[row.node] = found[0].node, found[0].relation
            self.deleted.remove(found[0].node)

    def _compare_source(self, row: DbtNodeRow, old: DbtNodeRow | None, fate: Fate) -> None:
        if old and old.place != row.place and old.relation != row.relation:
            fate.is_edited, fate.columns = True, self._columns.stored(self._production.asset_of(row.node))
            before = self._columns.before(old.node)
            fate.gone = set() if STAR in fate.columns else {*before} - {*fate.columns, STAR}

    def _says_the_same(self, row: DbtNodeRow, old: DbtNodeRow) -> bool:
        """Whether two templates and their macros differ at most in comments and layout."""
        if old.checksum == row.checksum:
            return True
        was, now = self._base.in_full(old.node), self._project.in_full(row.node)
        return now.key_id is not None and (was.key_id, was.source) == (now.key_id, now.source)

    def _compare(self, row: DbtNodeRow, old: DbtNodeRow, fate: Fate, parents: dict[str, Fate]) -> None:
        name = row.node
        self._compare_materialisation(row, old, fate)
        is_the_same = old.parents == self._parents(row) and self._says_the_same(row, old)
        if old.checksum != row.checksum and not self._base.is_logged:
            self._compare_settings(self._base.in_full(old.node), self._project.in_full(name), fate)
        if is_the_same and row.uses_variables:
            (compiled, shown), (was, was_shown) = self._project.compiled_digests(name), self._base.digests(old.node)
            is_the_same = (
                compiled is not None and compiled == was and (shown == was_shown or None in (shown, was_shown))
            )
        for parent in (each for each in parents if self._project.rows[each].kind == "source"):
            fate.say(f"now reads {self._production.asset_of(parent)}")
        if not self._project.is_sql(name):
            self._compare_unread(row, old, fate, parents, is_the_same=is_the_same)
        elif (
            not is_the_same or any(each.columns for each in parents.values()) or not self._passes_on(row, fate, parents)
        ):
            self._compare_queries(row, self._base.in_full(old.node), fate, parents, is_the_same=is_the_same)
        if thinned := next((parent for parent, each in parents.items() if None in each.changed), None):
            fate.inherited[None] = thinned, None
        self._choose_rows(row, fate, parents)
        fate.is_edited |= bool(fate.changes)
        fate.needs_full_refresh |= row.materialized == old.materialized == "incremental" and bool(fate.changed)

    def _passes_on(self, row: DbtNodeRow, fate: Fate, parents: dict[str, Fate]) -> bool:
        """Follow changed values through an unchanged query, if that can be done without its parents' columns."""
        changed = set[str | None]().union(*(each.changed for each in parents.values()))
        if not changed or None in changed:
            return True
        text = self._base.in_full(self.earlier[row.node]).text
        tables = self._columns.tables(
            [(self._relations[parent], (STAR,)) for parent in row.parents], self._relations[row.node]
        )
        if not text or (now := bound(text, self._project.dialect, tables)).gaps:
            return False
        self._inherit(now, fate, parents)
        return True

    def _choose_rows(self, row: DbtNodeRow, fate: Fate, parents: dict[str, Fate]) -> None:
        """Note changed values that choose rows outside the compared query: in a key, or in a branch that varies."""
        above = {str(column): (parent, column) for parent, each in parents.items() for column in each.changed - {None}}
        if None in fate.changed or not (fate.changes or fate.redefined or above):
            return
        settings, template = self._project.nodes[row.node].settings, self._project.template(row.node)
        keys = " ".join(str(settings.get(each) or "") for each in _CHOOSING_ROWS if row.materialized in KEEP_ROWS)
        branches = " ".join(template.varying) if template else ""
        changed = {*map(str, fate.changed)}
        choosing = names_in(keys, changed) + names_in(branches, {*changed, *fate.redefined, *above})
        if row.kind == "snapshot" and settings.get("check_cols") == "all":
            choosing += sorted(changed | fate.added)
        if choosing and (cause := fate.inherited.get(choosing[0]) or above.get(choosing[0])):
            fate.inherited[None] = cause
        elif choosing:
            fate.say(f"rows chosen differently, since they depend on {choosing[0]}")

    def _compare_materialisation(self, row: DbtNodeRow, old: DbtNodeRow, fate: Fate) -> None:
        was, now = old.materialized, row.materialized
        if was and now and was != now:
            keeps_other_rows = (was in KEEP_ROWS or now in KEEP_ROWS or row.kind != old.kind) and was != "ephemeral"
            is_known = not any(each.startswith(VARYING) for each in (was, now))
            words = f"materialised as {now}, no longer as {was}" if is_known else "materialised differently"
            fate.say(
                words,
                breaking=keeps_other_rows or (not is_known and "incremental" in self._project.nodes[row.node].code),
            )

    def _compare_settings(self, old: DbtNodeRow, new: DbtNodeRow, fate: Fate) -> None:
        was, now = (dict(each.partition("=")[::2] for each in row.settings or ()) for row in (old, new))
        has_key = new.key_id is not None and old.key_id == new.key_id
        for setting in sorted(was.keys() | now.keys()):
            if setting in was and setting in now and not has_key:
                fate.unknown["key"] = ""
            elif was.get(setting) != now.get(setting) and setting in OPAQUE_SETTINGS:
                fate.unknown["opaque"] = setting
            elif was.get(setting) != now.get(setting) and old.materialized == new.materialized:
                fate.say(f"{setting} changed")

    def _compare_unread(
        self, row: DbtNodeRow, old: DbtNodeRow, fate: Fate, parents: dict[str, Fate], *, is_the_same: bool
    ) -> None:
        """A seed, or a model in Python: any change to it or to a parent may be one to all of it."""
        if self._base.is_logged:
            fate.unknown["base"] = ""
        elif not is_the_same:
            fate.say("its rows changed" if row.kind == "seed" else "its code changed")
            fate.columns = (STAR,)
        for parent, above in parents.items():
            if differing := {*above.changed, *above.gone}:
                fate.inherited[None] = parent, min(differing, key=str)

    def _compare_queries(
        self, row: DbtNodeRow, old: DbtNodeRow, fate: Fate, parents: dict[str, Fate], *, is_the_same: bool
    ) -> None:
        name, dialect = row.node, self._project.dialect
        sql = self._project.sql(name, self._relations)
        if is_the_same and old.text:  # production's has the branches that a CI target leaves out
            sql = Sql(old.text, old.stable_text)
        elif is_the_same:
            old = old._replace(text=sql.whole, stable_text=sql.stable)
        elif not sql.whole and self._says_the_same(row, old):
            sql, fate.unknown["uncompiled"] = Sql(old.text, old.stable_text), ""
            is_the_same = True
        now = self._try(name, fate, sql.whole, old)
        if now is None or fate.failure:
            fate.unknown |= {"uncompiled": ""} if now is None else {}
            return
        names = {new: was for above in parents.values() for new, was in above.renamed.items()}
        changes = [] if is_the_same else self._edits(row, old, sql, fate, names)
        was = self._columns.before(old.node, with_kept=False)
        self._compare_columns(was, now.columns, fate, names, changes)
        if old.stable_text and sql.stable and not any(each.column is None for each in changes):
            before, after = (
                bound(old.stable_text, dialect, self._columns.old_tables(old)),
                bound(sql.stable, dialect, self._columns.new_tables(row)),
            )
            renamed = {self._relations[parent]: above.renamed for parent, above in parents.items()}
            differing = {*fed_differently(before, after, renamed, fate.renamed)} - {each.column for each in changes}
            if is_followed(before) and is_followed(after):
                changes += (Change(each, "source", "changed", "now from other columns", True) for each in differing)
        fate.changes += sorted(
            {
                each._replace(column=None) if each.column == STAR else each
                for each in changes
                if self._stays(each, fate, now)
            },
            key=repr,
        )
        self._inherit(now, fate, parents)
        self._check_branches(row, fate, parents, is_shown=is_the_same and old.text != old.stable_text)
        self._keep_rows(row, old, fate)

    @staticmethod
    def _stays(change: Change, fate: Fate, now: Bound) -> bool:
        """Whether a change is to the rows, or to a column that is there before and after."""
        is_new = change.column in fate.added and change.column not in fate.renamed
        return change.column is None or (change.column in now.columns and not is_new)

    def _edits(self, row: DbtNodeRow, old: DbtNodeRow, sql: Sql, fate: Fate, names: dict[str, str]) -> list[Change]:
        """What a node's own edit changes. The names that it only replaces are added to `names`."""
        new, project = self._project.in_full(row.node), self._project
        query = Digested(old.stable_text, project.dialect, old.digests) if old.stable_text else None
        found = (
            query
            and sql.stable
            and edited(query, sql.stable, project.digested, names, self._columns.new_tables(row, old))
        )
        if not found:
            fate.unknown["base" if not query else "unfollowed"] = ""
            return []
        names |= found.names
        fate.redefined.update(found.redefined)
        has_key, changes = new.key_id is not None and old.key_id == new.key_id, found.changes
        if not found.sees_literals or (not has_key and old.varying and old.checksum != row.checksum):
            fate.unknown["base" if self._base.is_logged else "key"] = ""
        are_both_shown = has_key and old.incremental and new.incremental
        varies_otherwise = old.varying != new.varying if has_key else bool(old.varying) != bool(new.varying)
        if varies_otherwise or (are_both_shown and old.incremental != new.incremental):
            changes.append(Change(None, "logic", "changed", "what it does only on some runs or targets changed", True))
        return changes

    def _compare_columns(
        self, old: tuple[str, ...], new: tuple[str, ...], fate: Fate, names: dict[str, str], changes: list[Change]
    ) -> None:
        if (STAR in old) != (STAR in new):
            if old != (STAR,) or not self._base.is_logged:
                fate.say("columns no longer all known" if STAR in new else "may no longer have all its columns")
            return
        fate.gone, fate.added = {*old} - {*new}, {*new} - {*old}
        fate.renamed = {column: names[column] for column in fate.added if names.get(column) in fate.gone}
        new_names = {was: now for now, was in fate.renamed.items()}
        for column in (each for each in old if each in fate.gone):
            words = f"column renamed to {new_names[column]}" if column in new_names else "column dropped"
            fate.changes.append(Change(column, "schema", "removed", words, True))
        for column in (each for each in new if each in fate.added and each not in fate.renamed):
            after = next((each.after for each in changes if each.column == column), None)
            fate.changes.append(Change(column, "schema", "added", "column added", False, after=after))
        if [each for each in old if each in new] != [each for each in new if each in old]:
            fate.changes.append(Change(None, "schema", "changed", "columns reordered", False))
        fate.columns = new if new != old else None

    def _inherit(self, now: Bound, fate: Fate, parents: dict[str, Fate]) -> None:
        by_relation = {self._relations[parent]: (parent, above.changed - {None}) for parent, above in parents.items()}
        for parent, changed in by_relation.values():
            if changed and not is_followed(now):
                fate.inherited[None] = parent, min(changed, key=str)
        for link in sorted((link for link in now.links if link.source in by_relation and link.source_column), key=repr):
            parent, changed = by_relation[link.source]
            for column in changed if link.source_column == STAR else changed & {link.source_column}:
                fate.inherited.setdefault(
                    column if link.target_column == STAR else link.target_column, (parent, column)
                )

    def _check_branches(self, row: DbtNodeRow, fate: Fate, parents: dict[str, Fate], *, is_shown: bool) -> None:
        """Doubt a node that names a lost column in a branch that was not compiled."""
        template, gone = self._project.template(row.node), {column for each in parents.values() for column in each.gone}
        if template and gone and not is_shown and (named := names_in(" ".join(template.varying), gone)):
            fate.unknown["branch"] = named[0]

    def _keep_rows(self, row: DbtNodeRow, old: DbtNodeRow, fate: Fate) -> None:
        """Apply what dbt does when the columns change of a table that it adds to."""
        if fate.columns is None or row.materialized not in KEEP_ROWS or row.materialized != old.materialized:
            return
        settings, before = self._project.nodes[row.node].settings, self._columns.before(old.node)
        policy = "append_new_columns" if row.kind == "snapshot" else settings.get("on_schema_change") or "ignore"
        if keys := names_in(" ".join(str(settings.get(each) or "") for each in _NAMING_COLUMNS), fate.gone):
            fate.failure = (row.node, keys[0]), f"its settings name {keys[0]}"
        elif (policy == "ignore" and fate.gone) or (policy == "fail" and (fate.gone or fate.added)):
            words = f"its columns change and on_schema_change is {policy}, so it needs a full refresh"
            fate.failure = (row.node, min(fate.gone or fate.added)), words
        fate.needs_full_refresh = row.kind != "snapshot" and policy != "sync_all_columns"
        if policy == "append_new_columns":
            fate.changes = [each for each in fate.changes if each.action != "removed"]
            for column in sorted(fate.gone):
                fate.say("column no longer filled", column=column)
            fate.columns, fate.gone, fate.renamed = (*before, *sorted(fate.added)), set(), {}
        elif policy == "ignore" and not fate.gone:  # a new column is left out until a full refresh
            fate.columns, fate.added = None, set()

    def _query_of_a_test(self, name: str) -> str | None:
        node = self._project.nodes[name]
        if (sql := self._project.sql(name, self._relations).whole) or not (node.column_name and node.attached_node):
            return sql
        return f"select {node.column_name} from {self._relations.get(node.attached_node)}"
