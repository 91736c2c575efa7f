"""How a logged statement uses the columns of one table, which neither its reads nor its edges tell in full."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator
from itertools import pairwise
from typing import Literal, NamedTuple

from lineage_miner.assets.names import AssetName
from lineage_miner.core.dialects import DIALECTS, SPARK_PLAN, Dialect
from lineage_miner.core.model import STAR, Gap, Reason, asset_name
from lineage_miner.engine.binding.writes import Bound, bind
from lineage_miner.engine.definitions import Resolved
from lineage_miner.graph.edges import grouped
from lineage_miner.graph.names import Node, logged_names
from lineage_miner.graph.schemas import own_columns
from lineage_miner.graph.snapshot import Snapshot
from lineage_miner.parse import ir
from lineage_miner.parse.sql.engine_lineage import as_shown
from lineage_miner.parse.sql.text.lexer import find, tokenize, unquoted
from lineage_miner.store.reader import StoreReader
from lineage_miner.store.selections import Among, Between, Condition

Alteration = Literal["dropped", "renamed", "added", "required", "restricted"]
"""What happens to a column; or, for the first and last, to the table."""
_WithQuery = ir.Fetch | ir.Write | ir.Create
_LOADS = ("copy", "load", "bulk")
MAKES_A_VIEW = re.compile(
    r"create\s(?:(?!temp|volatile|\b(?:as|table|function|procedure)\b)[^(;])*?\bview\s[^;]*", re.IGNORECASE
)


class Statement(NamedTuple):
    text: str
    dialect: Dialect


UNKNOWN = Statement("", DIALECTS["ansi"])


def statements(store: StoreReader, shape_ids: Collection[int | None]) -> dict[int | None, Statement]:
    """The masked text of some shapes, with their dialects. A Spark plan is left as SQL that cannot be parsed."""
    shapes = store.select("shapes", ["shape_id", "text", "dialect"], [Among("shape_id", {*shape_ids} - {None})])
    of_sql = {name: dialect for name, dialect in DIALECTS.items() if dialect != SPARK_PLAN}
    return {
        row["shape_id"]: Statement(as_shown(row["text"]), of_sql.get(row["dialect"], UNKNOWN.dialect))
        for row in shapes.to_pylist()
    }


def reading(snapshot: Snapshot, asset: str) -> dict[str, list[Statement]]:
    """The statements with which each consumer reads an asset, other than through a view."""
    where: list[Condition] = [
        Among("asset", [asset]),
        Among("column", [None]),
        Between("first_seen", None, snapshot.moment),
    ]
    stored = snapshot.store.totals("reads", ["consumer", "shape_id", "via"], {}, where).to_pylist()
    reads = [read for read in stored if not read["via"]]
    known = statements(snapshot.store, {read["shape_id"] for read in reads})
    return {
        consumer: [known.get(read["shape_id"], UNKNOWN) for read in own]
        for consumer, own in grouped(reads, "consumer").items()
    }


def only_making_views(snapshot: Snapshot, node: Node, consumers: Collection[str]) -> Iterator[str]:
    """Those of a node's readers that needed it only to make a view, which is found by its edges and its definition."""
    for consumer, all_ in reading(snapshot, node.asset).items():
        own = [each for each in all_ if not MAKES_A_VIEW.fullmatch(each.text)]
        may_not_need = own != all_ and node.column not in (None, STAR) and consumer in consumers
        usages = (Usage(snapshot, each, node.asset) for each in own)
        if not own or (may_not_need and not any(usage.needs(str(node.column)) for usage in usages)):
            yield consumer


def column_names(text: str, dialect: Dialect) -> set[str]:
    """Every word of a statement, spelt as a column of that name would be."""
    names = (token for token in tokenize(text, dialect) if token.kind in ("word", "quoted"))
    return {dialect.column_name(unquoted(name), name.kind == "quoted") for name in names}


def _with_queries(effects: ir.Effects) -> Iterator[_WithQuery]:
    return (effect for effect in effects if isinstance(effect, _WithQuery) and effect.query)


def _as_run(effects: ir.Effects) -> ir.Effects:
    """The effects, with those of a statement that they prepare in the place of its EXECUTE."""
    prepared = {
        each.name: each.body for each in effects if isinstance(each, ir.Define) and each.name.space != "routine"
    }
    run = (each for each in effects if not (isinstance(each, ir.Define) and each.name in prepared))
    return tuple(
        step for each in run for step in (prepared.get(each.name, (each,)) if isinstance(each, ir.Invoke) else (each,))
    )


class Usage:
    """One statement, as it bears on one table."""

    def __init__(self, snapshot: Snapshot, statement: Statement, asset: str) -> None:
        from lineage_miner.explanation import effects_of  # with the SQL parser: slow

        text, dialect = statement
        self._snapshot, self._asset, self._dialect = snapshot, asset, dialect
        self._table = AssetName.parse(asset).last.lower()
        self._effects = effects = _as_run(effects_of(text, dialect))
        self._tokens = tokenize(text, dialect)
        self._words = column_names(text, dialect)
        self._keys = [token.key for token in self._tokens]
        self.is_understood = bool(effects) and not any(isinstance(effect, Gap) for effect in effects)
        self.calls = [effect.name for effect in effects if isinstance(effect, ir.Invoke) and not effect.optional]
        changes = (effect for effect in effects if isinstance(effect, ir.Write | ir.Empty | ir.Create | ir.Drop))
        own = [effect for effect in changes if effect.target.parts[-1].lower() == self._table]
        self.names_it = bool(own) or any(isinstance(effect, ir.Attach) for effect in effects)
        is_guarded = not {"exists", "object_id"}.isdisjoint(self._keys) or any(
            isinstance(e, ir.Create) for e in own[:1]
        )
        self._needs_the_table = any(
            isinstance(e, ir.Write | ir.Empty) or (isinstance(e, ir.Drop) and not is_guarded) for e in own
        )
        self.writes = [effect for effect in own if isinstance(effect, ir.Write)]

    def _bound(self, effect: _WithQuery, *changed: str) -> Bound:
        """An effect, bound as if the table had gained each of some columns, or had lost it if it has it."""
        return bind(effect, {name: self._resolved(name, changed) for name in ir.names_in(effect)}, {}, self._dialect)

    def _resolved(self, name: ir.Name, changed: tuple[str, ...]) -> Resolved:
        """What a name means. Its session is not at hand, so one that could mean the table is taken to."""
        store, written = self._snapshot.store, asset_name(*name.parts)
        meanings = logged_names(store).called(written) if name.space == "table" else []
        is_own = self._asset in meanings or (not meanings and name.parts[-1].lower() == self._table)
        is_own |= name.space == "variable"  # as an upsert's new row is
        asset = self._asset if is_own else meanings[0] if len(meanings) == 1 else written
        columns = tuple(own_columns(store, asset, self._snapshot.moment)) or (STAR,)
        after = tuple(column for column in (*columns, *changed) if (column in columns) != (column in changed))
        return Resolved(asset, after if is_own else columns)

    def fails_with(self, column: str) -> bool | None:
        """Whether it would fail if the table had a new column. None if it may, or if a name could come to mean that."""
        bodies = (step for effect in self._effects if isinstance(effect, ir.Define) for step in effect.body)
        found = {self._fails_with(effect, column) for effect in _with_queries((*self._effects, *bodies))}
        found |= {self._widens(each.returns, column) for each in self._effects if isinstance(each, ir.Define)}
        return True in found or (None if None in found else False)

    def _widens(self, returns: ir.Query | None, column: str) -> bool:
        """Whether a function that lists the columns that it returns would get one more from a `*`."""
        listed = returns.source if isinstance(returns, ir.Select) else None
        if not (isinstance(listed, ir.Aliased) and listed.columns):
            return False
        rows = ir.Create(ir.Name(("rows",)), query=ir.Select((ir.Star(),), listed.relation))
        return len(self._bound(rows, column).columns) > len(self._bound(rows).columns)

    def _fails_with(self, effect: _WithQuery, column: str) -> bool | None:
        before, after = self._bound(effect), self._bound(effect, column)
        if Gap(Reason.AMBIGUOUS_COLUMN, column) in after.gaps - before.gaps:
            return None if any(read.column == STAR for read in after.reads) else True
        is_table = isinstance(effect, ir.Create) and effect.target.space != "variable"
        if after.misfits > before.misfits or (
            is_table and after.columns.count(column) > 1 >= before.columns.count(column)
        ):
            return True
        has_star = any(isinstance(node, ir.Star) for node in ir.nodes_in(effect.query))
        uses = {read.how for read in after.reads - before.reads if read[:2] == (self._asset, column)}
        others = {read[:2] for read in before.reads} - {read[:2] for read in after.reads}
        return None if uses - ({"copy"} if has_star and not others else set()) else False

    def may_not_fit(self, column: str) -> bool:
        """Whether the branches of a set operation may differ in width once the table has gained or lost a column."""
        pairs = [(self._bound(each), self._bound(each, column)) for each in _with_queries(self._effects)]
        return not (pairs and self.is_understood) or any(old.gaps or new.misfits > old.misfits for old, new in pairs)

    def needs(self, column: str) -> bool:
        """Whether it may fail, or give something else, without a column."""
        if column in self._words or self.calls or not self.is_understood:
            return True
        reads = [read for effect in _with_queries(self._effects) for read in self._bound(effect).reads]
        own = [read for read in reads if read.asset == self._asset]
        is_needed = any(read.field is not None if read.column == column else read[1::2] == (STAR, "") for read in own)
        return is_needed or not own  # something reads the table for it

    def sets(self, column: str, field: str) -> bool:
        """Whether its writes may give a value to a field of a column, or to all of that column."""
        if any(write.operation not in ("update", "delete", "select") for write in self.writes):
            return True
        spelt = [unquoted(token).lower() for token in self._tokens]
        return (column.lower(), "=") in pairwise(spelt) or field in spelt or self._is_by_any_name

    def fails(self, alteration: Alteration, column: str | None) -> bool | None:
        """Whether its own writes to the table would fail. None if that rests on values."""
        if alteration == "dropped" and column is None:
            return self._needs_the_table
        if not self.writes:
            return False
        if alteration == "restricted":
            return None if self._adds_rows or ("update" in self._keys and column in (None, *self._words)) else False
        if self._is_positional and alteration != "renamed" and self._would_shift(alteration, column):
            return True
        if alteration in ("dropped", "renamed") and column and self._names(column):
            return True
        if alteration == "required":
            return self._adds_rows and (None if self._is_by_any_name else True)
        return None if self._is_by_any_name else False

    def names_a_key(self, keys: Collection[str]) -> bool:
        """Whether it has ON CONFLICT ON CONSTRAINT with one of these."""
        return not self._conflict_target.isdisjoint(keys)

    def leaves_out(self, column: str) -> bool:
        """Whether it adds rows by a list of columns that lacks this one."""
        return any(write.columns and column not in write.columns for write in self.writes)

    def _names(self, column: str) -> bool:
        """Whether it names a column of the table, and not only something else by that name."""
        if column not in self._words or column in self._conflict_target or self._is_load or self._replaces_some:
            return column in self._words
        for write in self.writes:
            bound = self._bound(write)
            filled = bound.columns if write.columns or write.match != "position" else ()
            is_read = (self._asset, column) in {read[:2] for read in bound.reads}
            if bound.gaps or is_read or column in (*filled, *write.columns, *write.fixed, *write.last):
                return True
        return False

    @property
    def _conflict_target(self) -> set[str]:
        start = next((n for n, pair in enumerate(pairwise(self._keys)) if pair == ("on", "conflict")), len(self._keys))
        target = self._tokens[start : find(self._tokens, "do", start=start)]
        return {self._dialect.column_name(unquoted(token), token.kind == "quoted") for token in target}

    def _would_shift(self, alteration: Alteration, column: str | None) -> bool:
        """Whether values that are given by position would no longer fit. Some engines let the last be left out."""
        if self._dialect.too_few_values != "fill_the_first" or self._is_load or alteration == "required":
            return True
        if alteration == "added":
            return False
        bound = [self._bound(write) for write in self.writes if write.match == "position" and not write.columns]
        return any(each.gaps or not each.columns or column in each.columns for each in bound)

    @property
    def _replaces_some(self) -> bool:
        """Whether it has a condition on the rows that it replaces, which its effects leave out."""
        return find(self._tokens, "replace where", "replace using", "replace on") is not None

    @property
    def _is_load(self) -> bool:
        return self._keys[0] in _LOADS

    @property
    def _adds_rows(self) -> bool:
        return "insert" in self._keys or self._keys[0] not in ("update", "delete", "merge", "with")

    @property
    def _is_positional(self) -> bool:
        if self._is_load:
            spelt = [unquoted(token).lower() for token in self._tokens]
            is_listed = (self._table, "(") in pairwise(spelt) or any(write.columns for write in self.writes)
            return not (self._is_by_any_name or is_listed)
        has_no_values = find(self._tokens, "default values", "values ( )") is not None
        return not has_no_values and any(write.match == "position" and not write.columns for write in self.writes)

    @property
    def _is_by_any_name(self) -> bool:
        """Whether it fills the columns that its source happens to have."""
        is_starred = "*" in self._keys and ("by", "name") in pairwise(self._keys)
        has_no_list = any(write.match in ("shared_names", "own_names") for write in self.writes)
        return is_starred or has_no_list or "match_by_column_name" in self._keys
