"""Inputs of an expression that are not among its operands: dictionaries, and the bodies of functions."""

from __future__ import annotations

from msgspec.structs import replace
from sqlglot import exp

from lineage_miner.effects.queries import Called, Generated, Item, Name, Select, Star, Use, Value, everything_in
from lineage_miner.sql.queries.context import Context, spelling
from lineage_miner.sql.text.names import name_from_text, table_name

DICTIONARY_FUNCTIONS = ("dictget", "joinget", "dicthas")


def hidden_input(node: exp.Expr, function: str, context: Context) -> Use | None:
    return _table_named_by(node, function, context) or _body_of(node, context)


def _table_named_by(node: exp.Expr, function: str, context: Context) -> Use | None:
    """ClickHouse reads whole tables by `x IN t`, and dictionaries by `dictGet('d', 'column', key)`."""
    if context.dialect.name != "clickhouse":
        return None
    if isinstance(node, exp.In) and isinstance(table := node.args.get("field"), exp.Column):
        parts = tuple(context.dialect.table_name(*spelling(part)) for part in table.parts)
        return Use(everything_in(Name(parts)), "condition")
    if function.startswith(DICTIONARY_FUNCTIONS) and node.expressions[0].is_string:
        query = everything_in(name_from_text(node.expressions[0].name, context.dialect))
        column = node.expressions[1]
        items = (Item(None, Value((Use((column.name,)),))),) if column.is_string and function != "dicthas" else ()
        return Use(replace(query, items=items), "transformation")
    return None


def _body_of(node: exp.Expr, context: Context) -> Use | None:
    """What a function of the user's reads besides its arguments, if the log showed it."""
    if not isinstance(node, exp.Anonymous):
        return None
    if context.dialect.name in ("clickhouse", "trino", "athena"):  # their functions read no tables
        is_lambda = any(constant.name == node.name for constant in context.constants)
        return Use((node.name,), "transformation") if is_lambda else None
    is_qualified = isinstance(node.parent, exp.Dot) and node.arg_key == "expression"
    qualifier = node.parent.this.find_all(exp.Identifier, bfs=False) if node.parent and is_qualified else ()
    spelt = [*map(spelling, qualifier), (node.name, isinstance(node.this, exp.Identifier) and node.this.quoted)]
    name = Name(table_name(spelt, context.dialect).parts[-3:], "routine")
    return Use(Select((Star(),), Called(name, (), (), Generated(()))), "transformation")
