"""What an ALTER or a RENAME makes of a table's columns, types, links and attachments."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from typing import Any

from msgspec.structs import astuple, replace

from lineage_miner.core.model import Link
from lineage_miner.engine.definitions import Attachment, Definition
from lineage_miner.parse.ir import (
    Aliased,
    AlterColumn,
    ColumnType,
    Detach,
    Name,
    Node,
    Select,
    Table,
    Use,
    Write,
    nodes_in,
)

ROW_VARIABLES = ("new", "old")
"""What a trigger or a rule calls the rows of its table."""
OF_ONE_COLUMN = ("generated_column", "default")


def altered(definition: Definition, alter: AlterColumn, binds_early: bool) -> Definition:
    """A definition after an ALTER. With `binds_early`, attachments hold on to a column itself, and not to its name."""
    columns = altered_columns(definition.columns, alter)
    last = [name for each in definition.attachments if each.effect.stays_last for name in each.effect.columns]
    return replace(
        definition,
        columns=tuple(sorted(columns, key=last.__contains__)),
        links=altered_links(definition.links, alter),
        types=_altered_types(definition.types, alter),
        attachments=tuple(_altered_attachments(definition.attachments, alter, binds_early)),
    )


def detached(definition: Definition, detach: Detach) -> Definition:
    """A definition without an attachment, or with it under its new name."""
    kept = []
    for each in definition.attachments:
        if each.effect.name != detach.name or each.effect.kind not in detach.kinds:
            kept.append(each)
        elif detach.renamed_to:
            kept.append(replace(each, effect=replace(each.effect, name=detach.renamed_to)))
    return replace(definition, attachments=tuple(kept))


def altered_columns(columns: tuple[str, ...], alter: AlterColumn) -> tuple[str, ...]:
    """The columns after an ALTER. It is safe to apply twice, as a catalog export may already show the change."""
    result = list(columns)
    if alter.old in result:
        index = result.index(alter.old)
        result[index : index + 1] = [alter.new] if alter.new else []
    elif alter.new and alter.new not in result:
        result.append(alter.new)
    if alter.new and alter.after is not None and (not alter.after or alter.after in result):
        result.remove(alter.new)
        result.insert(result.index(alter.after) + 1 if alter.after else 0, alter.new)
    return tuple(result)


def altered_links(links: frozenset[Link], alter: AlterColumn) -> frozenset[Link]:
    if not alter.old:
        return links
    kept = (link for link in links if alter.new or link.target_column != alter.old)
    return frozenset(
        link._replace(target_column=alter.new) if link.target_column == alter.old else link for link in kept
    )


def _altered_types(types: tuple[ColumnType, ...], alter: AlterColumn) -> tuple[ColumnType, ...]:
    by_column = {each.column: each for each in types}
    former, given = by_column.pop(alter.old or alter.new or "", ColumnType("")), alter.type or ColumnType("")
    nullable = former.nullable if given.nullable is None else given.nullable
    if alter.new and (given.type or former.type or nullable is not None):
        by_column[alter.new] = ColumnType(alter.new, given.type or former.type, nullable)
    return tuple(by_column.values())


def _altered_attachments(
    attachments: tuple[Attachment, ...], alter: AlterColumn, binds_early: bool
) -> Iterator[Attachment]:
    old, new = alter.old, alter.new
    if old in (None, new):
        yield from attachments
        return
    for attachment in attachments:
        attach = attachment.effect
        columns = tuple(filter(None, (new if column == old else column for column in attach.columns)))
        is_own = attach.kind in OF_ONE_COLUMN and attach.name == old
        follows = binds_early or attach.kind != "trigger"  # a trigger that is kept as text is left to fail
        body = with_column_renamed(attach.body, {attach.target}, alter, ROW_VARIABLES) if follows else attach.body
        is_listed = columns != attach.columns and (binds_early or not columns)
        if new or not (is_own or is_listed or body != attach.body):
            name = new if is_own and new else attach.name
            yield replace(attachment, effect=replace(attach, name=name, columns=columns, body=body))


def with_column_renamed(body: Any, table: Collection[Name], alter: AlterColumn, rows: Collection[str] = ()) -> Any:
    """A body that follows a column's new name. `table` has the table's spellings, and `rows` variables for its rows."""

    def is_table(relation: object) -> bool:
        relation = relation.relation if isinstance(relation, Aliased) else relation
        return isinstance(relation, Table) and relation.name in table

    aliases = {*rows, *(n.alias for n in nodes_in(body) if isinstance(n, Table | Aliased) and n.alias and is_table(n))}

    def renamed(column: Any) -> Any:
        return (alter.new or "") if column == alter.old else column

    def rewritten(node: Any, qualifiers: Collection[str | None]) -> Any:
        if isinstance(node, Use) and isinstance(node.of, tuple):
            *_, qualifier, column = (None, *node.of)
            return replace(node, of=(*node.of[:-1], renamed(column))) if qualifier in qualifiers else node
        if type(node) is tuple:
            return tuple(rewritten(each, qualifiers) for each in node)
        if not isinstance(node, Node) or isinstance(node, Name):
            return node
        if isinstance(node, Select) and node.source:  # a bare name belongs to the nearest table
            qualifiers = {*aliases, None} if is_table(node.source) else aliases
        elif isinstance(node, Write) and node.target in table:
            node = replace(node, columns=tuple(map(renamed, node.columns)))
        return type(node)(*rewritten(astuple(node), qualifiers))

    return rewritten(body, aliases)


def with_renamed(node: Any, old: Collection[Name], new: Name) -> Any:
    """A body that follows the new name of a table or a routine. `old` has its former spellings."""
    if type(node) is tuple:
        return tuple(with_renamed(each, old, new) for each in node)
    if isinstance(node, Name):
        return new if node in old else node
    return type(node)(*with_renamed(astuple(node), old, new)) if isinstance(node, Node) else node
