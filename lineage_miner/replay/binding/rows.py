"""What a query or a FROM item is once bound: columns that know where they come from."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

from lineage_miner.model import STAR, How, Link, chain


class Column(NamedTuple):
    """A column named STAR is *open*: it stands for any number of columns whose names are not known."""

    name: str | None
    origins: frozenset[Link] = frozenset()
    fields: tuple[Column, ...] = ()
    table: str | None = None
    """Set while it is still a table's own column, so that using it counts as a read."""
    excluded: frozenset[str] = frozenset()
    is_struct: bool = False
    """For an open column: it stands for the fields of a struct, so a table's column is the likelier meaning."""
    label: str = ""
    """What to call it if it has no name."""

    def called(self, name: str) -> Column:
        """One of the columns that this open column stands for."""
        origins = frozenset([Link(o.source, name, *o[2:]) if o.source_column == STAR else o for o in self.origins])
        return Column(name, origins, table=self.table)

    def field(self, name: str) -> Column:
        """A struct's field, where the struct was built in the query; else the whole struct stands for it."""
        found = Columns(self.fields)
        if named := found.named(f"${name}" if name.isdigit() else name) or found.named_loosely(name):
            return named[0]
        if len(found.open) == 1:
            return found.open[0].called(name)
        return Column(name, passed(self.origins, "transformation"))


def passed(origins: frozenset[Link], how: How, masked: bool = False, text: str = "") -> frozenset[Link]:
    """Origins after one more step."""
    if how == "copy" and not masked:
        return origins
    return frozenset(
        Link(o.source, o.source_column, None, chain(o.how, how), o.masked or masked, text or o.expression)
        if o.source_column
        else o
        for o in origins
    )


def all_origins(columns: Iterable[Column]) -> frozenset[Link]:
    return frozenset().union(*(column.origins for column in columns))


def merged(name: str | None, columns: list[Column]) -> Column:
    """One column that takes its values from several, as in a UNION."""
    structs = [column.fields for column in columns if column.origins or column.fields]
    fields: tuple[Column, ...] = ()
    if structs and all(len(struct) == len(structs[0]) for struct in structs):
        fields = tuple(merged(same[0].name, list(same)) for same in zip(*structs, strict=True))
    return Column(name, all_origins(columns), fields, label=columns[0].label if columns else "")


class Columns:
    """Columns in order, found by name."""

    def __init__(self, columns: Iterable[Column] = ()) -> None:
        self.all: list[Column] = []
        self.open: list[Column] = []
        self._by_name: dict[str, list[Column]] = {}
        self.extend(columns)

    def extend(self, columns: Iterable[Column]) -> None:
        for column in columns:
            self.all.append(column)
            if column.name == STAR:
                self.open.append(column)
            elif column.name:
                self._by_name.setdefault(column.name.lower(), []).append(column)

    def named_loosely(self, name: str) -> list[Column]:
        return self._by_name.get(name.lower(), [])

    def named(self, name: str) -> list[Column]:
        if name[:1] == "$" and name[1:].isdigit() and name not in self._by_name:  # by position
            leading = self.all[: int(name[1:])]
            return leading[-1:] if len(leading) == int(name[1:]) and all(c.name != STAR for c in leading) else []
        return [column for column in self.named_loosely(name) if column.name == name]

    def could_hold(self, name: str) -> list[Column]:
        """The open columns that a name may be one of, the likeliest kind only."""
        candidates = [column for column in self.open if name not in column.excluded]
        return [column for column in candidates if not column.is_struct] or candidates


class Source(NamedTuple):
    """A FROM item, as references know it."""

    alias: str
    columns: Columns
    namespace: tuple[str, ...] = ()
    """The catalog and schema that may stand before the alias."""
    is_renamed: bool = False


class Rows:
    def __init__(self, columns: Iterable[Column] = (), origins: Iterable[Link] = ()) -> None:
        self.columns = Columns(columns)
        self.origins = set(origins)
        """What decides which rows there are: whole tables, and the columns that filter, join, group or sort."""
        self.sources: list[Source] = []
        self.unlisted = Columns()
        """Columns that can be named but that a star leaves out."""

    def known_as(self, alias: str | None, namespace: tuple[str, ...] = (), is_renamed: bool = False) -> Rows:
        self.sources = [Source(alias, self.visible(), namespace, is_renamed)] if alias else []
        return self

    def with_names_of(self, earlier: Rows) -> Rows:
        """Keep within reach the tables and unlisted columns of an earlier step of a pipe."""
        self.sources, self.unlisted = list(earlier.sources), Columns(earlier.unlisted.all)
        return self

    def visible(self) -> Columns:
        """Every column that can be named."""
        return Columns([*self.columns.all, *self.unlisted.all]) if self.unlisted.all else self.columns


def without(columns: Iterable[Column], names: Iterable[str]) -> list[Column]:
    gone = frozenset(names)
    lowered = {name.lower() for name in gone}
    return [
        column._replace(excluded=column.excluded | gone) if column.name == STAR else column
        for column in columns
        if (column.name or "").lower() not in lowered
    ]
