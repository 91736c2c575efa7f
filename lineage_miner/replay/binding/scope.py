"""What a name means at one place in a query."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping

from lineage_miner.dialects import Dialect
from lineage_miner.effects.queries import Aliases, Item
from lineage_miner.model import STAR, Gap, How, Link, NotUnderstoodError, Read, Reason
from lineage_miner.replay.binding.rows import Column, Columns, Rows, Source, all_origins, passed
from lineage_miner.replay.catalog import Resolved

MAX_STEPS = 3_000_000
_PSEUDO_COLUMNS = frozenset(
    "ctid xmin xmax tableoid rownum rowid sysdate current_role current_catalog localtimestamp nextval "
    "currval _partitiontime _partitiondate _table_suffix _file_name _metadata _part _partition_id _path _file "
    "sqlerrm sqlstate sqlcode sqlrowcount $path $size $partition $bucket $file_size".split()
)
_KEYWORDS = ("level", "user", "found")
"""After a table's name, these are its columns."""


class Findings:
    """What the binding of one query gathers on its way."""

    def __init__(self, dialect: Dialect, variables: Mapping[str, Resolved]) -> None:
        self.dialect = dialect
        self.variables = variables
        self.reads: set[Read] = set()
        self.gaps: set[Gap] = set()
        self._steps = 0

    def spend(self, steps: int) -> None:
        self._steps += steps
        if self._steps > MAX_STEPS:
            raise NotUnderstoodError(Reason.TOO_COMPLEX, f"more than {MAX_STEPS:,} steps to resolve")

    def read(self, column: Column, how: How) -> Column:
        if column.table:
            self.reads.update(Read(column.table, origin.source_column, how) for origin in column.origins)
            return Column(column.name, column.origins, column.fields, None, *column[4:])
        return column

    def gap(self, reason: Reason, detail: str) -> Column:
        self.gaps.add(Gap(reason, detail))
        return Column(None)


def table_columns(table: Resolved) -> list[Column]:
    asset = table.asset
    if asset is None:
        return [Column(STAR)]
    return [Column(name, frozenset([Link(asset, name)]), table=asset) for name in table.columns]


def _is_the_column(item: Item) -> bool:
    return not item.value.text and all(isinstance(use.of, tuple) and use.of[-1] == item.name for use in item.value.uses)


def _is_within(source: Source, namespace: list[str]) -> bool:
    pairs = zip(reversed(namespace), reversed(source.namespace), strict=False)
    return bool(source.namespace) and all(written == own for written, own in pairs if written)


class Scope:
    def __init__(self, rows: Rows, outer: Scope | None, findings: Findings) -> None:
        self.rows = rows
        self.outer = outer
        self.findings = findings
        self.aliases: Aliases = "none"
        self.outputs: dict[str, Item] = {}
        self.evaluate: Callable[[Item], Column] | None = None
        self.defining: list[str] = []
        """The aliases whose own expressions are being bound; in those, the name means the column."""
        self._columns_proved: set[str] = set()
        self.qualified: Callable[[], Iterator[tuple[str, ...]]] = lambda: iter(())
        """The dotted references that the query makes, as evidence of which table holds which column."""

    def chain(self) -> Iterator[Scope]:
        scope: Scope | None = self
        while scope:
            yield scope
            scope = scope.outer

    def source(self, qualifier: tuple[str, ...]) -> Source | None:
        *namespace, alias = map(str.lower, qualifier)
        found = [
            source
            for source in self.rows.sources
            if source.alias.lower() == alias and (not namespace or _is_within(source, namespace))
        ]
        if len(found) == 1:
            return found[0]
        return next((source for source in found if source.alias == qualifier[-1]), found[0] if found else None)

    def resolve(self, parts: tuple[str, ...], how: How) -> Column:
        column, path = self._qualified(parts) if len(parts) > 1 else (None, ())
        if column is None:
            column, path = self._bare(parts[0], how, is_struct=len(parts) > 1), parts[1:]
        column = self.findings.read(column, how)
        for name in path:
            column = column.field(name)
        return column

    def _qualified(self, parts: tuple[str, ...]) -> tuple[Column | None, tuple[str, ...]]:
        for scope in self.chain():
            is_struct = scope.rows.columns.named(parts[0]) or scope.rows.unlisted.named(parts[0])
            for width in range(min(len(parts) - 1, 3), 0, -1):
                source = scope.source(parts[:width])
                if source and not (is_struct and not source.columns.open and not source.columns.named(parts[width])):
                    return self.among(source.columns, parts[width], is_qualified=True), parts[width + 1 :]
            if is_struct:
                break
        return None, ()

    def among(self, columns: Columns, name: str, is_qualified: bool = False) -> Column:
        """The column that a name must be, given that it is one of these."""
        candidates = columns.could_hold(name)
        if named := columns.named(name) or (not candidates and columns.named_loosely(name)):
            if len(named) > 1 and self.findings.dialect.name != "clickhouse":
                return self.findings.gap(Reason.AMBIGUOUS_COLUMN, name)
            return named[0]
        if name in _PSEUDO_COLUMNS or (name in _KEYWORDS and not is_qualified) or name.startswith("metadata$"):
            return Column(name)
        if len(candidates) > 1:
            candidates = self._shown_to_hold(name, candidates) or candidates
        if len({column.origins for column in candidates}) == 1:
            if name[:1] == "$" and any(origin.source_column == STAR for origin in candidates[0].origins):
                return self._by_position(candidates[0], name)
            return candidates[0].called(name)
        if candidates:
            return self.findings.gap(Reason.AMBIGUOUS_COLUMN, name)
        return self._missing(columns, name)

    def _by_position(self, open_column: Column, name: str) -> Column:
        sources = {origin.source for origin in open_column.origins}
        if not all(source.startswith("@") or "/" in source for source in sources):  # a file's columns have no names
            self.findings.gap(Reason.UNKNOWN_SCHEMA, f"column {name} of {', '.join(sorted(sources))}")
        return Column(name, passed(open_column.origins, "unplaced"))

    def _shown_to_hold(self, name: str, candidates: list[Column]) -> list[Column]:
        """If the query says `o.id` elsewhere, a bare `id` is o's: the engine would refuse it otherwise."""
        sources = [self.source(parts[:-1]) for parts in self.qualified() if parts[-1] == name]
        holders = {column.origins for source in sources if source for column in source.columns.open}
        return [column for column in candidates if column.origins in holders]

    def _missing(self, columns: Columns, name: str) -> Column:
        """The statement ran, so the schema is stale. With one table to choose from, the column is still that one's."""
        tables = {column.table for column in columns.all}
        if len(tables) == 1 and (table := tables.pop()):
            self.findings.gap(Reason.UNKNOWN_COLUMN, f"{table}.{name}")
            return Column(name, frozenset([Link(table, name)]), table=table)
        return self.findings.gap(Reason.UNKNOWN_COLUMN, name) if columns.all else Column(name)

    def _bare(self, name: str, how: How, is_struct: bool) -> Column:
        if name.startswith("@"):
            return self._variable(name[1:], is_struct) or Column(None)
        for scope in self.chain():
            if found := scope._known(name, how):
                return found
            candidates = scope.rows.visible().could_hold(name)
            if candidates and not (candidates[0].is_struct and scope._outer_has(name)):
                break
        else:
            holders = [s for s in self.chain() if s.rows.columns.named_loosely(name)]
            scope = holders[0] if holders else next((s for s in self.chain() if s.rows.columns.all), self)
        may_be_column = not is_struct and bool(scope.rows.visible().could_hold(name))
        dialect = self.findings.dialect.name
        is_marked = may_be_column and dialect in ("snowflake", "tsql")  # there, a variable in a query has a sigil
        if not is_marked and (variable := self._variable(name.lower(), is_struct)):
            if may_be_column and dialect not in ("postgres", "redshift"):  # those two refuse such a clash
                self.findings.gap(Reason.UNKNOWN_SCHEMA, f"{name} is taken to be the variable, not a column")
            return variable
        if how in ("filter", "join") and scope._outer_has(name):
            return self.findings.gap(Reason.AMBIGUOUS_COLUMN, name)
        if name in scope.defining:
            scope._columns_proved.add(name)
        return scope.among(scope.rows.visible(), name)

    def _outer_has(self, name: str) -> bool:
        return self.outer is not None and any(scope.rows.columns.named(name) for scope in self.outer.chain())

    def _known(self, name: str, how: How) -> Column | None:
        """What a bare name is certain to mean in this scope, if anything."""
        rows, alias = self.rows, None
        if self.aliases != "none" and name not in self.defining:
            alias = self.outputs.get(name)
        if alias is None or self.aliases != "before_columns":
            if unlisted := rows.unlisted.named(name):
                return unlisted[0]
            if rows.columns.named(name):
                return self.among(rows.columns, name)
            if name in self._columns_proved:
                return None
        if alias is not None and self.evaluate:
            in_doubt = self.aliases == "in_where" or (self.defining and self.aliases == "after_columns")
            if in_doubt and rows.columns.could_hold(name) and not _is_the_column(alias):
                if not self.defining and any(use.how in ("aggregation", "window") for use in alias.value.uses):
                    return None
                self.findings.gap(Reason.UNKNOWN_SCHEMA, f"{name} is taken to be the alias, not a column")
            return self.evaluate(alias)
        source = self.source((name,))
        if source and self._names_whole_rows(source, how):
            columns = tuple(self.findings.read(column, how) for column in source.columns.all)
            return Column(name, all_origins(columns), columns)
        return None

    def _names_whole_rows(self, source: Source, how: How) -> bool:
        if all(column.is_struct for column in self.rows.columns.open):
            return True
        is_likely = source.is_renamed or how in ("transformation", "aggregation")  # to_json(orders)
        return is_likely and self.findings.dialect.name in ("postgres", "bigquery")

    def _variable(self, name: str, is_struct: bool) -> Column | None:
        variable = self.findings.variables.get(name)
        if variable is None or variable.asset is None:
            return None
        self.rows.origins.add(Link(variable.asset))
        columns = tuple(column._replace(table=None) for column in table_columns(variable))
        return Column(name, all_origins(columns), columns if is_struct or len(columns) > 1 else ())
