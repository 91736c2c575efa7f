"""What ALTER TABLE does that lineage has no word for: a column's new type, a constraint, a lost partition."""

from __future__ import annotations

from collections.abc import Iterator

from lineage_miner.answers.impact.outcomes import Outcome
from lineage_miner.sql.statements.cursor import Cursor
from lineage_miner.sql.statements.definitions import column_entries, is_constraint
from lineage_miner.sql.text.tokens import find, render

_ON_A_COLUMN = ("add", "drop", "alter", "modify", "change")
_HARMLESS = ("comment", "set comment", "unset comment", "modify comment", "add partition")
_OF_THE_TABLE = ("rename to", "rename as", "rename column", "swap with", "set schema", "replace columns")
"""The replay follows these, and the adding and dropping of columns."""
_LOSE_ROWS = tuple(
    f"{verb} {exists}partition" for verb in ("drop", "detach", "truncate") for exists in ("", "if exists ")
)
_CONSTRAINTS = ("check", "unique", "references", "primary key")
_FILLS_ITSELF = "default generated as identity autoincrement auto_increment serial bigserial smallserial".split()
_NOT_COLUMNS = ("constraint", "index", "key", "primary key", "foreign key", "row access policy", "cluster by")


def apply_actions(actions: Cursor, outcome: Outcome) -> Iterator[str]:
    """Adds what follows a table's name to what the replay has found. It yields the actions that neither knows."""
    verb = ""
    for action in column_entries(actions, actions.rest()):
        said = render(action.tokens[:5])
        if action.accept(*_LOSE_ROWS):
            outcome.note = "loses a partition"
        elif not (action.accept(*_HARMLESS, *_OF_THE_TABLE) or _renames_a_column(action, outcome)):
            verb = action.accept(*_ON_A_COLUMN) or verb  # `ADD a int, b int` carries it over
            if not _apply(verb, action, outcome, is_bare=action.index == 0):
                yield said


def _renames_a_column(action: Cursor, outcome: Outcome) -> bool:
    """PostgreSQL lets the word COLUMN go."""
    return (action.peek(), action.peek(2)) == ("rename", "to") and any(all(names) for names in outcome.alterations)


def _apply(verb: str, action: Cursor, outcome: Outcome, *, is_bare: bool) -> bool:
    is_column = action.accept("columns", "column")
    action.accept("if exists", "if not exists")
    if not is_column and (is_constraint(action.over(action.tokens[action.index :])) or action.accept(*_NOT_COLUMNS)):
        is_added = verb == "add" and find(action.tokens, *_CONSTRAINTS, "foreign key") is not None
        outcome.gains_constraint |= is_added
        return is_added
    if not verb or (is_bare and not is_column and verb not in ("add", "drop")):
        return False
    entries = column_entries(action, action.brackets()) if action.peek() == "(" else [action.over(action.rest())]
    followed = [entry.peek(1) != "." and _apply_to_column(verb, entry, outcome) for entry in entries]
    return all(followed)


def _apply_to_column(verb: str, entry: Cursor, outcome: Outcome) -> bool:
    column = entry.column()
    if verb == "drop":
        return (column, "") in outcome.alterations
    if verb == "add" and column not in outcome.added:
        return False

    def says(*phrases: str) -> bool:
        return find(entry.tokens, *phrases, start=1) is not None

    # ClickHouse gives every column a default.
    if (says(*_FILLS_ITSELF) and not says("default null", "drop default")) or entry.dialect.name == "clickhouse":
        outcome.defaulted.add(column)
    elif says("drop default"):
        outcome.defaulted.discard(column)
    if says("not null", "primary key") and not says("drop not null"):
        outcome.not_null.add(column)
    outcome.gains_constraint |= says(*_CONSTRAINTS)
    is_told = any(column in names for names in outcome.alterations)
    if not is_told and not entry.accept("set not null", "comment"):
        outcome.alterations.append((column, column))
    return True
