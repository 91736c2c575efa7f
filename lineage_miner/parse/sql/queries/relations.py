"""The FROM clause: tables, subqueries, joins, functions that make rows, and pivots."""

from __future__ import annotations

import re
from typing import Literal

from msgspec.structs import replace
from sqlglot import exp

from lineage_miner.core.dialects import Syntax
from lineage_miner.core.fields import INTACT
from lineage_miner.core.model import Gap, NotUnderstoodError, Reason
from lineage_miner.parse.ir import (
    Aliased,
    Called,
    Clause,
    Generated,
    Item,
    Join,
    Joined,
    Name,
    Relation,
    Reshaped,
    Select,
    Star,
    Table,
    Value,
)
from lineage_miner.parse.sql.functions import is_built_in
from lineage_miner.parse.sql.queries.context import Context, function_name, spelling
from lineage_miner.parse.sql.queries.expressions import combined, value_of
from lineage_miner.parse.sql.queries.repairs import MASKED_NUMBER
from lineage_miner.parse.sql.queries.structs import has_structs
from lineage_miner.parse.sql.text.literals import names_files
from lineage_miner.parse.sql.text.names import name_from_text, stage_or_location, table_name

_FLATTEN: tuple[str, ...] = ("seq", "key", "path", "index", "value", "this")
_OUTPUTS: dict[str, tuple[str, ...]] = {
    "explode": ("col",),
    "explode_outer": ("col",),
    "posexplode": ("pos", "col"),
    "posexplode_outer": ("pos", "col"),
    "variant_explode": ("pos", "key", "value"),
    "split_to_table": ("seq", "index", "value"),
    "strtok_split_to_table": ("seq", "index", "value"),
    "string_split": ("value",),
    "open_j_s_o_n": ("key", "value", "type"),
    "range": ("id",),
    "numbers": ("number",),
    **dict.fromkeys(("json_each", "jsonb_each", "json_each_text", "jsonb_each_text", "each"), ("key", "value")),
}
_POSITIONS = frozenset(("seq", "pos"))
_ONE_COLUMN = re.compile(
    r"(exploding_)?generate_(series|subscripts|date_array|array)|jsonb?_(array_elements(_text)?|object_keys|path_query)"
    r"|regexp_(split_to_table|matches)|string_to_table|sequence|[sa]keys|svals"
)
_BUILT_IN = re.compile(
    r"inline(_outer)?|json_tuple|parse_url_tuple|jsonb?_(to|populate)_record(set)?|generator|generaterandom|zeros|values"
    r"|nodes|numbers_mt|pg_\w+|_pg_\w+|aclexplode|variant_explode_outer|j_s_o_n_table|x_m_l_table"
)

_SYSTEM_SCHEMAS = (("sys",), ("information_schema",))
_ORDINALITY = Generated((Item("ordinality", Value()),))
_CHANGE_FUNCTIONS = ("table_changes", "appends", "changes", "stream")


def generated(node: exp.Expr, alias: str | None, names: tuple[str, ...], context: Context) -> Generated:
    """The rows of a table function. `names` are the columns that its alias gives."""
    if isinstance(node, exp.Unnest):
        return _unnest(node, alias, names, context)
    call = node.expression if isinstance(node, exp.Dot) else node
    function = function_name(call)
    if function == "stack":
        return Generated(_stack(call, names, context))
    source = _input(node, context)
    declared = tuple(
        context.column_name(column)
        for column in node.find_all(exp.OpenJSONColumnDef, exp.JSONColumnDef, exp.ColumnDef, bfs=False)
        if column.this
    )
    if context.dialect.has(Syntax.FLATTEN) and function == "explode":
        outputs, source = _FLATTEN, _any_part(source)  # it may go through the keys of an object
    elif _ONE_COLUMN.fullmatch(function):
        is_called_value = "array_elements" in function or context.dialect.has(Syntax.SPLIT_GIVES_VALUE)
        outputs = ("value",) if is_called_value else (alias or function,)
    else:
        outputs = declared or _OUTPUTS.get(function, ())
    if names and function.startswith("inline"):
        return Generated((), source, unnests=True)
    columns = tuple(
        Item(name, Value() if index < len(outputs) and outputs[index] in _POSITIONS and not declared else source)
        for index, name in enumerate(names + outputs[len(names) :])
    )
    if outputs:  # a map explodes into key and value
        has_more = "explode" in function and outputs is not _FLATTEN and not names
        return Generated(columns, _any_part(source) if has_more else None)
    gap = None if _BUILT_IN.fullmatch(function) else Gap(Reason.TABLE_FUNCTION, function)
    if "_populate_record" in function and isinstance(row := next(call.iter_expressions(), None), exp.Cast):
        gap = Gap(Reason.UNSUPPORTED, f"the columns of a row type; it names {context.text(row.to)}")
    return Generated(columns, None if names else source, unnests=function.startswith("inline"), gap=gap)


def _input(node: exp.Expr, context: Context) -> Value:
    if isinstance(node, exp.Explode | exp.Inline) and not isinstance(node.this, exp.Kwarg):
        return element_of(node.this, context)
    call = node.expression if isinstance(node, exp.Dot) else node
    is_followed = isinstance(call, exp.Anonymous) and isinstance(
        node.parent, exp.Table | exp.Lateral | exp.TableFromRows
    )
    is_followed = is_followed and not _is_method(call, context)  # as a `Called` of its own
    return combined(call.expressions if is_followed else [node], context, "transformation", context.text(node))


def _is_method(call: exp.Expr, context: Context) -> bool:
    return context.dialect.has(Syntax.XML_NODES) and call.name.lower() == "nodes"


def element_of(array: exp.Expr, context: Context) -> Value:
    value = value_of(array, context, described=False)
    uses = (replace(u, how="transformation", step=u.step or INTACT) if u.how == "copy" else u for u in value.uses)
    return replace(value, uses=tuple(uses), text=f"unnest({context.text(array)})")


def _any_part(value: Value) -> Value:
    """A value of which a column takes some part, and the query does not show which."""
    return replace(value, uses=tuple(replace(u, step=u.step and u.step._replace(is_intact=False)) for u in value.uses))


def _unnest(node: exp.Unnest, alias: str | None, names: tuple[str, ...], context: Context) -> Generated:
    arrays = [element_of(array, context) for array in node.expressions]
    offset = node.args.get("offset")
    position = () if not offset else (Item("ordinality" if offset is True else context.column_name(offset), Value()),)
    if context.dialect.has(Syntax.UNNEST_SPREADS_STRUCTS):
        columns = (*(Item(name, arrays[0]) for name in names), *position)
        shown = has_structs(node, names[0]) if names else None
        return Generated(columns) if shown is False else Generated(columns, arrays[0], True, bool(shown))
    if not names and len(arrays) == 1 and context.dialect.has(Syntax.UNNEST_SPREADS_ROWS):
        return Generated((Item(None, arrays[0]), *position), arrays[0], unnests=True)
    if not names:
        named = tuple(Item(alias if len(arrays) == 1 else None, array) for array in arrays)
        may_have_fields = len(arrays) == 1 and has_structs(node, alias or "unnest") is not False
        return Generated((*named, *position), arrays[0] if may_have_fields else None)
    if len(arrays) == 1:  # a map, or an array of rows, fills several columns
        arrays = [_any_part(arrays[0])] * len(names) if names[1:] else arrays
    if len(arrays) < len(names):  # only their types say which of them fill several columns
        gap = Gap(Reason.AMBIGUOUS_COLUMN, "which argument of UNNEST fills which column")
        unplaced = combined(node.expressions, context, "unplaced")
        last = unplaced if context.dialect.has(Syntax.UNNEST_TAKES_FEWER_NAMES) else arrays[-1]
        arrays = [*map(_any_part, (arrays[0], *[unplaced] * (len(names) - 2), last))]
        return Generated((*map(Item, names, arrays), *position), gap=gap)
    padded = names + (None,) * (len(arrays) - len(names))
    return Generated((*map(Item, padded, arrays), *position))


def _stack(node: exp.Expr, names: tuple[str, ...], context: Context) -> tuple[Item, ...]:
    """The columns of `stack(n, a, b, c, d)`, which deals its arguments out in rows."""
    values = node.expressions
    rows = int(node.name) if node.name.isdigit() else 1
    width = len(names) or -(-len(values) // max(rows, 1))
    return tuple(
        Item(names[n] if names else f"col{n}", combined(values[n::width], context, "copy")) for n in range(width)
    )


def reshaped(relation: Relation, pivot: exp.Expr, context: Context) -> Reshaped:
    return (_unpivot if pivot.args.get("unpivot") else _pivot)(relation, pivot, context)


def _members(node: exp.Expr) -> list[exp.Expr]:
    node = node.this if isinstance(node, exp.Alias) else node
    return list(node.expressions) if isinstance(node, exp.Tuple) else [node]


def _pivot(relation: Relation, pivot: exp.Expr, context: Context) -> Reshaped:
    [field] = pivot.args["fields"]
    keys = combined(_members(field.this), context, "condition")
    aggregates = [value_of(aggregate.unalias(), context) for aggregate in pivot.expressions]
    cells = [Value(aggregate.uses + keys.uses, aggregate.text) for aggregate in aggregates]
    consumed = Value(tuple(use for cell in cells for use in cell.uses))
    chosen_by_data = [e for e in field.expressions if isinstance(e, exp.PivotAny | exp.Query)]
    if chosen_by_data:
        listed = combined([e for e in chosen_by_data if isinstance(e, exp.Query)], context, "condition")
        return Reshaped(relation, consumed, (), Value(consumed.uses + listed.uses, cells[0].text))
    names = [
        context.column_name(name) or field.expressions[n // len(cells)].sql().lower()  # TRUE and NULL have no name
        for n, name in enumerate(pivot.args["columns"])
    ]
    is_masked = [MASKED_NUMBER in name or "?" in name for name in names]
    columns = tuple(Item(name, cells[n % len(cells)]) for n, name in enumerate(names) if not is_masked[n])
    return Reshaped(relation, consumed, columns, Value(consumed.uses, cells[0].text) if any(is_masked) else None)


def _unpivot(relation: Relation, pivot: exp.Expr, context: Context) -> Reshaped:
    [field] = pivot.args["fields"]
    groups = [_members(group) for group in field.expressions]
    names = [member for target in pivot.expressions for member in _members(target)]
    if any(len(group) != len(names) for group in groups):
        raise NotUnderstoodError(Reason.UNPARSABLE, "the lists of an UNPIVOT differ in length")
    values = tuple(
        Item(context.column_name(name), combined([group[n] for group in groups], context))
        for n, name in enumerate(names)
    )
    label = (Item(context.column_name(field.this), Value()),)
    columns = values + label if context.dialect.has(Syntax.UNPIVOT_VALUES_FIRST) else label + values
    return Reshaped(relation, combined([member for group in groups for member in group], context), columns)


def matched(relation: Relation, match: exp.Expr, context: Context) -> Select:
    # Pattern variables stand for the input's rows, so `up.price` is `price`.
    for column in match.find_all(exp.Column):
        column.set("table", None)
    keys = match.args.get("partition_by") or []
    order = match.args["order"].expressions if match.args.get("order") else []
    measures = [measure.this for measure in match.args.get("measures") or []]
    outputs = tuple(Item(context.column_name(m.args["alias"]), value_of(m.this, context)) for m in measures)
    kept: tuple[Item | Star, ...] = tuple(Item(context.column_name(key), value_of(key, context)) for key in keys)
    if match.text("rows").upper().startswith("ALL ROWS"):
        kept = (Star(),)
    conditions = combined([definition.this for definition in match.args.get("define") or []], context)
    clauses = (Clause("window", combined(keys + order, context)), Clause("filter", conditions))
    return Select(kept + outputs, relation, clauses)


def relation_of(node: exp.Expr, context: Context) -> Relation:
    """A FROM item, with whatever is joined to it or pivots it."""
    if isinstance(node, exp.Select):  # with no brackets round it, its joins are its own
        return context.query(node)
    alias, names = alias_of(node.args.get("alias"), context)
    if table := _table_or_path(node, context):
        relation: Relation = table
        alias, names = next(iter(names), alias), ()
    else:
        relation = _unaliased(node, alias, names, context)
    if name := alias or (relation.alias if isinstance(relation, Table) else None):
        context.tables[name] = alias is not None
    if alias or names or isinstance(node, exp.Lateral):
        is_named = isinstance(relation, Called) or (isinstance(relation, Generated) and relation.columns)
        relation = Aliased(relation, alias, () if is_named else names, lateral=isinstance(node, exp.Lateral))
    return joined(_pivoted(relation, node, context), node, context)


def _table_or_path(node: exp.Expr, context: Context) -> Table | None:
    """Redshift's `s.t` after a table called `s`, which sqlglot has turned into an UNNEST though it may be a table."""
    if not (
        isinstance(node, exp.Unnest) and "offset" not in node.args and context.dialect.has(Syntax.SUPER_NAVIGATION)
    ):
        return None
    parts = tuple(context.column_name(part) for part in node.expressions[0].find_all(exp.Identifier))[::-1]
    is_after_a_table = len(parts) == 2 and context.tables.get(parts[0]) is False
    schemas = {table.db.lower() for table in node.root().find_all(exp.Table)} if is_after_a_table else ()
    return Table(Name(parts), parts[1], may_be_path=parts[0] not in schemas) if is_after_a_table else None


def alias_of(alias: exp.Expr | None, context: Context) -> tuple[str | None, tuple[str, ...]]:
    if alias is None:
        return None, ()
    names = tuple(context.column_name(column) for column in alias.args.get("columns") or [])
    return context.column_name(alias) if alias.this else None, names


def joined(first: Relation, owner: exp.Expr, context: Context) -> Relation:
    joins: list[Join] = []
    for join in owner.args.get("joins") or []:
        joins.append(_join(join, context))
        if join.args.get("pivots"):
            first, joins = _pivoted(Joined(first, tuple(joins)), join, context), []
    joins += [Join(relation_of(view, context)) for view in owner.args.get("laterals") or []]
    return Joined(first, tuple(joins)) if joins else first


def _pivoted(relation: Relation, owner: exp.Expr, context: Context) -> Relation:
    for pivot in owner.args.get("pivots") or []:
        relation = reshaped(relation, pivot, context)
        relation = Aliased(relation, *alias_of(pivot.args.get("alias"), context))
    return relation


def _join(join: exp.Join, context: Context) -> Join:
    if join.kind == "ARRAY":
        return Join(_array_join([join.this, *join.expressions], context), "shadow")
    side: Literal["left", "right", "full", "filter"] = "left"
    if join.kind in ("SEMI", "ANTI") and not context.dialect.has(Syntax.SEMI_JOINS_ADD_COLUMNS):
        side = "filter"
    elif join.side in ("RIGHT", "FULL"):
        side = "right" if join.side == "RIGHT" else "full"
    conditions = [join.args[key] for key in ("on", "match_condition") if join.args.get(key)]
    on = combined(conditions, context, text=context.text(conditions[0])) if conditions else None
    using = tuple(context.column_name(key) for key in join.args.get("using") or [])
    return Join(relation_of(join.this, context), side, on, using, natural=join.method == "NATURAL")


def _array_join(arrays: list[exp.Expr], context: Context) -> Generated:
    named = [(array.args.get("alias") or array, array.unalias()) for array in arrays]
    return Generated(tuple(Item(context.column_name(name), element_of(array, context)) for name, array in named))


def _unaliased(node: exp.Expr, alias: str | None, names: tuple[str, ...], context: Context) -> Relation:
    if isinstance(node, exp.Subquery):
        is_query = isinstance(node.this, exp.Select | exp.SetOperation) or node.args.get("order")
        return context.query(node.this) if is_query else relation_of(node.this, context)
    if isinstance(node, exp.Values) and context.dialect.has(Syntax.VALUES_FUNCTION) and not node.find(exp.Select):
        return Generated((), Value())  # a string names its columns
    if isinstance(node, exp.Query | exp.Values):
        return context.query(node)
    if isinstance(node, exp.Final | exp.Stream):
        return relation_of(node.this, context)
    if isinstance(node, exp.Unnest):
        return generated(node, alias, names, context)
    if functions := node.args.get("rows_from"):
        parts = [Join(relation_of(function, context)) for function in functions]
        parts += [Join(_ORDINALITY)] if node.args.get("ordinality") else []
        return Joined(parts[0].relation, tuple(parts[1:]))
    inner = node.this
    if isinstance(inner, exp.SemanticView):
        return Generated((), Value(), gap=Gap(Reason.TABLE_FUNCTION, "semantic_view"))
    if isinstance(inner, exp.Query | exp.Unnest):
        return _unaliased(inner, alias, names, context)
    if isinstance(node, exp.TableFromRows) and isinstance(inner, exp.Parameter | exp.Placeholder | exp.Column):
        raise NotUnderstoodError(Reason.DYNAMIC_SQL, "a table named by a variable")
    call = inner.expression if isinstance(inner, exp.Dot) else inner
    if isinstance(call, exp.Window):  # Snowflake's TABLE(f(x) OVER (PARTITION BY y))
        keys = combined([key for key in call.iter_expressions() if key is not call.this], context)
        call.replace(call.this)
        return Joined(_unaliased(node, alias, names, context), (Join(Generated(()), "filter", keys),))
    if isinstance(call, exp.Func):
        if table := _table_behind(call, context):
            return table
        rows = generated(inner, alias, names, context)
        tables = [Join(relation_of(t, context), "filter") for t in call.iter_expressions() if isinstance(t, exp.Table)]
        ordinality = (Join(_ORDINALITY),) if node.args.get("ordinality") else ()
        if ordinality and (unnamed := generated(inner, alias, (), context)).columns:
            rows = unnamed  # the alias names its columns and then the ordinality, as far as it goes
        if isinstance(call, exp.Anonymous):
            name = _function_name(node, call, context)
            rows = replace(rows, gap=None) if name.parts[-2:-1] in _SYSTEM_SCHEMAS else rows
            if rows.gap and _is_parameterized_view(call, context):
                return _parameterized_view(name, call, context)
            if rows.gap or not (is_built_in(name, context.dialect) or (_is_method(call, context))):
                arguments = tuple(_argument(argument, context) for argument in call.expressions)
                called = Called(name, arguments, names, rows)
                return Joined(called, ordinality) if ordinality else called
        return Joined(rows, (*tables, *ordinality)) if tables or ordinality else rows
    if inner.is_string or (isinstance(inner, exp.Var) and inner.name.startswith("@")):
        return _table(stage_or_location(inner.name, context.dialect), context)
    if node.name.lower() == "dual" and not node.args.get("db") and context.dialect.has(Syntax.DUAL):
        return Generated(())
    return _named_table(node, context)


def _argument(node: exp.Expr, context: Context) -> Item:
    if isinstance(node, exp.Kwarg):
        return Item(node.this.name.lower(), value_of(node.expression, context))
    return Item(None, value_of(node, context))


def _is_parameterized_view(call: exp.Anonymous, context: Context) -> bool:
    """Whether a call is ClickHouse's `v(a = 1)`. None of its table functions starts with a named argument."""
    return context.dialect.has(Syntax.PARAMETERIZED_VIEWS) and isinstance(next(iter(call.expressions), None), exp.EQ)


def _parameterized_view(name: Name, call: exp.Anonymous, context: Context) -> Relation:
    view = _table(Name(name.parts), context)
    arguments = combined([argument.expression for argument in call.expressions], context)
    return Joined(view, (Join(Generated(()), "filter", arguments),)) if arguments.uses else view


def _function_name(node: exp.Expr, call: exp.Expr, context: Context) -> Name:
    qualifier = [node.args[key] for key in ("catalog", "db") if node.args.get(key)]
    if isinstance(node.this, exp.Dot):
        qualifier += node.this.this.find_all(exp.Identifier, bfs=False)
    spelt = [*map(spelling, qualifier), (call.name, isinstance(call.this, exp.Identifier) and call.this.quoted)]
    return Name(table_name(spelt, context.dialect).parts, "routine")


def _table(name: Name, context: Context) -> Table:
    return Table(name, context.dialect.column_name(name.parts[-1], quoted=False))


def _named_table(node: exp.Expr, context: Context) -> Table:
    last = node.this
    written = [node.args[key] for key in ("catalog", "db") if node.args.get(key) is not None]
    written += list(last.flatten()) if isinstance(last, exp.Dot) else [last]
    if not spelling(written[-1])[0]:
        raise NotUnderstoodError(Reason.UNPARSABLE, "a table was expected")
    spelt = [spelling(part) if part else ("", False) for part in written]
    return Table(table_name(spelt, context.dialect), context.dialect.column_name(*spelt[-1]))


def _table_behind(call: exp.Func, context: Context) -> Relation | None:
    """The table, file or query that a function only names in another way, if it is such a function."""
    function, arguments = function_name(call), list(call.iter_expressions())
    first = arguments[0] if arguments else exp.Null()
    if names_files(function, context.dialect) and first.is_string:
        return _table(stage_or_location(first.name, context.dialect), context)
    if function in ("view", *_CHANGE_FUNCTIONS) and isinstance(first, exp.Query):
        return context.query(first)
    if function == "exclude_columns" and (query := call.find(exp.Subquery)):
        names = tuple(context.column_name(c) for c in arguments[-1].find_all(exp.Column))
        return Select((Star(exclude=names),), context.query(query))
    if function in _CHANGE_FUNCTIONS and first.is_string:
        return _table(name_from_text(first.name, context.dialect), context)
    if function in ("cluster", "clusterallreplicas") and len(arguments) > 1:
        spelt = [part.name if part.is_string else part.sql() for part in arguments[1:3]]
        return _table(name_from_text(".".join(spelt), context.dialect), context)
    return None
