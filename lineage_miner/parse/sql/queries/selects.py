"""Whole queries: select lists, clauses, set operations and CTEs."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Literal

from msgspec.structs import replace
from sqlglot import exp

from lineage_miner.core.dialects import Aliases, Syntax
from lineage_miner.core.fields import PRESENT, then, usual_map
from lineage_miner.core.model import How, NotUnderstoodError, Reason
from lineage_miner.parse.ir import (
    Aliased,
    Clause,
    Cte,
    Generated,
    Item,
    Name,
    Query,
    Relation,
    Select,
    Star,
    Table,
    Union,
    Use,
    Value,
    With,
    reference,
)
from lineage_miner.parse.sql.queries.context import Context, function_name, unwrapped
from lineage_miner.parse.sql.queries.expressions import combined, star_of, value_of
from lineage_miner.parse.sql.queries.pipes import PASSED_ON
from lineage_miner.parse.sql.queries.relations import alias_of, element_of, generated, joined, matched, relation_of
from lineage_miner.parse.sql.queries.repairs import MASKED_NUMBER

_GROUPINGS = (exp.GroupingSets, exp.Rollup, exp.Cube, exp.Tuple, exp.Paren, exp.Group, exp.Order, exp.Ordered)


def query_of(node: exp.Expr, outer: Context) -> Query:
    context = Context(outer.dialect, query_of, constants=outer.constants, tables=outer.tables)
    ctes = _ctes(node.args["with_"], context) if node.args.get("with_") else ()
    if isinstance(node, exp.Select):
        query: Query = _select(node, context)
    elif isinstance(node, exp.SetOperation):
        query = _sorted(_set_operation(node, context), node, context)
    elif isinstance(node, exp.Values):
        query = _values(node, context)
    elif isinstance(node, exp.Subquery | exp.Paren):
        query = _sorted(query_of(node.this, context), node, context)
    else:
        raise NotUnderstoodError(Reason.UNPARSABLE, "a query was expected")
    return With(ctes, query) if ctes else query


def _ctes(clause: exp.With, context: Context) -> tuple[Cte, ...]:
    recursive = bool(clause.args.get("recursive")) or context.dialect.self_reference_recurses
    ctes = []
    for cte in clause.expressions:
        name, columns = alias_of(cte.args["alias"], context)
        if cte.args.get("scalar"):
            context.constants += (Item(name, _constant(cte.this, context)),)
        else:
            query = query_of(cte.this, context)
            if name == PASSED_ON and isinstance(query, Select):
                query = replace(query, passes_on=True)
            ctes.append(Cte(name or "", query, columns, recursive and isinstance(query, Union | With)))
    walks = [walk for key in ("search", "cycle") if (walk := clause.args.get(key))]
    return (*ctes[:-1], _with_walk_columns(ctes[-1], walks, context)) if walks else tuple(ctes)


def _constant(node: exp.Expr, context: Context) -> Value:
    """The value that ClickHouse's WITH names. It may be a lambda, whose arrow sqlglot takes for a JSON path."""
    value, arrow = value_of(node, context), node.find(exp.JSONExtract)
    parameters = [(context.column_name(column),) for column in arrow.this.find_all(exp.Column)] if arrow else []
    return replace(value, uses=tuple(use for use in value.uses if use.of not in parameters))


def _with_walk_columns(cte: Cte, walks: list[exp.Expr], context: Context) -> Cte:
    """A CTE with the columns that SEARCH and CYCLE add, which are made of the ones that they name."""
    added = []
    for walk in walks:
        keys = Value(
            tuple(Use((context.column_name(key),), "transformation") for key in walk.this.find_all(exp.Identifier))
        )
        added += [Item(context.column_name(walk.args[k]), keys) for k in ("expression", "using") if walk.args.get(k)]
    return Cte(cte.name, With((cte,), Select((Star(), *added), Table(Name((cte.name,)), cte.name))))


def _sorted(query: Query, node: exp.Expr, context: Context) -> Query:
    order = node.args.get("order")
    return Select((Star(),), query, (_keys("sort", [order], "before_columns", context),)) if order else query


def _match(node: exp.SetOperation) -> Literal["position", "any_name", "shared_names", "left_names", "filter"]:
    if isinstance(node, exp.Except):
        return "filter"
    if not node.args.get("by_name"):
        return "position"
    return "left_names" if node.side == "LEFT" else "shared_names" if node.kind == "INNER" else "any_name"


def _compares(node: exp.SetOperation) -> How | None:
    return "filter" if not isinstance(node, exp.Union) else "group" if node.args.get("distinct") else None


def _set_operation(node: exp.SetOperation, context: Context) -> Query:
    kind, branches, left = (_match(node), _compares(node)), [node.expression], node.this
    # A long UNION is one deep tree; flattened, it costs no recursion.
    while isinstance(left, exp.SetOperation) and (_match(left), _compares(left)) == kind and not left.args.get("with_"):
        branches.append(left.expression)
        left = left.this
    union = Union(tuple(query_of(branch, context) for branch in [left, *reversed(branches)]), *kind)
    chosen = [context.column_name(column) for column in node.args.get("on") or []]
    return Select(tuple(Item(name, reference(name)) for name in chosen), union) if chosen else union


def _values(node: exp.Values, context: Context) -> Query:
    prefix = context.dialect.values_prefix
    rows = []
    for row in node.expressions:
        cells = row.expressions if isinstance(row, exp.Tuple) else [row]
        if len(cells) == 1 and function_name(cells[0]) == "row":
            cells = cells[0].expressions
        items = (star_of(c, context) or Item(f"{prefix}{n}", value_of(c, context)) for n, c in enumerate(cells, 1))
        rows.append(Select(tuple(items)))
    return Union(tuple(rows))


def _select(node: exp.Select, context: Context) -> Select:
    context.windows = {window.name.lower(): window for window in node.args.get("windows") or []}
    source = _source(node, context)
    items = [item for expression in node.expressions for item in _items_of(expression, context)]
    if node.text("kind") == "VALUE" and isinstance(only := items[0], Item):
        is_table = not isinstance(node.parent, exp.Array | exp.Subquery) and only.value.keeps_fields
        items = (
            [Star(only.value)] if is_table else [Item(None, only.value)] if isinstance(node.parent, exp.CTE) else items
        )
    if excluded := tuple(context.column_name(column) for column in node.args.get("exclude") or []):
        items = [
            replace(item, exclude=item.exclude + excluded) if isinstance(item, Star) else item
            for item in items
            if isinstance(item, Star) or item.name not in excluded
        ]
    clauses = tuple(_clauses(node, context))
    group, distinct = node.args.get("group"), node.args.get("distinct")
    return Select(
        tuple(items),
        source,
        clauses,
        context.dialect.aliases,
        (*context.constants, *context.unselected),
        group_by_all=bool(group and group.args.get("all")),
        distinct=bool(distinct and not distinct.args.get("on")),
    )


def _source(node: exp.Select, context: Context) -> Relation | None:
    clause = node.args.get("from_")
    if clause is None and not node.args.get("laterals"):
        return None
    source = joined(relation_of(clause.this, context) if clause else Generated(()), node, context)
    if match := node.args.get("match"):
        return Aliased(matched(source, match, context), *alias_of(match.args.get("alias"), context))
    return source


def _items_of(node: exp.Expr, context: Context) -> tuple[Item | Star, ...]:
    """The outputs of one entry of a select list."""
    if isinstance(node, exp.Alias):
        return (Item(context.column_name(node.args["alias"]), value_of(node.this, context)),)
    if star := star_of(node, context):
        return (star,)
    if isinstance(node, exp.Aliases):
        names = tuple(context.column_name(name) for name in node.expressions)
        if (star := star_of(node.this, context)) and star.of:  # Trino's `row.* AS (a, b)`
            row = star.of if isinstance(star.of, Value) else Value((Use(star.of),), keeps_fields=True)
            return tuple(Item(name, Value((Use(row, field=str(n)),))) for n, name in enumerate(names, 1))
        rows = generated(node.this, None, names, context)
        return rows.columns or tuple(Item(name, rows.rest or Value()) for name in names)
    if isinstance(node, exp.QueryTransform):
        inputs = combined(node.expressions, context, "transformation", "transform(...)")
        outputs = [context.column_name(c) for c in node.args["schema"].expressions] if node.args.get("schema") else []
        return tuple(Item(name, inputs) for name in outputs or ("key", "value"))
    function = function_name(node)
    if function in ("inline", "inline_outer", "untuple"):
        return (Star(element_of(next(node.iter_expressions()), context)),)
    if context.dialect.has(Syntax.GENERATORS_IN_SELECT) and ("explode" in function or function == "stack"):
        return generated(node, None, (), context).columns
    return (Item(_default_name(node, context), value_of(node, context)),)


def _default_name(node: exp.Expr, context: Context) -> str | None:
    node, dialect = unwrapped(node), context.dialect
    if isinstance(node, exp.Column):
        return context.column_name(node)
    if isinstance(node, exp.Dot) and isinstance(node.expression, exp.Identifier):
        return context.column_name(node.expression)
    if isinstance(node, exp.Parameter) and dialect.has(Syntax.COLUMNS_BY_POSITION):
        return f"${node.name}"
    if isinstance(node, exp.Cast) and dialect.has(Syntax.CASTS_KEEP_NAMES):
        return _default_name(node.this, context)
    if (
        isinstance(node, exp.JSONExtract)
        and dialect.has(Syntax.JSON_KEYS_NAME_COLUMNS)
        and (keys := [*node.find_all(exp.JSONPathKey)])
    ):
        return keys[-1].name.lower()
    if not dialect.has(Syntax.CALLS_NAME_COLUMNS):
        return None
    if isinstance(node, exp.Window | exp.Filter | exp.WithinGroup | exp.Bracket):
        return _default_name(node.this, context)
    if isinstance(node, exp.Subquery) and node.selects:
        return node.selects[0].alias.lower() or _default_name(node.selects[0], context)
    called, bracket, _ = context.text(node).partition("(")
    return "case" if isinstance(node, exp.Case) else called if bracket and called.isidentifier() else "?column?"


def _clauses(node: exp.Select, context: Context) -> Iterator[Clause]:
    args, usual = node.args, context.dialect.aliases
    late: Aliases = "after_columns" if usual == "none" else usual
    early: Aliases = "in_where" if usual == "after_columns" else usual
    for key, aliases in (("prewhere", early), ("where", early), ("having", late), ("qualify", late)):
        if clause := args.get(key):
            yield Clause("filter", combined([clause.this], context, text=context.text(clause.this)), (), aliases)
    if context.dialect.has(Syntax.GENERATORS_IN_SELECT):
        calls = (item.this if isinstance(item, exp.Alias | exp.Aliases) else item for item in node.expressions)
        if arrays := [call.this for call in calls if isinstance(call, exp.Explode | exp.Inline)]:
            value = combined(arrays, context)
            counted = (replace(use, step=then(use.step or usual_map(use.how), PRESENT)) for use in value.uses)
            yield Clause("join", replace(value, uses=tuple(counted)), (), usual)
    if connect := args.get("connect"):
        yield Clause("join", combined(list(connect.iter_expressions()), context))
    if group := args.get("group"):
        yield _keys(
            "group",
            [group],
            "before_columns" if context.dialect.has(Syntax.GROUP_BY_PREFERS_ALIASES) else late,
            context,
        )
    if (distinct := args.get("distinct")) and distinct.args.get("on"):
        yield _keys("group", [distinct.args["on"]], "before_columns", context)
    for key in ("order", "sort", "cluster", "distribute"):
        if clause := args.get(key):
            yield _keys("sort", clause.expressions, "before_columns", context)
    if limit := args.get("limit"):
        yield Clause("filter", combined(list(limit.iter_expressions()), context), (), late)


def _keys(how: How, roots: list[exp.Expr], aliases: Aliases, context: Context) -> Clause:
    """The clause for GROUP BY or ORDER BY, which name outputs by number as well as by name."""
    keys, ordinals, pending = [], [], list(reversed(roots))
    while pending:
        key = pending.pop()
        if isinstance(key, _GROUPINGS):
            pending += reversed(list(key.iter_expressions()))
        elif key.is_int and key.name != MASKED_NUMBER:
            ordinals.append(int(key.name))
        elif not (isinstance(key, exp.Column) and key.name.lower() == "all" and key.sql().lower() == "all"):
            keys.append(key)
    return Clause(how, combined(keys, context), tuple(ordinals), aliases)
