"""Bound relations, and what a name, an expression or a star means at one place in a query."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from typing import Literal, NamedTuple

from msgspec.structs import replace

from lineage_miner.assets.names import AssetName
from lineage_miner.core.dialects import Aliases, Dialect, Syntax
from lineage_miner.core.fields import INTACT, MIXED, FieldMap, stated, taking, then, usual_map
from lineage_miner.core.model import DIRECT, STAR, Gap, How, Link, NotUnderstoodError, Read, Reason, chain
from lineage_miner.engine.definitions import Resolved, is_temporary
from lineage_miner.parse.ir import ASSIGNED, EACH, Item, Name, Query, Star, Struct, Use, Value

_MAX_STEPS = 3_000_000
_FUNCTION_IF_NO_COLUMN = ("user", "current_catalog", "current_schema", "session_user", "localtimestamp")


class Column(NamedTuple):
    """A column named STAR is *open*: it stands for any number of columns whose names are not known."""

    name: str | None
    origins: frozenset[Link] = frozenset()
    fields: tuple[Column, ...] = ()
    table: str | None = None
    """Set while it is still a table's own column, so that using it counts as a read."""
    excluded: frozenset[str] = frozenset()
    is_struct: bool = False
    """For an open column: it stands for the fields of a struct, so a table's column is the likelier meaning."""
    label: str = ""
    """What to call it if it has no name."""
    unnested: Literal["", "element", "fields", "only_fields"] = ""
    """What it is of an unnested array. `only_fields` are those of elements with no name, so the query must use them."""

    def called(self, name: str) -> Column:
        """One of the columns that this open column stands for."""
        origins = frozenset([Link(o.source, name, *o[2:]) for o in self.origins if o.source_column == STAR])
        if len(origins) < len(self.origins):
            others = (origin for origin in self.origins if origin.source_column != STAR)
            origins |= passed(others, "copy", step=taking(name) if self.is_struct else MIXED)
        return Column(name, origins, table=self.table)

    def field(self, name: str) -> Column:
        """A struct's field, with its own inputs where the struct was built in the query."""
        found = Columns(self.fields)
        if named := found.named(f"${name}" if name.isdigit() else name) or found.named_loosely(name):
            return named[0]
        if len(found.open) == 1:
            return found.open[0].called(name)
        origins = passed(self.origins, "transformation", step=MIXED if self.fields else taking(name))
        return Column(name, origins)


def passed(
    origins: Iterable[Link], how: How, masked: bool = False, text: str = "", step: FieldMap | None = None
) -> frozenset[Link]:
    """Origins after one more step. `step` is what it does with their fields, where `how` does not say it all."""
    if how == "copy" and not masked:
        if step is None:
            return frozenset(origins)
        text = ""
    found = []
    for o in origins:
        if o.source_column:
            new = chain(o.how, how)
            fields = _mapped(o.maps, step or usual_map(how), new) if step or o.fields else ()
            o = Link(o.source, o.source_column, None, new, o.masked or masked, text or o.expression, fields)
        found.append(o)
    return frozenset(found)


@lru_cache(maxsize=16_384)
def _mapped(maps: tuple[FieldMap, ...], step: FieldMap, how: How) -> tuple[FieldMap, ...]:
    """The maps of an origin after a step. Within a query, a step that fits none of them may have renamed the fields."""
    found = [then(each, step) or then(each, MIXED) or MIXED for each in maps]
    return stated(found if how in DIRECT else (each._replace(is_intact=False) for each in found), how)


def struct_of(name: str | None, fields: Sequence[Column]) -> Column:
    """A struct or a whole row, made of some columns."""
    steps = (FieldMap("", f.name.lower(), True) if f.name and f.name != STAR else MIXED for f in fields)
    origins = (passed(field.origins, "copy", step=step) for field, step in zip(fields, steps, strict=True))
    return Column(name, frozenset().union(*origins), tuple(fields))


def all_origins(columns: Iterable[Column]) -> frozenset[Link]:
    return frozenset().union(*(column.origins for column in columns))


def merged(name: str | None, columns: list[Column]) -> Column:
    """One column that takes its values from several, as in a UNION."""
    structs = [column.fields for column in columns if column.fields]
    fields: tuple[Column, ...] = ()
    if structs and all(len(struct) == len(structs[0]) for struct in structs):
        stored = [column for column in columns if column.origins and not column.fields]
        fields = tuple(
            merged(same[0].name, [*same, *(column.field(same[0].name or "") for column in stored)])
            for same in zip(*structs, strict=True)
        )
    origins = all_origins(columns)
    if len({tuple(field.name for field in struct) for struct in structs}) > 1:  # they pair up by position
        origins = passed(origins, "copy", step=MIXED)
    return Column(name, origins, fields, label=columns[0].label if columns else "")


class Columns:
    """Columns in order, found by name."""

    def __init__(self, columns: Iterable[Column] = ()) -> None:
        self.all: list[Column] = []
        self.open: list[Column] = []
        self._by_name: dict[str, list[Column]] = {}
        self.extend(columns)

    def extend(self, columns: Iterable[Column]) -> None:
        for column in columns:
            self.all.append(column)
            if column.name == STAR:
                self.open.append(column)
            elif column.name:
                self._by_name.setdefault(column.name.lower(), []).append(column)

    def named_loosely(self, name: str) -> list[Column]:
        return self._by_name.get(name.lower(), [])

    def named(self, name: str) -> list[Column]:
        if name[:1] == "$" and name[1:].isdigit() and name not in self._by_name:  # by position
            leading = self.all[: int(name[1:])]
            return leading[-1:] if len(leading) == int(name[1:]) and all(c.name != STAR for c in leading) else []
        return [column for column in self.named_loosely(name) if column.name == name]

    def could_hold(self, name: str) -> list[Column]:
        """The open columns that a name may be one of, the likeliest kind only."""
        return _likeliest([column for column in self.open if name not in column.excluded])


def _likeliest(candidates: list[Column]) -> list[Column]:
    return [column for column in candidates if not column.is_struct] or candidates


class Source(NamedTuple):
    """A FROM item, as references know it."""

    alias: str
    columns: Columns
    namespace: tuple[str, ...] = ()
    """The catalog and schema that may stand before the alias."""
    is_renamed: bool = False


class Rows:
    def __init__(self, columns: Iterable[Column] = (), origins: Iterable[Link] = ()) -> None:
        self.columns = Columns(columns)
        self.origins = set(origins)
        """What decides which rows there are: whole tables, and the columns that filter, join, group or sort."""
        self.sources: list[Source] = []
        self.unlisted = Columns()
        """Columns that can be named but that a star leaves out."""

    def known_as(self, alias: str | None, namespace: tuple[str, ...] = (), is_renamed: bool = False) -> Rows:
        self.sources = [Source(alias, self.visible(), namespace, is_renamed)] if alias else []
        return self

    def with_names_of(self, earlier: Rows) -> Rows:
        """Keep within reach the tables and unlisted columns of an earlier step of a pipe."""
        self.sources, self.unlisted = list(earlier.sources), Columns(earlier.unlisted.all)
        return self

    def visible(self) -> Columns:
        """Every column that can be named."""
        return Columns([*self.columns.all, *self.unlisted.all]) if self.unlisted.all else self.columns


def without(columns: Iterable[Column], names: Iterable[str]) -> list[Column]:
    gone = frozenset(names)
    lowered = {name.lower() for name in gone}
    return [
        column._replace(excluded=column.excluded | gone) if column.name == STAR else column
        for column in columns
        if (column.name or "").lower() not in lowered
    ]


class Call(NamedTuple):
    """A call of a function within a query."""

    name: Name
    arity: int | None
    """None where it has the name of a built-in function, and may well be a call of that."""
    gap: Gap | None
    """For one in FROM, the gap that it is if nothing says what it returns."""
    result: str | None = None
    """The source that stands for what it returns, where its body is yet to be run."""
    columns: tuple[str, ...] = ()
    arguments: frozenset[Link] = frozenset()
    """Their target columns are the arguments' names, or else their positions."""


class Findings:
    """What the binding of one query gathers on its way."""

    def __init__(self, dialect: Dialect, variables: Mapping[str, Resolved]) -> None:
        self.dialect = dialect
        self.variables = variables
        self.reads: set[Read] = set()
        self.named: set[Link] = set()
        """The origins of all that the query names. They must be there, even if nothing comes of them."""
        self.needed: set[Link] = set()
        """The origins that are needed in full though they may not reach the result, as where places are counted."""
        self.misfits = 0
        """How often the branches of a set operation differ in width."""
        self.is_partial = False
        """Whether a `*` within the query may have read a column for nothing, or a field is taken of one."""
        self.gaps: set[Gap] = set()
        self.calls: dict[int, Call] = {}
        self.assigned: dict[str, frozenset[Link]] = {}
        """What the query itself gives to variables, as MySQL's `@v := x` does. Any row may see what another gave."""
        self.unused: set[tuple[str, str]] = set()
        """The functions and arguments, as `Use.passed_to` has them, that give nothing to the result."""
        self._steps = 0

    def spend(self, steps: int) -> None:
        self._steps += steps
        if self._steps > _MAX_STEPS:
            raise NotUnderstoodError(Reason.TOO_COMPLEX, f"more than {_MAX_STEPS:,} steps to resolve")

    def read(self, column: Column, how: How) -> Column:
        if column.table:
            self.reads.update(Read(column.table, origin.source_column, how) for origin in column.origins)
            return Column(column.name, column.origins, column.fields, None, *column[4:])
        return column

    def need(self, columns: Iterable[Column]) -> None:
        self.needed.update(*(column.origins for column in columns))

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


def _is_one_value(source: Source) -> bool:
    """Whether a source's rows are single values with no name, as those of SELECT AS VALUE are."""
    return [column.name is None or column.is_struct for column in source.columns.all] == [True]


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

    def resolve(self, parts: tuple[str, ...], how: How, is_scalar: bool = False) -> Column:
        column, path = self._qualified(parts) if len(parts) > 1 else (None, ())
        if column is None:
            column, path = self._bare(parts[0], how, len(parts) > 1, is_scalar), parts[1:]
        if path and column.fields and column.fields[0].table:  # a trigger's row is read only where it is named
            column, path = self.among(Columns(column.fields), path[0], is_qualified=True), path[1:]
        column = self.findings.read(column, how)
        for name in path:
            column, self.findings.is_partial = column.field(name), True
        if parts[-1][:1] == "$":  # a position, which each column before it would shift
            self.findings.need(each for scope in self.chain() for each in scope.rows.columns.all)
        self.findings.named |= column.origins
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
            if len(named) > 1 and not self.findings.dialect.first_of_same_name_wins:
                named = [column for column in named if column.unnested == "element"] or named
                if len({column.origins for column in named}) > 1:
                    return self.findings.gap(Reason.AMBIGUOUS_COLUMN, name)
            return named[0]
        if name in self.findings.dialect.pseudo_columns or name.startswith("metadata$"):
            return Column(name)
        if name in _FUNCTION_IF_NO_COLUMN and not (candidates or is_qualified):
            return Column(name)
        if len(columns.open) > 1:
            candidates = self._holders(name, [column for column in columns.open if name not in column.excluded])
        if len({column.origins for column in candidates}) == 1:
            if name[:1] == "$" and any(origin.source_column == STAR for origin in candidates[0].origins):
                return self._by_position(candidates[0], name)
            return candidates[0].called(name)
        if candidates:
            return self.findings.gap(Reason.AMBIGUOUS_COLUMN, name)
        return self._missing(columns, name)

    def _by_position(self, open_column: Column, name: str) -> Column:
        sources = {origin.source for origin in open_column.origins}
        if not all(AssetName.parse(source).is_file for source in sources):  # a file's columns have no names
            self.findings.gap(Reason.UNKNOWN_SCHEMA, f"column {name} of {', '.join(sorted(sources))}")
        return Column(name, passed(open_column.origins, "unplaced"))

    def _holders(self, name: str, candidates: list[Column]) -> list[Column]:
        """Those of some open columns that a name is taken to be one of."""
        candidates = self._shown_to_hold(name, candidates) or candidates
        likeliest = _likeliest(candidates)
        others = {column.unnested for column in candidates if column not in likeliest}
        if "only_fields" in others:
            return candidates
        if "fields" in others and len(likeliest) == 1:
            self.findings.gap(
                Reason.UNKNOWN_SCHEMA, f"{name} is taken to be a column, not a field of an array's elements"
            )
        return likeliest

    def _shown_to_hold(self, name: str, candidates: list[Column]) -> list[Column]:
        """The candidates that the query shows to have a column: after `o.id`, a bare `id` is o's or is refused."""
        qualifiers = [parts[:-1] for parts in self.qualified() if parts[-1] == name]
        sources = map(self.source, qualifiers)
        holders = {column.origins for source in sources if source for column in source.columns.open}
        elements = (column for each in qualifiers for column in self.rows.unlisted.named(each[-1]))
        holders.update(column.origins for column in elements if column.unnested == "element")
        return [column for column in candidates if column.origins in holders]

    def _missing(self, columns: Columns, name: str) -> Column:
        """The statement ran, so the schema is stale. With one table to choose from, the column is still that one's."""
        tables = {column.table for column in columns.all}
        if len(tables) == 1 and (table := tables.pop()):
            self.findings.gap(Reason.UNKNOWN_COLUMN, f"{table}.{name}")
            return Column(name, frozenset([Link(table, name)]), table=table)
        return self.findings.gap(Reason.UNKNOWN_COLUMN, name) if columns.all else Column(name)

    def _bare(self, name: str, how: How, is_struct: bool, is_scalar: bool) -> Column:
        if name.startswith("@"):
            held = self._variable(name[1:], is_struct) or Column(None)
            assigned = self.findings.assigned.get(name.replace(ASSIGNED, "@"))
            return Column(None, held.origins | assigned) if assigned else held
        for scope in self.chain():
            if found := scope._known(name, how, is_scalar):
                return found
            candidates = scope.rows.visible().could_hold(name)
            if candidates and not (candidates[0].is_struct and scope._outer_has(name)):
                break
        else:
            holders = [s for s in self.chain() if s.rows.columns.named_loosely(name)]
            scope = holders[0] if holders else next((s for s in self.chain() if s.rows.columns.all), self)
        may_be_column = not is_struct and bool(scope.rows.visible().could_hold(name))
        clash = self.findings.dialect.variable_or_column
        is_marked = may_be_column and clash == "told_by_sigil"
        if not is_marked and (variable := self._variable(name.lower(), is_struct)):
            if may_be_column and clash != "refused":
                self.findings.gap(Reason.UNKNOWN_SCHEMA, f"{name} is taken to be the variable, not a column")
            return variable
        if how in ("filter", "join") and scope._outer_has(name):
            return self.findings.gap(Reason.AMBIGUOUS_COLUMN, name)
        if name in scope.defining:
            scope._columns_proved.add(name)
        return scope.among(scope.rows.visible(), name)

    def _outer_has(self, name: str) -> bool:
        return self.outer is not None and any(scope.rows.columns.named(name) for scope in self.outer.chain())

    def _known(self, name: str, how: How, is_scalar: bool) -> Column | None:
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
        if source and self._names_whole_rows(source, how, is_scalar):
            columns = tuple(self.findings.read(column, how) for column in source.columns.all)
            if _is_one_value(source):
                return Column(name, columns[0].origins, columns[0].fields)
            return struct_of(name, columns)
        return None

    def _names_whole_rows(self, source: Source, how: How, is_scalar: bool) -> bool:
        if _is_one_value(source) or all(column.is_struct for column in self.rows.columns.open):
            return True
        is_likely = source.is_renamed or how in ("transformation", "aggregation")  # to_json(orders)
        return is_likely and not is_scalar and self.findings.dialect.has(Syntax.WHOLE_ROW_REFERENCES)

    def _variable(self, name: str, is_struct: bool) -> Column | None:
        variable = self.findings.variables.get(name)
        if variable is None or variable.asset is None:
            return None
        self.rows.origins.add(Link(variable.asset))
        columns = tuple(table_columns(variable))
        if is_temporary(variable.asset):
            columns = tuple(column._replace(table=None) for column in columns)
        return struct_of(name, columns) if is_struct or len(columns) > 1 else Column(name, all_origins(columns))


class Values:
    def __init__(self, scope: Scope, bind_query: Callable[[Query, Scope], Rows]) -> None:
        self.scope = scope
        self._bind_query = bind_query

    def item(self, item: Item, how: How = "copy") -> Column:
        return self.value(item.value, how)._replace(name=self._name(item), label=item.value.text)

    def _name(self, item: Item) -> str | None:
        """An output's name. A pipe's `GROUP BY 1` is read as the column `$1`, which keeps its former name."""
        name, scope = item.name, self.scope
        if (
            name
            and name[0] == "$"
            and not item.value.text
            and not scope.findings.dialect.has(Syntax.COLUMNS_BY_POSITION)
        ):
            is_reference = [use.of for use in item.value.uses] == [(name,)]
            return scope.among(scope.rows.columns, name).name if is_reference else name
        return name

    def value(self, value: Value, role: How = "copy") -> Column:
        """The column that an expression gives. `role` is the part that the whole of it plays, such as a filter."""
        origins: set[Link] = set()
        structs, choosing, findings = [], frozenset[Link](), self.scope.findings
        for use in value.uses:
            how = chain(use.how, role)
            column = self._use(use, how)
            if use.passed_to and not findings.unused.isdisjoint(use.passed_to):
                continue
            origins |= (own := passed(column.origins, how, use.masked, value.text, use.step))
            if use.step:
                findings.is_partial = True
                if value.is_choice and use.step.is_intact and sum(bool(each.step) for each in value.uses) > 1:
                    findings.needed |= own  # the structs must have one type
            if value.keeps_fields and use.how in ("sort", "window", "condition"):
                choosing |= own
            elif value.keeps_fields and (column.fields or value.is_choice):
                structs.append(_throughout(column, "aggregation") if use.how == "aggregation" else column)
        findings.spend(len(origins) + 1)
        fields = merged(None, structs).fields if any(struct.fields for struct in structs) else ()
        if fields and choosing:
            fields = tuple(_throughout(field, "copy", choosing) for field in fields)
        return Column(None, frozenset(origins), fields)

    def _use(self, use: Use, how: How) -> Column:
        of = use.of
        if isinstance(of, tuple):
            return self.scope.resolve(of, how, use.is_scalar)
        if isinstance(of, Value):
            column, self.scope.findings.is_partial = self.value(of).field(use.field or ""), True
            self.scope.findings.named |= column.origins
            return column
        if isinstance(of, Star | Struct):
            return struct_of(None, self.items((of,) if isinstance(of, Star) else of.fields))
        rows = self._bind_query(of, self.scope)
        tables = {origin for origin in rows.origins if origin.source_column is None}
        self.scope.rows.origins |= tables
        columns = rows.columns.all
        self.scope.findings.need(columns if len(columns) > 1 else ())  # a row is compared by position
        value = columns[0] if len(columns) == 1 and columns[0].name != STAR else struct_of(None, columns)
        return Column(None, value.origins | (rows.origins - tables), value.fields)

    def items(self, items: tuple[Item | Star, ...]) -> list[Column]:
        columns: list[Column] = []
        for item in items:
            if isinstance(item, Star):
                columns += self.star(item)
            else:
                reference = item.value.uses[0].of if len(item.value.uses) == 1 else None
                name = item.name or (reference[-1] if isinstance(reference, tuple) else None)
                columns.append(self.item(item)._replace(name=name))
        return columns

    def star(self, star: Star, reads: bool = True) -> list[Column]:
        findings = self.scope.findings
        columns = self._everything(star.of)
        if star.exclude or star.replace or star.rename or star.only:
            self._name_among(columns, star)
        if star.only:
            available = Columns(columns)
            columns = [self.scope.among(available, name) for name in star.only]
        columns = without(columns, star.exclude)
        if star.matching or star.not_matching:
            if any(column.name == STAR for column in columns):
                findings.gap(Reason.UNKNOWN_SCHEMA, "columns chosen by a pattern")
            columns = [column for column in columns if column.name == STAR or _matches(column.name or "", star)]
        replaced = {item.name or "": self.item(item) for item in star.replace}
        columns = _substituted(columns, replaced)
        old = Columns(columns)
        renamed = {name: self.scope.among(old, name)._replace(name=new) for name, new in star.rename}
        columns = _substituted(columns, renamed)
        findings.spend(len(columns))
        columns = [findings.read(column, "copy") for column in columns] if reads else columns
        for function in star.apply:
            columns = [self._applied(function, column) for column in columns]
        return columns

    def _name_among(self, columns: list[Column], star: Star) -> None:
        """Take note of the columns that a star's modifiers name, since each must be there."""
        available = Columns(columns)
        for name in (*star.exclude, *star.only, *(i.name or "" for i in star.replace), *dict(star.rename)):
            found = available.named_loosely(name) or [column.called(name) for column in available.could_hold(name)]
            self.scope.findings.named |= all_origins(found)

    def _applied(self, function: Item, column: Column) -> Column:
        text = f"{function.name}({EACH})" if function.name else function.value.text or EACH
        text = text.replace(EACH, column.name or "")
        scope = Scope(Rows([column._replace(name=EACH)]), self.scope, self.scope.findings)
        result = Values(scope, self._bind_query).value(replace(function.value, text=text))
        self.scope.rows.origins |= scope.rows.origins
        return result._replace(name=STAR if column.name == STAR else text)

    def _everything(self, of: tuple[str, ...] | Value) -> list[Column]:
        if not of:
            return self.scope.rows.columns.all
        if isinstance(of, tuple):
            for scope in self.scope.chain():
                if source := scope.source(of):
                    listed = [column for column in source.columns.all if column not in scope.rows.unlisted.open]
                    return listed or source.columns.all
        struct = self.scope.resolve(of, "copy") if isinstance(of, tuple) else self.value(of)
        return fields_of(struct)


def _throughout(struct: Column, how: How, more: frozenset[Link] = frozenset()) -> Column:
    """A struct after one more step, and with some more origins, down to its last field."""
    fields = tuple(_throughout(field, how, more) for field in struct.fields)
    return struct._replace(origins=passed(struct.origins, how, step=INTACT) | more, fields=fields)


def _substituted(columns: list[Column], new: dict[str, Column]) -> list[Column]:
    """New columns in the places of those named. Where those are behind an open column, they follow it."""
    if not new:
        return columns
    result = [new.get(column.name or "", column) for column in columns]
    hidden = {name: column for name, column in new.items() if all(name != old.name for old in columns)}
    opened = [
        column._replace(excluded=column.excluded.union(hidden)) if column.name == STAR else column for column in result
    ]
    return [*opened, *hidden.values()]


def fields_of(struct: Column) -> list[Column]:
    return list(struct.fields) or [Column(STAR, passed(struct.origins, "transformation", step=INTACT), is_struct=True)]


def _matches(name: str, star: Star) -> bool:
    """Whether a name matches a pattern from the log. It runs on RE2, which no pattern can stall."""
    import pyarrow.compute as pc

    def search(pattern: str) -> bool:
        return bool(pc.match_substring_regex(name, pattern).as_py())

    return (not star.matching or search(star.matching)) and not (star.not_matching and search(star.not_matching))
