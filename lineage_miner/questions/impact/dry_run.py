"""What some SQL would leave behind if it ran on the tables that the store knows."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

from lineage_miner.assets.names import AssetName
from lineage_miner.core.dialects import Dialect, dialect_named
from lineage_miner.core.model import NotUnderstoodError, Reason, asset_name
from lineage_miner.declared.code import Code
from lineage_miner.engine.changes import Change, Contents, bridged
from lineage_miner.engine.definitions import key_of
from lineage_miner.engine.resolver import Namespace
from lineage_miner.explanation import effects_of, replayed
from lineage_miner.graph.declared_edges import KnownAssets
from lineage_miner.graph.names import Node
from lineage_miner.parse.ir import (
    AlterColumn,
    Attach,
    Create,
    Define,
    Detach,
    Drop,
    DropSchema,
    Effect,
    Empty,
    Enter,
    Name,
    Rename,
)
from lineage_miner.parse.sql.statements.columns import CONSTRAINTS, column_entries
from lineage_miner.parse.sql.statements.cursor import Cursor
from lineage_miner.parse.sql.text.lexer import Token, key_at, render, split, string_value, tokenize
from lineage_miner.parse.sql.text.shape import shape
from lineage_miner.questions.impact.objects import Operation
from lineage_miner.questions.impact.outcomes import Outcome, apply_action

_ON_A_TABLE = Drop | Empty | Rename | Create | Attach | Detach | AlterColumn
_MAY_DEFINE = re.compile(r"(?:alter|drop|truncate|rename|exec|use|set|create or (?:replace|alter) (?!(?:\w+ )?table))")
_MAY_BREAK = re.compile(
    r"(?:drop|undrop|alter|restore|remove|revoke|deny|grant ownership)\b"
    r"|create (?:\w+ ){0,4}(?:function|procedure|policy|trigger|task|unique)\b"
    r"|create or (?:replace|alter) (?!(?:\w+ ){0,3}(?:table|view|stream|schema|database)\b)"
)
_FOLLOWED = re.compile(
    r"alter session|drop (?:\w+ )?(?:table|view|stream)\b(?! function)|drop (?:schema|database)\b"
    r"|alter (?:\w+ )?(?:view|table) .* (?:rename to|swap with|as (?:select|with|\()|set comment)"
)
_HARMLESS_GAPS = (Reason.UNKNOWN_SCHEMA, Reason.UNQUALIFIED_NAME, Reason.OPEN_TRANSACTION)


class Step(NamedTuple):
    statement: str
    operations: list[Operation]


class Script:
    def __init__(self, code: Code, known: KnownAssets) -> None:
        self.code, self._known = code, known
        self.dialect = dialect_named(code.dialect)
        self.outcomes: dict[str, Outcome] = {}
        self.steps: list[Step] = []
        self.lost_constraints: dict[Node, str] = {}
        """Each as its table and name, with the doubt that stands unless its loss is known to be harmless."""
        self._made: set[str] = set()
        """The last parts of the names of the tables that it makes for itself."""
        self.doubts = [code.doubt] if code.doubt else []
        try:
            self.text = shape(code.sql, self.dialect)
        except NotUnderstoodError:
            self.text = ""
        tables, database = known.setting_of(code)
        self._namespace = Namespace.initial(database, code.schema, None, self.dialect)
        statements = [code.sql] if code.sql else []
        for result in replayed(statements, code.dialect, database, code.schema, tables, as_stored=True):
            # `_asset` finds a bare name in any schema, but only a query would have needed its columns.
            harmless = (*_HARMLESS_GAPS, *[Reason.ASSUMED_SCHEMA] * (not result.reads))
            gaps = (gap for gap in result.gaps if gap.reason not in harmless)
            self.doubts += sorted(f"{gap.reason.value} {gap.detail}".strip() for gap in gaps)
            for _, change in result.changes:
                self._apply(change)
        self._apply_what_moves_no_data()

    @cached_property
    def sources(self) -> set[str]:
        return {link.source for outcome in self.outcomes.values() for link in outcome.links or ()}

    @property
    def says_how_it_writes(self) -> bool:
        """Whether the code says so: a file with only a query leaves that to a tool."""
        return not self.text.lower().startswith("create view")

    def folded(self, column: str) -> str:
        """A spelling that is the same for all the names that its dialect takes for one column."""
        return column.lower() if self.dialect.column_case == "lower" else column

    def spelling(self, column: str, known: Collection[str]) -> str:
        """A column's name as the store spells it."""
        same = (name for name in sorted(known) if self.folded(name) == self.folded(column))
        return column if column in known else next(same, column)

    def _asset(self, name: str) -> str:
        """The asset that a name means. With no schema given, a bare name means the one table that has it."""
        qualifier, _, last = name.rpartition(".")
        is_bare = not self.code.schema and f"{qualifier.rpartition('.')[2]}.".lower() not in self.text.lower()
        meanings = self._known.meanings(name, self.dialect.engine) or (self._known.meanings(last) if is_bare else [])
        option = "--schema" if is_bare else "--database"
        doubt = f"{last} could mean {' or '.join(meanings[:3])}; give {option}"
        if len(meanings) > 1 and doubt not in self.doubts:
            self.doubts.append(doubt)
        return meanings[0] if len(meanings) == 1 else name

    def _apply(self, change: Change) -> None:
        asset = self._asset(change.asset)
        if change.verb == "drop_shard":
            self.doubts.append(f"it drops one of the tables that go by the name {asset}, which readers may still need")
            return
        outcome = self.outcomes.setdefault(asset, Outcome())
        links = frozenset(link._replace(source=self._asset(link.source)) for link in change.links)
        if change.verb == "drop":
            self._remove(asset)
        elif change.verb == "alter":
            outcome.alterations += [(old, new) for old, new in pairwise(change.columns) if old != new]
        elif change.verb == "add":
            outcome.links = (outcome.links or frozenset()) | links
        elif change.verb == "replace":
            self._made.update(() if self._known.meanings(asset) else [AssetName.parse(asset).last])
            self.outcomes[asset] = Outcome(
                is_rebuilt=True, links=links, columns=change.columns or outcome.columns, alterations=outcome.alterations
            )
        else:
            other = self._asset(change.other or "")
            made = self.outcomes.get(other)
            self.outcomes[asset] = (
                made
                if made and made.is_rebuilt
                else Outcome(is_renamed_to=change.verb == "rename", note=f"gets the rows of {other}")
            )
            if change.verb == "swap":
                self.outcomes[other] = Outcome(note=f"gets the rows of {asset}")
            else:
                self.outcomes[other] = Outcome()
                self._remove(other, f"renamed to {asset}")

    def _remove(self, asset: str, note: str = "dropped") -> None:
        """A table that the script made for itself is bridged, as it is in the store."""
        made = self.outcomes.get(asset)
        self.outcomes[asset] = Outcome(is_gone=True, note=note)
        if made and made.is_rebuilt and not self._known.meanings(asset):
            contents = {asset: Contents(made.columns, made.links or frozenset())}
            for outcome in self.outcomes.values():
                outcome.links = outcome.links and bridged(outcome.links, contents)
        if not self._known.meanings(asset) and (note != "dropped" or (made and made != Outcome())):
            del self.outcomes[asset]

    def _apply_what_moves_no_data(self) -> None:
        """Lineage has no word for a constraint, a dropped schema or a new policy. Readers and writers do notice."""
        statements = list(_statements(self.text, self.dialect))
        if not statements and not self.doubts:
            self.doubts.append("it holds no statement")
        for tokens in statements:
            words = " ".join(token.key or "name" for token in tokens)
            effects = effects_of(render(tokens), self.dialect) if _MAY_DEFINE.match(words) else ()
            if operations := [operation for effect in effects for operation in self._operations(effect, words)]:
                self.steps.append(Step(render(tokens), operations))
            is_own = words.startswith("create unique") and not self._made.isdisjoint(words.partition("(")[0].split())
            try:
                if words.startswith(("alter table", "drop stage")):
                    self._apply_statement(Cursor(tokens, self.dialect, lambda *_: ()))
                elif words.startswith("alter type"):
                    self._alter_type(Cursor(tokens, self.dialect, lambda *_: ()))
                elif _MAY_BREAK.match(words) and not (_FOLLOWED.match(words) or is_own):
                    self.doubts.append(_unknown(render(tokens[:8])))
            except NotUnderstoodError:
                self.doubts.append(_unknown(render(tokens[:8])))

    def _named(self, name: Name) -> str:
        """The asset that a name means where the script stands: the first on its search path that is known."""
        if name.space == "location":
            return self._asset(key_of(name).name)
        here = self._namespace
        places = [here._replace(schemas=(schema,)) for schema in here.schemas] or [here]
        names = [place.key(name, self.dialect).asset for place in places]
        return self._asset(next(filter(self._known.meanings, names), names[0]))

    def _operations(self, effect: Effect, words: str) -> Iterator[Operation]:
        """What an effect does to the objects that are defined on the known tables."""
        cascades = "cascade" in words.split()[-1:] or (isinstance(effect, AlterColumn) and effect.cascade)
        cascades = cascades and self.dialect.views_bind_early  # MySQL takes the word and ignores it
        if isinstance(effect, Enter):
            self._namespace = self._namespace.entering(effect, None, self.dialect)
        elif isinstance(effect, DropSchema):
            is_restricted = effect.schema and self.dialect.views_bind_early and not cascades
            inside = self._drop_all_in(asset_name(effect.catalog, effect.schema))
            yield from (Operation("drop_schema", Node(asset), not is_restricted) for asset in inside)
        elif isinstance(effect, Define):
            yield Operation("drop_routine", Node(asset_name(*effect.name.parts)))
        elif isinstance(effect, Drop) and effect.target.space == "routine":
            yield Operation("drop_routine", Node(asset_name(*effect.target.parts)))
        elif isinstance(effect, _ON_A_TABLE) and effect.target and effect.target.space in ("table", "location"):
            asset = self._named(effect.target)
            if effect.target.space == "location":
                self._at_a_path(effect, asset)
            yield from self._on_a_table(effect, asset, cascades) if self._known.meanings(asset) else ()

    def _at_a_path(self, effect: Effect, asset: str) -> None:
        """Apply DDL to a table that goes by its path. The replay keeps no definition of one, so it tells no change."""
        if isinstance(effect, Drop):
            self._remove(asset)
        elif isinstance(effect, AlterColumn) and effect.old != effect.new:
            self.outcomes.setdefault(asset, Outcome()).alterations.append((effect.old or "", effect.new or ""))

    def _on_a_table(self, effect: Effect, asset: str, cascades: bool) -> Iterator[Operation]:
        if isinstance(effect, Drop | Empty):
            yield Operation("drop" if isinstance(effect, Drop) else "truncate", Node(asset), cascades)
        elif isinstance(effect, Rename) and not effect.swap:
            yield Operation("rename", Node(asset))
        elif isinstance(effect, Create) and effect.if_exists == "replace":
            yield Operation("detach", Node(asset))
        elif isinstance(effect, Attach) or (isinstance(effect, Detach) and not effect.renamed_to):
            yield Operation("detach", Node(asset, effect.name))
        elif isinstance(effect, AlterColumn) and effect.old:
            node = Node(asset, self.spelling(effect.old, self._known.columns(asset)))
            if effect.old != effect.new:
                yield Operation("rename" if effect.new else "drop", node, cascades)
            elif effect.type and effect.type.nullable is None and self.dialect.views_bind_early:
                yield Operation("retype", node)

    def _apply_statement(self, cursor: Cursor) -> None:
        verb = cursor.accept("alter table", "drop stage")
        cursor.accept_all("if exists", "only")
        name = cursor.name()
        if verb == "drop stage" and (stage := self._known.find(asset_name(*name.parts), self.dialect.engine)):
            self.outcomes[stage] = Outcome(is_gone=True, note="dropped")
        elif verb == "drop stage":
            self.doubts.append(_unknown(render(cursor.tokens[:8])))
        elif self._known.meanings(asset := self._named(name)) or name.parts[-1] not in self._made:
            self._alter(asset, cursor)

    def _alter(self, asset: str, cursor: Cursor) -> None:
        """Apply the actions of an ALTER TABLE one by one, so that one with no effect does not hide among the others."""
        if cursor.accept("on cluster"):
            cursor.take()
        text, outcome, known = render(cursor.tokens[: cursor.index]), self.outcomes.get(asset, Outcome()), 0
        for place, action in enumerate(column_entries(cursor, cursor.rest())):
            text += f"{',' * bool(place)} {render(action.tokens)}"
            effects = effects_of(text, self.dialect)[known:]
            known += len(effects)
            doubt = _unknown(f"alter table {asset} {render(action.tokens[:5])}")
            if lost := [each.name for each in effects if isinstance(each, Detach) and each.kinds[0] in CONSTRAINTS]:
                self.lost_constraints |= {Node(asset, name): doubt for name in lost}
            elif not apply_action(action, effects, outcome):
                self.doubts.append(doubt)
        if outcome != Outcome():
            self.outcomes[asset] = outcome

    def _alter_type(self, cursor: Cursor) -> None:
        """Drop or rename a field in each column of a composite type. Other types and routines may have it too."""
        self.doubts.append(_unknown(render(cursor.tokens[:8])))
        cursor.expect("alter type")
        columns = self._known.columns_of_type(cursor.name().parts[-1], self.code.database)
        for action in cursor.parts(cursor.rest()):
            if verb := action.accept("drop attribute", "rename attribute"):
                action.accept("if exists")
                old, new = action.column(), action.accept("to") and action.column()
                fields = [Node(asset, f"{column}.{old}") for asset, column in columns]
                operations = [Operation("rename" if new else "drop", field) for field in fields]
                self.steps.append(Step(verb, operations))
                for asset, column in columns:
                    renamed = (f"{column}.{old}", new and f"{column}.{new}")
                    self.outcomes.setdefault(asset, Outcome()).alterations.append(renamed)

    def _drop_all_in(self, name: str) -> list[str]:
        inside = self._known.inside(name, self.code.database)
        self.doubts += [] if inside else [f"no log shows anything in {name}"]
        self.outcomes |= {
            asset: Outcome(is_gone=True, goes_with_its_schema=True, note=f"dropped with {name}") for asset in inside
        }
        return inside

    def extend(self, node: Node, operation: Operation) -> None:
        """Add what an operation also does to another node, such as a partition or a view that it cascades to."""
        verb, cause, _ = operation
        if verb == "truncate":
            self.outcomes.setdefault(node.asset, Outcome(is_rebuilt=True, links=frozenset()))
        elif node.column is None:
            self.outcomes.setdefault(node.asset, Outcome(is_gone=True, note=f"dropped with {cause}"))
        else:
            of_the_cause = self.outcomes.get(cause.asset, Outcome()).alterations
            new = next((new for old, new in of_the_cause if old == node.column), "") if verb != "drop" else ""
            self.outcomes.setdefault(node.asset, Outcome()).alterations.append((node.column, new))


def _unknown(statement: str) -> str:
    return f"what `{statement}` does to readers and writers is not known"


def _statements(text: str, dialect: Dialect) -> Iterator[list[Token]]:
    """The statements, in blocks and strings too. ALTER or DROP TABLE begins one, since T-SQL needs no semicolon."""
    for tokens in split(tokenize(text, dialect), ";"):
        starts = [
            index
            for index, token in enumerate(tokens)
            if (index and token.key in ("alter", "drop") and key_at(tokens, index + 1) == "table")
            or (
                key_at(tokens, index - 1) in ("begin", "then", "else", "go")
                and token.key in ("alter", "drop", "revoke")
            )
        ]
        yield from (tokens[start:end] for start, end in pairwise([0, *starts, len(tokens)]))
        for code in (string_value(token, dialect) for token in tokens if token.kind == "string"):
            yield from _statements(code, dialect) if " " in code else ()
