"""Binds queries, FROM clauses, joins and set operations, from the inside out."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Iterator, Mapping

from msgspec.structs import replace

from lineage_miner.core.dialects import Syntax
from lineage_miner.core.fields import MIXED, PRESENT
from lineage_miner.core.model import STAR, Link, Read, Reason
from lineage_miner.engine.binding.scope import (
    Call,
    Column,
    Columns,
    Findings,
    Rows,
    Scope,
    Values,
    all_origins,
    fields_of,
    merged,
    passed,
    table_columns,
    without,
)
from lineage_miner.engine.definitions import TEMPORARY, Resolved
from lineage_miner.parse.ir import (
    Aliased,
    Called,
    Clause,
    Cte,
    Generated,
    Item,
    Join,
    Joined,
    Name,
    Query,
    Relation,
    Reshaped,
    Select,
    Star,
    Table,
    Union,
    Value,
    With,
    names_in,
)

_STEPS_PER_QUERY = 50


def _join_into(scope: Scope, right: Rows, join: Join) -> None:
    """Add a relation to the rows of a scope."""
    left, findings = scope.rows, scope.findings
    left.origins |= right.origins
    left.sources += right.sources
    left.unlisted.extend(right.unlisted.all)
    if join.side == "shadow":
        replacing = {column.name: column for column in right.columns.all}
        left.columns = Columns(replacing.get(column.name, column) for column in left.columns.all)
        left.unlisted.extend(right.columns.all)
        return
    keys = _natural_keys(left, right, findings) if join.natural else list(join.using)
    if not keys:
        left.columns.extend(right.columns.all)
        return
    shared = {}
    for key in keys:
        sides = [findings.read(scope.among(rows.columns, key), "join") for rows in (left, right)]
        left.origins |= passed(all_origins(sides), "join", text=f"using ({key})")
        shared[key] = merged(key, {"right": sides[1:], "full": sides}.get(join.side, sides[:1]))
    order = findings.dialect.using_columns
    if order == "first_in_table_order":  # that of the first table, which a RIGHT JOIN makes the second
        first = [column.name for column in (right if join.side == "right" else left).columns.all]
        shared = dict(sorted(shared.items(), key=lambda pair: first.index(pair[0]) if pair[0] in first else 0))
    ours, theirs = without(left.columns.all, keys), without(right.columns.all, keys)
    if order == "first_in_table_order" and join.side == "right":
        ours, theirs = theirs, ours
    if order != "in_place" or left.columns.open:
        left.columns = Columns([*shared.values(), *ours, *theirs])
    else:
        left.columns = Columns([*(shared.get(column.name or "", column) for column in left.columns.all), *theirs])


def _natural_keys(left: Rows, right: Rows, findings: Findings) -> list[str]:
    if left.columns.open or right.columns.open:
        findings.gap(Reason.UNKNOWN_SCHEMA, "the keys of a NATURAL join")
    names = [column.name for column in left.columns.all]
    return [name for name in names if name and name != STAR and right.columns.named(name)]


def _union_of(branches: list[Rows], union: Union, findings: Findings) -> Rows:
    rows = Rows(origins=(origin for branch in branches for origin in branch.origins))
    findings.spend(sum(len(branch.columns.all) for branch in branches))
    findings.need(column for branch in branches for column in branch.columns.all)  # the branches must fit each other
    if union.compares:
        rows.origins |= passed(all_origins(c for branch in branches for c in branch.columns.all), union.compares)
    if union.match == "filter":
        rows.columns.extend(branches[0].columns.all)
        findings.misfits += len({len(branch.columns.all) for branch in branches if not branch.columns.open}) > 1
    elif union.match == "position":
        _by_position(branches, rows, findings)
    else:
        _by_name(branches, union, rows)
    return rows


def known_width(columns: list[Column]) -> int:
    """How many columns stand in a known place."""
    return next((index for index, column in enumerate(columns) if column.name == STAR), len(columns))


def _by_position(branches: list[Rows], rows: Rows, findings: Findings) -> None:
    first = branches[0].columns.all
    stacks: list[list[Column]] = [[column] for column in first]
    for branch in branches[1:]:
        columns = branch.columns.all
        width = min(known_width(first), known_width(columns))
        if branch.columns.open or branches[0].columns.open:
            findings.gap(Reason.UNKNOWN_SCHEMA, "columns that a UNION pairs by position")
            if [column.name == STAR for column in columns] == [column.name == STAR for column in first]:
                width = len(first)
            rows.origins |= passed(all_origins(columns[width:]), "unplaced")
        else:
            findings.misfits += len(columns) != len(first)
        for stack, column in zip(stacks[:width], columns, strict=False):
            stack.append(column)
    rows.columns.extend(merged(stack[0].name, stack)._replace(excluded=stack[0].excluded) for stack in stacks)


def _by_name(branches: list[Rows], union: Union, rows: Rows) -> None:
    naming = branches if union.match == "any_name" else branches[:1]
    for name in dict.fromkeys(column.name for branch in naming for column in branch.columns.all):
        if name is None:
            continue
        if name == STAR:
            found = [branch.columns.open for branch in branches]
        else:
            found = [b.columns.named(name) or [c.called(name) for c in b.columns.could_hold(name)] for b in branches]
        if union.match != "shared_names" or all(found):
            rows.columns.extend([merged(name, [column for columns in found for column in columns])])


class Binder:
    def __init__(
        self, tables: Mapping[Name, Resolved], findings: Findings, calling: frozenset[Name] = frozenset()
    ) -> None:
        self._calling = calling
        self._outermost: Query | None = None
        self.tables = tables
        self.findings = findings
        self.ctes: ChainMap[str, Rows] = ChainMap()

    def query(self, query: Query, outer: Scope | None = None) -> Rows:
        self.findings.spend(_STEPS_PER_QUERY)
        self._outermost = self._outermost or query
        if isinstance(query, Select):
            return self._select(query, outer)
        if isinstance(query, Union):
            return _union_of([self.query(branch, outer) for branch in query.branches], query, self.findings)
        self.ctes = self.ctes.new_child()
        for cte in query.ctes:
            self._define(cte, outer)
        rows = self.query(query.body, outer)
        self.ctes = self.ctes.parents
        return rows

    def _define(self, cte: Cte, outer: Scope | None) -> None:
        anchor = _anchor(cte.query) if cte.recursive and _mentions(cte.query, cte.name) else cte.query
        rows = self.query(anchor, outer)
        rows = self.ctes[cte.name] = renamed(rows, cte.columns, self.findings) if cte.columns else rows
        while anchor is not cte.query:  # origins only grow, and there are only so many
            grown = self.ctes[cte.name] = renamed(
                self._recursive_step(cte.query, rows, outer), cte.columns, self.findings
            )
            if _lineage(grown) == _lineage(rows):
                return
            rows = grown

    def _recursive_step(self, query: Query, so_far: Rows, outer: Scope | None) -> Rows:
        """The anchor may read a table that the CTE goes on to hide, so it is not bound again."""
        if isinstance(query, Union):
            return _union_of([so_far, *(self.query(b, outer) for b in query.branches[1:])], query, self.findings)
        return self.query(query, outer)

    def _values(self, rows: Rows, outer: Scope | None) -> Values:
        return Values(Scope(rows, outer, self.findings), self.query)

    def _select(self, select: Select, outer: Scope | None) -> Rows:
        source = self.relation(select.source, outer, None) if select.source else Rows()
        values = self._values(source, outer)
        scope, bound = values.scope, {}

        def evaluate(item: Item) -> Column:
            if id(item) not in bound:
                defines = scope.outputs.get(item.name or "", item) is item or select.aliases != "before_columns"
                scope.defining.append(item.name or "" if defines else "")
                mode, scope.aliases = scope.aliases, select.aliases
                bound[id(item)] = values.item(item)
                scope.aliases = mode
                scope.defining.pop()
            column: Column = bound[id(item)]
            return column

        scope.evaluate, scope.aliases, scope.qualified = evaluate, select.aliases, lambda: _references(select)
        named = [item for item in (*select.items, *select.unselected) if isinstance(item, Item) and item.name]
        if select.aliases == "before_columns":  # ClickHouse lets an alias be used before it is given
            scope.outputs = {item.name or "": item for item in sorted(named, key=lambda item: bool(item.value.text))}
        _assign(select.unselected, values)
        columns: list[Column] = []
        for item in select.items:
            if isinstance(item, Star):
                self.findings.is_partial |= select is not self._outermost or bool(self._calling)
                columns += values.star(item, reads=not select.passes_on or select.distinct or bool(columns))
            else:
                columns.append(evaluate(item))
                scope.outputs.setdefault(item.name or "", item)
                if select.group_by_all and all(use.how not in ("aggregation", "window") for use in item.value.uses):
                    source.origins |= passed(columns[-1].origins, "group")
        for clause in select.clauses:
            source.origins |= self._clause(clause, columns, values)
        self.findings.need(columns if select.group_by_all else ())
        if select.distinct:
            source.origins |= passed(all_origins(columns), "group")
        scope.evaluate = None  # a cycle, which only the garbage collector could free
        rows = Rows(columns, source.origins)
        return rows.with_names_of(source) if select.passes_on else rows

    def _clause(self, clause: Clause, outputs: list[Column], values: Values) -> frozenset[Link]:
        values.scope.aliases = clause.aliases
        if clause.ordinals:
            self.findings.need(outputs[: max(clause.ordinals)])
        numbered = [outputs[n - 1] for n in clause.ordinals if 0 < n <= known_width(outputs)]
        return values.value(clause.value, clause.how).origins | passed(all_origins(numbered), clause.how)

    def relation(self, relation: Relation, outer: Scope | None, left: Scope | None) -> Rows:
        """The rows of a FROM item. `left` is what stands before it, which only lateral relations see."""
        if isinstance(relation, Table):
            return self._table(relation, left or outer)
        if isinstance(relation, Aliased):
            rows = self.relation(relation.relation, left or outer if relation.lateral else outer, left)
            if relation.alias is None and not relation.columns:
                return rows
            return renamed(rows, relation.columns, self.findings).known_as(relation.alias, is_renamed=True)
        if isinstance(relation, Generated):
            return self._generated(relation, left or outer)
        if isinstance(relation, Called):
            return self._called(relation, left or outer)
        if isinstance(relation, Joined):
            return self._joined(relation, outer, left)
        if isinstance(relation, Reshaped):
            return self._reshaped(relation, outer, left)
        return self.query(relation, outer)

    def _table(self, table: Table, scope: Scope | None) -> Rows:
        parts = table.name.parts
        may_be_cte = len(parts) == 1 and table.name.space == "table" and not table.is_target
        if may_be_cte and (cte := self.ctes.get(table.alias)):
            self.findings.spend(len(cte.columns.all))
            rows = Rows(cte.columns.all, cte.origins).with_names_of(cte)
            is_row = self.findings.dialect.has(Syntax.RANGE_VARIABLES)
            return rows if rows.sources else rows.known_as(table.alias, is_renamed=is_row)
        resolved = self.tables[table.name]
        resolved = replace(resolved, columns=table.columns) if table.columns else resolved
        if scope and resolved.columns == (STAR,) and self._is_path(table, scope):
            element = scope.resolve(tuple(part.lower() for part in parts), "transformation")
            self.findings.is_partial = True
            return Rows(fields_of(element)).known_as(table.alias)
        if resolved.gap and not table.is_target:
            self.findings.gaps.add(resolved.gap)
        if resolved.asset is None and table.is_target and table.name.space == "variable":  # no such argument was given
            return Rows()
        if resolved.asset is None:
            return Rows(table_columns(resolved)).known_as(table.alias)
        self.findings.spend(len(resolved.columns))
        if not table.is_target:
            self.findings.reads.add(Read(resolved.asset))
        # As a column's qualifier spells it: with no system, and not as an alias has renamed it.
        written, found = table.name.parts[:-1], resolved.key[:2] if resolved.key else ()
        spelt = [*found[: -len(written)], *written[-2:]] if found and written and all(written) else found
        namespace = tuple((part or "").lower().rpartition(":")[2] for part in spelt)
        return Rows(table_columns(resolved), [Link(resolved.asset)]).known_as(table.alias, namespace)

    def _is_path(self, table: Table, scope: Scope) -> bool:
        """Whether a name walks into an array, as in `FROM orders o, o.items`."""
        parts = table.name.parts
        if len(parts) < 2 or not self.findings.dialect.has(Syntax.ARRAY_PATHS):
            return False
        if len(parts) > 2 and any(above.source(parts[:2]) for above in scope.chain()):
            return True
        first = parts[0].lower()
        sources = [(above, above.source((first,))) for above in scope.chain()]
        is_element = any(column.table is None for above, _ in sources for column in above.rows.columns.named(first))
        return is_element or any(
            source
            and (
                source.columns.named(parts[1].lower())
                or (source.columns.open and (source.is_renamed or table.may_be_path))
            )
            for _, source in sources
        )

    def _generated(self, generated: Generated, scope: Scope | None) -> Rows:
        values = self._values(Rows(), scope)
        columns = [values.item(item) for item in generated.columns]
        if generated.rest and generated.unnests:
            elements = [column for column, item in zip(columns, generated.columns, strict=True) if item.value.text]
            rest, positions = values.value(generated.rest), columns[len(elements) :]
            unknown = Column(STAR, rest.origins, is_struct=True, unnested="fields")
            unknown = unknown if any(column.name for column in elements) else unknown._replace(unnested="only_fields")
            listed, unlisted = [column._replace(unnested="element") for column in elements], [*rest.fields] or [unknown]
            if rest.fields or generated.has_structs or not elements:  # a star lists the fields in place of the struct
                listed, unlisted = unlisted, listed
            rows = Rows([*listed, *positions])
            rows.unlisted.extend(unlisted)
        else:
            is_unnest = self.findings.dialect.has(Syntax.UNNEST_SPREADS_STRUCTS)
            rows = Rows(column._replace(unnested="element") if is_unnest else column for column in columns)
            if generated.rest:  # beside named columns they can be reached, but a star does not list them
                holder = rows.unlisted if columns else rows.columns
                holder.extend([Column(STAR, values.value(generated.rest).origins, is_struct=True)])
        if generated.gap:
            self.findings.gaps.add(generated.gap)
        rows.origins = values.scope.rows.origins | passed(all_origins(rows.visible().all), "join", step=PRESENT)
        self.findings.is_partial = True
        return rows

    def _called(self, call: Called, scope: Scope | None) -> Rows:
        routine, calls = self.tables[call.name].routine, self.findings.calls
        if routine:
            keys = (key for position in routine.unused for key in (str(position), routine.parameters[position]))
            self.findings.unused.update((".".join(call.name.parts), key) for key in keys)
        if routine and routine.returns is None:
            return self._to_be_run(call, scope)
        calls.setdefault(id(call), Call(call.name, len(call.arguments), call.otherwise.gap))
        if routine is None or routine.returns is None or call.name in self._calling:
            return self._generated(call.otherwise, scope)
        values = self._values(Rows(), scope)
        places = zip(routine.parameters, call.arguments if call.otherwise.gap else (), strict=False)
        given = {argument.name or parameter: argument.value for parameter, argument in places}
        arguments = [values.item(Item(name, given.get(name, Value()))) for name in routine.parameters]
        body = Binder(self.tables, self.findings, self._calling | {call.name})
        for name, value in given.items():  # the body may use a query that it is given as a table
            if len(value.uses) == 1 and isinstance(table := value.uses[0].of, Query):
                body.ctes[name] = self.query(table, scope)
        rows = body.query(routine.returns, Scope(Rows(arguments), None, self.findings))
        rows.origins |= values.scope.rows.origins
        return renamed(rows, call.columns, self.findings)

    def _to_be_run(self, call: Called, scope: Scope | None) -> Rows:
        """The rows of a call whose body is not bound in place. They come from a source that stands for its result."""
        findings, gap = self.findings, call.otherwise.gap
        values, reads = self._values(Rows(), scope), set(findings.reads)
        arguments = frozenset(
            origin._replace(target_column=argument.name or str(position))
            for position, argument in enumerate(call.arguments)
            for origin in values.value(argument.value).origins
        )
        if not gap:  # the expression that a scalar stands in says how its arguments are read
            findings.reads = reads
        earlier = findings.calls.get(id(call))
        result = earlier.result if earlier else f"{TEMPORARY}{call.name.parts[-1]}({len(findings.calls) + 1})"
        findings.needed |= arguments
        findings.calls[id(call)] = Call(call.name, len(call.arguments), gap, result, call.columns, arguments)
        source, returned = result or "", self.tables[call.name].columns
        names = (*call.columns, *(name for name in returned[len(call.columns) :] if name != STAR or not call.columns))
        rows = Rows((Column(name, frozenset([Link(source, name)])) for name in names), values.scope.rows.origins)
        rows.origins.add(Link(source))
        if len(returned) == 1:  # a lone value also goes by the function's name, or by its alias
            rows.unlisted.extend([Column(STAR, frozenset([Link(source, STAR)]), is_struct=True)])
        return rows

    def _joined(self, joined: Joined, outer: Scope | None, left: Scope | None) -> Rows:
        first = self.relation(joined.first, outer, left)
        rows = Rows(first.columns.all, first.origins)
        rows.sources, rows.unlisted = first.sources, first.unlisted
        values = self._values(rows, left or outer)
        for join in joined.joins:
            before = Columns(rows.columns.all) if join.side == "filter" else None
            _join_into(values.scope, self.relation(join.relation, outer, values.scope), join)
            if join.on:
                rows.origins |= values.value(join.on, "join").origins
            rows.columns = before or rows.columns
        return rows

    def _reshaped(self, reshaped: Reshaped, outer: Scope | None, left: Scope | None) -> Rows:
        source = self.relation(reshaped.relation, outer, left)
        values = self._values(source, outer)
        self.findings.need(source.columns.all)  # a PIVOT groups by all that it does not consume
        consumed = {use.of[-1] for use in reshaped.consumed.uses if isinstance(use.of, tuple)}
        columns = without(source.columns.all, consumed) + [values.item(item) for item in reshaped.columns]
        if reshaped.rest:
            columns.append(Column(STAR, values.value(reshaped.rest).origins, is_struct=True))
        return Rows(columns, source.origins).known_as(source.sources[0].alias if source.sources else None)


def renamed(rows: Rows, names: tuple[str, ...], findings: Findings) -> Rows:
    """The rows with new names for their first columns, as `AS t (a, b)` gives."""
    columns, origins = rows.columns.all, rows.origins
    width = min(known_width(columns), len(names))
    findings.need(columns[: len(names)])
    result = [column._replace(name=name) for column, name in zip(columns[:width], names, strict=False)]
    if width < len(names) and width < len(columns):
        rest = all_origins(findings.read(column, "copy") for column in columns[width:])
        if len(columns) == width + 1 and columns[width].is_struct:  # whichever field it is, it has these origins
            result += [Column(name, passed(rest, "copy", step=MIXED)) for name in names[width:]]
        else:
            findings.gap(Reason.UNKNOWN_SCHEMA, "columns that are renamed by position")
            result += [Column(name, passed(rest, "unplaced")) for name in names[width:]]
    else:
        result += columns[width:]
    new = Rows(result, origins)
    new.unlisted = rows.unlisted
    return new


def _assign(items: tuple[Item, ...], values: Values) -> None:
    """Take note of what a query gives to variables. Each may use any other, as the row before has left it."""
    assigned = values.scope.findings.assigned
    pairs = [(item.name, item.value) for item in items if item.name and item.name[0] == "@"]
    for name, value in pairs * len(pairs):
        assigned[name] = values.value(value).origins.union(assigned.get(name, ()))
        values.scope.findings.needed |= assigned[name]


def _anchor(query: Query) -> Query:
    if isinstance(query, With):
        return With(query.ctes, _anchor(query.body))
    return query.branches[0] if isinstance(query, Union) else query


def _mentions(query: Query, name: str) -> bool:
    """Whether a branch after the first reads the CTE of this name."""
    if isinstance(query, With):
        return all(cte.name != name for cte in query.ctes) and _mentions(query.body, name)
    later = query.branches[1:] if isinstance(query, Union) else ()
    return any(len(found.parts) == 1 and found.parts[0].lower() == name.lower() for found in names_in(later))


def _lineage(rows: Rows) -> tuple[list[frozenset[Link]], set[Link]]:
    return [column.origins for column in rows.columns.all], rows.origins


def _references(select: Select) -> Iterator[tuple[str, ...]]:
    values: list[Value] = [item.value for item in select.items if isinstance(item, Item)]
    values += [clause.value for clause in select.clauses]
    if isinstance(select.source, Joined):
        values += [join.on for join in select.source.joins if join.on]
    return (use.of for value in values for use in value.uses if isinstance(use.of, tuple) and len(use.of) > 1)
