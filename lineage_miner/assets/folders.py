"""Which table a folder is, by the way in which catalogs lay out their warehouses, where no log says so."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping

Table = tuple[str | None, str, str]
"""A catalog, a schema and a name."""
SESSION_CATALOG = "spark_catalog"
_SESSION_CATALOGS = (SESSION_CATALOG, "hive_metastore")
_UNIQUE_ENDING = re.compile(r"[-_](?:[\da-f]{32}|[\da-f]{8}(?:-[\da-f]{4}){3}-[\da-f]{12})$")


def tables_at(
    formats: Mapping[str, str], named: Iterable[Table], placed: Mapping[str, Table], used_as_paths: Collection[str]
) -> dict[str, Table]:
    """The table that each location is, of those whose `formats` are given.

    The logs have `named` some tables, have `placed` some at their locations, and have used some locations as paths.
    A table that two folders could be is neither.

    >>> tables_at({"/w/shop.db/a": "delta", "/x/shop/b": "iceberg", "/x/c": "delta"}, [("ice", "shop", "b")], {}, ())
    {'/w/shop.db/a': ('spark_catalog', 'shop', 'a'), '/x/shop/b': ('ice', 'shop', 'b')}
    """
    taken, by_name = set(placed.values()), defaultdict(list)
    for table in sorted({*named, *taken}, key=repr):
        by_name[table[2]].append(table)
    found: dict[str, Table] = {}
    for location in formats.keys() - placed.keys():
        *above, parent, name = ["", *location.lower().split("/")]
        # Jobs that write to a Delta folder by its path need have no table on it, whatever has a like name.
        if parent.endswith(".db") or formats[location] != "delta" or location not in used_as_paths:
            namesakes = by_name[_UNIQUE_ENDING.sub("", name)]
            if likeliest := _likeliest(namesakes, above, parent, formats[location]):
                found[location] = likeliest
    beside = defaultdict(set)
    for location, table in (*placed.items(), *found.items()):
        folder, _, name = location.rpartition("/")
        beside[folder].update([table[:2]] * (name.lower() == table[2]))
    for location in formats.keys() - placed.keys() - found.keys() - set(used_as_paths):
        folder, _, name = location.rpartition("/")
        schema = folder.rpartition("/")[2].lower()
        homes = {home for home in beside[folder] if home[1] == schema.removesuffix(".db")}
        homes = homes or ({(SESSION_CATALOG, schema[:-3])} if schema.endswith(".db") else set())
        if len(homes) == 1 and formats[location] != "folder" and re.fullmatch(r"\w+", name):
            found[location] = (*homes.pop(), name.lower())
    rivals = defaultdict(list)
    for location, table in found.items():
        rivals[table].append(location)
    managed = {table: [it for it in places if ".db/" in it] or places for table, places in rivals.items()}
    return dict(
        sorted((places[0], table) for table, places in managed.items() if len(places) == 1 and table not in taken)
    )


def _likeliest(tables: list[Table], above: list[str], parent: str, format_: str) -> Table | None:
    """The one of some tables of a folder's name whose schema and catalog fit the folders above it."""
    is_root = parent.endswith("warehouse")
    tables = [t for t in tables if t[1] == parent.removesuffix(".db") or (is_root and t[1] == "default")]
    by_folder = [table for table in tables if (table[0] or "").rpartition(".")[2] in above[-2:]]
    by_format = [table for table in tables if (table[0] in _SESSION_CATALOGS) == (format_ != "iceberg")]
    return next((some[0] for some in (tables, by_folder, by_format) if len(some) == 1), None)
