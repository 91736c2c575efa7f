"""What some SQL makes of one asset, and what each action of an ALTER TABLE adds to that."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field

from lineage_miner.core.model import Link
from lineage_miner.parse.ir import AlterColumn, Attach, ColumnType, Detach, Effect, Effects, Write
from lineage_miner.parse.sql.statements.columns import CONSTRAINTS, column_entries
from lineage_miner.parse.sql.statements.cursor import Cursor
from lineage_miner.parse.sql.statements.targets import column_path
from lineage_miner.parse.sql.text.lexer import Token, find

_LOSE_ROWS = tuple(
    f"{verb} {exists}partition" for verb in ("drop", "detach", "truncate") for exists in ("", "if exists ")
)
_CONSTRAINING = {"check", "unique", "references", "primary"}
_OF_COLUMNS = (*CONSTRAINTS, "default", "generated_column")
_FILLS_ITSELF = "default generated as identity autoincrement auto_increment serial bigserial smallserial".split()


@dataclass
class Outcome:
    is_gone: bool = False
    goes_with_its_schema: bool = False
    is_rebuilt: bool = False
    links: frozenset[Link] | None = None
    """What is put into it, if it is written."""
    columns: tuple[str, ...] = ()
    """Its columns, where it is defined anew."""
    alterations: list[tuple[str, str]] = field(default_factory=list)
    """Each a column's old and new name. Either may be empty; they are equal where only its definition changes."""
    is_renamed_to: bool = False
    note: str | None = None
    """Another way in which all of it changes."""
    not_null: set[str] = field(default_factory=set)
    """The columns that are made NOT NULL, whether or not they are new."""
    defaulted: set[str] = field(default_factory=set)
    """The columns that are given a default, or whose values are generated."""
    gains_constraint: bool = False
    types: dict[str, str] = field(default_factory=dict)
    """Those that its old columns are given."""

    @property
    def added(self) -> set[str]:
        return {new for old, new in self.alterations if not old}

    @property
    def required(self) -> set[str]:
        """The new columns that every writer must fill."""
        return self.added & (self.not_null - self.defaulted)


def apply_action(action: Cursor, effects: Effects, outcome: Outcome) -> bool:
    """Add to the outcome what one action of an ALTER TABLE does besides lineage, and say whether that is known."""
    if action.accept(*_LOSE_ROWS):
        outcome.note = "loses a partition"
        return True
    fields = list(_fields_removed(action.over(action.tokens)))
    outcome.alterations += fields
    attached = [effect for effect in effects if isinstance(effect, Attach)]
    altered = [effect for effect in effects if isinstance(effect, AlterColumn)]
    is_constraint = action.peek() != "drop" and not _CONSTRAINING.isdisjoint(token.key for token in action.tokens)
    outcome.gains_constraint |= is_constraint
    for effect in effects:
        if isinstance(effect, Attach | Detach) and "default" in _kinds(effect) and not altered:
            _fills_itself(effect.name, action.tokens, outcome)
            outcome.alterations.append((effect.name, effect.name))
    entries = action.over(action.tokens)
    entries.accept_all("add", "columns", "column", "if not exists")
    listed = column_entries(entries, entries.brackets()) if entries.peek() == "(" else []
    for place, (effect, new) in enumerate((effect, effect.new) for effect in altered if effect.new):
        own = listed[place].tokens if len(listed) == len(altered) else action.tokens
        if effect.old is None:
            _fills_itself(new, own, outcome, always=action.dialect.all_columns_have_defaults)
        if (effect.type and effect.type.nullable is False) or find(own, "primary key") is not None:
            outcome.not_null.add(new)
        if effect.old == new and effect.type != ColumnType(new, nullable=False):
            outcome.alterations.append((new, new))
        if effect.old and effect.type and effect.type.type:
            outcome.types[new] = effect.type.type
    if any(each.kind not in _OF_COLUMNS for each in attached):
        return False
    is_followed = any(not isinstance(e, Attach | Detach | Write) or {*_kinds(e)} & {*_OF_COLUMNS} for e in effects)
    action.accept_all("alter column", "modify column", "alter", "modify")
    is_comment = "comment" in (action.peek(), action.peek(1)) and not effects
    return is_followed or bool(fields) or is_constraint or is_comment or action.accept("add partition") != ""


def _fields_removed(action: Cursor) -> Iterator[tuple[str, str]]:
    """The fields of nested columns that an action drops or renames, each dotted and with its new name."""
    verb = action.accept("drop", "rename")
    action.accept_all("columns", "column", "if exists")
    if action.peek(1) != "." and not (verb and action.peek(-1) in ("columns", "column", "exists")):
        return  # with no verb, it goes on with the list of a DROP
    for entry in action.parts(action.brackets() if action.peek() == "(" else action.rest()):
        if (path := column_path(entry))[1:]:
            new = (*path[:-1], column_path(entry)[-1]) if verb == "rename" and entry.accept("to") else ()
            yield from [(".".join(path), ".".join(new))] if entry.done else ()


def _kinds(effect: Effect) -> tuple[str, ...]:
    return effect.kinds if isinstance(effect, Detach) else (effect.kind,) if isinstance(effect, Attach) else ()


def _fills_itself(column: str, tokens: list[Token], outcome: Outcome, *, always: bool = False) -> None:
    """Note whether a column has a default. An effect tells only of those that depend on something."""
    has_one = find(tokens, *_FILLS_ITSELF, start=1) is not None and find(tokens, "default null", "drop default") is None
    outcome.defaulted = outcome.defaulted | {column} if has_one or always else outcome.defaulted - {column}
