"""Catalog exports: the entries in a file, and the tables that they list."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from itertools import takewhile
from typing import NamedTuple

from lineage_miner.assets.generated import all_shards, all_versions
from lineage_miner.config import Input
from lineage_miner.core.dialects import Dialect
from lineage_miner.core.errors import InputError
from lineage_miner.core.model import asset_name
from lineage_miner.parse.sql.types import type_name
from lineage_miner.sources import dbt_catalog
from lineage_miner.sources.archives import Content, contents, stream_of
from lineage_miner.sources.catalog_rows import HISTORIES, Entry, check_header, entries_of, has_histories, known_columns
from lineage_miner.sources.detect import Layout, sampled, table_layout
from lineage_miner.sources.dumps import NO_PLAIN_DUMP, PACKED_DUMP, dump_dialect, dump_entries
from lineage_miner.sources.lines import decoded, lines_of, text_of
from lineage_miner.sources.records import whole_number

NO_COLUMNS = "this catalog export lists no column. Export it again, as a role that can see the tables."
RELATIONS = ("table", "view", "materialized_view", "stream")
_DELETED = re.compile(r"[1-9]|^(t|true|y|yes)$", re.IGNORECASE)
"""A date or a yes. Programs spell an empty cell in too many ways to list."""
_NULLABLE = dict.fromkeys(("yes", "y", "true", "t", "1"), True) | dict.fromkeys(("no", "n", "false", "f", "0"), False)


class Place(NamedTuple):
    catalog: str | None
    schema: str
    table: str


class Column(NamedTuple):
    name: str
    type: str | None
    nullable: bool | None
    comment: str


@dataclass
class Relation:
    """What an export lists of a table or a view."""

    entry: Entry
    """Its own row; in a list of columns, the first of theirs."""
    by_position: dict[int, Column] = field(default_factory=dict)

    @property
    def lists(self) -> tuple[list[str], list[str | None] | None, list[bool | None] | None]:
        """Its columns' names, types and nullability, as the store has them."""
        columns = {column.name: column for _, column in sorted(self.by_position.items())}.values()
        types, nullable = [column.type for column in columns], [column.nullable for column in columns]
        is_told = any(each is not None for each in nullable)
        return [column.name for column in columns], types if any(types) else None, nullable if is_told else None


def kind_of(table_type: str) -> str | None:
    """The type of asset for an engine's word.

    >>> [kind_of(word) for word in ("BASE TABLE", "SYSTEM VIEW", "MATERIALIZED VIEW", "EXTERNAL", "what")]
    ['table', 'view', 'materialized_view', 'table', None]
    """
    words = set(re.findall("[a-z]+", table_type.lower()))
    if words & {"materialized", "materializedview", "dynamic"}:
        return "materialized_view"
    return "view" if "view" in words else "table" if words & {"table", "managed", "external", "foreign"} else None


class ExportFile(NamedTuple):
    """A catalog export or a dump as it was read."""

    name: str
    place: Input
    entries: list[Entry]
    modified_at: Callable[[], int] = int


def entries_in(content: Content, encoding: str | None = None) -> Iterator[Entry]:
    """The entries of an export or a dump. Refuses one that is damaged, since it would leave things out."""
    start = text_of(content.head)
    try:
        if dbt_catalog.artifact_in(start) == "catalog":
            text = "".join(decoded(content, encoding))
            yield from () if content.damage else entries_of(dbt_catalog.catalog_rows(text))
        elif has_histories(start):
            for number, line in enumerate(lines_of(content, encoding), 1):
                yield Entry(number, object_type=HISTORIES, definition=line)
        elif dialect := dump_dialect(start):
            yield from dump_entries(lines_of(content, encoding), dialect)
        elif (found := sampled(lines_of(content, encoding), _layout))[0]:
            yield from entries_of(takewhile(lambda _: not content.damage, found[0].rows(found[1])))
    except InputError:
        if not content.damage:
            raise
    if content.damage:
        raise InputError(f"{content.damage}. Export it again.")


def _layout(lines: list[str]) -> Layout:
    if "".join(lines[:3]).split() in (["[]"], ["[", "]"]):
        return Layout("json")
    if lines[0].startswith(PACKED_DUMP):
        raise InputError(NO_PLAIN_DUMP)
    found = table_layout(lines, lambda names: len(known_columns(names)))
    if found is None:
        raise InputError("this is neither a catalog export, as CSV with a header, JSON or Parquet, nor a dump.")
    check_header(found[1])
    return found[0]


def place_of(entry: Entry, dialect: Dialect, database: str | None) -> Place:
    """Where an entry stands, with names as assets have them."""
    catalog, schema = entry.table_catalog or database, entry.table_schema
    is_asked_for = not entry.object_type and database == entry.table_catalog != schema  # as MySQL's `def` may be
    if not dialect.has_catalogs and not is_asked_for:
        catalog, schema = None, schema or database or ""
    as_stored = _is_as_stored(entry, dialect)
    names = dialect.table_name(schema, as_stored), dialect.table_name(entry.table_name, as_stored)
    return Place(dialect.stored_name(catalog) if catalog else None, *names)


def _is_as_stored(entry: Entry, dialect: Dialect) -> bool:
    """Snowflake's names are in upper case unless they were quoted, or a client has lowered them all."""
    return dialect.table_case != "upper_unless_quoted" or bool(entry.engine) or not entry.table_schema.islower()


def add_relations(
    relations: dict[Place, Relation], entries: Iterable[Entry], dialect: Dialect, database: str | None
) -> None:
    """Add the tables and columns that some entries list. A table's entries may be in several files."""
    last, relation = ("", "", ""), None
    for entry in entries:
        if entry.deleted and _DELETED.search(entry.deleted):  # Snowflake keeps dropped objects
            continue
        is_column = entry.column_name or entry.object_type not in RELATIONS
        position = whole_number(entry.ordinal_position) if entry.column_name else None
        if not (entry.table_schema and entry.table_name) or (is_column and position is None):
            raise InputError(f"line {entry.line} lacks a schema, a table, a column or a position. Export it again.")
        if relation is None or last != entry[1:4]:
            last, relation = entry[1:4], relations.setdefault(place_of(entry, dialect, database), Relation(entry))
        if position is None:
            relation.entry = entry
            continue
        name = dialect.column_name(entry.column_name, _is_as_stored(entry, dialect))
        type_ = type_name(entry.data_type, dialect) if entry.data_type else None
        column = Column(name, type_, _NULLABLE.get(entry.is_nullable.lower()), entry.comment)
        if relation.by_position.setdefault(position, column).name != name:
            raise InputError(
                f"line {entry.line} gives {entry.table_schema}.{entry.table_name} a second column at position "
                f"{position}. Give the newest export only, with table_catalog and without dropped tables."
            )


def without_shards(relations: dict[Place, Relation], dialect: Dialect) -> dict[Place, Relation]:
    """The relations in the order of their names. Shards and versions are one table, with the columns of the last."""
    in_order = sorted(relations.items(), key=lambda item: (item[0].catalog or "", item[0]))

    def whole(place: Place) -> str:
        return all_versions(place.schema or "", all_shards(place.table) if dialect.has_daily_shards else place.table)[0]

    return {place._replace(table=whole(place)): relation for place, relation in in_order}


def tables_in(
    content: bytes, dialect: Dialect, database: str | None, encoding: str | None = None
) -> dict[str, list[str]]:
    """A whole export, small enough to hold, as the columns of each table."""
    entries = (entry for each in contents("", stream_of([content])) for entry in entries_in(each, encoding))
    relations: dict[Place, Relation] = {}
    columns = (entry for entry in entries if not entry.export_rows or entry.object_type == "column")
    add_relations(relations, columns, dialect, database)
    return {asset_name(*place): relation.lists[0] for place, relation in without_shards(relations, dialect).items()}
