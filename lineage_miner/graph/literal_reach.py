"""What a changed literal or cast does to an asset.

To learn which columns it reaches, a column of our own is put in its place, and the lineage of that column is read.
"""

from __future__ import annotations

from collections.abc import Sequence

from lineage_miner.assets.names import AssetName
from lineage_miner.core.dialects import SPARK_PLAN
from lineage_miner.core.model import STAR
from lineage_miner.graph.casts import CAST
from lineage_miner.graph.changes import Change
from lineage_miner.graph.column_types import direction, keeps_cast_values
from lineage_miner.graph.declared_edges import KnownAssets
from lineage_miner.parse.digests import Difference, Digested
from lineage_miner.parse.sql.text.lexer import Token, key_at, render, tokenize
from lineage_miner.parse.sql.text.places import Place, places_in, tokens_with_code

LITERAL = "a literal changed in"
_TABLE = "lineage_miner_literal"
_TYPED_LITERALS = ("interval", "date", "time", "timestamp", "timestamptz")


def changes_at(
    found: Difference, statements: Sequence[Digested], which: int, asset: str, known: KnownAssets
) -> list[Change]:
    """The changes to an asset from a difference in one of the statements that lead to it, in their order."""
    if found.kind == "type":
        was, now = _differing(found.before or "", found.after or "")
        words, is_breaking = f"{CAST} {direction(was, now)} in {found.expression}", not keeps_cast_values(was, now)
        change = Change(None, "logic", "changed", words, is_breaking, was, now)
    else:
        change = Change(None, "logic", "changed", f"{LITERAL} {found.expression}", True)
    columns = _columns_reached(statements, which, found.place, asset, known)
    return [
        change._replace(column=column) for column in ([None] if columns & {None, STAR} else sorted(map(str, columns)))
    ]


def _differing(before: str, after: str) -> tuple[str, str]:
    """Of the types of an expression's casts, the one that is new and the one that it replaced, if that is plain."""
    old, new = (set(types.split("; ")) for types in (before, after))
    return (min(old - new), min(new - old)) if len(old - new) == len(new - old) == 1 else (before, after)


def _columns_reached(
    statements: Sequence[Digested], which: int, place: int, asset: str, known: KnownAssets
) -> set[str | None]:
    """None stands for all of the asset: the literal chooses its rows, or it is not known what it does."""
    from lineage_miner.declared.code import Code  # with the SQL parser, which is slow to import
    from lineage_miner.explanation import replayed

    statement, name = statements[which], AssetName.parse(asset)
    if statement.dialect is SPARK_PLAN:
        return {statement.sites[place].column}
    tokens = tokens_with_code(statement.shape, statement.dialect)
    places = places_in(tokens)
    column = tokenize(f" (select {_TABLE} from {_TABLE}) ", statement.dialect)
    if len(places) != len(statement.sites) or not (marked := _with_column(tokens, places[place], column)):
        return {None}
    texts = [render(marked) if number == which else each.shape for number, each in enumerate(statements)]
    tables, database = known.setting_of(Code("", " ".join([*texts, name.last]), statement.dialect.name))
    schema = name.parts[-2] if len(name.parts) > 1 else None
    results = replayed(texts, statement.dialect.name, database, schema, tables | {_TABLE: [_TABLE]}, as_stored=True)
    reached: dict[str, set[str | None]] = {}
    for change in (change for result in results for _, change in result.changes if change.links):
        columns = {link.target_column for link in change.links if (link.source_column or "").lower() == _TABLE}
        reached.setdefault(AssetName.parse(change.asset).last.lower(), set()).update(columns)
    if (own := reached.get(name.last.lower())) is None:  # it is made under another name, and then put in place
        return set().union(*reached.values()) or {None}
    words, others = Code("", texts[-1], "").words, {table for table, columns in reached.items() if columns}
    sources = {AssetName.parse(k.source).last.lower() for r in results for _, c in r.changes for k in c.links}
    if others & sources & words - {name.last.lower()}:
        return {None}
    return own or (set() if others else {None})


def _with_column(tokens: list[Token], place: Place, column: list[Token]) -> list[Token] | None:
    """The tokens with a column in place of a literal, or added to what a cast converts."""
    (start, end, kind), plus = place, Token("symbol", "+", "+", True)
    before = key_at(tokens, start - 1)
    if kind == "type":
        at = {"::": end, "as": start - 1}.get(before)
        return None if at is None else [*tokens[:at], plus, *column, *tokens[at:]]
    if before in _TYPED_LITERALS:
        return [*tokens[: start - 1], *column, plus, *tokens[start - 1 :]]
    return None if kind == "list" and before != "in" else [*tokens[:start], *column, *tokens[end:]]
